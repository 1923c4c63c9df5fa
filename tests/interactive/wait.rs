//! The bar of `wait`, and which tasks it waits for.

use crate::common::{Instance, finish};
use crate::terminal::Terminal;

#[test]
fn the_bar_counts_failures_and_promises_no_end_to_a_run_that_hangs() {
    let bgctl = Instance::new();
    bgctl.gate("first");
    bgctl.gate("last");
    bgctl.wait(&bgctl.run(&["--group", "queue", "true"]));
    let ids = bgctl.batch(&["--group", "queue"], "false\nread <first\ntrue\ntrue\nfalse\nread <last\ntrue\n");
    bgctl.await_state(&ids[1], "running");
    let mut terminal = Terminal::open(&bgctl, &["wait", "--group", "queue"]);
    terminal.await_output("1/7 ended (0 done, 1 failed), 1 running");
    bgctl.open_gate("first");
    terminal.await_output("5/7 ended (3 done, 2 failed), 1 running, no end for");
    bgctl.open_gate("last");
    assert_eq!(terminal.exit_code(), Some(1));
}

#[test]
fn a_state_picks_the_tasks_that_are_in_it_now() {
    let bgctl = Instance::new();
    let running = bgctl.run(&["--group", "queue", "--stdin", "-c", "read; exit 3"]);
    bgctl.run(&["--group", "queue", "sleep", "999"]);
    bgctl.await_state(&running, "running");
    let waiter = bgctl.begin_waiting(&["--group", "queue", "--state", "running"]);
    bgctl.ok(&["send", &running, "go"]);
    assert_eq!(finish(waiter).status.code(), Some(3));
}
