"""The promises under what only a whole machine can do: crashes, shutdowns, logouts and a full disk."""

import unittest

from bed import Bed, until

ENDS = "bgctl list --all --json | jq -c 'map([.state, .reason])'"
EXIT_WAKES = "bgctl wakes --json | jq -sc 'map(select(.kind == \"exit\").task) | sort'"


class Machine(unittest.TestCase):
    def setUp(self) -> None:
        packages = ["--with", "needrestart"] if "needrestart" in self._testMethodName else []
        self.bed = self.enterContext(Bed(*packages))

    def start_two_and_queue(self, queued: int) -> None:
        self.bed.sh(f"""
            bgctl run --group queue -c 'echo >>starts; echo up; sleep 999'
            bgctl run --backend process -c 'echo >>starts; echo up; sleep 999'
            yes 'echo >>queue' | head -n {queued} | bgctl run --group queue --batch
            bgctl wait 1 2 --for up""")

    def assert_resumed_after_boot(self, queued: int) -> None:
        until("the queue has run with no command typed", lambda: self.bed.holds(f"test $(wc -l <queue) = {queued}"))
        self.bed.attempt("bgctl wait --group queue")
        self.assertEqual(self.bed.json(ENDS), [["interrupted", "reboot"]] * 2 + [["completed", "exit"]] * queued)
        self.assertEqual(self.bed.json(EXIT_WAKES), list(range(1, queued + 3)))
        self.assertEqual(self.bed.sh("wc -l <starts; bgctl log 1"), "2\nup")

    def test_a_crash_interrupts_what_ran_and_keeps_the_queue(self) -> None:
        self.start_two_and_queue(3)
        self.bed.control("crash")
        self.assert_resumed_after_boot(3)

    def test_a_shutdown_leaves_a_long_queue_as_it_was(self) -> None:
        self.start_two_and_queue(200)
        self.bed.power_off()
        self.bed.control("crash")
        self.assert_resumed_after_boot(200)

    def test_a_restart_of_the_bus_ends_nothing(self) -> None:
        output = self.bed.sh("""
            mkfifo gate; bgctl run -c 'read <gate; exit 7'
            systemctl --user restart dbus.service
            bgctl wait $(bgctl run --gentle true)
            echo >gate; bgctl wait 1 2>/dev/null || echo $?""")
        self.assertEqual(output, "1\n7")

        status, report = self.bed.attempt("systemctl --user stop dbus.socket dbus.service; bgctl doctor")
        self.assertEqual((status, "systemd does not answer" in report), (1, True), report)
        # No spare waits for a gentle task.
        self.bed.sh("bgctl run --gentle true")
        until("it says why it waits", lambda: "systemd does not answer" in self.bed.sh("bgctl status 3"))
        self.assertEqual(self.backend_of("3"), "process")
        self.bed.sh("systemctl --user start dbus.socket")
        self.assertEqual(self.backend_of("$(bgctl run --gentle true)"), "systemd")

    def backend_of(self, task: str, user: str = "alice") -> str:
        """Once it has completed."""
        return self.bed.sh(f"t={task}; bgctl wait --timeout 1m $t; bgctl status --json $t | jq -r .backend", user)

    def test_a_bus_that_drops_descriptors_costs_only_the_units(self) -> None:
        # As under SELinux, the bus gets the message without its descriptor, and hangs up.
        limit = '<busconfig><limit name="max_message_unix_fds">0</limit></busconfig>'
        self.bed.sh(f"echo '{limit}' >/etc/dbus-1/session-local.conf", user="root")
        self.bed.sh("systemctl --user restart dbus.service; bgctl run --backend systemd true")
        self.assertEqual(self.backend_of("$(bgctl run true)"), "process")
        self.assertEqual(self.bed.attempt("bgctl wait 1")[0], 125)
        self.assertIn("passed a descriptor", self.bed.json("bgctl status 1 --json")["detail"])
        self.assertRegex(self.bed.attempt("bgctl run --max-procs 9 true")[1], "cannot enforce.*passed a descriptor")
        self.bed.sh("bgctl schedule add tick --every 1h run true")

    def log_in_as_bob_and(self, command: str, logind: str = "") -> str:
        self.bed.sh(
            f"""
            mkdir -p /etc/systemd/logind.conf.d
            printf '[Login]\\nUserStopDelaySec=0\\n{logind}' >/etc/systemd/logind.conf.d/test.conf
            systemctl restart systemd-logind; loginctl disable-linger bob""",
            user="root",
        )
        until("bob's manager has stopped", lambda: not self.bob_has_a_manager())
        return self.bed.sh(f"systemd-run --quiet --pipe --wait runuser -l bob -c '{command}'", user="root")

    def bob_has_a_manager(self) -> bool:
        return self.bed.holds("pgrep -u bob -x systemd", user="root")

    def test_a_task_outlives_a_logout_without_lingering(self) -> None:
        self.assertEqual(self.log_in_as_bob_and("mkfifo gate; bgctl run cat gate"), "1")
        until("the login is over", lambda: self.bed.holds("loginctl show-user bob | grep State=closing", user="root"))
        self.assertEqual(
            self.bed.json("bgctl status 1 --json | jq '[.state, .backend]'", "bob"), ["running", "systemd"]
        )
        self.bed.sh("echo >gate", user="bob")
        until("nothing of bob's is left", lambda: not self.bed.holds("pgrep -u bob", user="root"))
        self.assertEqual(self.bed.json(ENDS, user="bob"), [["completed", "exit"]])

    def test_where_a_logout_kills_everything_run_says_so_or_the_daemon_leaves(self) -> None:
        plain = "BGCTL_HOME=plain BGCTL_BACKEND=process bgctl run sleep 999"
        said = self.log_in_as_bob_and(f"bgctl run sleep 999; {plain}", logind="KillUserProcesses=yes")
        self.assertEqual(said.count("tasks will end when you log out"), 2)
        until("nothing of bob's is left", lambda: not self.bed.holds("pgrep -u bob", user="root"))

        # With lingering, but with no bus to his manager.
        self.bed.sh("systemctl --global -q mask dbus.socket; loginctl enable-linger bob", user="root")
        login = "BGCTL_HOME=busless bgctl run sleep 998; nohup sleep 997 >/dev/null 2>&1 &"
        self.assertEqual(self.bed.sh(f"systemd-run -q --pipe --wait runuser -l bob -c '{login}'", user="root"), "1")
        until("the login is killed", lambda: not self.bed.holds("loginctl list-sessions | grep bob | grep -v manager"))
        status = self.bed.json("BGCTL_HOME=busless bgctl status 1 --json", "bob")
        self.assertEqual((status["state"], status["backend"]), ("running", "process"))

    def test_root_uses_the_system_manager_and_needrestart_spares_its_tasks(self) -> None:
        output = self.bed.sh(
            """
            cp /usr/bin/sleep /usr/local/bin/old
            bgctl wait --for up $(bgctl run -c 'echo up; exec old 999') >/dev/null
            systemd-run --quiet --unit other -p Type=exec old 999
            install /usr/bin/sleep /usr/local/bin/old
            needrestart -l -r a >/dev/null 2>&1
            journalctl --sync; journalctl -u other | grep -c Started
            systemctl is-active $(bgctl status 1 --json | jq -r .unit) || true
            bgctl status 1 --json | jq -r .state""",
            user="root",
        )
        self.assertEqual(output.split(), ["2", "active", "running"])

    def test_a_manager_that_may_not_execute_bgctl_is_done_without(self) -> None:
        self.bed.sh(
            """
            bgctl list; mkdir /etc/systemd/system/bgctl-.service.d
            printf '[Service]\\nNoExecPaths=/usr/local/bin\\n' >/etc/systemd/system/bgctl-.service.d/forbid.conf
            systemctl daemon-reload""",
            user="root",
        )
        self.assertEqual(self.backend_of("$(bgctl run true)", user="root"), "process")
        output = self.bed.sh(
            """
            bgctl daemon stop; cp -r /etc/systemd/system/{bgctl,bgctld}-.service.d
            systemctl daemon-reload
            bgctl wait $(bgctl run true); bgctl run --max-procs 9 true || true""",
            user="root",
        )
        self.assertRegex(output, "cannot enforce --max-procs: .* cannot execute /usr/local/bin/bgctld")

    def test_a_gentle_task_gives_way_to_other_sessions_too(self) -> None:
        niceness = 10 * int(self.bed.sh("cat /proc/sys/kernel/sched_autogroup_enabled"))
        line = f"until grep -q nice.{niceness} /proc/self/autogroup; do sleep 0.05; done"
        self.bed.sh(f"for _ in 1 2 3; do bgctl run --gentle --timeout 1m -c '{line}'; done; bgctl wait 1 2 3")

    def test_nobody_else_reaches_the_daemon_or_the_logs(self) -> None:
        self.bed.sh("chmod 755 ~; umask 0; bgctl wait $(bgctl run echo private)")
        state = "/home/alice/.local/state/bgctl"
        self.assertFalse(self.bed.holds(f"cat {state}/logs/1.log", user="bob"))
        for user in ["bob", "root"]:
            status, output = self.bed.attempt(f"BGCTL_HOME={state} bgctl list", user)
            self.assertEqual((status, "private" in output), (1, False), output)

    def test_stop_names_a_process_that_it_may_not_signal(self) -> None:
        self.bed.sh("install -m 4755 /usr/bin/setpriv /usr/local/bin/elevate", user="root")
        self.bed.sh("bgctl wait --for up $(bgctl run -c 'elevate --reuid 0 sh -c \"echo up; exec sleep 999\" & wait')")
        status, output = self.bed.attempt("bgctl stop --grace 0 1")
        self.assertEqual(status, 1)
        self.assertRegex(output, r"may not signal: \d+ \(sleep\)")

    def test_a_full_disk_neither_blocks_a_task_nor_loses_its_end(self) -> None:
        self.bed.sh("mkdir /small; mount -t tmpfs -o size=24M,uid=1000 tmpfs /small", user="root")
        bgctl = "export BGCTL_HOME=/small/state; "
        self.bed.sh(
            bgctl
            + """
            mkfifo gate; bgctl run -c 'echo first; yes | head -c 300M; echo flooded; read <gate; seq 900000; exit 7'
            bgctl run yes; bgctl run sleep 999
            bgctl wait 1 --for flooded; bgctl stop 2
            bgctl wait $(bgctl run true)"""
        )
        log = self.bed.sh(bgctl + "bgctl log 1 | grep -vx y")
        self.assertRegex(log, r"^first\n+\[bgctl dropped the middle of task 1's output: +\d+ bytes\]\n+flooded$")
        filler = self.bed.start("while :; do cat /dev/zero >>/small/filler 2>/dev/null || true; done")
        until("the disk is full", lambda: self.bed.holds("test $(df --output=avail /small | tail -n 1) = 0"))
        self.assertIn("is full", self.bed.attempt(bgctl + "bgctl run true")[1])
        self.bed.sh(bgctl + "echo >gate; bgctl stop 3")
        self.assertEqual(self.bed.attempt(bgctl + "bgctl wait 1")[0], 7)
        self.bed.sh(bgctl + "kill -9 $(bgctl daemon status --json | jq .pid)")
        self.assertEqual(self.bed.json(bgctl + EXIT_WAKES), [1, 2, 3, 4])
        self.assertEqual(self.bed.sh(bgctl + "bgctl clear"), "Cleared 4 tasks.")
        self.bed.control("down")
        filler.communicate()

    def test_a_full_disk_loses_neither_a_prompts_answer_nor_the_daemons_start(self) -> None:
        self.bed.sh("mkdir /small; mount -t tmpfs -o size=24M,uid=1000 tmpfs /small", user="root")
        bgctl = "export BGCTL_HOME=/small/state; "
        self.bed.sh(
            bgctl
            + """
            mkdir /small/state; mkfifo gate; touch asked
            printf '[runners.r]\\ncommand = ["sh", "-c", "rm asked; read x <gate; echo 42"]' >/small/state/config.toml
            bgctl prompt --runner r Why; bgctl watch --file gone --notify-pattern x --after 1 --timeout 0.1
            while test -e asked; do sleep 0.05; done
            cat /dev/zero >/small/filler || true; echo >gate"""
        )
        self.assertEqual(self.bed.json(bgctl + "bgctl wait 1 --json | jq '.[0].result'").strip(), "42")
        self.assertEqual(self.bed.attempt(bgctl + "bgctl wait 2")[0], 124)
        self.bed.sh(bgctl + "bgctl daemon stop; cat /dev/zero >>/small/filler || true")
        self.assertEqual(self.bed.sh(bgctl + "HOME=/tmp bgctl clear"), "Cleared 2 tasks.")

    def test_a_thousand_tasks_run_at_once(self) -> None:
        self.bed.sh("ulimit -Sn 1024; yes 'sleep 9999' | head -n 1000 | bgctl run --batch")
        until("all run", lambda: self.bed.holds("test $(pgrep -cx sleep) = 1000"), seconds=600)
        self.bed.sh("kill -9 $(bgctl daemon status --json | jq .pid); bgctl stop --group default")
        self.assertFalse(self.bed.holds("pgrep -x sleep"))
        self.assertEqual(self.bed.json(ENDS), [["stopped", "user"]] * 1000)
        self.assertEqual(self.bed.json(EXIT_WAKES), list(range(1, 1001)))
