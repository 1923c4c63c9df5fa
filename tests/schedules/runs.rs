//! The tasks that a schedule makes, and what people hear of them.

use std::fs;

use crate::common::succeeded;
use crate::{Scheduler, text};

impl Scheduler {
    fn hud_titles(&self) -> Vec<String> {
        self.json_lines(&["hud"]).iter().map(|entry| text(&entry["title"]).to_owned()).collect()
    }
}

#[test]
#[ignore = "needs systemd"]
fn the_timer_starts_a_stopped_daemon_and_the_task_has_the_saved_folder_and_environment() {
    let bgctl = Scheduler::new();
    let line = "echo \"$TOKEN $PWD\" >>out";
    let mut add = bgctl.command(&["schedule", "add", "x", "--every", "2s", "run", "-c", line]);
    succeeded(add.env("TOKEN", "s3cret %h $x").output().unwrap());
    let unit = text(&bgctl.show("x")["unit"]).to_owned();
    bgctl.ok(&["daemon", "stop"]);
    let _ = fs::remove_file(bgctl.path("out"));
    let expected = format!("s3cret %h $x {}\n", bgctl.folder.path().display());
    assert!(bgctl.await_file("out").starts_with(&expected));
    let units = crate::systemctl(&["cat", &unit, &unit.replace(".timer", ".service")]);
    assert!(!units.contains("s3cret") && !units.contains("TOKEN"), "{units}");
    assert!(!bgctl.show("x").to_string().contains("s3cret"));
    assert_eq!(bgctl.tasks()[0]["schedule"], "x");
}

#[test]
#[ignore = "needs systemd"]
fn only_a_schedule_with_an_inbox_wakes() {
    let bgctl = Scheduler::new();
    bgctl.add_idle("quiet", &["run", "true"]);
    bgctl.add_idle("loud", &["run", "--inbox", "default", "true"]);
    let ids = ["quiet", "loud"].map(|name| bgctl.fire(name));
    assert_eq!(["quiet", "loud"].map(|name| bgctl.wait(name)), [0, 0]);
    assert_eq!(bgctl.wakes().iter().map(|wake| wake["task"].to_string()).collect::<Vec<_>>(), ids[1..]);
}

#[test]
#[ignore = "needs systemd"]
fn a_prompt_keeps_its_options() {
    let bgctl = Scheduler::new();
    bgctl.write_settings(
        "[runners.echo]\ncommand = ['sh', '-c', 'echo $0; cat', '{model}']\nmodel = 'large'\n",
    );
    bgctl.add_idle("x", &["prompt", "--runner", "echo", "--model", "small", "Check my mail"]);
    let id = bgctl.fire("x");
    assert_eq!(bgctl.wait(&id), 0);
    assert_eq!(text(&bgctl.status(&id)["result"]).trim(), "small\nCheck my mail");
}

#[test]
#[ignore = "needs systemd"]
fn only_the_first_skip_in_a_row_is_posted() {
    let bgctl = Scheduler::new();
    bgctl.gate("gate");
    bgctl.add_idle("x", &["run", "--post-on", "failure", "-c", "read <gate"]);
    for round in 1..=2 {
        let id = bgctl.fire("x");
        assert_eq!([bgctl.fire("x"), bgctl.fire("x")], ["", ""]);
        assert_eq!(bgctl.show("x")["skips"], 2);
        assert_eq!(bgctl.hud_titles(), vec!["Schedule x skipped a run"; round]);
        bgctl.open_gate("gate");
        assert_eq!(bgctl.wait(&id), 0);
    }
}

#[test]
#[ignore = "needs systemd"]
fn queued_runs_take_turns_and_do_not_pile_up_without_end() {
    let bgctl = Scheduler::new();
    bgctl.gate("gate");
    bgctl.add_idle("x", &["--overlap", "queue", "run", "-c", "read <gate; exit 1"]);
    let ids: Vec<_> = (0..22).map(|_| bgctl.fire("x")).collect();
    assert_eq!(ids.iter().position(String::is_empty), Some(21));
    bgctl.await_state(&ids[0], "running");
    bgctl.ok(&["stop", &ids[1]]);
    assert_eq!(bgctl.status(&ids[2])["state"], "queued");
    bgctl.open_gate("gate");
    bgctl.await_state(&ids[2], "running");
    assert_eq!(bgctl.status(&ids[3])["state"], "queued");
}

#[test]
#[ignore = "needs systemd"]
fn a_replacement_starts_once_the_old_run_is_gone() {
    let bgctl = Scheduler::new();
    let line = "trap 'sleep 0.3; echo end >>out; exit' TERM; echo start >>out; echo up; sleep 999 & wait";
    bgctl.add_idle("x", &["--overlap", "replace", "run", "-c", line]);
    let ids = [(); 2].map(|()| {
        let id = bgctl.fire("x");
        bgctl.await_output(&id, "up");
        id
    });
    assert_eq!(bgctl.status(&ids[0])["state"], "stopped");
    assert_eq!(bgctl.await_file("out"), "start\nend\nstart\n");
}

#[test]
#[ignore = "needs systemd"]
fn a_repeated_failure_is_posted_once_and_so_is_the_recovery() {
    let bgctl = Scheduler::new();
    bgctl.add_idle("x", &["run", "--post-on", "failure", "-c", "exit $(<code)"]);
    for (code, posted) in [(3, 1), (3, 1), (3, 1), (0, 2), (0, 2), (3, 3)] {
        fs::write(bgctl.path("code"), code.to_string()).unwrap();
        assert_eq!(bgctl.wait(&bgctl.fire("x")), code);
        assert_eq!(bgctl.hud_titles().len(), posted);
        bgctl.kill_daemon();
    }
    assert_eq!(bgctl.hud_titles()[1], "Schedule x recovered");
    bgctl.ok(&["clear", "--all"]);
    assert!(bgctl.ok(&["schedule", "list"]).contains("failed (exit 3)"));
    bgctl.add_idle("x", &["--force", "run", "-c", "exit 3"]);
    bgctl.wait(&bgctl.fire("x"));
    assert_eq!(bgctl.hud_titles().len(), 4);
}

#[test]
#[ignore = "needs systemd"]
fn a_run_that_cannot_be_made_is_a_failed_task() {
    let bgctl = Scheduler::new();
    fs::create_dir(bgctl.path("project")).unwrap();
    bgctl.ok(&["group", "set", "gpu", "--slots", "1"]);
    bgctl.add_idle("folder", &["run", "--cwd", "project", "true"]);
    bgctl.add_idle("group", &["run", "--group", "gpu", "true"]);
    fs::remove_dir(bgctl.path("project")).unwrap();
    bgctl.ok(&["group", "remove", "gpu"]);
    for name in ["folder", "group"] {
        let id = bgctl.fire(name);
        assert_eq!(bgctl.end(&id), ("failed".into(), "spawn".into()));
        assert!(text(&bgctl.status(&id)["detail"]).contains(name));
    }
    assert_eq!(bgctl.hud_titles().len(), 2);
}

#[test]
#[ignore = "needs systemd"]
fn a_rerun_is_no_run_of_the_schedule_and_its_failure_is_posted() {
    let bgctl = Scheduler::new();
    bgctl.add_idle("x", &["run", "false"]);
    let first = bgctl.fire("x");
    assert_eq!(bgctl.wait(&first), 1);
    let again = bgctl.ok(&["rerun", &first]);
    assert_eq!(bgctl.wait(again.trim()), 1);
    assert_eq!(bgctl.hud_titles(), ["Task 1 (x) failed (exit 1)", "Task 2 (x) failed (exit 1)"]);
}

#[test]
#[ignore = "needs systemd"]
fn a_replaced_or_removed_schedule_leaves_its_environment_in_no_file() {
    let bgctl = Scheduler::new();
    let add =
        |token| bgctl.ok(&["schedule", "add", "x", "--force", "--every", "1d", "run", "-e", token, "true"]);
    add("TOKEN=first-secret");
    add("TOKEN=second-secret");
    assert!(!bgctl.state_holds("first-secret") && bgctl.state_holds("second-secret"));
    bgctl.ok(&["schedule", "remove", "x"]);
    assert!(!bgctl.state_holds("second-secret"));
}

#[test]
#[ignore = "needs systemd"]
fn a_bulk_rerun_takes_only_the_latest_run_of_a_schedule_that_still_stands() {
    let bgctl = Scheduler::new();
    let names = ["failing", "recovered", "removed", "paused", "changed"];
    for name in names {
        bgctl.add_idle(name, &["run", "test", "-e", name]);
    }
    let fire = |name| {
        let id = bgctl.fire(name);
        bgctl.wait(&id);
        id
    };
    let [_, latest] = [names.map(fire), names.map(fire)];
    bgctl.wait(bgctl.ok(&["rerun", &latest[1]]).trim());
    fs::write(bgctl.path("recovered"), "").unwrap();
    fire("recovered");
    bgctl.ok(&["schedule", "remove", "removed"]);
    bgctl.ok(&["schedule", "pause", "paused"]);
    assert!(bgctl.remark(&["schedule", "pause", "paused"]).contains("already"));
    bgctl.add_idle("changed", &["--force", "run", "true"]);
    let rerun = bgctl.ok(&["rerun", "--state", "failed"]);
    let originals: Vec<_> = rerun.lines().map(|id| bgctl.status(id)["rerun_of"].to_string()).collect();
    assert_eq!(originals, latest[..1]);
}
