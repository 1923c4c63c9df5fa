//! Finding tasks, listing them, and dropping them. Promise 10: their text stays text.

use std::path::Path;

use crate::common::*;

fn ids(list: &serde_json::Value) -> Vec<u64> {
    list.as_array().unwrap().iter().map(|task| task["id"].as_u64().unwrap()).collect()
}

#[test]
fn a_name_means_the_own_inbox_then_the_unfinished_then_the_newest() {
    let bg = Instance::new();
    let named = || bg.status("web")["id"].as_u64().unwrap();
    bg.run(&["--name", "web", "--inbox", "other", "sleep", "999"]);
    assert_eq!(named(), 1);
    bg.wait(&bg.run(&["--name", "web", "true"]));
    assert_eq!(named(), 2);
    bg.run(&["--name", "web", "sleep", "999"]);
    bg.wait(&bg.run(&["--name", "web", "true"]));
    assert_eq!(named(), 3);
    bg.run(&["--name", "web", "sleep", "999"]);
    assert!(bg.fails(&["stop", "web"], 1).contains("tasks 3 and 5"));
    assert_eq!(bg.status(&format!("pid:{}", bg.await_state("5", "running")["pid"]))["id"], 5);
    bg.fails(&["stop", &format!("pid:{}", std::process::id())], 1);
}

#[test]
fn a_bare_list_fits_a_screen_and_a_filter_shows_every_match() {
    let bg = Instance::new();
    succeeded(bg.output_with_input(&["run", "--group", "queue", "--batch"], "true\n".repeat(25).as_bytes()));
    bg.ok(&["wait", "--group", "queue"]);
    bg.ok(&["group", "pause", "queue"]);
    succeeded(bg.output_with_input(&["run", "--group", "queue", "--batch"], "true\n".repeat(600).as_bytes()));
    bg.ok(&["set", "600", "--priority", "1"]);
    bg.await_state(&bg.shell("sleep 999"), "running");
    assert_eq!(ids(&bg.json(&["list"])), (6..=34).chain([600, 626]).collect::<Vec<_>>());
    assert!(bg.ok(&[]).ends_with("590 more unfinished and 5 more finished; see bgctl list --all\n"));
    assert_eq!(ids(&bg.json(&["list", "--all"])), (1..=626).collect::<Vec<_>>());
    assert_eq!(ids(&bg.json(&["list", "--state", "completed"])).len(), 25);
    assert_eq!(bg.ok(&["list", "--group", "queue"]).lines().count(), 626);
}

#[test]
fn no_escape_in_a_name_command_or_output_reaches_the_terminal() {
    let bg = Instance::new();
    let id = bg.run(&["--name", "a\x1b[2Jb\nc", "-c", "echo '\x1b]0;owned\x07$(date)\u{202e}'\nfalse"]);
    bg.wait(&id);
    for arguments in [&["list"][..], &["status", &id], &["wakes"], &["hud"]] {
        let shown = bg.ok(arguments);
        assert!(!shown.contains(['\x1b', '\x07', '\u{202e}']), "{arguments:?}: {shown:?}");
    }
    assert_eq!(bg.ok(&["list"]).lines().count(), 2);
}

#[test]
fn a_terminal_gets_colour_and_lines_that_fit() {
    let bg = Instance::new();
    bg.wait(&bg.run(&["--name", &"名".repeat(40), "echo", &"word ".repeat(40)]));
    let lister =
        bg.run(&["--tty", "--env", "TERM=xterm", "-c", "stty cols 60; bgctl list --state completed"]);
    bg.wait(&lister);
    let shown = bg.log(&lister);
    assert!(shown.contains("\x1b[32mcompleted"), "{shown:?}");
    let widths: Vec<_> = bgctl::model::text::plain(shown.as_bytes())
        .lines()
        .map(unicode_width::UnicodeWidthStr::width)
        .collect();
    assert!(widths.len() == 2 && widths[1] > 50 && widths[1] <= 60, "{shown}");
}

#[test]
fn clear_keeps_to_the_own_inbox_and_ids_are_never_reused() {
    let bg = Instance::new();
    let running = bg.shell("sleep 999");
    bg.wait(&bg.run(&["--inbox", "other", "true"]));
    bg.wait(&bg.shell("echo gone"));
    let log = bg.status("3")["log"].as_str().unwrap().to_owned();
    assert_eq!(bg.ok(&["clear"]), "Cleared 1 task.\n");
    assert!(!Path::new(&log).exists());
    assert_eq!(ids(&bg.json(&["list", "--all"])), [1, 2]);
    bg.fails(&["clear", &running], 1);
    bg.kill_daemon();
    assert_eq!(bg.shell("true"), "4");
}

#[test]
fn keep_drops_finished_tasks_by_their_option_or_by_the_setting() {
    let bg = Instance::new();
    for keep in [&["--keep", "0"][..], &["--keep", "forever"], &[]] {
        bg.run(&[keep, &["true"]].concat());
    }
    let remain = |expected: &[u64]| {
        until("tasks have expired", || (ids(&bg.json(&["list", "--all"])) == expected).then_some(()))
    };
    remain(&[2, 3]);
    bg.write_settings("keep = \"1ms\"");
    remain(&[2]);
}

#[test]
fn events_can_be_read_on_from_a_number() {
    let bg = Instance::new();
    bg.wait(&bg.shell("true"));
    let mut follower = bg.spawn(&["events", "--since", "2", "-f", "--json"]);
    bg.shell("false");
    let seen: Vec<serde_json::Value> =
        lines_of(&mut follower).take(2).map(|line| serde_json::from_str(&line).unwrap()).collect();
    assert_eq!(
        (&seen[0]["seq"], &seen[1]["task"], &seen[1]["type"]),
        (&3.into(), &2.into(), &"bg_task.failed".into())
    );
    follower.kill().unwrap();
    follower.wait().unwrap();
}

#[test]
fn doctor_names_the_backend_and_its_reason() {
    let expected = if on_systemd() {
        "systemd: the user manager starts transient units"
    } else {
        "process: BGCTL_BACKEND=process"
    };
    assert!(Instance::new().ok(&["doctor"]).contains(expected));
}

#[test]
fn a_bare_list_fits_a_screen_however_many_are_frozen() {
    let bg = Instance::new();
    let ids = succeeded(bg.output_with_input(&["run", "--batch"], "sleep 999\n".repeat(14).as_bytes()));
    ids.lines().for_each(|id| drop(bg.await_state(id, "running")));
    bg.ok(&[vec!["pause"], ids.lines().collect()].concat());
    let listing = bg.ok(&["list"]);
    assert_eq!(listing.matches("paused").count(), 10);
    assert!(listing.ends_with("4 more unfinished; see bgctl list --all\n"), "{listing}");
}

#[test]
fn stop_and_clear_keep_to_the_inbox_group_and_state_that_they_are_given() {
    let bg = Instance::new();
    let [mine, other] =
        ["mine", "other"].map(|inbox| bg.run(&["--inbox", inbox, "--timeout", "0", "sleep", "999"]));
    let [good, bad] = ["true", "false"].map(|program| bg.run(&["--group", "queue", program]));
    assert_eq!([bg.wait(&good), bg.wait(&bad)], [0, 1]);
    bg.ok(&["stop", "--inbox", "mine"]);
    bg.ok(&["clear", "--group", "queue", "--state", "failed"]);
    let tasks = bg.json(&["list", "--all"]);
    let left: Vec<_> = tasks
        .as_array()
        .unwrap()
        .iter()
        .map(|task| (task["id"].to_string(), task["state"].clone()))
        .collect();
    assert_eq!(left, [(mine, "stopped".into()), (other, "running".into()), (good, "completed".into())]);
}

#[test]
fn rows_that_differ_only_at_the_end_still_differ() {
    let bg = Instance::new();
    let lines: String =
        (1..=3).map(|seed| format!("true {} --seed {seed}\n", "--shared=option ".repeat(30))).collect();
    let ids = bg.batch(&["--group", "queue"], &lines);
    bg.ok(&["wait", "--group", "queue"]);
    let lister = bg.run(&["--tty", "bgctl", "list", "--group", "queue"]);
    bg.wait(&lister);
    for shown in [bg.ok(&["list"]), bg.ok(&["list", &ids[0], &ids[1], &ids[2]]), bg.log(&lister)] {
        let seeds = shown
            .lines()
            .filter(|line| line.contains("true --sh"))
            .map(|line| line.rsplit('…').next().unwrap());
        assert_eq!(seeds.collect::<Vec<_>>(), ["--seed 1", "--seed 2", "--seed 3"], "{shown}");
    }
}
