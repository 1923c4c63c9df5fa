"""SIGKILL does not show what a power cut would keep. A system-call trace shows the order of the syncs."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

from bed import PROGRAMS

SESSION = """
    bgctl run /bin/echo traced; bgctl wakes --wait >/dev/null
    mkfifo gate; bgctl wait $(bgctl run -c 'exit 7') || test $? = 7
    bgctl run cat gate; pid=$(bgctl status 3 --json | jq .keeper_pid)
    bgctl daemon stop; echo >gate; tail --pid=$pid -f /dev/null
"""
WAL_WRITE = r"pwrite64\(\d+<[^>]*bgctl.db-wal>"
WAL_SYNC = r"f(data)?sync\(\d+<[^>]*bgctl.db-wal>"
CLAIM_SYNC = r"f(data)?sync\(\d+<[^>]*/run/[\w-]+>"


class Syncs(unittest.TestCase):
    calls: list[str]

    @classmethod
    def setUpClass(cls) -> None:
        with tempfile.TemporaryDirectory() as folder:
            env = {
                "PATH": f"{PROGRAMS}:{os.environ['PATH']}",
                "BGCTL_HOME": f"{folder}/state",
                "BGCTL_BACKEND": "process",
            }
            traced = "trace=execve,pwrite64,writev,sendto,fsync,fdatasync,rename,renameat,renameat2,unlink,unlinkat"
            strace = ["strace", "-f", "-y", "-s", "4200", "-e", traced, "-o", "trace"]
            subprocess.run(
                [*strace, "bash", "-ec", SESSION], cwd=folder, env=env, check=True, capture_output=True, timeout=120
            )
            cls.calls = Path(folder, "trace").read_text().splitlines()

    def assert_in_order(self, *steps: str) -> None:
        """Each step comes after the one before it, and before the first time that the last one does."""
        last = next(index for index, call in enumerate(self.calls) if re.search(steps[-1], call))
        earlier = iter(self.calls[:last])
        for step in steps[:-1]:
            self.assertTrue(any(re.search(step, call) for call in earlier), f"no {step} before {steps[-1]}")

    def test_the_database_is_whole_before_it_has_its_name(self) -> None:
        self.assert_in_order(
            r"fsync\(\d+<[^>]*bgctl.db.new>", r"rename.*bgctl.db.new", r"fsync\(\d+<[^>]*/state>", WAL_WRITE
        )

    def test_a_task_is_synced_before_its_id_is_given_or_its_keeper_told(self) -> None:
        self.assert_in_order(WAL_WRITE + ".*/bin/echo", WAL_SYNC, r'sendto.*\\"ids\\":\[1\]')
        self.assert_in_order(WAL_WRITE + ".*Starting.*boot", WAL_SYNC, r'writev.*\\"Run\\"')

    def test_a_place_is_synced_and_a_claim_written_before_the_command_starts(self) -> None:
        claim = r'pwrite64\(\d+<[^>]*/run/[\w-]+>, "{\\"version'
        self.assert_in_order(WAL_WRITE + ".*Starting", WAL_SYNC, claim, r'execve\("/bin/echo"')

    def test_an_end_and_its_wake_are_synced_before_anyone_hears_of_them(self) -> None:
        self.assert_in_order(WAL_WRITE + ".*Ended", WAL_SYNC, r'sendto.*\\"completed\\"')
        self.assert_in_order(WAL_WRITE + ".*quoted data", WAL_SYNC, r'sendto.*\\"completed\\"')

    def test_an_end_is_synced_before_wait_or_its_keeper_hears_of_it(self) -> None:
        self.assert_in_order(WAL_WRITE + r'.*\\"failed', WAL_SYNC, r'sendto.*\\"failed\\"')
        self.assert_in_order(WAL_WRITE + ".*Ended", WAL_SYNC, r"writev.*Committed")

    def test_the_log_and_the_record_are_synced_where_no_daemon_takes_them_in(self) -> None:
        record = next(
            index for index, call in enumerate(self.calls) if re.search(r'pwrite64.*task\\":3,.*ended_at', call)
        )
        after = "\n".join(self.calls[record:])
        self.assertRegex(after, r"fdatasync\(\d+<[^>]*/logs/3.log>")
        self.assertRegex(after, CLAIM_SYNC)
        self.assertRegex(after, r"fsync\(\d+<[^>]*/run>")
