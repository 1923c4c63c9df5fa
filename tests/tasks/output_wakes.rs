//! Wakes on output: patterns, modes, buckets and the budget.

use serde_json::Value;

use crate::common::*;

const QUICK: &str = "[wakes]\nsettle = \"50ms\"\nmax_wakes = 3\n";
const NEVER_SETTLES: &str = "[wakes]\nsettle = \"1h\"\n";

fn said(wakes: &[Value]) -> Vec<String> {
    wakes
        .iter()
        .map(|wake| format!("{} {}", wake["kind"].as_str().unwrap(), wake["tail"].as_str().unwrap()))
        .collect()
}

fn next_wakes(bg: &Instance) -> Vec<String> {
    said(&bg.json_lines(&["wakes", "--wait"]))
}

fn echo(bg: &Instance, options: &[&str]) -> String {
    let id = bg.run(&[options, &["--stdin", "cat"]].concat());
    bg.await_state(&id, "running");
    id
}

fn all_wakes(bg: &Instance, id: &str) -> Vec<String> {
    bg.wait(id);
    said(&bg.wakes())
}

#[test]
fn a_first_match_wakes_at_once_in_a_task_that_never_falls_quiet() {
    let bg = Instance::with_settings(NEVER_SETTLES);
    bg.run(&[
        "--notify-pattern",
        "ready",
        "-c",
        "echo noise; echo Server READY; while :; do echo noise; sleep 0.01; done",
    ]);
    assert_eq!(next_wakes(&bg), ["output Server READY"]);
    assert_eq!(bg.json_lines(&["events"])[1]["type"], "bg_task.output_matched");
}

#[test]
fn a_match_is_found_across_writes_escapes_and_an_unfinished_line() {
    let bg = Instance::new();
    let id = echo(&bg, &["--notify-pattern", "/^pass ?word:/i"]);
    for piece in ["\x1b[1mPass", "\x1b[", "0mword: "] {
        bg.ok(&["send", &id, "--raw", piece]);
    }
    assert_eq!(next_wakes(&bg), ["output Password: "]);
    bg.ok(&["wait", &id, "--for", "password:"]);
}

#[test]
fn output_wakes_come_before_the_exit_wake_and_only_for_matching_lines() {
    let bg = Instance::with_settings(NEVER_SETTLES);
    let job = "echo error 1; seq 3; echo error 2; printf 'error 3'";
    let exit = "exit error 1\n1\n2\n3\nerror 2\nerror 3";
    assert_eq!(all_wakes(&bg, &bg.run(&["--notify-pattern", "error", "-c", job])), ["output error 1", exit]);
    let always = bg.run(&["--notify-pattern", "error", "--notify-mode", "always", "-c", job]);
    assert_eq!(all_wakes(&bg, &always), ["output error 1", "output error 2\nerror 3", exit]);
}

#[test]
fn a_chatty_task_cannot_put_its_wake_off() {
    let bg = Instance::with_settings(QUICK);
    bg.run(&["--notify-output", "-c", "while :; do echo tick; sleep 0.001; done"]);
    assert_eq!(next_wakes(&bg), ["output tick"]);
}

#[test]
fn a_transition_holds_through_a_daemon_kill() {
    let bg = Instance::with_settings(QUICK);
    let id = echo(&bg, &["--notify-output"]);
    bg.ok(&["send", &id, "pending"]);
    assert_eq!(next_wakes(&bg), ["output pending"]);
    bg.kill_daemon();
    bg.ok(&["send", &id, "--eof", "pending\npending"]);
    assert_eq!(all_wakes(&bg, &id), ["exit pending\npending\npending"]);
}

#[test]
fn tasks_of_one_inbox_share_a_bucket_by_key() {
    let bg = Instance::new();
    let outputs = |inbox: &str, word: &str| {
        bg.wait(&bg.run(&["--inbox", inbox, "--dedupe-key", "ci", "--no-notify-exit", "echo", word]));
        bg.json_lines(&["wakes", "--inbox", inbox]).len()
    };
    assert_eq!(
        [
            outputs("a", "red"),
            outputs("a", "red"),
            outputs("b", "red"),
            outputs("a", "green"),
            outputs("a", "red")
        ],
        [1, 0, 1, 1, 1]
    );
}

#[test]
fn the_budget_is_spent_once_whatever_the_daemon_does() {
    let bg = Instance::with_settings(QUICK);
    let id = echo(&bg, &["--notify-mode", "always"]);
    for expected in ["output x", "output x", "output x", "budget "] {
        bg.ok(&["send", &id, "x"]);
        assert_eq!(next_wakes(&bg), [expected]);
        bg.kill_daemon();
    }
    bg.ok(&["send", &id, "--eof", "y"]);
    assert_eq!(all_wakes(&bg, &id), ["exit x\nx\nx\nx\ny"]);
}

#[test]
fn a_match_printed_while_no_daemon_ran_still_wakes() {
    let bg = Instance::new();
    bg.gate("gate");
    let id = bg.run(&[
        "--notify-pattern",
        "needle",
        "-c",
        "read <gate; seq 400000; echo needle; seq 400000; echo >printed; sleep 999",
    ]);
    bg.await_state(&id, "running");
    bg.ok(&["daemon", "stop"]);
    bg.open_gate("gate");
    bg.await_file("printed");
    assert_eq!(next_wakes(&bg), ["output needle"]);
}

#[test]
fn a_match_is_found_in_a_line_of_any_length() {
    let bg = Instance::new();
    let filler = |bytes: u32| format!("head -c {bytes} /dev/zero | tr '\\0' .");
    let id = bg.run(&[
        "--no-notify-exit",
        "--notify-pattern",
        "needle",
        "-c",
        &format!("{}; printf needle; {}", filler((1 << 20) - 3), filler(3 << 20)),
    ]);
    let wakes = all_wakes(&bg, &id);
    assert!(
        wakes.len() == 1 && wakes[0].contains(".needle.") && wakes[0].chars().count() <= 2007,
        "{wakes:?}"
    );
}

#[test]
fn wait_for_sees_the_past_and_says_when_no_match_can_come() {
    let bg = Instance::new();
    let id = bg.shell("echo listening on 80; sleep 999");
    assert_eq!(bg.ok(&["wait", &id, "--for", "LISTENING"]), "listening on 80\n");
    bg.fails(&["wait", &id, "--for", "never", "--timeout", "50ms"], 75);
    bg.ok(&["stop", &id]);
    bg.ok(&["wait", &id, "--for", "listening"]);
    assert!(bg.fails(&["wait", &id, "--for", "never"], 1).contains("without printing a match"));
}

#[test]
fn more_repeats_than_a_tail_holds_are_no_transition() {
    let bg = Instance::new();
    for count in [2, 5000] {
        bg.wait(&bg.run(&[
            "--dedupe-key",
            "ci",
            "--no-notify-exit",
            "-c",
            &format!("yes status is pending | head -n {count}"),
        ]));
    }
    assert_eq!(said(&bg.wakes()), ["output status is pending"]);
}

#[test]
fn a_wait_for_a_match_passes_over_dead_attempts() {
    let bg = Instance::new();
    let script = "if mkdir tried; then printf 'ready 1\\nunfinished'; exit 1; fi 2>/dev/null; read; echo ready 2; read";
    let id = bg.run(&["--retries", "1", "--stdin", "-c", script]);
    until("it has failed once", || (bg.status(&id)["attempt"] == 2).then_some(()));
    bg.ok(&["pause", &id]);
    bg.fails(&["wait", &id, "--for", "ready", "--timeout", "50ms"], 75);
    let waiter = bg.spawn(&["wait", &id, "--for", "/^ready/"]);
    bg.ok(&["resume", &id]);
    bg.await_state(&id, "running");
    bg.fails(&["wait", &id, "--for", "ready", "--timeout", "50ms"], 75);
    bg.ok(&["send", &id, "--eof", "go"]);
    assert_eq!(succeeded(finish(waiter)), "ready 2\n");
    bg.wait(&id);
    bg.fails(&["wait", &id, "--for", "ready 1"], 1);
}
