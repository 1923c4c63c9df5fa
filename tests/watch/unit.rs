use std::fs;
use std::os::unix::fs::symlink;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::{Value, json};

use crate::common::{Instance, succeeded, until};
use crate::watch;

/// One test has the manager start afresh, which fails the `systemctl` of any other.
fn take_turn() -> MutexGuard<'static, ()> {
    static MANAGER: Mutex<()> = Mutex::new(());
    MANAGER.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A transient unit, which waits at a gate before it runs its line.
struct Unit {
    bgctl: Instance,
    name: String,
    _turn: MutexGuard<'static, ()>,
}

impl Unit {
    fn start(options: &[&str], line: &str) -> Self {
        let (_turn, bgctl) = (take_turn(), Instance::new());
        let name = format!("watched-{}", bgctl.folder.path().file_name().unwrap().display()).replace('.', "");
        bgctl.gate("gate");
        // The shell's name is the unit's tag in the journal.
        symlink("/bin/bash", bgctl.path(&name)).unwrap();
        let mut run = bgctl.program("systemd-run");
        run.args(["--user", "--no-block", "--same-dir", "--unit", &name])
            .args(options)
            .arg(bgctl.path(&name));
        // In a file, since a reload of systemd 252 mangles a line with `;` in it.
        fs::write(bgctl.path("script"), format!("read <gate; {line}")).unwrap();
        succeeded(run.arg("script").output().unwrap());
        Self { bgctl, name, _turn }
    }

    /// Returns once the watch is under way.
    fn watch(&self) -> String {
        let id = watch(&self.bgctl, &["--unit", &self.name]);
        let driver = self.bgctl.await_state(&id, "running")["pid"].clone();
        let children = || fs::read_to_string(format!("/proc/{driver}/task/{driver}/children")).ok();
        until("the journal is followed", || children().filter(|pids| !pids.is_empty()));
        id
    }

    fn systemctl(&self, arguments: &[&str]) -> String {
        let output = self.bgctl.program("systemctl").arg("--user").args(arguments).output().unwrap();
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }

    fn await_state(&self, state: &str) {
        until(state, || (self.systemctl(&["is-active", &self.name]) == state).then_some(()));
    }

    fn end(&self, task: &str) -> Value {
        let (state, reason) = self.bgctl.end(task);
        let status = self.bgctl.status(task);
        json!([state, reason, status["exit_code"], status["signal"]])
    }
}

impl Drop for Unit {
    fn drop(&mut self) {
        self.systemctl(&["stop", &self.name]);
    }
}

#[test]
#[ignore = "needs systemd"]
fn the_task_ends_as_the_unit_does() {
    let cases: [(&[&str], &str, Value); 8] = [
        (&[], "true", json!(["completed", "exit", 0, null])),
        (&["--collect"], "exit 3", json!(["failed", "exit", 3, null])),
        (&["--service-type=oneshot"], "exit 4", json!(["failed", "exit", 4, null])),
        (&["--remain-after-exit"], "true", json!(["completed", "exit", 0, null])),
        (&["-pSuccessExitStatus=5"], "exit 5", json!(["completed", "exit", 5, null])),
        (&["-pExecStopPost=/bin/false"], "true", json!(["failed", "exit", 0, null])),
        (&[], "kill -KILL $BASHPID", json!(["failed", "signal", null, 9])),
        (&[], "kill -TERM $BASHPID", json!(["interrupted", "external", null, 15])),
    ];
    for (options, line, expected) in cases {
        let unit = Unit::start(options, line);
        let id = unit.watch();
        unit.bgctl.open_gate("gate");
        assert_eq!(unit.end(&id), expected, "{options:?} {line}");
    }
}

#[test]
#[ignore = "needs systemd"]
fn the_journal_is_the_log_to_its_last_line() {
    let unit =
        Unit::start(&[], r"seq -f n%g 300; for i in a b c; do /bin/echo child $i; done; printf 'x\377\n'");
    let id = unit.watch();
    unit.bgctl.open_gate("gate");
    assert_eq!(unit.bgctl.wait(&id), 0);
    let numbers: String = (1..=300).map(|number| format!("n{number}\n")).collect();
    let log = unit.bgctl.log(&id);
    assert!(log.contains(&format!("{numbers}child a\nchild b\nchild c\nx\u{fffd}\n")), "{log}");
    assert_eq!(log.matches("\nchild c").count(), 1);
}

#[test]
#[ignore = "needs systemd"]
fn a_stopped_unit_is_interrupted_however_cleanly_it_exits() {
    let unit = Unit::start(&[], "trap 'exit 0' TERM; echo ready; sleep 999 & wait");
    let (stopped, id) = (unit.watch(), unit.watch());
    unit.bgctl.open_gate("gate");
    unit.bgctl.await_output(&id, "/^ready/");
    unit.bgctl.ok(&["stop", &stopped]);
    unit.await_state("active");
    unit.systemctl(&["stop", &unit.name]);
    assert_eq!(unit.end(&id), json!(["interrupted", "external", 0, null]));
}

#[test]
#[ignore = "needs systemd"]
fn reloads_and_restarts_are_no_end() {
    let unit =
        Unit::start(&["-pRestart=on-failure"], "test -e again && echo second && exit; touch again; exit 1");
    let id = unit.watch();
    for command in [&["daemon-reload"][..], &["daemon-reexec"], &["restart", &unit.name]] {
        until("the manager answers", || {
            Some(unit.systemctl(&["is-active", &unit.name])).filter(|state| state == "active")
        });
        unit.systemctl(command);
    }
    unit.bgctl.kill_daemon();
    unit.bgctl.open_gate("gate");
    unit.bgctl.await_output(&id, "status=1");
    unit.bgctl.open_gate("gate");
    assert_eq!(unit.end(&id), json!(["completed", "exit", 0, null]));
    assert!(unit.bgctl.log(&id).contains("\nsecond\n"));
}

#[test]
#[ignore = "needs systemd"]
fn a_unit_that_has_failed_already_gives_its_status_and_its_last_run() {
    let unit = Unit::start(&[], "echo out of cheese; exit 6");
    unit.bgctl.open_gate("gate");
    unit.await_state("failed");
    let id = watch(&unit.bgctl, &["--unit", &unit.name]);
    assert_eq!(unit.bgctl.wait(&id), 6);
    assert!(unit.bgctl.log(&id).lines().any(|line| line == "out of cheese"));
}

#[test]
#[ignore = "needs systemd"]
fn a_unit_that_was_collected_unseen_is_not_taken_for_a_success() {
    let unit = Unit::start(&["--collect"], "exit 3");
    unit.bgctl.ok(&["group", "pause", "queue"]);
    let id = watch(&unit.bgctl, &["--unit", &unit.name, "--group", "queue"]);
    unit.bgctl.open_gate("gate");
    unit.await_state("inactive");
    unit.bgctl.ok(&["group", "resume", "queue"]);
    assert_eq!(unit.end(&id), json!(["interrupted", "lost", null, null]));
}

#[test]
#[ignore = "needs systemd"]
fn a_unit_that_is_not_there_to_watch_is_refused_at_once() {
    let (_turn, bgctl) = (take_turn(), Instance::new());
    for (name, cause) in
        [("systemd-journald", "add --system"), ("dbus*", "a pattern"), ("exit.target", "not running")]
    {
        assert!(bgctl.fails(&["watch", "--unit", name], 1).contains(cause), "{name}");
    }
    assert!(bgctl.fails(&["watch", "--system", "--unit", "absent"], 1).contains("no such unit"));
}
