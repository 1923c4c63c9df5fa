//! `set`, and commands that would change nothing.

use crate::common::*;

#[test]
fn a_timeout_is_given_changed_and_lifted_while_the_task_runs() {
    let bg = Instance::new();
    bg.gate("gate");
    let lifted = bg.run(&["--timeout", "3", "-c", "read <gate"]);
    bg.await_state(&lifted, "running");
    bg.ok(&["set", &lifted, "--timeout", "0"]);
    let ids = [bg.run(&["sleep", "999"]), bg.run(&["--timeout", "1d", "sleep", "999"])];
    bg.await_state(&ids[1], "running");
    bg.kill_daemon();
    assert_eq!(bg.remark(&["set", "2-3", "--timeout", "3.5"]), "");
    assert_eq!(ids.map(|id| bg.wait(&id)), [124, 124]);
    bg.open_gate("gate");
    assert_eq!(bg.wait(&lifted), 0);
}

#[test]
fn a_delayed_task_says_that_it_still_waits_and_starts_with_now() {
    let bg = Instance::new();
    let id = bg.run(&["-g", "queue", "--delay", "3h", "true"]);
    for command in [&["set", &id, "--group", "default"][..], &["set", &id, "--first"], &["resume", &id]] {
        let remark = bg.remark(command);
        assert!(
            remark.contains("still waits for its start time") && remark.contains("set 1 --now"),
            "{remark}"
        );
    }
    assert_eq!(bg.remark(&["set", &id, "--now"]), "");
    assert_eq!(bg.wait(&id), 0);
}

#[test]
fn several_tasks_go_first_in_their_order_and_none_moves_where_it_cannot_start() {
    let bg = Instance::new();
    bg.ok(&["group", "pause", "queue"]);
    bg.batch(&["-g", "queue"], &"echo $BGCTL_TASK_ID >>order\n".repeat(4));
    bg.ok(&["set", "3-4", "--first"]);
    bg.ok(&["group", "resume", "queue"]);
    bg.ok(&["wait", "--group", "queue"]);
    assert_eq!(bg.await_file("order"), "3\n4\n1\n2\n");
    let heavy = bg.run(&["--weight", "2", "--delay", "1h", "true"]);
    assert!(bg.fails(&["set", &heavy, "--group", "queue"], 1).contains("does not fit"));
}

#[test]
fn a_command_that_changes_nothing_says_so_and_succeeds() {
    let bg = Instance::new();
    bg.wait(&bg.shell("true"));
    bg.await_state(&bg.shell("sleep 999"), "running");
    let cases: &[(&[&str], &str)] = &[
        (&["group", "pause", "queue"], ""),
        (&["group", "pause", "queue"], "already"),
        (&["run", "-g", "queue", "true"], "group 'queue' is paused"),
        (&["resume", "3"], "group 'queue', which is paused"),
        (&["resume", "2"], "task 2 is not paused"),
        (&["pause", "2"], ""),
        (&["pause", "2"], "paused already"),
        (&["resume", "2"], ""),
        (&["set", "2", "--priority", "0"], "nothing was changed"),
        (&["set", "2", "--now"], "nothing was changed"),
        (&["set", "--state", "failed", "--now"], "no task matches"),
        (&["pause", "--inbox", "typo"], "no unfinished task matches"),
        (&["stop", "1"], "none was stopped"),
        (&["stop", "--inbox", "typo"], "in the inbox 'typo'"),
        (&["clear", "--inbox", "typo"], "in the inbox 'typo'"),
        (&["rerun", "--state", "failed"], "none was rerun"),
        (&["daemon", "stop"], "queued tasks"),
        (&["daemon", "stop"], "not running"),
    ];
    for (command, expected) in cases {
        let remark = bg.remark(command);
        assert!(
            remark.contains(expected) && remark.is_empty() == expected.is_empty(),
            "{command:?}: {remark}"
        );
    }
    bg.daemon_pid();
}
