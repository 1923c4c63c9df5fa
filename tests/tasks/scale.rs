//! What must not grow. Times are measured in `benches/bulk.py`.

use std::fs;

use crate::common::*;

fn field(pid: i64, file: &str, name: &str) -> u64 {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    text.lines()
        .find_map(|line| line.strip_prefix(name))
        .unwrap()
        .split_whitespace()
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

#[test]
fn a_pause_reads_nothing_of_other_tasks_processes() {
    let bg = Instance::new();
    let id = bg.run(&["sleep", "999"]);
    let keeper = bg.await_state(&id, "running")["keeper_pid"].as_i64().unwrap();
    bg.await_output(&bg.shell("for i in $(seq 300); do sleep 999 & done; echo up; wait"), "up");
    let before = field(keeper, "io", "syscr:");
    bg.ok(&["pause", &id]);
    assert!(field(keeper, "io", "syscr:") - before < 100);
}

#[test]
fn an_idle_task_with_a_pattern_holds_no_buffer_and_no_log() {
    let bg = Instance::new();
    let add = |count| {
        let line = "seq 300000; echo word; exec sleep 999\n".repeat(count);
        let mut awaited = bg.batch(&["--notify-pattern", "word", "--notify-mode", "always"], &line).len();
        while awaited > 0 {
            awaited -= bg.json_lines(&["wakes", "--wait"]).len();
        }
    };
    add(8);
    let daemon = bg.daemon_pid();
    let before = field(daemon, "status", "RssAnon:");
    add(40);
    assert!(field(daemon, "status", "RssAnon:").saturating_sub(before) < 40 * 250);
    let is_log = |entry: fs::DirEntry| {
        fs::read_link(entry.path()).is_ok_and(|path| path.starts_with(bg.home.join("logs")))
    };
    until("no log is open", || {
        (!fs::read_dir(format!("/proc/{daemon}/fd")).unwrap().flatten().any(is_log)).then_some(())
    });
}

#[test]
fn more_dependents_than_one_commit_takes_are_all_skipped_whenever_the_daemon_dies() {
    let bg = Instance::new();
    let first = bg.run(&["--delay", "1h", "true"]);
    bg.batch(&["--after", &first], &"echo >>starts\n".repeat(1600));
    let trigger = bg.arm("daemon-after-commit", "2");
    bg.ok(&["stop", &first]);
    bg.ok(&["clear", &first]);
    assert_eq!(
        (bg.output(&["wait", "--group", "default"]).status.code(), trigger.exists()),
        (Some(125), false)
    );
    assert_eq!(bg.json(&["list", "--state", "skipped"]).as_array().unwrap().len(), 1600);
    assert!(!bg.path("starts").exists());
}

#[test]
fn a_stop_of_many_goes_on_when_its_caller_is_killed() {
    let bg = Instance::new();
    bg.batch(&["--delay", "1h"], &"true\n".repeat(1600));
    bg.arm("daemon-after-commit", "1 stop");
    let stop = bg.spawn(&["stop", "--all"]);
    let daemon = bg.await_stopped_program();
    kill(stop.id().into());
    signal(daemon, rustix::process::Signal::CONT);
    assert_eq!(
        (finish(stop).status.code(), bg.output(&["wait", "--group", "default"]).status.code()),
        (None, Some(125))
    );
    assert_eq!(bg.json(&["list", "--state", "stopped"]).as_array().unwrap().len(), 1600);
}

#[test]
fn no_task_starts_while_a_stop_of_many_is_under_way() {
    let bg = Instance::new();
    let first = bg.run(&["--group", "queue", "sleep", "999"]);
    bg.await_state(&first, "running");
    let rest = bg.batch(&["--group", "queue"], &"echo >>starts\n".repeat(4000));
    // The newest is stopped first, and it is the one that holds the slot.
    let newest = bg.run(&["--group", "queue", "--priority", "1", "sleep", "999"]);
    bg.ok(&["stop", &first]);
    bg.await_state(&newest, "running");
    bg.ok(&["stop", "--group", "queue"]);
    assert_eq!((bg.path("starts").exists(), bg.end(&rest[0]).0), (false, "stopped".into()));
}
