"""A reboot of this machine alone, and a crash of the whole test bed."""

import json
import unittest

from bed import Case, Instance, run, text


class Restart(Case):
    def test_running_work_outlives_all_of_the_users_units(self) -> None:
        line = f"echo one; {self.await_gate}; echo two"
        away = [self.bgctl.start(*place, "-c", line) for place in [("--on", "big"), ("--backend", "slurm")]]
        local = self.bgctl.start("-c", line)
        for task in *away, local:
            self.bgctl.await_output(task, "one")
        manager = f"user@{text('id', '--user', 'alice')}"
        run("systemctl", "stop", manager)
        self.gate.touch()
        run("systemctl", "start", manager)
        self.assertEqual(self.bgctl.end(local)[0], "interrupted")
        for task in away:
            self.assertEqual((self.bgctl.end(task)[0], self.bgctl.log(task)), ("completed", b"one\ntwo\n"))
        self.assertCountEqual(self.bgctl.wakes(), [*away, local])


class Crash(unittest.TestCase):
    """Two halves. The other machines crash too, so the tasks are ones that wait in their queues."""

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
