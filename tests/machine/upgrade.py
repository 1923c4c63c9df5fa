"""The released programs are replaced under their tasks. tests/system/upgrade builds them and runs this."""

import os
import unittest
from collections import Counter
from pathlib import Path

from bed import PROGRAMS, Bed, until

RELEASED = Path(os.environ["BGCTL_RELEASED_PROGRAMS"])
QUEUED = 40
WORK = f"""
    mkfifo running paused slot leftover; run="bgctl run --backend $BACKEND"
    $run --notify-pattern late -c 'echo up; read <running; echo late; exit 7'
    $run -c 'echo up; read <paused; exit 6'
    $run -c 'echo up; cat leftover & exit 5'
    $run -c 'echo up; sleep 999'
    $run --group queue -c 'echo up; read <slot'
    $run --after-any 1 -c 'exit 4'
    yes 'echo $BGCTL_TASK_ID >>starts; exit 3' | head -n {QUEUED} | $run --group queue --batch
    bgctl wait 1 2 3 4 5 --for up; bgctl pause 2; bgctl wait 3 || true
    bgctl schedule add often --every 1s run --inbox often -c 'echo >>ticks; exit 2'
    (bgctl wait 1 || echo $? >waited) &>/dev/null &"""


def install(programs: Path) -> str:
    return f"install -t /usr/local/bin {programs}/bgctl {programs}/bgctld {programs}/bgctl-keeper"


class Upgrade(unittest.TestCase):
    def start(self, backend: str) -> Bed:
        bed = self.enterContext(Bed())
        bed.sh(install(RELEASED), user="root")
        bed.sh(f"BACKEND={backend}{WORK}")
        until("the schedule has run", lambda: bed.holds("test -s ticks"))
        return bed

    def assert_all_ends_are_true(self, bed: Bed) -> None:
        self.assertEqual(bed.sh("readlink /proc/$(bgctl daemon status --json | jq .pid)/exe"), "/usr/local/bin/bgctld")
        self.assertEqual(bed.json("bgctl status 3 --json | jq .leftovers"), 1)
        bed.sh("rm ticks; echo >running; bgctl resume 2; echo >paused; bgctl stop 3 4")
        until("the schedule has run again", lambda: bed.holds("test -s ticks"))
        bed.attempt("bgctl schedule remove often; bgctl wait --all")

        tasks = bed.json("bgctl list --all --json")
        ends = [task["exit_code"] if task["state"] != "stopped" else "stopped" for task in tasks]
        self.assertEqual(ends, [7, 6, 5, "stopped", 0, 4] + [3] * QUEUED + [2] * (len(tasks) - 6 - QUEUED))
        self.assertEqual(bed.sh("cat starts").split(), [str(number) for number in range(7, 7 + QUEUED)])
        wakes = bed.json("(bgctl wakes --json; bgctl wakes --inbox often --json) | jq -s")
        told = Counter((wake["task"], wake["kind"]) for wake in wakes)
        self.assertEqual(told, Counter([(task["id"], "exit") for task in tasks] + [(1, "output")]))
        self.assertEqual(bed.sh("bgctl log 1"), "up\nlate")
        until("the old client is told", lambda: bed.holds("test $(cat waited) = 7"))
        self.assertFalse(bed.holds("pgrep -x 'sleep|cat'"))

    def test_old_keepers_meet_the_new_daemon(self) -> None:
        for backend in ["systemd", "process"]:
            with self.subTest(backend):
                bed = self.start(backend)
                bed.sh(install(PROGRAMS), user="root")
                bed.sh("bgctl list; echo >slot")
                self.assert_all_ends_are_true(bed)
                self.doCleanups()

    def test_new_keepers_meet_the_old_daemon_which_is_then_killed_in_the_middle_of_its_queue(self) -> None:
        for backend in ["systemd", "process"]:
            with self.subTest(backend):
                bed = self.start(backend)
                daemon = bed.sh("bgctl daemon status --json | jq .pid")
                bed.sh(f"install -t /usr/local/bin {PROGRAMS}/bgctl-keeper", user="root")
                halfway = f"until test $(wc -l <starts) -ge {QUEUED // 2}; do :; done"
                bed.sh(f"touch starts; echo >slot; {halfway}; kill -STOP {daemon}")
                bed.sh(f"{install(PROGRAMS)}; kill -KILL {daemon}", user="root")
                self.assert_all_ends_are_true(bed)
                self.doCleanups()
