//! `bgctl top`.

use std::os::unix::fs::OpenOptionsExt;

use rustix::process::Signal;
use rustix::termios::tcgetwinsize;

use crate::attach::{DETACH, ECHO};
use crate::common::{Instance, signal, succeeded, until};
use crate::terminal::Terminal;

fn top(bgctl: &Instance) -> Terminal {
    let mut terminal = Terminal::open(bgctl, &["top"]);
    terminal.await_line(&["1 Tasks", "running"]);
    terminal
}

#[test]
fn tasks_and_their_output_appear_as_they_happen_even_after_a_daemon_kill() {
    let bgctl = Instance::new();
    let mut top = top(&bgctl);
    top.await_line(&["No tasks"]);
    let id = bgctl.run(&["--name", "parrot", "--stdin", "-c", ECHO]);
    top.await_line(&["running", "parrot", "%", "MiB"]);
    top.await_line(&["CPU", "Memory", "█"]);
    bgctl.kill_daemon();
    bgctl.ok(&["send", &id, "--eof", "hello"]);
    top.await_line(&["got <hello>"]);
    top.await_line(&["failed (exit 7)", "parrot"]);
    top.press("4");
    top.await_line(&["background-task"]);
}

#[test]
fn keys_pause_stop_rerun_and_clear_the_selected_task() {
    let bgctl = Instance::new();
    let (other, id) = (bgctl.run(&["sleep", "998"]), bgctl.run(&["sleep", "999"]));
    bgctl.await_state(&id, "running");
    let mut top = top(&bgctl);
    top.press("jp");
    top.await_line(&["Task 2", "paused"]);
    top.press("p");
    top.await_line(&["Task 2", "running"]);
    top.press("ks");
    top.await_line(&["Stop task 1?"]);
    top.press("njsy");
    top.await_line(&["Task 2", "stopped"]);
    top.press("ry");
    assert_eq!(top.await_line(&["made task 3"]).matches("Task 2").count(), 1);
    top.press("cy");
    top.await_line(&["cleared task 2"]);
    assert_eq!(bgctl.await_state("3", "running")["command"], "sleep 999");
    assert_eq!(bgctl.status(&other)["state"], "running");
    assert!(bgctl.fails(&["status", &id], 1).contains("no task 2"));
}

#[test]
fn the_log_is_searched_in_both_directions() {
    let bgctl = Instance::new();
    bgctl.wait(&bgctl.shell("seq -f 'line %g.' 20000"));
    let mut top = top(&bgctl);
    top.await_line(&["line 20000."]);
    top.press("// 1?777\\./\r");
    top.await_line(&["line 1777."]);
    top.press("n");
    top.await_line(&["line 777."]);
    top.press("n");
    top.await_line(&["no more lines match"]);
    top.press("N");
    top.await_line(&["line 1777."]);
    top.press("g");
    top.await_line(&["line 1."]);
    top.press("//(/\r");
    top.await_line(&["not a valid regex"]);
}

#[test]
fn a_long_queue_is_browsed_and_steered_from_its_group() {
    let bgctl = Instance::new();
    bgctl.ok(&["group", "pause", "queue"]);
    let batch: String = (1..=5000).map(|number| format!("sleep 999 # job-{number}.\n")).collect();
    succeeded(bgctl.output_with_input(&["run", "--group", "queue", "--batch"], batch.as_bytes()));
    let mut top = top(&bgctl);
    top.await_line(&["5000 queued"]);
    top.press("2j\r");
    top.await_line(&["Group queue", "1 of 5000"]);
    top.press("G");
    top.await_line(&["waits for group 'queue', which is paused"]);
    top.await_line(&["Task 5000", "job-5000."]);
    top.press("+");
    top.await_line(&["task 5000 has priority 1"]);
    top.press("2+");
    top.await_line(&["slots of group queue: 2"]);
    top.press("p");
    top.await_line(&["2 running", "4998 queued"]);
    bgctl.await_state("5000", "running");
}

#[test]
fn what_is_removed_while_shown_is_left() {
    let bgctl = Instance::new();
    bgctl.ok(&["group", "set", "gpu", "--slots", "1"]);
    let id = bgctl.shell("echo done");
    bgctl.wait(&id);
    let mut top = Terminal::open(&bgctl, &["top", "--group", "gpu"]);
    top.await_line(&["Group gpu"]);
    bgctl.ok(&["group", "remove", "gpu"]);
    top.await_line(&["Task 1", "completed"]);
    top.press("\r");
    top.await_line(&["Esc back"]);
    bgctl.ok(&["clear", &id]);
    top.await_line(&["task 1 has been cleared"]);
}

#[test]
#[ignore = "needs systemd"]
fn a_schedule_is_fired_paused_and_its_runs_listed() {
    let bgctl = Instance::new();
    bgctl.ok(&["schedule", "add", "nightly", "--every", "1d", "run", "echo", "backed up"]);
    let mut top = top(&bgctl);
    top.press("3ry");
    top.await_line(&["nightly", "completed"]);
    top.press("p");
    top.await_line(&["nightly", "paused", "completed"]);
    top.press("\r");
    top.await_line(&["Schedule nightly", "1 of 1"]);
    bgctl.ok(&["schedule", "remove", "nightly"]);
}

#[test]
fn attach_borrows_the_terminal_and_hands_it_back() {
    let bgctl = Instance::new();
    let (deaf, id) = (bgctl.run(&["sleep", "999"]), bgctl.run(&["--tty", "-c", ECHO]));
    bgctl.await_state(&deaf, "running");
    bgctl.await_output(&id, "ready");
    let mut top = top(&bgctl);
    top.press("a");
    top.await_line(&["it has no input"]);
    top.press("ja");
    top.await_output("detaches");
    top.await_taken();
    top.press("qs\r");
    top.await_output("got <qs>");
    top.resize(30, 90);
    let pid = &bgctl.status(&id)["pid"];
    let terminal = std::fs::File::options()
        .read(true)
        .custom_flags(libc::O_NOCTTY)
        .open(format!("/proc/{pid}/fd/0"))
        .unwrap();
    until("the task is resized", || (tcgetwinsize(&terminal).unwrap().ws_col == 90).then_some(()));
    top.press(DETACH);
    until("the dashboard is back", || (top.output().matches("\x1b[?1049h").count() == 2).then_some(()));
    top.await_line(&["Task 2", "running"]);
    top.press("a");
    until("it is attached again", || (top.output().matches("detaches").count() == 2).then_some(()));
    signal(top.pid(), Signal::TERM);
    assert_eq!(top.exit_code(), Some(0));
    assert!(top.is_as_before());
}

#[test]
fn the_terminal_is_given_back_however_it_is_left() {
    let bgctl = Instance::new();
    let ways: [fn(&mut Terminal); 4] = [
        |top| top.press("q"),
        |top| top.press("\x03"),
        |top| signal(top.pid(), Signal::TERM),
        |top| signal(top.pid(), Signal::INT),
    ];
    for leave in ways {
        let mut top = top(&bgctl);
        leave(&mut top);
        assert_eq!(top.exit_code(), Some(0));
        assert!(top.is_as_before() && top.output().ends_with("\x1b[?25h\x1b[?1049l"));
    }
    let mut top = top(&bgctl);
    top.hang_up();
    assert!(matches!(top.exit_code(), Some(0 | 1)));
}

#[test]
fn escapes_in_a_task_stay_text() {
    let bgctl = Instance::new();
    bgctl.wait(&bgctl.run(&["--name", "\x1b]0;x\x07", "printf", "\x1b]52;c;eA==\x07\x1b[5mshown\\n"]));
    let mut top = top(&bgctl);
    until("the log is shown", || top.screen().lines().any(|line| line.trim() == "shown").then_some(()));
    top.press("4");
    top.await_line(&["background-task"]);
    assert!(
        !top.output().contains("\x1b]")
            && !top.output().contains(['\x07'])
            && !top.output().contains("\x1b[5m")
    );
}

#[test]
fn no_size_is_too_small_for_any_view() {
    let bgctl = Instance::new();
    bgctl.await_output(&bgctl.shell("echo 日本語; sleep 999"), "日本語");
    let mut top = top(&bgctl);
    for (rows, columns) in [(1, 1), (3, 200), (40, 7), (0, 0)] {
        top.resize(rows, columns);
        top.press("\rkgGlh/x\rn?x2jG3j\r4jffff");
    }
    top.resize(24, 80);
    top.press("?");
    top.await_line(&["Ctrl-Z", "suspend"]);
    top.resize(24, 120);
    top.await_line(&[&"─".repeat(100)]);
}

#[test]
fn top_says_why_it_cannot() {
    let bgctl = Instance::new();
    assert!(bgctl.fails(&["top"], 2).contains("needs a terminal"));
    let mut top = Terminal::open(&bgctl, &["top", "--group", "gpu"]);
    assert_eq!(top.exit_code(), Some(1));
    assert!(top.output().starts_with("bgctl: there is no group 'gpu'"));
}

#[test]
fn rows_stay_apart_and_i_shows_a_whole_command() {
    let bgctl = Instance::new();
    let numbers: String = (1000..2000).map(|number| format!("{number} ")).collect();
    for seed in ["seed=1", "seed=2"] {
        bgctl.wait(&bgctl.shell(&format!("true {numbers}{seed}")));
    }
    let mut top = top(&bgctl);
    top.await_line(&["completed", "true 1000", "…seed=1"]);
    top.await_line(&["completed", "true 1000", "…seed=2"]);
    top.press("i");
    top.await_line(&["1100 1101"]);
    top.press("G");
    top.await_line(&["1999 seed=2"]);
    top.press("q");
    top.await_line(&["Overview"]);
}

#[test]
fn a_bar_of_several_lines_shows_once_below_its_warning() {
    let bgctl = Instance::new();
    bgctl.wait(&bgctl.shell(r"echo $((6*7)) warnings; echo; echo; printf '\e[2Aa=%d\nb=%d\n' $(seq 40000)"));
    let screen = top(&bgctl).await_line(&["b=40000"]);
    assert!(screen.contains("42 warnings") && !screen.contains("39998"), "{screen}");
}
