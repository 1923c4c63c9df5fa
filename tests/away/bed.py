"""What the tests in the test bed share. They run as root, and use bgctl as alice."""

import json
import os
import pwd
import shutil
import subprocess
import time
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
PATIENCE = 150
Done = subprocess.CompletedProcess[bytes]


def run(
    *argv: str | bytes, user: str = "root", env: dict[str, str] | None = None, stdin: str = "", check: bool = True
) -> Done:
    account = pwd.getpwnam(user)
    login = {"HOME": account.pw_dir, "PATH": os.environ["PATH"], "XDG_RUNTIME_DIR": f"/run/user/{account.pw_uid}"}
    done = subprocess.run(
        argv,
        user=account.pw_uid,
        group=account.pw_gid,
        extra_groups=[],
        cwd=account.pw_dir,
        env=login | (env or {}),
        input=stdin.encode(),
        capture_output=True,
        timeout=PATIENCE,
        check=False,
    )
    if check and done.returncode:
        raise AssertionError(f"{argv!r} exited with {done.returncode}: {done.stderr!r}")
    return done


def text(*argv: str, user: str = "root") -> str:
    return run(*argv, user=user).stdout.decode().strip()


def until(what: str, check: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + PATIENCE
    while not (found := check()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting until {what}")
        time.sleep(0.1)
    return found


class Instance:
    """One BGCTL_HOME of alice's, with a folder of its own at the head of PATH."""

    def __init__(self, name: str, settings: str = "") -> None:
        self.folder = Path("/home/alice") / name
        run("mkdir", "-p", str(self.folder / "state"), user="alice")
        (self.folder / "state/config.toml").write_text(settings)
        self.env = {"BGCTL_HOME": str(self.folder / "state"), "PATH": f"{self.folder}:{os.environ['PATH']}"}

    def call(self, *arguments: str | bytes, stdin: str = "", check: bool = True) -> Done:
        return run("bgctl", *arguments, user="alice", env=self.env, stdin=stdin, check=check)

    def start(self, *arguments: str | bytes) -> str:
        return self.call("run", *arguments).stdout.decode().strip()

    def batch(self, lines: list[str], *options: str) -> list[str]:
        return self.call("run", *options, "--batch", stdin="\n".join(lines)).stdout.decode().split()

    def status(self, task: str) -> Any:
        return json.loads(self.call("status", "--json", task).stdout)

    def tasks(self) -> Any:
        return json.loads(self.call("list", "--all", "--json").stdout)

    def log(self, task: str) -> bytes:
        return self.call("log", task).stdout

    def end(self, task: str) -> tuple[str, str, int | None]:
        self.call("wait", task, check=False)
        status = self.status(task)
        return status["state"], status["reason"], status["exit_code"]

    def await_output(self, task: str, pattern: str) -> None:
        self.call("wait", task, "--for", pattern)

    def await_field(self, task: str, field: str, part: str = "") -> str:
        def look() -> str | None:
            value: str | None = self.status(task)[field]
            return value if part in (value or "") else None

        return until(f"task {task} has '{part}' in its {field}", look)

    def wakes(self, kind: str = "exit") -> list[str]:
        wakes = map(json.loads, self.call("wakes", "--json").stdout.splitlines())
        return [str(wake["task"]) for wake in wakes if wake["kind"] == kind]

    def wrap(self, tool: str, before: str = "", after: str = "") -> None:
        """Puts shell lines around each run of the real tool."""
        wrapper = self.folder / tool
        real = shutil.which(tool)
        wrapper.write_text(f'#!/bin/sh\n{before}\n{real} "$@"\nstatus=$?\n{after}\nexit $status\n')
        wrapper.chmod(0o755)


class Case(unittest.TestCase):
    settings = ""

    def setUp(self) -> None:
        self.bgctl = Instance(self._testMethodName, self.settings)
        self.gate = Path("/tmp") / self._testMethodName
        self.await_gate = f"until [ -e {self.gate} ]; do sleep 0.1; done"

    def assert_refused(self, task: str, cause: str) -> None:
        self.assertEqual(self.bgctl.end(task)[:2], ("failed", "spawn"))
        self.assertIn(cause, self.bgctl.status(task)["detail"])
