//! Schedules whose job is a sweep.

use std::fs;

use crate::Scheduler;

#[test]
#[ignore = "needs systemd"]
fn a_sweep_has_at_each_run_the_table_that_it_had_when_it_was_added() {
    let bgctl = Scheduler::new();
    fs::write(bgctl.path("runs.csv"), "name\na b\nc\n").unwrap();
    bgctl.add_idle("x", &["sweep", "-j", "1", "--from", "runs.csv", "-c", "echo {name} >>out"]);
    fs::remove_file(bgctl.path("runs.csv")).unwrap();
    for _ in 0..2 {
        let sweep = bgctl.fire("x");
        assert_eq!(bgctl.wait(&sweep), 0);
        bgctl.ok(&["clear", &sweep]);
        bgctl.ok(&["daemon", "stop"]);
    }
    assert_eq!(fs::read_to_string(bgctl.path("out")).unwrap(), "a b\nc\na b\nc\n");
}

#[test]
fn a_dry_run_of_a_sweep_prints_its_commands_and_adds_no_schedule() {
    let bgctl = Scheduler::new();
    let add =
        ["schedule", "add", "x", "--every", "1h", "sweep", "--dry-run", "--param", "n=1..2", "echo", "{n}"];
    assert_eq!(bgctl.ok(&add), "echo 1\necho 2\n");
    assert_eq!(bgctl.json(&["schedule", "list"]), serde_json::json!([]));
}
