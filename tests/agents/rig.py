"""The real coding agents, each in a scratch home that points it at a `ModelServer`.

    with ModelServer(script) as server, Pi(server.url) as pi:
        done = pi.run("hello", effort="high")
        with pi.start() as session:
            session.prompt("start the build")
            session.wait_idle()

An agent sees nothing of the caller's environment. Its settings are where it looks for them by
default, with its own permission rules unchanged. Run `install` first, and this in the test bed.
"""

import json
import os
import shutil
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

from drivers import (
    TIMEOUT,
    ClaudeStream,
    OpencodeServer,
    PiRpc,
    Session,
    Terminal,
    kill_group,
    poll,
)
from exchange import Json, ToolCall

TOOLS = Path(os.environ.get("BGCTL_TEST_TOOLS") or "/var/cache/bgctl-tests")
FAKE_KEY = "scripted-model-server-takes-any-key"


@dataclass(frozen=True)
class Outcome:
    """How a headless run ended. `code` is None if it had to be killed at its timeout."""

    code: int | None
    stdout: str
    stderr: str

    @property
    def events(self) -> list[Json]:
        """The JSON lines on stdout."""
        return [json.loads(line) for line in self.stdout.splitlines() if line.startswith("{")]


def _flag(name: str, value: str | None) -> list[str]:
    return [] if value is None else [name, value]


def _newest(folder: Path, pattern: str) -> Path:
    return max(folder.glob(pattern), key=lambda file: file.stat().st_mtime)


def _header(transcript: Path) -> Json:
    return dict(json.loads(transcript.read_text().partition("\n")[0]))


class Agent(ABC):
    """One agent's scratch home. `env` adds variables, and `path` folders to the front of PATH.

    Leaving the `with` block deletes the home.
    """

    name: ClassVar[str]
    models: ClassVar[tuple[str, str]]
    """As the server sees them: the default, and another to ask for."""
    session_key: ClassVar[str]
    """The field of a headless run's first event that holds the id to resume with."""

    def __init__(
        self, url: str, *, env: Mapping[str, str] | None = None, path: Sequence[Path] = ()
    ) -> None:
        if not (TOOLS / "bin" / self.name).exists():
            raise FileNotFoundError(f"no {self.name} in {TOOLS}: run tests/agents/install")
        # Not in /tmp, which agents' sandboxes leave writable.
        self.home = Path(tempfile.mkdtemp(prefix=f"{self.name}-", dir="/var/tmp"))
        self.cwd = self.home / "project"
        self.cwd.mkdir()
        self.env = {
            "HOME": str(self.home),
            "PATH": os.pathsep.join(map(str, [*path, TOOLS / "bin", "/usr/bin", "/bin"])),
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
        }
        self.env |= self.configure(url)
        self.env |= env or {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self.home, ignore_errors=True)

    @abstractmethod
    def configure(self, url: str) -> dict[str, str]:
        """Writes the settings files, and returns the variables that go with them."""

    @abstractmethod
    def headless(
        self, *, model: str | None = None, effort: str | None = None, resume: str | None = None
    ) -> list[str]:
        """The argv of one turn that reads its prompt from stdin and prints JSON lines."""

    @abstractmethod
    def start(self, *args: str, resume: str | None = None) -> Session:
        """Starts a session that stays alive between turns."""

    @abstractmethod
    def shell(self, command: str) -> ToolCall:
        """The model's reply that runs `command` with this agent's shell tool."""

    def write(self, name: str, content: str | Json) -> Path:
        """Writes a file, given by its path from the home."""
        file = self.home / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))
        return file

    def execute(self, argv: Sequence[str], stdin: str = "", timeout: float = TIMEOUT) -> Outcome:
        """Runs any program in this agent's environment and project folder."""
        pipe = subprocess.PIPE
        with subprocess.Popen(
            argv,
            env=self.env,
            cwd=self.cwd,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                stdout, stderr = process.communicate(stdin, timeout)
            except subprocess.TimeoutExpired as expired:
                kill_group(process.pid)
                out, err = expired.stdout or b"", expired.stderr or b""
                return Outcome(None, out.decode(errors="replace"), err.decode(errors="replace"))
        return Outcome(process.returncode, stdout, stderr)

    def run(
        self,
        prompt: str,
        *args: str,
        model: str | None = None,
        effort: str | None = None,
        resume: str | None = None,
        timeout: float = TIMEOUT,
    ) -> Outcome:
        """Runs one headless turn, with `args` added to its command line."""
        argv = self.headless(model=model, effort=effort, resume=resume)
        return self.execute([*argv, *args], prompt, timeout)

    def session_id(self, outcome: Outcome) -> str:
        """The id with which to resume a headless run."""
        return str(next(e[self.session_key] for e in outcome.events if self.session_key in e))


class Claude(Agent):
    """Claude Code."""

    name = "claude"
    models = ("claude-sonnet-4-6", "claude-opus-4-6")
    session_key = "session_id"

    def configure(self, url: str) -> dict[str, str]:
        self.write(".claude/settings.json", {"model": self.models[0]})
        state = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [FAKE_KEY[-20:]], "rejected": []},
            "projects": {str(self.cwd): {"hasTrustDialogAccepted": True}},
        }
        self.write(".claude.json", state)
        return {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": FAKE_KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }

    def headless(
        self, *, model: str | None = None, effort: str | None = None, resume: str | None = None
    ) -> list[str]:
        flags = _flag("--model", model) + _flag("--effort", effort) + _flag("--resume", resume)
        return ["claude", "-p", "--output-format", "stream-json", "--verbose", *flags]

    def start(self, *args: str, resume: str | None = None) -> ClaudeStream:
        argv = [*self.headless(resume=resume), "--input-format", "stream-json", *args]
        return ClaudeStream(argv, self.env, self.cwd)

    def terminal(self, *args: str, resume: str | None = None) -> Terminal:
        """Starts the interactive interface."""
        # Left alone it starts in auto mode, which has the model judge each tool call.
        argv = ["claude", "--permission-mode", "default", *_flag("--resume", resume), *args]
        return Terminal(
            argv,
            self.env,
            self.cwd,
            "\N{HEAVY RIGHT-POINTING ANGLE QUOTATION MARK ORNAMENT}",
            self.newest_session,
        )

    def newest_session(self) -> str:
        """The id of the conversation that was last written to."""
        return _newest(self.home, ".claude/projects/*/*.jsonl").stem

    def shell(self, command: str) -> ToolCall:
        return ToolCall("Bash", {"command": command})


class Codex(Agent):
    """Codex CLI."""

    name = "codex"
    models = ("scripted", "scripted-large")
    session_key = "thread_id"

    def configure(self, url: str) -> dict[str, str]:
        settings = f"""\
model = "{self.models[0]}"
model_provider = "scripted"
check_for_update_on_startup = false

[analytics]
enabled = false

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
env_key = "SCRIPTED_API_KEY"

[projects."{self.cwd}"]
trust_level = "trusted"
"""
        self.write(".codex/config.toml", settings)
        return {"SCRIPTED_API_KEY": FAKE_KEY}

    def headless(
        self, *, model: str | None = None, effort: str | None = None, resume: str | None = None
    ) -> list[str]:
        flags = _flag("--model", model) + _flag("-c", effort and f"model_reasoning_effort={effort}")
        verb = ["codex", "exec", *_flag("resume", resume)]
        return [*verb, "-", "--json", "--skip-git-repo-check", *flags]

    def start(self, *args: str, resume: str | None = None) -> Terminal:
        argv = ["codex", *_flag("resume", resume), "--no-alt-screen", "--no-daemon", *args]
        return Terminal(argv, self.env, self.cwd, self.models[0], self.newest_session)

    def trust_hooks(self) -> None:
        """Accepts added hooks as a user would. Until then `run` skips them and `start` hangs."""
        settings = self.home / ".codex/config.toml"
        before = settings.read_text().count("trusted_hash")
        argv = ["codex", "--no-alt-screen", "--no-daemon"]
        with Terminal(argv, self.env, self.cwd, "Trust all", self.newest_session) as terminal:
            terminal.wait_idle()
            terminal.keys("Down", "Enter")
            poll(
                lambda: settings.read_text().count("trusted_hash") > before,
                terminal.screen,
                TIMEOUT,
            )

    def newest_session(self) -> str:
        """The id of the conversation that was last written to."""
        return str(_header(_newest(self.home, ".codex/sessions/**/*.jsonl"))["payload"]["id"])

    def shell(self, command: str) -> ToolCall:
        return ToolCall("exec_command", {"cmd": command})


class Gemini(Agent):
    """Gemini CLI. It has no flag for effort."""

    name = "gemini"
    models = ("gemini-2.5-flash", "gemini-2.5-pro")
    session_key = "session_id"

    def configure(self, url: str) -> dict[str, str]:
        settings = {
            "model": {"name": self.models[0]},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
        }
        self.write(".gemini/settings.json", settings)
        self.write(".gemini/trustedFolders.json", {str(self.cwd): "TRUST_FOLDER"})
        return {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": FAKE_KEY}

    def headless(
        self, *, model: str | None = None, effort: str | None = None, resume: str | None = None
    ) -> list[str]:
        if effort is not None:
            raise ValueError("gemini takes no effort")
        flags = _flag("--model", model) + _flag("--resume", resume)
        return ["gemini", "--output-format", "stream-json", *flags]

    def start(self, *args: str, resume: str | None = None) -> Terminal:
        argv = ["gemini", *_flag("--resume", resume), *args]
        return Terminal(argv, self.env, self.cwd, "Type your message", self.newest_session)

    def newest_session(self) -> str:
        """The id of the conversation that was last written to."""
        return str(_header(_newest(self.home, ".gemini/tmp/*/chats/*.jsonl"))["sessionId"])

    def shell(self, command: str) -> ToolCall:
        return ToolCall("run_shell_command", {"command": command})


class Opencode(Agent):
    """opencode. A model without a provider is taken for one of the scripted server's."""

    name = "opencode"
    models = ("scripted", "scripted-large")
    session_key = "sessionID"

    def configure(self, url: str) -> dict[str, str]:
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{url}/v1", "apiKey": FAKE_KEY},
            "models": {model: {"reasoning": True} for model in self.models},
        }
        settings = {
            "$schema": "https://opencode.ai/config.json",
            "model": f"scripted/{self.models[0]}",
            "enabled_providers": ["scripted"],
            "provider": {"scripted": provider},
            "autoupdate": False,
        }
        self.write(".config/opencode/opencode.json", settings)
        # Stands in for the download of @opencode-ai/plugin that opencode makes when online.
        (self.home / ".config/node_modules").symlink_to(TOOLS / "node_modules")
        return {"OPENCODE_DISABLE_MODELS_FETCH": "1", "npm_config_offline": "true"}

    def headless(
        self, *, model: str | None = None, effort: str | None = None, resume: str | None = None
    ) -> list[str]:
        if model is not None and "/" not in model:
            model = f"scripted/{model}"
        flags = _flag("--model", model) + _flag("--variant", effort) + _flag("--session", resume)
        return ["opencode", "run", "--format", "json", *flags]

    def start(self, *args: str, resume: str | None = None) -> OpencodeServer:
        return OpencodeServer(["opencode", "serve", *args], self.env, self.cwd, resume)

    def shell(self, command: str) -> ToolCall:
        return ToolCall("bash", {"command": command, "description": "scripted"})


class Pi(Agent):
    """pi."""

    name = "pi"
    models = ("scripted", "scripted-large")
    session_key = "id"

    def configure(self, url: str) -> dict[str, str]:
        provider = {
            "baseUrl": f"{url}/v1",
            "api": "openai-completions",
            "apiKey": FAKE_KEY,
            "models": [{"id": model, "reasoning": True} for model in self.models],
        }
        self.write(".pi/agent/models.json", {"providers": {"scripted": provider}})
        settings = {"defaultProvider": "scripted", "defaultModel": self.models[0]}
        self.write(".pi/agent/settings.json", settings)
        return {"PI_OFFLINE": "1"}

    def headless(
        self, *, model: str | None = None, effort: str | None = None, resume: str | None = None
    ) -> list[str]:
        flags = _flag("--model", model) + _flag("--thinking", effort) + _flag("--session", resume)
        return ["pi", "--mode", "json", *flags]

    def start(self, *args: str, resume: str | None = None) -> PiRpc:
        return PiRpc(
            ["pi", "--mode", "rpc", *_flag("--session", resume), *args], self.env, self.cwd
        )

    def shell(self, command: str) -> ToolCall:
        return ToolCall("bash", {"command": command})


AGENTS: dict[str, type[Agent]] = {kind.name: kind for kind in (Claude, Codex, Gemini, Opencode, Pi)}
