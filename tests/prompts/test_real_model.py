"""A real language model, served by llama.cpp, answers a prompt task."""

import subprocess
import urllib.request

from rig import TOOLS
from tasks import PATIENCE, Instance, bgctl, settled

from drivers import poll

PORT = "18080"
URL = f"http://127.0.0.1:{PORT}"


def is_ready() -> bool:
    try:
        with urllib.request.urlopen(f"{URL}/health"):
            return True
    except OSError:
        return False


class RealModelTest(Instance):
    def test_answers_with_its_context_and_needs_its_token(self) -> None:
        folder = TOOLS / "llama"
        argv = [f"{folder}/bin/llama-server", "--model", f"{folder}/model.gguf", "--port", PORT]
        argv += ["--temp", "0", "--threads", "1", "--ctx-size", "512", "--api-key", "the-key"]
        server = self.enterContext(subprocess.Popen([*argv, "--log-disable"]))
        self.addCleanup(server.kill)
        poll(is_ready, lambda: f"llama-server's exit status is {server.poll()}", PATIENCE)
        self.settings.write_text(
            f'[runners.local]\nurl = "{URL}/v1"\ntoken = "the-key"\n[runners.keyless]\nurl = "{URL}"\n'
        )

        task = bgctl("prompt", "--runner", "local", "What is the capital of France?").strip()
        found = settled(task, "completed")
        self.assertIn("Paris", found["result"])
        self.assertEqual(bgctl("log", task).strip(), found["result"])
        self.assertGreater(found["input_tokens"], 10)
        self.assertGreater(found["output_tokens"], 0)

        context = ["--context", "The name of this project is Zebra."]
        task = bgctl("prompt", "--runner", "local", *context, "What is the name of this project?")
        self.assertIn("Zebra", settled(task.strip(), "completed")["result"])

        task = bgctl("prompt", "--runner", "keyless", "Hello").strip()
        self.assertIn("401", settled(task, "failed")["detail"])
