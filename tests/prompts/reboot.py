"""A prompt that is paused at a usage limit resumes after a crash of the machine, with no command.

Run `reboot.py before`, crash the test bed, and run `reboot.py after`.
"""

import sys

from model_server import ModelServer, Text, usage_limit
from rig import Claude
from tasks import PATIENCE, prompt, settled

PORT = 18081
RESET_SECONDS = 15
TASK = "across-a-reboot"


def before() -> None:
    with ModelServer(port=PORT) as server:
        # Its home must outlast this program.
        agent = Claude(server.url)
        agent.env["CLAUDE_CODE_OAUTH_TOKEN"] = agent.env.pop("ANTHROPIC_API_KEY")
        call = agent.shell("echo halfway")
        server.script = lambda it: usage_limit(it, RESET_SECONDS) if it.tool_results else call
        settled(prompt(agent, "--name", TASK, "a long job"), "paused")


def after() -> None:
    with ModelServer(lambda _: Text("the rest"), port=PORT) as server:
        request = server.wait_for(lambda _: True, timeout=PATIENCE)
        assert request.text.count("a long job") == 1, request
        assert "halfway" in request.tool_results[0], request
        found = settled(TASK, "completed")
        assert (found["result"], found["attempt"]) == ("the rest", 1), found


if __name__ == "__main__":
    {"before": before, "after": after}[sys.argv[1]]()
