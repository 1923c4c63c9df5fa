//! Promise 5: the log holds the output, byte for byte.

mod journal;
mod redraws;
mod several;

use std::process::Stdio;

use crate::common::*;

fn finished(bg: &Instance, arguments: &[&str]) -> String {
    let id = bg.run(arguments);
    assert_eq!(bg.wait(&id), 0);
    id
}

fn sequence(numbers: std::ops::RangeInclusive<u32>) -> String {
    numbers.map(|number| format!("{number}\n")).collect()
}

#[test]
fn both_streams_stay_in_order_even_when_reopened() {
    let bg = Instance::new();
    assert_eq!(bg.log(&finished(&bg, &["-c", "echo 1; echo 2 >/dev/stderr; echo 3"])), "1\n2\n3\n");
}

#[test]
fn no_line_of_a_flood_is_lost() {
    let bg = Instance::new();
    let id = bg.run(&["seq", "200000"]);
    assert!(bg.ok(&["log", "-f", &id]) == sequence(1..=200_000));
    assert_eq!(bg.ok(&["log", "-n", "2", &id]), "199999\n200000\n");
    assert!(bg.ok(&["log", "-n", "50000", &id]) == sequence(150_001..=200_000));
    assert_eq!(bg.ok(&["log", "-n", "0", &id]), "");
    assert_eq!(bg.ok(&["log", "--grep", "/^1999[0-9]9$/", "-n", "2", &id]), "199989\n199999\n");
}

#[test]
fn any_bytes_are_kept_and_their_tail_is_valid_json() {
    let bg = Instance::new();
    let id = finished(&bg, &["-c", r"head -c 100000000 /dev/zero | tr '\0' x; printf '\xff\0\e[31mend'"]);
    let log = bg.output(&["log", &id]).stdout;
    assert!(log.len() == 100_000_010 && log.ends_with(b"xx\xff\0\x1b[31mend"));
    let wake = &bg.wakes()[0];
    assert_eq!(wake["tail"], format!("{}\u{fffd}end", "x".repeat(1996)));
    assert!(wake["text"].as_str().unwrap().len() < 4000);
}

#[test]
fn the_last_lines_count_an_unfinished_one() {
    let bg = Instance::new();
    let id = finished(&bg, &["printf", "a\\n\\nb"]);
    for (lines, shown) in [("1", "b"), ("2", "\nb"), ("9", "a\n\nb")] {
        assert_eq!(bg.ok(&["log", "-n", lines, &id]), shown);
    }
    assert_eq!(bg.ok(&["log", "--grep", "B", &id]), "b");
}

#[test]
fn log_max_keeps_the_start_and_the_end_and_counts_the_rest() {
    let bg = Instance::new();
    let whole = sequence(1..=900_000);
    for (most, bytes) in [("4K", 4 << 10), ("2M", 2 << 20)] {
        let id = finished(&bg, &["--log-max", most, "seq", "900000"]);
        let log = bg.log(&id);
        let (head, rest) = log.split_once("\n[bgctl dropped").unwrap();
        let (marker, tail) = rest.split_once(" bytes]\n").unwrap();
        let dropped: usize = marker.split_whitespace().last().unwrap().parse().unwrap();
        assert!(
            whole.starts_with(head) && whole.ends_with(tail) && log.len() <= bytes && log.len() > bytes / 3
        );
        assert_eq!(head.len() + dropped + tail.len(), whole.len());
        assert_eq!(bg.status(&id)["log_dropped"], dropped);
        assert!(std::fs::read_to_string(bg.status(&id)["log"].as_str().unwrap()).unwrap() == log);
        assert!(bg.ok(&["log", "-n", "9999999", &id]) == log);
        assert_eq!(
            bg.ok(&["log", "--grep", "/^(1|900000)$/", &id]).lines().filter(|line| line.len() > 1).count(),
            1
        );
    }
}

#[test]
fn a_follower_of_a_cut_log_sees_nothing_twice_or_out_of_order() {
    let bg = Instance::new();
    let id = bg.run(&["--log-max", "64K", "seq", "-w", "900000"]);
    let followed = bg.ok(&["log", "-f", &id]);
    let numbers: Vec<&str> = followed.lines().filter(|line| line.len() == 6).collect();
    assert!(numbers.is_sorted_by(|earlier, later| earlier < later));
    assert_eq!((numbers[0], numbers[numbers.len() - 1]), ("000001", "900000"));
}

#[test]
fn following_a_queued_task_waits_for_it() {
    let bg = Instance::new();
    bg.ok(&["group", "pause", "queue"]);
    let id = bg.run(&["--group", "queue", "-c", "echo skip; echo at last"]);
    assert_eq!(bg.log(&id), "");
    let follower = bg.spawn(&["log", "-f", "--grep", "last", &id]);
    bg.ok(&["group", "resume", "queue"]);
    assert_eq!(succeeded(finish(follower)), "at last\n");
}

#[test]
fn a_closed_pipe_is_met_with_silence() {
    let bg = Instance::new();
    let id = finished(&bg, &["seq", "1000"]);
    for arguments in [
        &["log", &id][..],
        &["list"],
        &["list", "--all", "--json"],
        &["status", &id],
        &["events"],
        &["doctor"],
        &["wakes"],
        &["--help"],
    ] {
        let closed = std::io::pipe().unwrap().1;
        let output = bg.command(arguments).stdout(closed).stderr(Stdio::piped()).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stderr), "", "{arguments:?}");
    }
}

#[test]
fn a_log_that_its_user_emptied_costs_the_daemon_nothing() {
    let bg = Instance::new();
    let id = bg.run(&["--stdin", "-c", "seq 1000; cat"]);
    bg.await_output(&id, "1000");
    std::fs::write(bg.status(&id)["log"].as_str().unwrap(), "").unwrap();
    let daemon = bg.daemon_pid();
    let reads = || {
        std::fs::read_to_string(format!("/proc/{daemon}/io"))
            .unwrap()
            .lines()
            .find_map(|line| line.strip_prefix("syscr: ")?.parse::<u64>().ok())
            .unwrap()
    };
    let before = reads();
    bg.fails(&["wait", &id, "--for", "never", "--timeout", "300ms"], 75);
    assert!(reads() - before < 100);
}
