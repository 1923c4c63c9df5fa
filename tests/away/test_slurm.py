"""--backend slurm, against a one-node cluster without accounting."""

import os
import signal
import time
from itertools import pairwise
from pathlib import Path

from bed import Case, Instance, run, text, until

SLURM = ("--backend", "slurm")
NODE = os.uname().nodename
CONFIGURATION = Path("/etc/slurm/slurm.conf")


def states_of(job: str) -> list[str]:
    listed = run("squeue", "--noheader", "--states=all", "--format=%T", "--jobs", job, check=False)
    return listed.stdout.decode().split()


class SlurmCase(Case):
    settings = '[slurm]\npoll = "1s"\nfolder = "../100% shared"\n'

    def start(self, line: str, *options: str) -> tuple[str, str]:
        """The task and its job, once it has printed `one`."""
        task = self.bgctl.start(*SLURM, *options, "-c", line)
        self.bgctl.await_output(task, "one")
        return task, self.bgctl.status(task)["remote_id"]


class Jobs(SlurmCase):
    """These leave the cluster as it is."""

    late: Instance

    @classmethod
    def setUpClass(cls) -> None:
        # Slurm looks for jobs past their limit twice a minute, so this one waits beside the others.
        cls.late = Instance("late", cls.settings)
        task = cls.late.start(*SLURM, "--timeout", "1h", "-c", "trap 'exit 0' TERM; echo one; sleep 999 & wait")
        cls.late.await_output(task, "one")
        run("scontrol", "update", f"JobId={cls.late.status(task)['remote_id']}", "EndTime=now+1")

    def test_zz_slurms_time_limit_is_a_timeout_whatever_the_status(self) -> None:
        self.assertEqual(self.late.end("1")[:2], ("timed_out", "timeout"))

    def test_argv_environment_and_output_are_exact(self) -> None:
        self.bgctl.env["BASH_FUNC_module%%"] = "() { echo loaded; }"
        line = 'printf "%s|" "$@" "$A" "$PWD"; echo 2 >/dev/stderr; module; sleep 999 &'
        words = [b"a b", b"$HOME", b"\r\n#SBATCH --hold\n", b"", b"\xff"]
        options = [*SLURM, "--env", "A=x,y", "--cwd", "/tmp", "--notify-pattern", "loaded"]
        task = self.bgctl.start(*options, "bash", "-c", line, "bash", *words)
        self.assertEqual(self.bgctl.end(task), ("completed", "exit", 0))
        self.assertEqual(self.bgctl.log(task), b"|".join(words) + b"|x,y|/tmp|2\nloaded\n")
        self.assertEqual(self.bgctl.wakes("output"), [task])
        self.assertEqual(list((self.bgctl.folder / "100% shared").iterdir()), [])

    def test_options_reach_sbatch_and_a_pending_job_is_queued_and_can_be_stopped(self) -> None:
        limits = ["--cpus", "1.5", "--memory", "300MiB", "--timeout", "90s"]
        task = self.bgctl.start(*limits, "--slurm=--hold", "--slurm=-J", "--slurm=mine", "true")
        self.bgctl.await_field(task, "waiting_for", "JobHeldUser")
        status = self.bgctl.status(task)
        self.assertEqual((status["state"], status["backend"]), ("queued", "slurm"))
        job = status["remote_id"]
        self.assertEqual(text("squeue", "--noheader", "--format=%c %m %l %j", "--jobs", job), "2 300M 2:00 mine")
        self.bgctl.call("stop", task)
        self.assertEqual((self.bgctl.status(task)["state"], states_of(job)), ("stopped", ["CANCELLED"]))

    def test_another_way_to_ask_for_memory_or_cpus_wins(self) -> None:
        rivals = ["--slurm=--mem-per-cpu=70M", "--slurm=--tres-per-task=cpu=3"]
        report = "echo $SLURM_MEM_PER_CPU $SLURM_CPUS_PER_TASK"
        task = self.bgctl.start("--memory", "1G", "--cpus", "2", *rivals, "-c", report)
        self.assertEqual((self.bgctl.end(task)[0], self.bgctl.log(task)), ("completed", b"70 3\n"))

    def test_the_environment_arrives_whatever_the_site_exports(self) -> None:
        self.bgctl.env |= {"SBATCH_EXPORT": "NONE", "B": "2"}
        task = self.bgctl.start(*SLURM, "--env", "A=1", "-c", "echo $A $B $BGCTL_TASK_ID")
        self.assertEqual((self.bgctl.end(task)[0], self.bgctl.log(task)), ("completed", b"1 2 1\n"))
        refused = self.bgctl.call("run", "--env", "A=1", "--slurm=--export=NONE", "true", check=False)
        self.assertIn(b"would drop what --env sets", refused.stderr)

    def test_each_signal_reaches_the_command_once(self) -> None:
        traps = "for name in USR1 USR2 TERM; do trap \"echo $name\" $name; done; trap 'exit 0' INT"
        task, job = self.start(f"{traps}; echo one; exec 3<> <(:); while :; do read -u 3; done")
        # --batch signals what --signal=B:USR1 does, without waiting for Slurm to look at the time.
        for whom, name in ("--full", "USR2"), ("--batch", "USR1"), ("--batch", "TERM"):
            run("scancel", whom, "--signal", name, job)
            self.bgctl.await_output(task, name)
        run("scancel", "--batch", "--signal", "INT", job)
        self.assertEqual((self.bgctl.end(task)[0], self.bgctl.log(task)), ("completed", b"one\nUSR2\nUSR1\nTERM\n"))

    def test_each_end_is_told_apart(self) -> None:
        hog = "python3 -c \"import time; hoard = b'x' * (200 << 20); time.sleep(999)\""
        ends = {
            self.bgctl.start(*SLURM, "-c", "exit 137"): ("failed", "exit"),
            self.bgctl.start(*SLURM, "-c", "kill -SEGV $$"): ("failed", "signal"),
            self.bgctl.start(*SLURM, "no-such-program"): ("failed", "spawn"),
            self.bgctl.start(*SLURM, "--timeout", "1s", "sleep", "999"): ("timed_out", "timeout"),
            self.bgctl.start(*SLURM, "--memory", "50M", "-c", hog): ("failed", "oom"),
        }
        self.assertEqual({task: self.bgctl.end(task)[:2] for task in ends}, ends)
        self.assertCountEqual(self.bgctl.wakes(), ends)

    def test_a_refused_partition_is_named(self) -> None:
        self.assert_refused(self.bgctl.start("--slurm=--partition=nowhere", "true"), "nowhere")

    def test_stop_cancels_and_an_outside_scancel_interrupts(self) -> None:
        own, own_job = self.start("trap '' TERM; echo one; sleep 999")
        other, other_job = self.start("trap 'exit 0' TERM; echo one; sleep 999 & wait")
        self.bgctl.call("stop", own)
        self.assertEqual((self.bgctl.status(own)["state"], states_of(own_job)), ("stopped", ["CANCELLED"]))
        run("scancel", other_job)
        self.assertEqual(self.bgctl.end(other)[:2], ("interrupted", "external"))

    def test_a_stop_that_comes_too_late_keeps_the_true_end(self) -> None:
        task, job = self.start(f"echo one; {self.await_gate}; exit 3")
        await_end = f"while squeue --noheader --jobs {job} | grep -q .; do sleep 0.1; done"
        self.bgctl.wrap("scancel", before=f"touch {self.gate}; {await_end}")
        self.assertNotIn(b"reached", self.bgctl.call("stop", task).stderr)
        self.assertEqual(self.bgctl.end(task), ("failed", "exit", 3))

    def test_a_crash_after_sbatch_submits_nothing_twice(self) -> None:
        submissions = self.bgctl.folder / "submissions"
        self.bgctl.wrap("sbatch", after=f"echo >>{submissions}; kill -KILL $PPID")
        held = self.bgctl.start("--slurm=--hold", "echo", "once")
        quick = self.bgctl.start(*SLURM, "echo", "once")
        run("scontrol", "release", self.bgctl.await_field(held, "remote_id"))
        for task in held, quick:
            self.assertEqual((self.bgctl.end(task), self.bgctl.log(task)), (("completed", "exit", 0), b"once\n"))
        self.assertEqual(submissions.read_text(), "\n\n")

    def test_the_driver_may_die_at_each_call_to_slurm(self) -> None:
        triggers = self.bgctl.folder / "state/crash"
        self.bgctl.call("list")
        run("mkdir", str(triggers), user="alice")
        for side in "before", "after":
            for call in "submit", "cancel":
                (triggers / f"driver-{side}-{call}").write_text("1")
            task, job = self.start("echo one; sleep 999")
            self.bgctl.call("stop", task)
            self.assertEqual((self.bgctl.end(task)[0], self.bgctl.log(task).count(b"one")), ("stopped", 1))
            self.assertEqual((states_of(job), list(triggers.iterdir())), (["CANCELLED"], []))

    def test_a_job_is_picked_up_after_its_folder_has_gone(self) -> None:
        folder = self.bgctl.folder / "work"
        folder.mkdir()
        task, _ = self.start(f"echo one; {self.await_gate}; echo two", "--cwd", str(folder))
        folder.rmdir()
        os.kill(self.bgctl.status(task)["pid"], signal.SIGKILL)
        self.gate.touch()
        self.assertEqual((self.bgctl.end(task)[0], self.bgctl.log(task)), ("completed", b"one\ntwo\n"))

    def test_200_tasks_at_once_share_one_query(self) -> None:
        self.bgctl = Instance("default-rate")
        queries = self.bgctl.folder / "queries"
        self.bgctl.wrap("squeue", before=f"date +%s.%N >>{queries}")
        tasks = self.bgctl.batch([f"echo {index}" for index in range(200)], "--slurm=--partition=gated")

        def are_all_pending() -> bool:
            time.sleep(0.5)
            return all("PartitionDown" in (task["waiting_for"] or "") for task in self.bgctl.tasks())

        until("all show Slurm's reason", are_all_pending)
        run("scontrol", "update", "PartitionName=gated", "State=UP")
        self.bgctl.call("wait", *tasks)
        logs = [Path(task["log"]).read_text() for task in self.bgctl.tasks()]
        self.assertEqual(logs, [f"{index}\n" for index in range(200)])
        self.assertCountEqual(self.bgctl.wakes(), tasks)
        times = map(float, queries.read_text().split())
        self.assertEqual([later - earlier for earlier, later in pairwise(times) if later - earlier < 5], [])


class Outages(SlurmCase):
    """These need the cluster to themselves."""

    def test_a_restarted_controller_ends_nothing(self) -> None:
        task, _ = self.start(f"echo one; {self.await_gate}; echo two")
        doomed, doomed_job = self.start("echo one; sleep 999")
        self.addCleanup(run, "systemctl", "start", "slurmctld")
        run("systemctl", "stop", "slurmctld")
        newcomer = self.bgctl.start(*SLURM, "echo", "once")
        self.assertIn(b"as soon as it can be reached", self.bgctl.call("stop", doomed, check=False).stderr)
        self.bgctl.await_field(newcomer, "detail", "Unable to contact")
        run("systemctl", "start", "slurmctld")
        self.assertEqual((self.bgctl.end(doomed)[0], states_of(doomed_job)), ("stopped", ["CANCELLED"]))
        self.assertEqual(self.bgctl.status(task)["state"], "running")
        self.gate.touch()
        for ended, log in (task, b"one\ntwo\n"), (newcomer, b"once\n"):
            self.assertEqual((self.bgctl.end(ended)[0], self.bgctl.log(ended)), ("completed", log))

    def test_pre_emption_interrupts(self) -> None:
        task, _ = self.start("echo one; sleep 999", "--slurm=--partition=spare")
        self.bgctl.start(*SLURM, "--cpus", "32", "true")
        self.assertEqual(self.bgctl.end(task)[:2], ("interrupted", "external"))
        self.assertIn("pre-empted", self.bgctl.status(task)["detail"])

    def test_a_failed_node_interrupts(self) -> None:
        task, _ = self.start("echo one; sleep 999")
        # The node may have registered again by itself, and then there is nothing to resume.
        self.addCleanup(run, "scontrol", "update", f"NodeName={NODE}", "State=RESUME", check=False)
        run("scontrol", "update", f"NodeName={NODE}", "State=DOWN", "Reason=test")
        self.assertEqual(self.bgctl.end(task)[:2], ("interrupted", "lost"))
        self.assertIn("node failed", self.bgctl.status(task)["detail"])

    def test_zz_a_forgotten_job_keeps_its_true_end(self) -> None:
        CONFIGURATION.write_text(CONFIGURATION.read_text().replace("MinJobAge=300", "MinJobAge=2"))
        run("systemctl", "restart", "slurmctld")
        failed, failed_job = self.start(f"echo one; {self.await_gate}; echo two; exit 3")
        cancelled, cancelled_job = self.start("echo one; sleep 999")
        drivers = [self.bgctl.status(task)["pid"] for task in (failed, cancelled)]
        for driver in drivers:
            os.kill(driver, signal.SIGSTOP)
        self.gate.touch()
        run("scancel", cancelled_job)
        until("Slurm has forgotten both", lambda: not states_of(failed_job) and not states_of(cancelled_job))
        for driver in drivers:
            os.kill(driver, signal.SIGKILL)
        self.assertEqual((self.bgctl.end(failed), self.bgctl.log(failed)), (("failed", "exit", 3), b"one\ntwo\n"))
        self.assertEqual(self.bgctl.end(cancelled)[:2], ("interrupted", "external"))
