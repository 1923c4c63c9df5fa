"""Two halves, with a crash of the test bed between them.

The other machines crash with it here, so the tasks are ones that wait in their queues.
"""

import json
import unittest

from bed import Instance, run, text


class Reboot(unittest.TestCase):
    def setUp(self) -> None:
        self.bgctl = Instance("reboot", '[slurm]\npoll = "1s"\n')

    def before(self) -> None:
        run("bgctl", "group", "pause", "queue", user="bob")
        self.bgctl.start("--name", "ssh", "--on", "big", "--group", "queue", "echo", "once")
        self.bgctl.start("--name", "slurm", "--slurm=--hold", "echo", "once")
        self.bgctl.start("--name", "local", "sleep", "999")
        self.bgctl.await_field("ssh", "waiting_for", "paused")
        self.bgctl.await_field("slurm", "waiting_for", "JobHeldUser")
        # The controller writes its state when it stops.
        run("systemctl", "stop", "slurmctld")

    def after(self) -> None:
        self.assertEqual(self.bgctl.end("local")[0], "interrupted")
        run("bgctl", "group", "resume", "queue", user="bob")
        run("scontrol", "release", self.bgctl.status("slurm")["remote_id"])
        for task in "ssh", "slurm":
            self.assertEqual((self.bgctl.end(task)[0], self.bgctl.log(task)), ("completed", b"once\n"))
        self.assertEqual(len(json.loads(text("bgctl", "list", "--group", "queue", "--json", user="bob"))), 1)
        self.assertCountEqual(self.bgctl.wakes(), ["1", "2", "3"])
