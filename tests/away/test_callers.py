"""Agents and schedules reach other machines too."""

import json
import subprocess
from typing import Any

from bed import Case

WHERE = 'echo "$(id -un) ${SLURM_JOB_PARTITION:-ssh} $WORD"'


class Callers(Case):
    def assert_ran(self, task: str, log: bytes) -> None:
        self.assertEqual((self.bgctl.end(task)[0], self.bgctl.log(task)), ("completed", log))

    def spawn_by_tool(self, arguments: dict[str, Any]) -> None:
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        call = {"name": "bg_task", "arguments": {"action": "spawn", "command": WHERE, **arguments}}
        messages: list[dict[str, Any]] = [
            {"id": 1, "method": "initialize", "params": hello},
            {"method": "notifications/initialized"},
            {"id": 2, "method": "tools/call", "params": call},
        ]
        env = self.bgctl.env | {"HOME": "/home/alice"}
        pipe, folder = subprocess.PIPE, self.bgctl.folder
        with subprocess.Popen(["bgctl", "mcp"], user="alice", env=env, cwd=folder, stdin=pipe, stdout=pipe) as server:
            assert server.stdin and server.stdout
            server.stdin.writelines(json.dumps({"jsonrpc": "2.0"} | each).encode() + b"\n" for each in messages)
            server.stdin.flush()
            reply = next(reply for reply in map(json.loads, server.stdout) if reply.get("id") == 2)
        self.assertFalse(reply["result"].get("isError"), reply)

    def test_the_tool_reaches_both(self) -> None:
        self.spawn_by_tool({"on": "big", "title": "ssh"})
        self.spawn_by_tool({"slurm": ["--partition=main"], "title": "slurm"})
        self.assert_ran("ssh", b"bob ssh \n")
        self.assert_ran("slurm", b"alice main \n")

    def test_a_schedule_reaches_both(self) -> None:
        for name, place, log in ("ssh", "--on=big", b"bob ssh x\n"), ("slurm", "--backend=slurm", b"alice main x\n"):
            self.bgctl.call("schedule", "add", name, "--every", "1h", "run", place, "--env", "WORD=x", "-c", WHERE)
            self.addCleanup(self.bgctl.call, "schedule", "remove", name)
            self.bgctl.call("schedule", "fire", name)
            task = self.bgctl.tasks()[-1]
            self.assertEqual(task["schedule"], name)
            self.assert_ran(str(task["id"]), log)
