"""Prompt tasks made through the real programs. Run this in the test bed, from the repo's root."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from exchange import Json
from rig import Agent

from drivers import poll

BGCTL = Path("target/debug/bgctl").resolve()
PATIENCE = 120


def bgctl(*args: str) -> str:
    """The output of a command that must succeed."""
    done = subprocess.run([BGCTL, *args], capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert done.returncode == 0, done
    return done.stdout


def prompt(agent: Agent, *args: str) -> str:
    """Gives a prompt to an agent in its scratch home, and returns the task's id."""
    variables = [f"--env={name}={value}" for name, value in agent.env.items()]
    return bgctl("prompt", "--runner", agent.name, "--cwd", str(agent.cwd), *variables, *args).strip()


def status(task: str) -> Json:
    return dict(json.loads(bgctl("status", "--json", task)))


def settled(task: str, state: str) -> Json:
    """The task once it has paused or ended, which must be in this state."""
    poll(
        lambda: status(task)["state"] not in ("queued", "running"),
        lambda: bgctl("log", task),
        PATIENCE,
    )
    found = status(task)
    assert found["state"] == state, f"{found}\n{bgctl('log', task)}"
    return found


class Instance(unittest.TestCase):
    """Gives each test a bgctl of its own."""

    def setUp(self) -> None:
        home = self.enterContext(tempfile.TemporaryDirectory())
        self.settings = Path(home, "config.toml")
        os.environ["BGCTL_HOME"] = home
        self.addCleanup(bgctl, "daemon", "stop")
        self.addCleanup(bgctl, "stop", "--grace", "0", "--group", "default")
