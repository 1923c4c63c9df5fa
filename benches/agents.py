#!/usr/bin/env python3
"""What an agent pays for each hook and each tool call, beside /bin/true.

benches/agents.py BIN_DIR [BGCTL_HOME]

With BGCTL_HOME it uses that instance, for instance one with a huge store. It keeps to an inbox of
its own there, and clears it afterwards.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from harness import Instance, medians, ms, now, print_table, scratch

SESSION = f"bench-{os.getpid()}"
Sampler = Callable[[], float]


def run_with(argv: list[str], env: dict[str, str], given: object) -> float:
    """Seconds for a program that is handed JSON on standard input, as a hook is."""
    reader, writer = os.pipe()
    os.write(writer, json.dumps(given).encode())
    os.close(writer)
    with open(os.devnull, "w") as quiet:
        streams = [(os.POSIX_SPAWN_DUP2, reader, 0), (os.POSIX_SPAWN_DUP2, quiet.fileno(), 1)]
        began = now()
        _, status = os.waitpid(os.posix_spawn(argv[0], argv, env, file_actions=streams), 0)
        seconds = now() - began
    os.close(reader)
    if status:
        raise RuntimeError(f"{argv} ended with {status}")
    return seconds


def hooks(instance: Instance, folder: str) -> dict[str, Sampler]:
    def hook(event: str, command: str = "ls", home: str = str(instance.home)) -> Sampler:
        call = {"tool_name": "Bash", "tool_input": {"command": command}}
        argv = [instance.program, "agent", "hook", "claude", event]
        env = instance.env | {"BGCTL_HOME": home}
        return partial(run_with, argv, env, {"session_id": SESSION, "cwd": folder, **call})

    events = ["start", "prompt", "before-tool", "after-tool", "stop"]
    return {f"hook {event}, idle": hook(event) for event in events} | {
        "hook after-tool, no state": hook("after-tool", home=f"{folder}/none"),
        "hook before-tool, parsing a line": hook("before-tool", "make 2>&1 | tail -n 20"),
        "hook before-tool, refusing a loop": hook("before-tool", "while :; do date; sleep 5; done"),
    }


class Mcp:
    """A client of one `bgctl mcp`."""

    def __init__(self, server: "subprocess.Popen[str]") -> None:
        self.server = server
        self.task = ""
        client = {"name": SESSION, "version": "1"}
        self.ask("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client})

    def ask(self, method: str, params: object) -> str:
        assert self.server.stdin and self.server.stdout
        request = {"jsonrpc": "2.0", "id": str(now()), "method": method, "params": params}
        print(json.dumps(request), file=self.server.stdin, flush=True)
        return self.server.stdout.readline()

    def time(self, action: str, tool: str = "bg_task", **arguments: object) -> float:
        """Seconds for a call, which must succeed. A task that it spawns becomes `self.task`."""
        if action in ("log", "send", "wait", "stop"):
            arguments["id"] = self.task
        began = now()
        reply = self.ask("tools/call", {"name": tool, "arguments": {"action": action, **arguments}})
        seconds = now() - began
        result = json.loads(reply)["result"]
        if result["isError"]:
            raise RuntimeError(reply)
        if action == "spawn":
            self.task = result["content"][0]["text"].split()[2]
        return seconds

    def calls(self) -> dict[str, Sampler]:
        """In an order in which each can follow the one before."""
        return {
            "bg_task spawn": partial(self.time, "spawn", command="cat", stdin=True, postTo="none"),
            "bg_task send": partial(self.time, "send", text="a line"),
            "bg_task list": partial(self.time, "list"),
            "bg_task log": partial(self.time, "log"),
            "bg_status list": partial(self.time, "list", "bg_status"),
            "bg_status log": partial(self.time, "log", "bg_status"),
            "bg_task stop": partial(self.time, "stop"),
            "bg_task wait, ended": partial(self.time, "wait"),
            "bg_task clear": partial(self.time, "clear"),
        }


def compare(samplers: dict[str, Sampler], env: dict[str, str]) -> list[list[str]]:
    floor, *times = medians(partial(run_with, ["/bin/true"], env, {}), *samplers.values(), rounds=101)
    pairs = zip(samplers, times, strict=True)
    return [[name, ms(time), ms(floor), f"{time / floor:.2f}"] for name, time in pairs]


def main() -> None:
    programs, *homes = (Path(argument).resolve() for argument in sys.argv[1:])
    chosen = nullcontext(Instance(programs, homes[0])) if homes else scratch(programs)
    with chosen as instance, tempfile.TemporaryDirectory() as folder:
        instance.env.pop("BGCTL_INBOX", None)
        instance.call("daemon", "status")
        rows = compare(hooks(instance, folder), instance.env)
        argv, pipe = [instance.program, "mcp", "--agent", "gemini"], subprocess.PIPE
        with subprocess.Popen(argv, env=instance.env, cwd=folder, stdin=pipe, stdout=pipe, text=True) as server:
            rows += compare(Mcp(server).calls(), instance.env)
    print_table(["What", "Median", "/bin/true", "Ratio"], rows)


if __name__ == "__main__":
    main()
