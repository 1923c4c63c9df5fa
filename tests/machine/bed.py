"""A test bed, steered from outside so that it can be crashed."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = Path(os.environ.get("BGCTL_TEST_PROGRAMS", ROOT / "target/debug")).resolve()
Found = TypeVar("Found")


def until(what: str, check: Callable[[], Found | None], seconds: float = 120) -> Found:
    deadline = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.05)
    return found


class Bed:
    def __init__(self, *options: str) -> None:
        self.options = ["--name", f"machine-{os.getpid()}", "--suite", os.environ.get("BGCTL_TEST_SUITE", "bookworm")]
        self.options += options

    def __enter__(self) -> Self:
        self.control("up", "--bind", str(PROGRAMS))
        self.sh(f"install -t /usr/local/bin {PROGRAMS}/bgctl {PROGRAMS}/bgctld {PROGRAMS}/bgctl-keeper", user="root")
        return self

    def __exit__(self, *_: object) -> None:
        self.control("down")

    def argv(self, verb: str, *rest: str) -> list[str]:
        return [str(ROOT / "tests/testbed"), verb, *self.options, *rest]

    def control(self, verb: str, *rest: str) -> None:
        subprocess.run(self.argv(verb, *rest), cwd=ROOT, check=True)

    def start(self, script: str, user: str = "alice") -> "subprocess.Popen[str]":
        argv = self.argv("exec", "--user", user, "--", "bash", "-ec", f"cd; {script}")
        pipe = subprocess.PIPE
        return subprocess.Popen(argv, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, text=True)

    def attempt(self, script: str, user: str = "alice") -> tuple[int, str]:
        """Its status, and all that it printed."""
        process = self.start(script, user)
        out, err = process.communicate(timeout=900)
        return process.returncode, out + err

    def sh(self, script: str, user: str = "alice") -> str:
        status, output = self.attempt(script, user)
        assert status == 0, f"{script}: {output}"
        return output.strip()

    def holds(self, script: str, user: str = "alice") -> bool:
        return self.attempt(script, user)[0] == 0

    def json(self, script: str, user: str = "alice") -> Any:
        return json.loads(self.sh(script, user))

    def power_off(self) -> None:
        self.attempt("systemctl poweroff", user="root")
        until("the container is off", lambda: not self.holds("true", user="root"))
