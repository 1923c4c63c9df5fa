"""Checks the rig itself: each real agent converses with the scripted server, without bgctl.

tests/testbed run --bind "$(tests/agents/install)" -- python3 -m unittest discover tests/agents
"""

import unittest

from model_server import ModelServer, Reply, Request, Text, api_error
from rig import Agent, Claude, Codex, Gemini, Opencode, Pi


class Base:
    """Keeps `Checks` from being collected without an agent."""

    class Checks(unittest.TestCase):
        kind: type[Agent]
        effort: str | None = "low"
        allow_shell: tuple[str, ...] = ()

        def setUp(self) -> None:
            self.server = self.enterContext(ModelServer(lambda _: Text("scripted answer")))
            self.agent = self.enterContext(self.kind(self.server.url))

        def test_headless_run_takes_model_and_effort_and_resumes(self) -> None:
            first = self.agent.run("first words", model=self.kind.models[1], effort=self.effort)
            self.assertIn("scripted answer", first.stdout, first)
            self.assertEqual(self.server.requests[0].model, self.kind.models[1])
            if self.effort:
                self.assertEqual(self.server.requests[0].effort, self.effort)

            self.agent.run("second words", resume=self.agent.session_id(first))
            request = self.server.requests[-1]
            self.assertIn("first words", request.text)
            self.assertIn("second words", request.news)
            self.assertNotIn("first words", request.news)

        def test_tool_call_runs_and_its_result_comes_back(self) -> None:
            def script(request: Request) -> Reply:
                return Text("done") if request.tool_results else self.agent.shell("echo marker")

            self.server.script = script
            self.agent.run("go", *self.allow_shell)
            self.assertIn("marker", self.server.requests[-1].tool_results[0])

        def test_api_error_shows_in_the_output(self) -> None:
            self.server.script = api_error
            self.assertIn("scripted refusal", self.agent.run("go").stdout)

        def test_session_takes_two_turns(self) -> None:
            with self.agent.start() as session:
                session.prompt("first words")
                self.server.wait_for(lambda request: "first words" in request.news)
                session.wait_idle()
                session.prompt("second words")
                request = self.server.wait_for(lambda request: "second words" in request.news)
            self.assertIn("scripted answer", request.text)

        def test_killed_session_resumes(self) -> None:
            with self.agent.start() as session:
                session.prompt("first words")
                self.server.wait_for(lambda request: "first words" in request.news)
                session.wait_idle()
                conversation = session.session_id()
            with self.agent.start(resume=conversation) as session:
                session.prompt("second words")
                request = self.server.wait_for(lambda request: "second words" in request.news)
            self.assertIn("first words", request.text)


class ClaudeTest(Base.Checks):
    kind = Claude

    def test_terminal_takes_a_prompt(self) -> None:
        assert isinstance(self.agent, Claude)
        with self.agent.terminal() as terminal:
            terminal.prompt("first words")
            terminal.wait_screen("scripted answer")


class CodexTest(Base.Checks):
    kind = Codex

    def test_hooks_run_once_trusted(self) -> None:
        assert isinstance(self.agent, Codex)
        hook = {"hooks": [{"type": "command", "command": "echo from the hook"}]}
        self.agent.write(".codex/hooks.json", {"hooks": {"UserPromptSubmit": [hook]}})
        self.agent.trust_hooks()
        self.agent.run("go")
        self.assertIn("from the hook", self.server.requests[-1].text)


class GeminiTest(Base.Checks):
    kind = Gemini
    effort = None
    allow_shell = ("--allowed-tools", "run_shell_command")


class OpencodeTest(Base.Checks):
    kind = Opencode


class PiTest(Base.Checks):
    kind = Pi
