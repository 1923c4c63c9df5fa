//! A line that is redrawn is told once, as it was last drawn.

use crate::common::*;

/// The tail of its exit wake.
fn tail_of(bg: &Instance, options: &[&str], output: &[u8]) -> String {
    std::fs::write(bg.path("output"), output).unwrap();
    let id = bg.run(&[options, &["cat", "output"]].concat());
    assert_eq!(bg.wait(&id), 0);
    bg.wakes().pop().unwrap()["tail"].as_str().unwrap().to_owned()
}

#[test]
fn a_warning_stays_in_the_tail_however_many_frames_follow() {
    let bg = Instance::new();
    for count in [500, 500_000] {
        let frames: String = (1..=count).map(|frame| format!("\r{frame}/{count}")).collect();
        let output = format!("WARNING low disk\n{frames}\n");
        assert_eq!(tail_of(&bg, &[], output.as_bytes()), format!("WARNING low disk\n{count}/{count}"));
        assert!(bg.log("last") == output);
    }
}

#[test]
fn a_bar_of_several_lines_shows_once_with_what_was_printed_above_it() {
    let bg = Instance::new();
    let frame = |count| {
        let warning = if count == 7 { "\x1b[33mWARNING\x1b[0m\n" } else { "" };
        format!("\x1b[2A\x1b[J{warning}a {count}\nb {count}\n")
    };
    let output = format!("start\n\n\n{}end", (1..=50_000).map(frame).collect::<String>());
    for options in [&[][..], &["--tty"]] {
        assert_eq!(tail_of(&bg, options, output.as_bytes()), "start\nWARNING\na 50000\nb 50000\nend");
    }
}

#[test]
fn a_cut_log_still_has_its_warning_in_the_tail() {
    let bg = Instance::new();
    let output = format!("WARNING\n{}\rdone", "\rbusy".repeat(100_000));
    let tail = tail_of(&bg, &["--log-max", "64K"], output.as_bytes());
    assert!(tail.starts_with("WARNING\nbus") && tail.ends_with(" bytes]\ndone"), "{tail}");
}

#[test]
fn output_wakes_and_notifications_hold_only_the_last_frame() {
    let bg = Instance::new();
    let output = format!("WARNING\n{}", (100..=999).map(|frame| format!("\r{frame}%")).collect::<String>());
    for (option, tail) in [("--notify-output", "WARNING\n999%"), ("--notify-pattern=%", "999%")] {
        assert_eq!(tail_of(&bg, &[option, "--no-notify-exit"], output.as_bytes()), tail);
    }
    tail_of(&bg, &["--post-to", "hud"], output.as_bytes());
    let body = bg.json_lines(&["hud"]).pop().unwrap()["body"].to_string();
    assert!(body.contains("WARNING\\n999%") && !body.contains("998%"), "{body}");
}

#[test]
fn random_escapes_give_a_tail_of_plain_text() {
    let (bg, mut random) = (Instance::new(), fastrand::Rng::with_seed(1));
    let pieces = [
        "\x1b[", "\x1b", "\x1b]", "9999", ";", "A", "B", "b", "J", "H", "L", "?1049h", "\r", "\n", "\u{9b}",
        "日",
    ];
    let output: String = (0..400_000).map(|_| pieces[random.usize(..pieces.len())]).collect();
    let tail = tail_of(&bg, &[], format!("{output}\x18\x1bcend").as_bytes());
    assert!(tail.ends_with("end") && !tail.contains(|c: char| c.is_control() && c != '\n'), "{tail:?}");
}

#[test]
fn matches_in_a_bar_of_several_lines_are_told_as_last_drawn() {
    let bg = Instance::new();
    let frames: String = (1..=9000).map(|count| format!("\x1b[2Aa {count}%\nb {count}%\n")).collect();
    let options = ["--notify-pattern=%", "--notify-mode=always", "--no-notify-exit"];
    let tail = tail_of(&bg, &options, format!("disk at 99%\n\n\n{frames}").as_bytes());
    assert!(tail.ends_with("a 9000%\nb 9000%") && !tail.contains("8999"), "{tail}");
}
