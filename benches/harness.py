"""What the benchmarks share: a scratch instance, side-by-side timing, and a Markdown table."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

now = time.perf_counter
# Each step is timed from one `yield` to the next. A step named None is only preparation.
Steps = Iterator[str | None]


class Instance:
    """One BGCTL_HOME, driven through the command line."""

    def __init__(self, programs: Path, home: Path) -> None:
        self.program = str(programs / "bgctl")
        self.home = home
        self.env = {**os.environ, "BGCTL_HOME": str(home), "PATH": f"{programs}:{os.environ['PATH']}"}

    def call(self, *arguments: str, stdin: str = "", check: bool = True) -> str:
        argv = [self.program, *arguments]
        done = subprocess.run(argv, env=self.env, input=stdin, capture_output=True, text=True, check=False)
        if check and done.returncode:
            raise RuntimeError(f"bgctl {' '.join(arguments)}: {done.stderr}")
        return done.stdout.strip()

    def json(self, *arguments: str) -> Any:
        return json.loads(self.call("--json", *arguments))

    def spawn(self, *arguments: str) -> "subprocess.Popen[bytes]":
        quiet = subprocess.DEVNULL
        return subprocess.Popen([self.program, *arguments], env=self.env, stdin=quiet, stdout=quiet, stderr=quiet)

    def time(self, *arguments: str) -> float:
        """Seconds from starting a command, which must succeed, until it has returned."""
        return time_program([self.program, *arguments], self.env)

    def fifo(self) -> str:
        path = tempfile.mkdtemp(dir=self.home.parent) + "/fifo"
        os.mkfifo(path)
        return path

    def exit_wake(self) -> float:
        """Seconds from the end of a task's input until `wait` has returned: the unit of many ratios."""
        gate = self.fifo()
        waiter = self.spawn("wait", self.call("run", "--no-notify-exit", "--post-to", "none", "cat", gate))
        with open(gate, "w"):
            time.sleep(0.05)
            began = now()
        waiter.wait()
        return now() - began


def time_program(argv: Sequence[str], env: dict[str, str] | None = None) -> float:
    began = now()
    quiet = subprocess.DEVNULL
    subprocess.run(argv, env=env, stdin=quiet, stdout=quiet, stderr=quiet, check=True)
    return now() - began


@contextmanager
def scratch(programs: Path | None = None) -> Iterator[Instance]:
    """A fresh instance, in the home folder since /tmp may be in memory. BIN_DIR is the first argument."""
    folder = Path(tempfile.mkdtemp(prefix="bgctl-bench-", dir=Path.home()))
    instance = Instance((programs or Path(sys.argv[1])).resolve(), folder / "state")
    instance.home.mkdir()
    try:
        yield instance
    finally:
        instance.call("stop", "--grace", "0", "--all", check=False)
        instance.call("daemon", "stop")
        shutil.rmtree(folder)


def medians(*samplers: Callable[[], float], rounds: int = 31) -> list[float]:
    """Each sampler's median. They take turns, so that a busy moment hits them all; a first round warms up."""
    samples = [[sampler() for sampler in samplers] for _ in range(rounds + 1)]
    return [statistics.median(column) for column in zip(*samples[1:], strict=True)]


def measure(bg: Instance, steps: Steps) -> dict[str, tuple[float, float]]:
    """Each step's time, and the other client's longest wait during it."""
    other = bg.call("run", "--inbox", "other", "--group", "queue", "true")
    waits: list[float] = []
    done = threading.Event()

    def ask() -> None:
        while not done.wait(0.02):
            waits.append(bg.time("status", other))

    asker = threading.Thread(target=ask)
    asker.start()
    times, began = {}, now()
    try:
        for name in steps:
            took = now() - began
            # So that a question which the step has held up is counted with it.
            done.wait(0.1)
            if name:
                times[name] = (took, max(waits, default=0.0))
            waits.clear()
            began = now()
    finally:
        done.set()
        asker.join()
    return times


def ms(seconds: float) -> str:
    return f"{seconds * 1e3:.2f} ms"


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for row in [headings, ["---"] * len(headings), *rows]:
        print("| " + " | ".join(row) + " |", flush=True)
