//! `--stdin`, `--tty` and `send`.

use crate::common::{Instance, succeeded};

#[test]
fn send_adds_a_newline_unless_raw_and_eof_ends_the_input() {
    let bgctl = Instance::new();
    let id = bgctl.run(&["--stdin", "cat"]);
    bgctl.ok(&["send", &id, "$HOME 'a  b'"]);
    bgctl.ok(&["send", &id, "--raw", "-"]);
    bgctl.ok(&["send", &id, ""]);
    bgctl.ok(&["send", &id, "--eof", "-1"]);
    assert_eq!(bgctl.wait(&id), 0);
    assert_eq!(bgctl.log(&id), "$HOME 'a  b'\n-\n-1\n");
}

#[test]
fn input_that_the_task_does_not_read_yet_is_kept_byte_for_byte() {
    let bgctl = Instance::new();
    bgctl.gate("gate");
    let id = bgctl.run(&["--stdin", "-c", "read <gate; cat"]);
    let input: Vec<u8> = (0..=255).cycle().take(300_000).collect();
    succeeded(bgctl.output_with_input(&["send", &id, "--eof", "-"], &input));
    assert!(bgctl.fails(&["send", &id, "more"], 1).contains("its input is closed"));
    bgctl.open_gate("gate");
    assert_eq!(bgctl.wait(&id), 0);
    assert!(bgctl.output(&["log", &id]).stdout == input);
}

#[test]
fn input_stays_open_through_a_daemon_kill() {
    let bgctl = Instance::new();
    for option in ["--stdin", "--tty"] {
        let id = bgctl.run(&[option, "-c", "read a; read b; echo got $a $b"]);
        bgctl.ok(&["send", &id, "one"]);
        bgctl.kill_daemon();
        bgctl.ok(&["send", &id, "two"]);
        assert_eq!(bgctl.wait(&id), 0);
        assert!(bgctl.log(&id).contains("got one two"));
    }
}

#[test]
fn a_tty_task_has_a_controlling_terminal() {
    let bgctl = Instance::new();
    let id = bgctl.run(&["--tty", "-c", "test -t 0 -a -t 1 -a -t 2 && exec cat <(stty size </dev/tty) -"]);
    bgctl.await_output(&id, "24 80");
    bgctl.ok(&["send", &id, "--raw", "\x03"]);
    assert_eq!(bgctl.wait(&id), 130);
}

#[test]
fn eof_ends_the_input_of_a_terminal() {
    let bgctl = Instance::new();
    for (options, log) in [(&["--eof"][..], "abc\r\n4\r\n"), (&["--eof", "--raw"], "abc3\r\n")] {
        let id = bgctl.run(&["--tty", "wc", "-c"]);
        bgctl.ok(&[&["send", &id, "abc"], options].concat());
        assert_eq!(bgctl.wait(&id), 0);
        assert_eq!(bgctl.log(&id), log);
    }
}

#[test]
fn send_says_why_a_task_takes_no_input() {
    let bgctl = Instance::new();
    let (deaf, queued) = (bgctl.run(&["sleep", "999"]), bgctl.run(&["--stdin", "--delay", "1h", "cat"]));
    let ended = bgctl.run(&["--stdin", "true"]);
    bgctl.wait(&ended);
    assert!(bgctl.fails(&["send", &deaf, "x"], 1).contains("--stdin or --tty"));
    assert!(bgctl.fails(&["send", &queued, "x"], 1).contains("it is queued"));
    assert!(bgctl.fails(&["send", &ended, "x"], 1).contains("it is completed"));
}

#[test]
fn keys_follow_the_text_in_the_codes_that_the_task_has_asked_for() {
    let bgctl = Instance::new();
    for (mode, up) in [("l", "^[[A"), ("h", "^[OA")] {
        let id = bgctl.run(&[
            "--tty",
            "-c",
            &format!(r"stty raw -echo; printf '\e[?1{mode}go '; head -c8 | cat -v"),
        ]);
        bgctl.await_output(&id, "go");
        bgctl.ok(&["send", &id, "ab", "--key", "enter,ctrl-c,up", "--key", "q"]);
        assert_eq!(bgctl.wait(&id), 0);
        assert_eq!(bgctl.ok(&["log", "--screen", &id]), format!("go ab^M^C{up}q\n"));
    }
}

#[test]
fn ctrl_c_interrupts_a_task_on_a_terminal_and_is_refused_for_a_pipe() {
    let bgctl = Instance::new();
    let [terminal, pipe] = ["--tty", "--stdin"].map(|option| bgctl.run(&[option, "-c", "echo go; exec cat"]));
    bgctl.await_output(&terminal, "go");
    bgctl.ok(&["send", &terminal, "--key", "ctrl-c"]);
    assert_eq!(bgctl.wait(&terminal), 130);
    assert!(bgctl.fails(&["send", &pipe, "--key", "ctrl-c"], 1).contains("--tty"));
    bgctl.ok(&["send", &pipe, "--key", "y,enter", "--eof"]);
    bgctl.wait(&pipe);
    assert_eq!(bgctl.log(&pipe), "go\ny\n");
}
