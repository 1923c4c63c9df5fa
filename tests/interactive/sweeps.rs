//! A sweep at a terminal: the bar of `wait`, `top`, and the table of `results`.

use crate::common::Instance;
use crate::terminal::Terminal;

/// Its fifth member waits at the gate, and its second fails.
fn held_sweep(bgctl: &Instance, options: &[&str]) {
    bgctl.gate("gate");
    let line = "echo run {n}; (({n} != 5)) || read <gate; (({n} != 2)) || cat /no/such";
    bgctl.ok(&[&["sweep", "-j", "1", "--param", "n=1..9", "-c", line], options].concat());
}

#[test]
fn the_bar_of_a_sweep_names_the_member_that_holds_it_up() {
    let bgctl = Instance::new();
    held_sweep(&bgctl, &[]);
    let mut terminal = Terminal::open(&bgctl, &["wait", "last"]);
    terminal.await_output("4/9 ended (3 done, 1 failed), 1 running");
    terminal.await_output("task 6 is slow");
    bgctl.open_gate("gate");
    assert_eq!(terminal.exit_code(), Some(1));
    let output = terminal.output();
    assert!(output.contains("(n=5)") && output.contains("Of 9 members: 8 completed, 1 failed."), "{output}");
}

#[test]
fn the_bar_of_a_group_counts_members_in_place_of_their_sweep() {
    let bgctl = Instance::new();
    held_sweep(&bgctl, &["--group", "queue"]);
    bgctl.wait("5");
    bgctl.await_state("6", "running");
    bgctl.run(&["--group", "queue", "true"]);
    let mut terminal = Terminal::open(&bgctl, &["wait", "--group", "queue"]);
    terminal.await_output("4/10 ended (3 done, 1 failed), 1 running");
    bgctl.open_gate("gate");
    assert_eq!(terminal.exit_code(), Some(1));
}

#[test]
fn top_shows_a_sweeps_progress_and_opens_its_members() {
    let bgctl = Instance::new();
    held_sweep(&bgctl, &[]);
    let mut top = Terminal::open(&bgctl, &["top"]);
    top.await_line(&["running 4/9 (1 failed)"]);
    top.await_line(&["1 running", "4 queued"]);
    top.await_line(&["1 failed (exit 1): cat: /no/such"]);
    top.await_line(&["task 6 is slow", "n=5"]);
    top.press("\r");
    top.await_line(&["queued", "n=7"]);
    top.press("ff");
    top.await_line(&["Sweep 1, not completed", "1 of 1"]);
    top.await_line(&["run 2"]);
    top.press("\x1b");
    top.await_line(&["Overview"]);
}

#[test]
fn results_that_are_too_wide_go_on_below_with_no_number_cut() {
    let bgctl = Instance::new();
    let fields: Vec<_> = (1..=12).map(|index| format!(r#""metric{index}": {index}.123456789012"#)).collect();
    bgctl.ok(&["sweep", "--param", "n=1", "-c", &format!(": {{n}}; echo '{{{}}}'", fields.join(", "))]);
    bgctl.wait("1");
    let mut terminal = Terminal::open(&bgctl, &["results", "1"]);
    assert_eq!(terminal.exit_code(), Some(0));
    let table = bgctl::model::text::plain(terminal.output().as_bytes());
    assert!(table.lines().all(|line| line.len() <= 80) && table.contains("12.1235"), "{table}");
    assert_eq!(table.lines().filter(|line| line.starts_with("2 ")).count(), 2, "{table}");
}
