//! `log --screen`.

use crate::attach::DETACH;
use crate::common::{Instance, finish, lines_of, succeeded, until};
use crate::terminal::Terminal;

fn await_screen(bgctl: &Instance, task: &str, text: &str) -> String {
    until(text, || Some(bgctl.ok(&["log", "--screen", task])).filter(|screen| screen.contains(text)))
}

#[test]
fn a_full_screen_program_is_read_and_driven_with_no_terminal() {
    let bgctl = Instance::new();
    let id = bgctl.run(&["--tty", "--env", "TERM=xterm", "-c", "echo before; bgctl top; echo after"]);
    let screen = await_screen(&bgctl, &id, "q quit");
    assert!(screen.starts_with(" 1 Tasks") && screen.lines().count() == 24, "{screen}");
    bgctl.ok(&["send", &id, "--key", "tab"]);
    assert!(!await_screen(&bgctl, &id, "SLOTS").contains("Overview"));
    bgctl.ok(&["send", &id, "--key", "q"]);
    bgctl.wait(&id);
    assert_eq!(bgctl.ok(&["log", "--screen", &id]), "before\nafter\n");
    assert_eq!(bgctl.wakes()[0]["tail"], "before\nafter");
}

#[test]
fn the_screen_has_the_size_of_the_tasks_terminal() {
    let bgctl = Instance::new();
    let draw = "seq 50; printf %0100d 0";
    let widths = |screen: String| screen.lines().map(str::len).collect::<Vec<_>>();
    let own = bgctl.run(&["--tty", "-c", &format!("stty rows 3 cols 60; {draw}; read")]);
    assert_eq!(widths(await_screen(&bgctl, &own, "\n000")), [2, 60, 40]);

    let attached =
        bgctl.run(&["--tty", "-c", &format!("until [ \"$(stty size)\" = '4 70' ]; do read; done; {draw}")]);
    let mut terminal = Terminal::open(&bgctl, &["attach", &attached]);
    terminal.await_taken();
    terminal.resize(4, 70);
    until("it has drawn", || {
        terminal.press("\r");
        terminal.output().contains("000").then_some(())
    });
    terminal.press(DETACH);
    bgctl.wait(&attached);
    assert!(widths(bgctl.ok(&["log", "--screen", &attached])).contains(&70));

    let piped = bgctl.shell(draw);
    bgctl.wait(&piped);
    assert_eq!(widths(bgctl.ok(&["log", "--screen", &piped])), [[2; 23].as_slice(), &[100]].concat());
}

#[test]
fn a_screen_that_is_followed_is_printed_at_each_change() {
    let bgctl = Instance::new();
    let id = bgctl.run(&["--stdin", "-c", r"printf 1%%; read; printf '\r99%%'"]);
    let mut follower = bgctl.spawn(&["log", "--screen", "-f", &id]);
    let mut lines = lines_of(&mut follower);
    assert_eq!(lines.next().unwrap(), "1%");
    bgctl.ok(&["send", &id, "--key", "enter"]);
    assert_eq!(lines.collect::<Vec<_>>(), ["", "99%"]);
    succeeded(finish(follower));
}
