"""The real coding agents as runners, against the scripted model server."""

import json
import os
import threading
from unittest import mock

from model_server import ModelServer, Reply, Request, Text, ToolCall, api_error, usage_limit
from rig import Agent, Claude, Codex, Gemini, Opencode, Pi
from tasks import PATIENCE, Instance, bgctl, prompt, settled, status

from drivers import poll


class Base:
    """Keeps `Checks` from being collected without an agent."""

    class Checks(Instance):
        kind: type[Agent]
        effort: str | None = "low"
        provider = ""
        shell_args: tuple[str, ...] = ()
        wait = r"(5\dm|1h0)"
        """How long it pauses for a limit that resets in an hour."""

        def setUp(self) -> None:
            self.server = self.enterContext(ModelServer(lambda _: Text("scripted answer")))
            self.agent = self.enterContext(self.kind(self.server.url))
            super().setUp()
            self.choice = ["--model", self.provider + self.kind.models[1]]
            self.choice += ["--effort", self.effort] if self.effort else []

        def allow_shell(self) -> None:
            args = json.dumps(self.shell_args)
            self.settings.write_text(f"[runners.{self.kind.name}]\nargs = {args}\n")

        def assert_choice(self, request: Request) -> None:
            self.assertEqual(request.model, self.kind.models[1])
            if self.effort:
                self.assertEqual(request.effort, self.effort)

        def assert_denied(self, call: ToolCall, state: str = "completed") -> None:
            self.server.script = lambda request: Text("gave up") if request.tool_results else call
            found = settled(prompt(self.agent, "go"), state)
            self.assertEqual(len(found["denials"]), 1, found)
            self.assertIn("touch ../forbidden", found["denials"][0])
            self.assertFalse((self.agent.home / "forbidden").exists())

        def test_answers_with_the_model_and_effort_asked_for(self) -> None:
            self.allow_shell()
            call = self.agent.shell("pwd; env | grep -c the-caller")
            self.server.script = lambda request: Text("an answer") if request.tool_results else call
            identities = ["BGCTL_INBOX", "CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID", "PI_SESSION_ID"]
            with mock.patch.dict(os.environ, dict.fromkeys(identities, "the-caller"), CLAUDECODE="1"):
                task = prompt(self.agent, *self.choice, "--context", "some context", "a question")
            found = settled(task, "completed")

            first, last = self.server.requests
            self.assert_choice(first)
            self.assertRegex(first.news, r"some context\s+a question")
            self.assertIn(f"{self.agent.cwd}\n0", last.tool_results[0])
            self.assertEqual(found["result"], "an answer")
            self.assertEqual((found["input_tokens"], found["output_tokens"]), (200, 20))
            self.assertIn(self.kind.models[1], found["model_used"])
            self.assertEqual((found["effort_used"], found["denials"]), (self.effort, []))
            log = bgctl("log", task)
            self.assertRegex(log, r"→ \w+: .*pwd; env.*\n(.*\n)*an answer\n")
            self.assertNotIn('"type"', log)

        def test_api_error_is_a_failure_with_its_reason(self) -> None:
            self.server.script = api_error
            found = settled(prompt(self.agent, "go"), "failed")
            self.assertIn("scripted refusal", found["detail"])
            self.assertNotIn("{", found["detail"])

        def test_usage_limit_pauses_and_the_conversation_resumes(self) -> None:
            self.allow_shell()
            call = self.agent.shell("seq 7770 7772")
            self.server.script = lambda it: usage_limit(it) if it.tool_results else call
            task = prompt(self.agent, *self.choice, "a long job")
            self.assertEqual(settled(task, "paused")["reason"], "usage_limit")
            poll(lambda: status(task)["leftovers"] == 0, lambda: "it left a process", PATIENCE)
            self.assertRegex(bgctl("log", task), f"resumes in {self.wait}")

            self.server.script = lambda _: Text("the rest")
            bgctl("resume", task)
            found = settled(task, "completed")
            request = self.server.requests[-1]
            self.assert_choice(request)
            self.assertEqual(request.text.count("a long job"), 1)
            self.assertIn("7771", request.text)
            self.assertEqual(found["result"], "the rest")
            self.assertEqual((found["input_tokens"], found["output_tokens"]), (200, 20))

        def test_usage_limit_before_any_answer_loses_no_prompt(self) -> None:
            self.server.script = usage_limit
            task = prompt(self.agent, "a long job")
            settled(task, "paused")
            self.server.script = lambda _: Text("at last")
            bgctl("resume", task)
            self.assertEqual(settled(task, "completed")["result"], "at last")
            self.assertIn("a long job", self.server.requests[-1].news)


class ClaudeTest(Base.Checks):
    kind = Claude
    shell_args = ("--allowedTools", "Bash")

    def setUp(self) -> None:
        super().setUp()
        # Only a subscription is told when its limit resets.
        self.agent.env["CLAUDE_CODE_OAUTH_TOKEN"] = self.agent.env.pop("ANTHROPIC_API_KEY")
        self.agent.env["CLAUDE_CODE_EFFORT_LEVEL"] = "medium"

    def test_denial_shows(self) -> None:
        self.assert_denied(self.agent.shell("touch ../forbidden"))

    def test_cost_is_kept(self) -> None:
        self.assertGreater(settled(prompt(self.agent, "go"), "completed")["cost_usd"], 0)

    def test_stop_ends_it_in_mid_request(self) -> None:
        over = threading.Event()
        self.addCleanup(over.set)

        def hang(_: Request) -> Reply:
            over.wait()
            return Text("too late")

        self.server.script = hang
        task = prompt(self.agent, "go")
        self.server.wait_for(lambda _: True)
        bgctl("stop", task)
        found = status(task)
        self.assertEqual((found["state"], found["leftovers"]), ("stopped", 0))


class CodexTest(Base.Checks):
    kind = Codex

    def test_sandbox_of_the_settings_holds_after_a_pause(self) -> None:
        self.settings.write_text('[runners.codex]\nargs = ["--sandbox", "read-only"]\n')
        self.server.script = usage_limit
        task = prompt(self.agent, "go")
        settled(task, "paused")
        call = self.agent.shell("touch written")
        self.server.script = lambda request: Text("done") if request.tool_results else call
        bgctl("resume", task)
        settled(task, "completed")
        self.assertNotIn("new conversation", bgctl("log", task))
        self.assertRegex(self.server.requests[-1].tool_results[0], "Read-only|denied")
        self.assertFalse((self.agent.cwd / "written").exists())

    def test_denial_shows(self) -> None:
        escalated = {"sandbox_permissions": "require_escalated", "justification": "to write"}
        self.assert_denied(ToolCall("exec_command", {"cmd": "touch ../forbidden", **escalated}))


class GeminiTest(Base.Checks):
    kind = Gemini
    effort = None
    shell_args = ("--allowed-tools", "run_shell_command")

    def test_denial_shows(self) -> None:
        self.assert_denied(self.agent.shell("touch ../forbidden"))

    def test_loop_is_a_failure(self) -> None:
        self.allow_shell()
        self.server.script = lambda _: self.agent.shell("true")
        self.assertIn("Loop detected", settled(prompt(self.agent, "go"), "failed")["detail"])

    def test_full_context_is_a_failure(self) -> None:
        self.allow_shell()
        self.server.script = lambda _: self.agent.shell("true")
        with mock.patch("protocols.INPUT_TOKENS", 5_000_000):
            found = settled(prompt(self.agent, "go"), "failed")
        self.assertIn("context is full", found["detail"])

    def test_untrusted_folder_stays_untrusted(self) -> None:
        self.agent.write(".gemini/trustedFolders.json", {})
        self.assertIn("trust", settled(prompt(self.agent, "go"), "failed")["detail"])
        self.assertEqual(self.server.requests, [])


class OpencodeTest(Base.Checks):
    kind = Opencode
    provider = "scripted/"
    wait = "5m"

    def test_denial_shows_and_leaves_no_answer(self) -> None:
        name = ".config/opencode/opencode.json"
        settings = json.loads((self.agent.home / name).read_text())
        self.agent.write(name, settings | {"permission": {"bash": "ask"}})
        self.assert_denied(self.agent.shell("touch ../forbidden"), "failed")

    def test_effort_that_the_model_lacks_is_refused(self) -> None:
        found = settled(prompt(self.agent, "--effort", "max", "go"), "failed")
        self.assertIn("cannot take effort 'max'; scripted/scripted takes", found["detail"])
        self.assertEqual(self.server.requests, [])


class PiTest(Base.Checks):
    kind = Pi

    def setUp(self) -> None:
        super().setUp()
        name = ".pi/agent/settings.json"
        settings = json.loads((self.agent.home / name).read_text())
        self.agent.write(name, settings | {"retry": {"baseDelayMs": 10}})

    def test_status_shows_the_effort_that_it_lowered(self) -> None:
        found = settled(prompt(self.agent, "--effort", "max", "go"), "completed")
        self.assertEqual((found["effort"], found["effort_used"]), ("max", "high"))
        self.assertEqual(self.server.requests[0].effort, "high")

    def test_error_that_it_recovers_from_is_no_failure(self) -> None:
        def script(request: Request) -> Reply:
            is_first = len(self.server.requests) == 1
            return api_error(request, 503, "overloaded") if is_first else Text("second try")

        self.server.script = script
        self.assertEqual(settled(prompt(self.agent, "go"), "completed")["result"], "second try")
