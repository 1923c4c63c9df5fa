"""The official MCP client drives `bgctl mcp`."""

import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from rig import TOOLS
from test_wakes import PROGRAMS


class SdkTest(unittest.TestCase):
    def test_every_action(self) -> None:
        home = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (home / "node_modules").symlink_to(TOOLS / "node_modules")
        shutil.copy(Path(__file__).with_name("sdk_client.ts"), home / "client.mts")
        env = {"HOME": str(home), "PATH": f"{PROGRAMS}:{TOOLS / 'bin'}:/usr/bin:/bin"}
        self.addCleanup(subprocess.run, ["bgctl", "daemon", "stop"], env=env, check=True)
        printed = subprocess.check_output(["node", "client.mts"], env=env, cwd=home, timeout=90)
        self.assertEqual(printed, b"every action works\n")
