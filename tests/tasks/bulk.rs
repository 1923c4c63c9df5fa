//! Which tasks a command that takes several acts on.

use serde_json::Value;

use crate::common::*;

fn ids(tasks: Value) -> Vec<u64> {
    tasks.as_array().unwrap().iter().map(|task| task["id"].as_u64().unwrap()).collect()
}

#[test]
fn a_range_takes_the_tasks_that_the_command_fits_and_a_name_goes_before_it() {
    let bg = Instance::new();
    bg.batch(&[], "true\ntrue\nsleep 999\nsleep 999\n");
    bg.ok(&["wait", "1-2"]);
    bg.ok(&["clear", "2"]);
    bg.ok(&["pause", "1-9999999999"]);
    assert_eq!(ids(bg.json(&["list", "--state", "paused"])), [3, 4]);
    let last = bg.run(&["--after-any", "1-4", "--name", "3-4", "true"]);
    assert_eq!(bg.status(&last)["after"], serde_json::json!([1, 3, 4]));
    assert_eq!(ids(bg.json(&["stop", "3-4"])), [5]);
    assert_eq!(bg.ok(&["clear", "1-5"]), "Cleared 2 tasks.\n");
    for range in ["7-9", "4-3"] {
        assert!(bg.fails(&["stop", range], 1).contains("there is no task from"));
    }
}

#[test]
fn a_state_alone_keeps_to_the_callers_inbox() {
    let bg = Instance::new();
    for inbox in ["default", "agent"] {
        bg.wait(&bg.run(&["--inbox", inbox, "false"]));
        bg.run(&["--inbox", inbox, "--delay", "1h", "true"]);
    }
    let rerun = bg.output(&["rerun", "--group", "default", "--state", "failed"]);
    assert!(String::from_utf8_lossy(&rerun.stderr).contains("left out: 1"));
    assert_eq!(succeeded(rerun), "5\n");
    bg.wait("5");
    assert_eq!(ids(bg.json(&["stop", "--state", "queued"])), [2]);
    assert_eq!(ids(bg.json(&["rerun", "--all", "--state", "failed", "--dry-run"])), [3, 5]);
    assert_eq!(ids(bg.json(&["stop", "--all", "--state", "queued"])), [4]);
}

#[test]
fn a_dry_run_foretells_the_tasks_and_the_refusal_and_changes_nothing() {
    let bg = Instance::new();
    bg.wait(&bg.shell("false"));
    bg.wait(&bg.run(&["--after", "1", "true"]));
    bg.await_state(&bg.shell("sleep 999"), "running");
    let before = bg.json(&["list", "--all"]);
    for (command, foretold) in [("stop", vec![3]), ("rerun", vec![1, 2]), ("clear", vec![1, 2])] {
        for which in ["--all", "1-3"] {
            assert_eq!(ids(bg.json(&[command, which, "--dry-run"])), foretold, "{command} {which}");
        }
    }
    assert!(bg.ok(&["stop", "--all", "--dry-run"]).contains("sleep 999"));
    assert!(bg.fails(&["rerun", "2", "--dry-run"], 1).contains("waits for task 1"));
    assert_eq!(bg.json(&["list", "--all"]), before);
}

#[test]
fn a_failure_that_was_rerun_says_so_and_is_not_rerun_again_by_a_range() {
    let bg = Instance::new();
    bg.wait(&bg.shell("false"));
    bg.ok(&["rerun", "1"]);
    assert_eq!((&bg.status("1")["rerun_as"], &bg.status("2")["rerun_of"]), (&2.into(), &1.into()));
    assert!(bg.ok(&["list"]).contains("failed (exit 1), rerun as 2"));
    bg.wait("2");
    assert_eq!(bg.ok(&["rerun", "1-2"]), "3\n");
}
