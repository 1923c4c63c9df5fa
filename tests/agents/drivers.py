"""Long-lived agent sessions, which a test can prompt, leave idle, kill and start again."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import tempfile
import threading
import time
import urllib.request
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

from exchange import Json

TIMEOUT = 90.0
T = TypeVar("T")


def poll(look: Callable[[], T | None], context: Callable[[], str], timeout: float) -> T:
    """Calls `look` until it gives something true. A timeout's message comes from `context`."""
    deadline = time.monotonic() + timeout
    while not (found := look()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up after {timeout} s:\n{context()}")
        time.sleep(0.1)
    return found


def kill_group(leader: int) -> None:
    """Kills a process group that we made: some agents run as a child of their launcher."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


class Session(ABC):
    """A running agent. Leaving the `with` block kills it."""

    @abstractmethod
    def prompt(self, text: str) -> None:
        """Says something as the user, without waiting for the answer."""

    @abstractmethod
    def wait_idle(self) -> None:
        """Waits for the end of a turn whose request the model server has seen."""

    @abstractmethod
    def session_id(self) -> str:
        """The id to resume with, known once a turn has ended."""

    @abstractmethod
    def kill(self) -> None:
        """Ends the agent with SIGKILL, as a crash would. May be called twice."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()


class Piped(Session):
    """An agent on pipes. `events` holds its JSON lines, `noise` the rest of what it printed."""

    def __init__(self, argv: Sequence[str], env: Mapping[str, str], cwd: Path) -> None:
        self.events: list[Json] = []
        self.noise: list[str] = []
        self._taken = 0
        self.process = subprocess.Popen(
            argv,
            env=env,
            cwd=cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        assert self.process.stdout
        with self.process.stdout as lines:
            for line in lines:
                try:
                    event = json.loads(line)
                except ValueError:
                    event = None
                if isinstance(event, dict):
                    self.events.append(event)
                else:
                    self.noise.append(line)

    def _context(self) -> str:
        return f"exit: {self.process.poll()}\nevents: {self.events[-5:]}\n{''.join(self.noise)}"

    def send(self, message: Json) -> None:
        """Writes one JSON line to the agent."""
        assert self.process.stdin
        print(json.dumps(message), file=self.process.stdin, flush=True)

    def wait_event(self, matches: Callable[[Json], bool], timeout: float = TIMEOUT) -> Json:
        """The next event that matches, after the one that the last call returned."""

        def look() -> Json | None:
            while self._taken < len(self.events):
                self._taken += 1
                if matches(event := self.events[self._taken - 1]):
                    return event
            return None

        return poll(look, self._context, timeout)

    def kill(self) -> None:
        if self.process.returncode is None:
            kill_group(self.process.pid)
            self.process.wait()
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()


class PiRpc(Piped):
    """`pi --mode rpc`."""

    def prompt(self, text: str) -> None:
        self.send({"type": "prompt", "message": text})

    def wait_idle(self) -> None:
        self.wait_event(lambda event: event.get("type") == "agent_settled")

    def session_id(self) -> str:
        self.send({"type": "get_state"})
        state = self.wait_event(lambda event: event.get("command") == "get_state")
        return str(state["data"]["sessionId"])


class ClaudeStream(Piped):
    """`claude -p --input-format stream-json`."""

    def prompt(self, text: str) -> None:
        self.send({"type": "user", "message": {"role": "user", "content": text}})

    def wait_idle(self) -> None:
        self.wait_event(lambda event: event.get("type") == "result")

    def session_id(self) -> str:
        return str(next(event["session_id"] for event in self.events if "session_id" in event))


class OpencodeServer(Piped):
    """`opencode serve` with one conversation, new or resumed."""

    def __init__(
        self, argv: Sequence[str], env: Mapping[str, str], cwd: Path, resume: str | None
    ) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        super().__init__([*argv, "--port", str(port)], env, cwd)
        self.url = f"http://127.0.0.1:{port}"
        try:
            poll(lambda: self.url in "".join(self.noise), self._context, TIMEOUT)
            found = self.call(f"/session/{resume}") if resume else self.call("/session", {})
        except BaseException:
            self.kill()
            raise
        self._session = str(found["id"])

    def call(self, path: str, body: Json | None = None) -> Any:
        """GETs from opencode's HTTP API, or POSTs if there is a body."""
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(
            self.url + path, data, {"Content-Type": "application/json"}
        )
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(request, timeout=TIMEOUT) as response:
            return json.loads(response.read() or "null")

    def prompt(self, text: str) -> None:
        parts = [{"type": "text", "text": text}]
        self.call(f"/session/{self._session}/prompt_async", {"parts": parts})

    def wait_idle(self) -> None:
        def idle() -> bool:
            messages = self.call(f"/session/{self._session}/message")
            answered = bool(messages) and "completed" in messages[-1]["info"]["time"]
            return answered and self._session not in self.call("/session/status")

        poll(idle, self._context, TIMEOUT)

    def session_id(self) -> str:
        return self._session


class Terminal(Session):
    """An agent's own interface, in a tmux server of its own.

    The text `ready` shows once it takes input. `find_id` reads its session's id from its files.
    """

    def __init__(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        cwd: Path,
        ready: str,
        find_id: Callable[[], str],
    ) -> None:
        self._env = env
        self._find_id = find_id
        self._folder = tempfile.TemporaryDirectory(prefix="tmux-")
        self._alive = True
        self._tmux(
            *("start-server", ";", "set", "-g", "remain-on-exit", "on", ";"),
            *("new-session", "-d", "-x", "160", "-y", "50", "-c", str(cwd), "env", *argv),
        )
        try:
            self.wait_screen(ready)
        except BaseException:
            self.kill()
            raise

    def _tmux(self, *args: str) -> str:
        argv = ["tmux", "-u", "-f", "/dev/null", "-S", f"{self._folder.name}/socket", *args]
        return subprocess.check_output(argv, env=self._env, text=True)

    def screen(self) -> str:
        """What the terminal shows, with its scrollback."""
        return self._tmux("capture-pane", "-p", "-J", "-S", "-")

    def wait_screen(self, text: str, timeout: float = TIMEOUT) -> None:
        """Waits until `text` shows."""
        poll(lambda: text in self.screen(), self.screen, timeout)

    def keys(self, *keys: str) -> None:
        """Presses keys, named as tmux names them."""
        self._tmux("send-keys", *keys)

    def prompt(self, text: str) -> None:
        self.keys("-l", "--", text)
        self.wait_screen(text[-40:])
        # An Enter that follows fast typing is taken for part of a paste.
        time.sleep(0.5)
        self.keys("Enter")

    def wait_idle(self) -> None:
        # A terminal has no event for this, but every agent animates it while a turn runs.
        def still() -> bool:
            before = self.screen()
            time.sleep(1.2)
            return self.screen() == before

        poll(still, self.screen, TIMEOUT)

    def session_id(self) -> str:
        return self._find_id()

    def kill(self) -> None:
        if not self._alive:
            return
        self._alive = False
        dead, pid = self._tmux("display-message", "-p", "#{pane_dead} #{pane_pid}").split()
        if dead == "0":
            kill_group(int(pid))
        self._tmux("kill-server")
        self._folder.cleanup()
