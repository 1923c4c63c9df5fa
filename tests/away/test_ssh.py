"""--on, against OpenSSH on loopback."""

import json
import os
import signal
from pathlib import Path
from typing import Any

from bed import Case, run, text, until


def tasks_there(name: str) -> list[Any]:
    return [task for task in json.loads(text("bgctl", "list", "--all", "--json", user="bob")) if task["name"] == name]


def signal_sessions(number: int) -> None:
    """The sshd processes that serve bob's logins."""
    for pid in run("pgrep", "--uid", "bob", "--exact", "sshd-session", check=False).stdout.split():
        os.kill(int(pid), number)


def kill_sshd() -> None:
    run("systemctl", "stop", "ssh.socket", "ssh")
    signal_sessions(signal.SIGKILL)


def start_sshd() -> None:
    run("systemctl", "start", "ssh")


class Ssh(Case):
    def start(self, line: str) -> str:
        task = self.bgctl.start("--on", "big", "--name", self._testMethodName, "-c", line)
        self.bgctl.await_output(task, "one")
        return task

    def there(self) -> Any:
        [task] = tasks_there(self._testMethodName)
        return task

    def test_argv_and_output_travel_byte_for_byte(self) -> None:
        words = [b"a b", b"$HOME", b"'\"\n~.", b"", b"\xff\r\n"]
        task = self.bgctl.start("--on", "big", "printf", "%s\\0", *words)
        self.assertEqual(self.bgctl.end(task), ("completed", "exit", 0))
        self.assertEqual(self.bgctl.log(task), b"".join(word + b"\0" for word in words))

    def test_each_mistake_is_named(self) -> None:
        causes = {
            "nowhere.invalid": "Could not resolve hostname",
            "stranger": "check its key",
            "locked": "cannot type a password",
            "bare": "has no bgctl",
            "old": "0.0.9 on old is too old",
        }
        for host, cause in causes.items():
            with self.subTest(host):
                self.assert_refused(self.bgctl.start("--on", host, "true"), cause)

    def test_a_host_entry_for_a_tunnel_serves_too(self) -> None:
        task = self.bgctl.start("--on", "tunnel", "echo", "through")
        self.assertEqual((self.bgctl.end(task)[0], self.bgctl.log(task)), ("completed", b"through\n"))

    def test_an_option_that_an_older_ssh_lacks_is_left_out(self) -> None:
        # The real ssh words the refusal, of a name that it does not know.
        refusal = "/usr/bin/ssh -o Unheard=no big 2>&1 | sed s/unheard/stdinnull/ >&2; exit 255"
        self.bgctl.wrap("ssh", before=f'case "$*" in *StdinNull*) {refusal};; esac')
        self.assertEqual(self.bgctl.end(self.bgctl.start("--on", "big", "true"))[0], "completed")

    def test_an_open_master_connection_stands_in_for_a_password(self) -> None:
        run("ssh", "-fNM", "-i", "~/.ssh/plain", "-E", "/dev/null", "shared", user="alice")
        self.addCleanup(run, "ssh", "-O", "exit", "shared", user="alice")
        self.assertEqual(self.bgctl.end(self.bgctl.start("--on", "shared", "true"))[0], "completed")

    def test_a_new_task_reconnects_one_whose_agent_has_gone(self) -> None:
        def log_in(name: str) -> int:
            self.bgctl.env["SSH_AUTH_SOCK"] = socket = f"{self.bgctl.folder}/{name}"
            started = run("ssh-agent", "-s", "-a", socket, user="alice").stdout
            run("ssh-add", ".ssh/plain", user="alice", env=self.bgctl.env)
            return int(started.split()[-1].rstrip(b";"))

        first = log_in("first")
        task = self.bgctl.start("--on", "agent", "-c", f"echo one; {self.await_gate}")
        self.bgctl.await_output(task, "one")
        os.kill(first, signal.SIGTERM)
        signal_sessions(signal.SIGKILL)
        self.gate.touch()
        self.bgctl.await_field(task, "detail", "Permission denied")
        self.addCleanup(os.kill, log_in("second"), signal.SIGTERM)
        self.assertEqual(self.bgctl.end(self.bgctl.start("--on", "agent", "true"))[0], "completed")
        self.assertEqual(self.bgctl.end(task)[0], "completed")

    def test_stop_ends_the_leftovers_of_an_ended_task(self) -> None:
        task = self.start("echo one; sleep 999 &")
        self.assertEqual((self.bgctl.end(task)[0], self.there()["leftovers"]), ("completed", 1))
        self.bgctl.call("stop", task)
        self.assertEqual(self.there()["leftovers"], 0)

    def test_a_killed_sshd_ends_nothing(self) -> None:
        task = self.start(f"echo one; {self.await_gate}; seq 200000; exit 3")
        self.addCleanup(start_sshd)
        kill_sshd()
        self.gate.touch()
        self.bgctl.await_field(task, "detail", "Connection refused")
        start_sshd()
        self.assertEqual(self.bgctl.end(task), ("failed", "exit", 3))
        self.assertEqual(self.bgctl.log(task), b"one\n" + run("seq", "200000").stdout)
        self.assertEqual(self.bgctl.wakes(), [task])

    def test_a_stop_on_a_silent_connection_says_so_and_is_carried_out(self) -> None:
        task = self.start("echo one; sleep 999")
        signal_sessions(signal.SIGSTOP)
        self.addCleanup(signal_sessions, signal.SIGCONT)
        self.assertIn(b"big does not answer", self.bgctl.call("stop", task, check=False).stderr)
        self.assertEqual(self.there()["state"], "running")
        signal_sessions(signal.SIGKILL)
        self.assertEqual(self.bgctl.end(task)[:2], ("stopped", "user"))
        self.assertEqual(self.there()["state"], "stopped")

    def test_another_login_node_is_not_taken_for_the_first(self) -> None:
        task = self.start("echo one; sleep 999")
        report = self.bgctl.folder / f"state/logs/{task}.report"
        saved = json.loads(report.read_text())
        saved["handle"][0]["sent"] = {"key": "0", "machine": "login2"}
        report.write_text(json.dumps(saved))
        os.kill(self.bgctl.status(task)["pid"], signal.SIGKILL)
        self.bgctl.await_field(task, "detail", "the task is on login2")
        self.assertEqual(self.there()["state"], "running")

    def test_a_login_node_passes_the_task_to_slurm(self) -> None:
        task = self.bgctl.start("--on", "big", "--backend", "slurm", "-c", "echo $SLURM_JOB_USER")
        self.assertEqual(self.bgctl.end(task), ("completed", "exit", 0))
        self.assertEqual(self.bgctl.log(task), b"bob\n")

    def test_200_tasks_at_once_share_one_connection(self) -> None:
        self.bgctl.wrap("ssh", before=f"echo >>{self.bgctl.folder}/connections")
        os.mkfifo(self.gate, 0o644)
        # They all read until the gate's one writer closes it.
        with open(self.gate, "r+b", buffering=0):
            lines = [f"exec <{self.gate}; echo {index}; cat; echo end" for index in range(200)]
            tasks = self.bgctl.batch(lines, "--on", "big", "--name", "many")
            logs = [Path(self.bgctl.folder, f"state/logs/{task}.log") for task in tasks]
            until("all run", lambda: all(log.exists() and log.stat().st_size for log in logs))
        self.bgctl.call("wait", *tasks)
        self.assertEqual([log.read_text() for log in logs], [f"{index}\nend\n" for index in range(200)])
        self.assertCountEqual(self.bgctl.wakes(), tasks)
        self.assertEqual(len(tasks_there("many")), 200)
        self.assertEqual((self.bgctl.folder / "connections").read_text(), "\n")
