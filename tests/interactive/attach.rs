//! `bgctl attach`.

use rustix::process::Signal;

use crate::common::{Instance, signal, until};
use crate::terminal::Terminal;

pub const DETACH: &str = "\x1c";
pub const ECHO: &str = "echo ready; while read -r line; do echo \"got <$line>\"; done; exit 7";

fn attached(bgctl: &Instance, arguments: &[&str]) -> Terminal {
    let terminal = Terminal::open(bgctl, &[&["attach"], arguments].concat());
    terminal.await_taken();
    terminal
}

#[test]
fn detaching_leaves_the_task_running_and_the_terminal_as_it_was() {
    let bgctl = Instance::new();
    let id = bgctl.run(&["--tty", "-c", ECHO]);
    let mut first = attached(&bgctl, &[&id]);
    first.press(&format!("last words\r{DETACH}"));
    assert_eq!(first.exit_code(), Some(0));
    assert!(first.is_as_before());
    bgctl.await_output(&id, "got <last words>");

    let mut second = attached(&bgctl, &[&id]);
    second.await_output("got <last words>");
    second.press("\x04");
    assert_eq!(second.exit_code(), Some(7));
    assert!(second.is_as_before());
    assert!(second.output().contains("failed (exit 7)"));
}

#[test]
fn the_task_gets_the_size_of_the_terminal_and_each_change() {
    let bgctl = Instance::new();
    let id = bgctl.run(&["--tty", "-c", "trap 'stty size' WINCH; echo ready; while :; do sleep 0.05; done"]);
    bgctl.await_output(&id, "ready");
    let mut terminal = attached(&bgctl, &[&id]);
    terminal.resize(50, 132);
    terminal.await_output("50 132");
    bgctl.kill_daemon();
    terminal.resize(30, 100);
    terminal.await_output("30 100");
}

#[test]
fn no_key_or_output_is_lost_or_doubled_by_daemon_kills() {
    let bgctl = Instance::new();
    let id = bgctl.run(&["--tty", "-c", ECHO]);
    let mut terminal = attached(&bgctl, &[&id]);
    for round in 0..3 {
        terminal.press(&format!("{round}a"));
        bgctl.kill_daemon();
        terminal.press("b\r");
        terminal.await_output(&format!("got <{round}ab>\r\n"));
    }
    assert!(terminal.output().ends_with(&bgctl.log(&id)));
    assert_eq!(terminal.output().matches("got <").count(), 3);
}

#[test]
fn another_detach_key_frees_the_usual_one() {
    let bgctl = Instance::new();
    let id = bgctl.run(&["--tty", "-c", "stty raw; echo ready; head -c 2 | od -An -tx1; sleep 999"]);
    let mut terminal = attached(&bgctl, &[&id, "--detach-key", "Ctrl-Q"]);
    terminal.await_output("ready");
    terminal.press(&format!("{DETACH}\x03"));
    terminal.await_output("1c 03");
    terminal.press("\x11");
    assert_eq!(terminal.exit_code(), Some(0));
    assert!(bgctl.fails(&["attach", &id, "--detach-key", "q"], 2).contains("like ctrl-q"));
}

#[test]
fn a_full_screen_program_is_asked_to_redraw_and_its_modes_are_undone() {
    let bgctl = Instance::new();
    let program =
        r"trap 'echo redrawn' WINCH; printf '\e[?1049h\e[?1000hstale\n'; while :; do sleep 0.05; done";
    let id = bgctl.run(&["--tty", "-c", program]);
    bgctl.await_output(&id, "stale");
    let mut terminal = attached(&bgctl, &[&id]);
    terminal.await_output("redrawn");
    signal(terminal.pid(), Signal::TERM);
    assert_eq!(terminal.exit_code(), Some(143));
    let output = terminal.output();
    assert!(
        output.contains("\x1b[?1000h\x1b[?1049h") && output.contains("\x1b[?1000l\x1b[?1049l"),
        "{output:?}"
    );
    assert!(!output.contains("stale") && terminal.is_as_before());
}

#[test]
fn a_task_with_plain_input_gets_whole_edited_lines() {
    let bgctl = Instance::new();
    let id = bgctl.run(&["--stdin", "-c", ECHO]);
    for key in [DETACH, "\x03"] {
        let mut terminal = attached(&bgctl, &[&id]);
        terminal.press(&format!("typo\x7f\x7f\r never sent{key}"));
        assert_eq!(terminal.exit_code(), Some(0));
        assert!(terminal.is_as_before());
    }
    let mut terminal = attached(&bgctl, &[&id]);
    terminal.press("\x04");
    assert_eq!(terminal.exit_code(), Some(7));
    assert_eq!(bgctl.log(&id), "ready\ngot <ty>\ngot <ty>\n");
}

#[test]
fn closing_the_terminal_only_detaches() {
    let bgctl = Instance::new();
    for option in ["--stdin", "--tty"] {
        let id = bgctl.run(&[option, "-c", ECHO]);
        let mut terminal = attached(&bgctl, &[&id]);
        terminal.hang_up();
        terminal.exit_code();
        bgctl.ok(&["send", &id, "still here"]);
        bgctl.await_output(&id, "got <still here>");
    }
}

#[test]
fn a_flood_of_output_does_not_drown_the_detach_key() {
    let bgctl = Instance::new();
    let id = bgctl.run(&["--tty", "--log-max", "1M", "yes"]);
    let mut terminal = attached(&bgctl, &[&id]);
    until("it floods", || (terminal.output().len() > 100_000).then_some(()));
    terminal.press(DETACH);
    assert_eq!(terminal.exit_code(), Some(0));
}

#[test]
fn a_task_that_has_ended_is_shown_and_gives_its_status() {
    let bgctl = Instance::new();
    let id = bgctl.run(&["--tty", "-c", "echo brief; exit 3"]);
    bgctl.wait(&id);
    let mut terminal = Terminal::open(&bgctl, &["attach", &id]);
    assert_eq!(terminal.exit_code(), Some(3));
    assert!(terminal.output().contains("brief"));
}

#[test]
fn attach_says_why_it_cannot() {
    let bgctl = Instance::new();
    let (deaf, queued) = (bgctl.run(&["sleep", "999"]), bgctl.run(&["--tty", "--delay", "1h", "cat"]));
    assert!(bgctl.fails(&["attach", &deaf], 2).contains("needs a terminal"));
    for (task, cause) in [(deaf, "--stdin or --tty"), (queued, "waits for its start time")] {
        let mut terminal = Terminal::open(&bgctl, &["attach", &task]);
        assert_eq!(terminal.exit_code(), Some(1));
        assert!(terminal.output().contains(cause));
    }
}
