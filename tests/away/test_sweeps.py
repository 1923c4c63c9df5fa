"""sweep --backend slurm, on a cluster whose arrays have at most four elements."""

import json
import os
import signal
from typing import Any

from bed import run, until
from test_slurm import SLURM, SlurmCase, states_of


class Sweeps(SlurmCase):
    def setUp(self) -> None:
        super().setUp()
        self.taken = self.bgctl.folder / "taken"
        self.bgctl.wrap("sbatch", after=f'[ $status != 0 ] || echo "$*" | grep -o "array=[^ ]*" >>{self.taken}')

    def sweep(self, *arguments: str, stdin: str = "") -> str:
        return self.bgctl.call("sweep", *SLURM, *arguments, stdin=stdin).stdout.decode().strip()

    def members(self, sweep: str, field: str = "state") -> list[Any]:
        listed = json.loads(self.bgctl.call("list", "--sweep", sweep, "--all", "--json").stdout)
        return [member[field] for member in listed]

    def await_running(self, sweep: str, count: int) -> None:
        until(f"{count} run", lambda: self.bgctl.status(sweep)["members"]["running"] == count)

    def test_arrays_fit_the_cluster_and_together_keep_to_the_jobs_asked_for(self) -> None:
        # The first outlasts its array, and the last three can end only side by side.
        line = (
            f"cd {self.bgctl.folder}; echo + >>tally; touch began-{{n}}; "
            f"case {{n}} in 1) {self.await_gate};; [678]) until [ -e began-8 ]; do sleep 0.1; done;; esac; "
            "echo - >>tally"
        )
        sweep = self.sweep("-j", "3", "--param", "n=1..8", "-c", line)
        until("the second array has two seats", lambda: self.members(sweep)[4:7] == ["completed", "running", "running"])
        self.gate.touch()
        self.assertEqual(self.bgctl.end(sweep), ("completed", "exit", 0))
        marks = (self.bgctl.folder / "tally").read_text().split()
        self.assertEqual(max(2 * marks[:end].count("+") - end for end in range(len(marks))), 3)
        self.assertEqual([array.split("%")[0] for array in self.taken.read_text().split()], ["array=0-3"] * 2)
        self.assertEqual(list((self.bgctl.folder / "100% shared").iterdir()), [])

    def test_values_stay_text_and_each_member_has_its_retries_and_timeout(self) -> None:
        line = 'printf "%s|" {} "$V" "${PWD##*/}" $BGCTL_TASK_ID; case {#} in 2) exit 3;; 3) sleep 999;; esac'
        run("mkdir", *(str(self.bgctl.folder / name) for name in "123"), user="alice")
        options = ["--retries", "1", "--timeout", "3s", "--env", "V=é{}", "--cwd", f"{self.bgctl.folder}/{{#}}"]
        sweep = self.sweep(*options, "-c", line, stdin="$(id) ';\nb\nc\n")
        self.assertEqual(self.bgctl.end(sweep), ("failed", "exit", 1))
        self.assertEqual(self.members(sweep), ["completed", "failed", "timed_out"])
        self.assertEqual(self.members(sweep, "attempt"), [1, 2, 2])
        self.assertEqual(self.bgctl.log("2").decode(), "$(id) ';|é$(id) ';|1|2|")
        self.assertEqual(self.bgctl.log("3").decode(), "b|éb|2|3|" * 2)

    def test_a_killed_driver_and_daemon_submit_nothing_twice(self) -> None:
        crash = self.bgctl.folder / "state/crash"
        run("mkdir", str(crash), user="alice")
        for point in "before-submit", "after-submit", "before-mirror", "after-mirror":
            (crash / f"driver-{point}").write_text("1")
        sweep = self.sweep("--param", "n=1..3", "-c", f"echo {{n}}; {self.await_gate}; echo end; test {{n}} != 2")
        self.await_running(sweep, 3)
        os.kill(json.loads(self.bgctl.call("daemon", "status", "--json").stdout)["pid"], signal.SIGKILL)
        self.gate.touch()
        self.assertEqual(self.bgctl.end(sweep), ("failed", "exit", 1))
        self.assertEqual((list(crash.iterdir()), self.taken.read_text()), ([], "array=0-2\n"))
        self.assertEqual([self.bgctl.log(member) for member in "234"], [b"1\nend\n", b"2\nend\n", b"3\nend\n"])
        self.assertEqual(self.bgctl.wakes(), [sweep])

    def test_stop_ends_all(self) -> None:
        sweep = self.sweep("-j", "2", "--param", "n=1..100000", "-c", "echo {n}; sleep 999")
        self.await_running(sweep, 2)
        self.bgctl.call("stop", sweep)
        status = self.bgctl.status(sweep)
        self.assertEqual((status["state"], status["members"]["stopped"]), ("stopped", 100000))
        self.assertEqual(set(states_of(status["remote_id"])), {"CANCELLED"})

    def test_max_fails_skips_the_rest_and_a_rerun_makes_them_up(self) -> None:
        line = f"echo {{#}} {{n}}; test {{n}} = a -o -e {self.gate}"
        sweep = self.sweep("-j", "1", "--max-fails", "1", "--param", "n=a,b,c,d,e", "-c", line)
        self.bgctl.end(sweep)
        states = self.members(sweep)
        # Slurm may start the next before the failure is seen.
        self.assertEqual((states[:2], states[-1]), (["completed", "failed"], "skipped"))
        self.gate.touch()
        rerun = self.bgctl.call("rerun", sweep).stdout.decode().strip()
        self.assertEqual(self.bgctl.end(rerun)[0], "completed")
        self.assertEqual(self.bgctl.log(str(int(rerun) + 1)), b"2 b\n")

    def test_a_refusal_is_the_sweeps_reason(self) -> None:
        sweep = self.sweep("--slurm=--partition=missing", "--param", "n=1..2", "echo", "{n}")
        self.assert_refused(sweep, "partition")
        self.assertEqual(self.members(sweep), ["skipped"] * 2)

    def test_it_waits_for_room_under_a_submit_limit(self) -> None:
        refusal = "sbatch: error: QOSMaxSubmitJobPerUserLimit"
        self.bgctl.wrap("sbatch", before=f"[ -e {self.gate} ] || {{ echo {refusal} >&2; exit 1; }}")
        sweep = self.sweep("--param", "n=1..3", "echo", "{n}")
        self.bgctl.await_field(sweep, "waiting_for", "QOSMaxSubmitJobPerUserLimit")
        self.gate.touch()
        self.assertEqual(self.bgctl.end(sweep), ("completed", "exit", 0))

    def test_through_a_login_node(self) -> None:
        sweep = self.sweep("--on", "big", "-c", "echo {} $SLURM_ARRAY_TASK_ID", stdin="a\nb\n")
        self.assertEqual(self.bgctl.end(sweep), ("completed", "exit", 0))
        self.assertEqual([self.bgctl.log(member) for member in "23"], [b"a 0\n", b"b 1\n"])
