"""Mixed tasks under random kills, reloads and crashes. STORM_TASKS and STORM_SEED choose the storm."""

import json
import os
import unittest
from collections import Counter

from bed import ROOT, Bed, until

TASKS = int(os.environ.get("STORM_TASKS", "400"))
SEED = int(os.environ.get("STORM_SEED", "1"))
SETTINGS = '[channels.log]\ntype = "command"\ncommand = ["sh", "-c", "(cat; echo) >>~/posts"]\n'
LEFT = """
    pgrep -xu alice 'bgctl-keeper|sleep|seq' | sed 's/.*/process/'
    for claim in .local/state/bgctl/run/*; do test ! -e $claim || echo file; done
    systemctl --user list-units --all --no-legend 'bgctl-*' | grep 'bgctl task' | sed 's/.*/unit/'"""


def are_spares(left: list[str]) -> bool:
    return left.count("unit") <= left.count("process") == left.count("file") <= 6


class Storm(unittest.TestCase):
    def test_nothing_is_lost_doubled_or_left_over(self) -> None:
        bed = self.enterContext(Bed())
        bed.sh(f"mkdir -p .config/bgctl; cat >.config/bgctl/config.toml <<'END'\n{SETTINGS}END")
        bed.sh("touch ids; bgctl group set four --slots 4")
        crashes = max(2, TASKS // 1000)
        for phase in range(1, crashes + 1):
            client = bed.start(
                f"python3 {ROOT}/tests/machine/storm_client.py [{SEED * 1000 + phase},{TASKS * 2}] &>>errors"
            )
            goal = f"test $(wc -l <ids) -ge {TASKS * phase // crashes}"
            until("enough tasks were taken", lambda goal=goal: bed.holds(goal), seconds=900)  # type: ignore[misc]
            bed.control("crash")
            client.communicate()
        bed.attempt("bgctl wait --group four; bgctl wait --group default")
        bed.attempt("bgctl wait --group default")
        tasks = {task["id"]: task for task in bed.json("bgctl list --all --json")}
        print("\n", len(tasks), "tasks:", dict(Counter((task["state"], task["reason"]) for task in tasks.values())))

        printed = [int(line) for line in bed.sh("cat ids").split()]
        self.assertEqual(len(printed), len(set(printed)))
        self.assertLessEqual(set(printed), set(tasks))
        starts = Counter(int(line) for line in bed.sh("cat starts").split())
        self.assertEqual([task for task, count in starts.items() if count > 1], [])
        for number, task in tasks.items():
            expected = (
                "timed_out" if "999" in task["command"] else "failed" if "exit 3" in task["command"] else "completed"
            )
            # A keeper's child bears its name until it has become the command, so it may be killed as one.
            was_hit = task["state"] == "interrupted" or task["signal"] == 9
            self.assertTrue(
                was_hit or (task["state"] == expected and (starts[number] or expected == "timed_out")), task
            )

        wakes = [json.loads(line) for line in bed.sh("cat wakes; bgctl wakes --json").splitlines()]
        first_times = Counter(wake["id"] for wake in wakes if not wake["redelivered"])
        self.assertEqual(max(first_times.values()), 1)
        exits = {wake["id"]: wake["task"] for wake in wakes if wake["kind"] == "exit"}
        self.assertEqual(sorted(exits.values()), sorted(tasks))

        def unposted() -> set[int]:
            return set(tasks) - {int(number) for number in bed.sh(r"grep -oiP 'task \K\d+' posts").split()}

        until("every end is posted", lambda: not unposted(), seconds=600)
        until("only spare keepers are left", lambda: are_spares(bed.sh(LEFT).splitlines()), seconds=20)
