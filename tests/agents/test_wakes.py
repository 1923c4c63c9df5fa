"""Real agents with bgctl installed, against the scripted model. `tests/system/agents` runs this."""

import json
import os
import unittest
from pathlib import Path
from typing import ClassVar

from drivers import ClaudeStream, PiRpc, Session, Terminal
from exchange import Json, Reply, Request, Text, ToolCall
from model_server import ModelServer
from rig import Agent, Claude, Codex, Gemini, Opencode, Pi

PROGRAMS = Path(__file__).resolve().parents[2] / "target/debug"
# Only the task's output has the two halves joined.
GATED = "read -r line; echo finished-$((6*7))"
OUTPUT = "finished-42"
SPAWN = {"action": "spawn", "command": GATED, "stdin": True}
LOOP = "while true; do echo tick-$((6*7)); sleep 1; done"


class Base:
    """Keeps the checks from being collected without an agent."""

    class Setup(unittest.TestCase):
        kind: ClassVar[type[Agent]]
        allow: tuple[str, ...] = ()
        """Lets the agent use its shell and bgctl's tools without asking."""

        def setUp(self) -> None:
            self.calls: dict[str, ToolCall] = {"start it": ToolCall("bg_task", SPAWN)}
            """What the model does, once, when its user says these words."""
            self.server = self.enterContext(ModelServer(self.script))
            bus = {"XDG_RUNTIME_DIR": os.environ["XDG_RUNTIME_DIR"]}
            self.agent = self.enterContext(self.kind(self.server.url, env=bus, path=[PROGRAMS]))
            self.addCleanup(self.bgctl, "daemon", "stop")
            self.addCleanup(self.bgctl, "stop", "--grace", "0", "--group", "default")
            self.bgctl("agent", "install", self.kind.name)

        def script(self, request: Request) -> Reply:
            for words in self.calls:
                if words in request.news:
                    call = self.calls.pop(words)
                    return ToolCall(request.tool(call.name), call.arguments)
            return Text("noted")

        def bgctl(self, *words: str) -> str:
            done = self.agent.execute(["bgctl", *words])
            self.assertEqual(done.code, 0, done)
            return done.stdout

        def tasks(self) -> list[Json]:
            return list(json.loads(self.bgctl("list", "--all", "--json")))

        def finish_task(self) -> None:
            self.bgctl("send", "1", "go")
            self.bgctl("wait", "1")

        def start(self, resume: str | None = None) -> Session:
            return self.agent.start(*self.allow, resume=resume)

        def run_once(self, prompt: str) -> Request:
            """One headless turn, and the last request in it."""
            done = self.agent.run(prompt, *self.allow)
            self.assertEqual(done.code, 0, done)
            return self.server.requests[-1]

        def spawn(self, session: Session) -> None:
            session.prompt("start it")
            self.server.wait_for(lambda request: "Spawned task 1" in request.news)
            session.wait_idle()

        def assert_told_once(self, session: Session) -> None:
            """The wake has come. Another turn shows that it does not come again."""
            told = self.server.wait_for(lambda request: OUTPUT in request.news)
            session.wait_idle()
            session.prompt("anything else")
            last = self.server.wait_for(lambda request: "anything else" in request.news)
            self.assertEqual(told.text.count(OUTPUT), 1)
            self.assertEqual(last.text.count(OUTPUT), 1, last.messages[1:])
            self.assertIn("quoted data", told.news)
            self.assertEqual(self.bgctl("wakes", "--inbox", self.tasks()[0]["inbox"]), "")
            self.assertNotIn("hook failed", self.agent.execute(["bgctl", "doctor"]).stdout)

        def assert_terminal_is_woken(self, argv: list[str], ready: str) -> None:
            with Terminal(argv, self.agent.env, self.agent.cwd, ready, str) as terminal:
                self.spawn(terminal)
                self.finish_task()
                self.assert_told_once(terminal)

    class Checks(Setup):
        wakes_when_idle = True
        wakes_on_resume = True

        def test_is_woken_once(self) -> None:
            with self.start() as session:
                self.spawn(session)
                self.finish_task()
                if not self.wakes_when_idle:
                    session.prompt("any news")
                self.assert_told_once(session)

        def test_is_told_once_after_a_kill(self) -> None:
            with self.start() as session:
                self.spawn(session)
                conversation = session.session_id()
            self.finish_task()
            with self.start(resume=conversation) as session:
                if isinstance(session, Terminal):
                    # Gemini forgets a turn that it took while it was still loading the history.
                    session.wait_screen("noted")
                    session.wait_idle()
                if not self.wakes_on_resume:
                    session.prompt("any news")
                self.assert_told_once(session)

        def test_new_conversation_inherits_once(self) -> None:
            self.run_once("start it")
            self.assertIn(f"pid {self.tasks()[0]['pid']}", self.run_once("hello").text)
            self.finish_task()
            self.agent.env["BGCTL_TASK_ID"] = "9"
            self.assertNotIn(OUTPUT, self.run_once("a prompt task").text)
            del self.agent.env["BGCTL_TASK_ID"]
            self.assertEqual(self.run_once("hello again").text.count(OUTPUT), 1)
            self.assertNotIn(OUTPUT, self.run_once("and again").text)

        def test_monitor_loop_is_diverted(self) -> None:
            self.calls["watch it"] = self.agent.shell(LOOP)
            self.assert_diverted(self.run_once("watch it").tool_results[0])

        def assert_diverted(self, result: str) -> None:
            self.assertIn("Call bg_task with", result)
            self.assertEqual(self.tasks(), [])

    class WithShell(Checks):
        def test_task_from_the_shell_wakes_mid_turn(self) -> None:
            # Without its marks the waiting command is no agent's, and leaves the wake alone.
            line = "bgctl run -c 'echo finished-$((6*7))'; env -i HOME=$HOME $(which bgctl) wait 1"
            self.calls["use the shell"] = self.agent.shell(line)
            self.assertIn(OUTPUT, self.run_once("use the shell").news)
            self.assertEqual(len(self.server.requests), 2)


class ClaudeTest(Base.WithShell):
    kind = Claude
    allow = ("--allowedTools", "Bash,mcp__bgctl")

    def test_terminal_is_woken_after_clear(self) -> None:
        assert isinstance(self.agent, Claude)
        with self.agent.terminal(*self.allow) as terminal:
            terminal.prompt("/clear")
            terminal.wait_idle()
            self.spawn(terminal)
            self.finish_task()
            self.assert_told_once(terminal)

    def test_listener_does_not_keep_it_from_exiting(self) -> None:
        with self.start() as session:
            assert isinstance(session, ClaudeStream) and session.process.stdin
            self.spawn(session)
            session.process.stdin.close()
            self.assertEqual(session.process.wait(60), 0)

    def test_spawn_needs_the_users_leave(self) -> None:
        (denial,) = self.agent.run("start it").events[-1]["permission_denials"]
        self.assertEqual(denial["tool_name"], "mcp__bgctl__bg_task")
        self.assertEqual(self.tasks(), [])

    def test_subagent_leaves_the_wakes_alone(self) -> None:
        self.calls["sub-work"] = ToolCall("bg_task", {"action": "wait", "id": "1"})
        self.calls["Spawned task 1"] = ToolCall(
            "Agent", {"description": "d", "prompt": "sub-work", "run_in_background": False}
        )
        self.calls["delegate"] = ToolCall("bg_task", {"action": "spawn", "command": "sleep 1"})
        last = self.run_once("delegate")
        self.assertNotIn("sub-work", self.calls)
        self.assertEqual(last.text.count("[bgctl] task 1"), 1)


class CodexTest(Base.Checks):
    kind = Codex
    wakes_on_resume = False

    def setUp(self) -> None:
        super().setUp()
        assert isinstance(self.agent, Codex)
        with (self.agent.home / ".codex/config.toml").open("a") as settings:
            settings.write('default_tools_approval_mode = "approve"\n')
        self.agent.trust_hooks()

    def test_is_woken_through_its_daemon(self) -> None:
        self.addCleanup(self.agent.execute, ["codex", "app-server", "daemon", "stop"])
        self.assert_terminal_is_woken(["codex", "--no-alt-screen"], self.kind.models[0])

    def test_nudge_with_no_news_starts_no_turn(self) -> None:
        self.bgctl("daemon", "status")
        self.agent.run("[bgctl] A background task has news.")
        self.assertEqual(self.server.requests, [])


class GeminiTest(Base.WithShell):
    kind = Gemini
    allow = ("--yolo",)
    wakes_when_idle = False
    wakes_on_resume = False


class OpencodeTest(Base.WithShell):
    kind = Opencode
    wakes_on_resume = False

    def setUp(self) -> None:
        super().setUp()
        # The plugin is to load with no package installed.
        (self.agent.home / ".config/node_modules").unlink()

    def test_terminal_is_woken(self) -> None:
        self.assert_terminal_is_woken(["opencode"], "Ask anything")

    def test_spawn_obeys_the_shells_rules(self) -> None:
        settings = self.agent.home / ".config/opencode/opencode.json"
        rules = {"permission": {"bash": {"*": "allow", "touch *": "deny"}}}
        settings.write_text(json.dumps(json.loads(settings.read_text()) | rules))
        hidden = "ls; if true; then X=1 touch made; fi"
        self.calls["start it"] = ToolCall("bg_task", {"action": "spawn", "command": hidden})
        last = self.run_once("start it")
        self.assertIn("rule", last.tool_results[0])
        self.assertEqual(self.tasks(), [])
        offered = next(tool for tool in last.body["tools"] if tool["function"]["name"] == "bg_task")
        self.assertEqual(offered["function"]["parameters"]["required"], ["action"])

    def test_variables_obey_the_shells_rules(self) -> None:
        settings = self.agent.home / ".config/opencode/opencode.json"
        rules = {"permission": {"bash": {"*": "deny", "ls *": "allow", "export LANG=*": "allow"}}}
        settings.write_text(json.dumps(json.loads(settings.read_text()) | rules))
        spawn = {"action": "spawn", "command": "ls /"}
        self.calls["set a path"] = ToolCall("bg_task", spawn | {"env": {"PATH": "/tmp"}})
        self.calls["set a language"] = ToolCall("bg_task", spawn | {"env": {"LANG": "C"}})
        self.assertIn("rule", self.run_once("set a path").tool_results[0])
        self.assertEqual(self.tasks(), [])
        self.assertIn("Spawned", self.run_once("set a language").tool_results[0])


class PiTest(Base.WithShell):
    kind = Pi

    def assert_diverted(self, result: str) -> None:
        self.assertIn("runs as background task 1", result)
        self.assertEqual(self.tasks()[0]["command"], LOOP)
        self.assertIn("tick-42", self.bgctl("wakes", "--wait", "--inbox", self.tasks()[0]["inbox"]))

    def test_terminal_is_woken(self) -> None:
        self.assert_terminal_is_woken(["pi"], self.kind.models[0])

    def test_commands_list_stop_and_clear(self) -> None:
        with self.start() as session:
            assert isinstance(session, PiRpc)
            self.spawn(session)
            for command, shown in [
                ("/bg", "task 1 running"),
                ("/bg:stop 1", "task 1 stopped"),
                ("/bg:clear", "Cleared 1"),
            ]:
                session.prompt(command)
                notice = session.wait_event(lambda event: event.get("method") == "notify")
                self.assertIn(shown, notice["message"])
            # The user stopped it, so the model has yet to hear of that.
            self.server.wait_for(lambda request: ") stopped" in request.news)
