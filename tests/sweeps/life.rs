//! A sweep from its start to its end: its seats, what is said of it, and the commands that steer it.

use std::fs;

use serde_json::{Value, json};

use crate::common::*;

pub fn sweep(bg: &Instance, options: &str, line: &str) -> String {
    let arguments: Vec<_> = ["sweep"].into_iter().chain(options.split(' ')).chain(["-c", line]).collect();
    bg.ok(&arguments).trim().to_owned()
}

/// Those that are not 0.
fn counts(bg: &Instance, sweep: &str) -> Value {
    let Value::Object(mut members) = bg.status(sweep)["members"].take() else { panic!("it has no members") };
    members.retain(|name, count| name != "jobs" && count.as_u64().is_some_and(|count| count > 0));
    members.into()
}

fn await_counts(bg: &Instance, sweep: &str, expected: Value) {
    until(&format!("sweep {sweep} has {expected}"), || (counts(bg, sweep) == expected).then_some(()));
}

fn kinds(wakes: &[Value]) -> Vec<&str> {
    wakes.iter().map(|wake| wake["kind"].as_str().unwrap()).collect()
}

fn sorted_lines(bg: &Instance, file: &str) -> Vec<String> {
    let mut lines: Vec<_> = fs::read_to_string(bg.path(file)).unwrap().lines().map(String::from).collect();
    lines.sort();
    lines
}

#[test]
fn sixty_runs_are_one_task_with_one_wake_and_one_notification_that_group_the_failures() {
    let bg = Instance::new();
    let line = r#"if (({n} > 10)); then echo "ValueError: bad shape ({n}, 3) in /data/{n}.npy"; echo bye; exit 1; fi
        if (({n} == 3)); then echo loading; kill -SEGV $$; fi"#;
    let id = sweep(&bg, "-j 3 --param n=1..60", line);
    let next = bg.run(&["--after-any", &id, "--no-notify-exit", "--post-to", "none", "true"]);
    assert_eq!((bg.wait(&id), bg.wait(&next), &*next), (1, 0, "62"));
    assert_eq!(counts(&bg, &id), json!({"total": 60, "completed": 9, "failed": 51}));
    assert_eq!(bg.json(&["list", "--all"]).as_array().unwrap().len(), 2);

    let (wakes, hud) = (bg.wakes(), bg.json_lines(&["hud"]));
    assert_eq!((kinds(&wakes), hud.len()), (vec!["failure", "exit"], 1));
    for text in [&wakes[1]["text"], &hud[0]["body"]].map(|text| text.as_str().unwrap()) {
        for part in [
            "9 completed, 51 failed",
            "50 failed (exit 1): ValueError",
            "1 failed (SIGSEGV)\n",
            "n=3 (task 4)",
        ] {
            assert!(text.contains(part), "{part}: {text}");
        }
    }
    let member = bg.status("4");
    assert_eq!((&member["sweep"], &member["params"]), (&json!(1), &json!({"n": "3"})));
}

#[test]
fn no_two_members_share_a_slot_and_set_changes_how_many_there_are() {
    let bg = Instance::new();
    let id = sweep(&bg, "-j 2 --param n=1..6", "mkdir slot$BGCTL_SLOT && exec sleep 99{n}");
    await_counts(&bg, &id, json!({"total": 6, "running": 2, "queued": 4}));
    bg.kill_daemon();
    bg.ok(&["set", &id, "-j", "4"]);
    await_counts(&bg, &id, json!({"total": 6, "running": 4, "queued": 2}));
    until("each has its slot", || (0..4).all(|slot| bg.path(&format!("slot{slot}")).exists()).then_some(()));
    assert!(bg.status("7")["waiting_for"].as_str().unwrap().contains("sweep 1"));
    bg.ok(&["set", &id, "-j", "1"]);
    bg.ok(&["stop", "2-4"]);
    assert_eq!(counts(&bg, &id), json!({"total": 6, "running": 1, "queued": 2, "stopped": 3}));
}

#[test]
fn members_take_their_groups_slots_and_the_sweep_takes_none() {
    let bg = Instance::new();
    let id = sweep(&bg, "-j 5 -g queue --param n=1..8", "mkdir busy && echo {n} >>order && rmdir busy");
    let later = bg.run(&["-g", "queue", "-c", "echo later >>order"]);
    assert_eq!((bg.wait(&id), bg.wait(&later)), (0, 0));
    assert_eq!(bg.await_file("order"), "1\n2\n3\n4\n5\n6\n7\n8\nlater\n");
}

#[test]
fn retries_and_timeouts_are_each_members_and_one_that_waits_to_retry_frees_its_slot() {
    let bg = Instance::new();
    let line = "echo {n} >>order; mkdir tried{n} || exit 0; [ {n} = 1 ] && exec sleep 999; exit 1";
    let id = sweep(&bg, "-j 1 --retries 1 --timeout 0.5 --param n=1,2", line);
    assert_eq!((bg.wait(&id), bg.await_file("order")), (0, "1\n2\n1\n2\n".into()));
    assert_eq!((kinds(&bg.wakes()), &bg.status("2")["attempt"]), (vec!["exit"], &json!(2)));
}

#[test]
fn after_max_fails_the_rest_are_skipped_and_a_rerun_runs_only_what_did_not_complete() {
    let bg = Instance::new();
    let line = "echo {n} >>ran; [ -e mended ] || [ {n} = 1 ] || [ {n} = 3 ]";
    let id = sweep(&bg, "-j 1 --max-fails 2 --delay 1h --param n=1..8", line);
    bg.ok(&["stop", "7"]);
    bg.ok(&["set", &id, "--now"]);
    assert_eq!((bg.wait(&id), bg.end("9").0), (1, "skipped".into()));
    assert_eq!(
        counts(&bg, &id),
        json!({"total": 8, "completed": 2, "failed": 2, "skipped": 3, "stopped": 1})
    );

    fs::rename(bg.path("ran"), bg.path("mended")).unwrap();
    let again = bg.ok(&["rerun", &id]).trim().to_owned();
    assert_eq!((bg.wait(&again), bg.await_file("ran")), (0, "2\n4\n5\n7\n8\n".into()));
    assert!(bg.remark(&["rerun", &again]).contains("none was rerun"));
    let alone = bg.ok(&["rerun", "7"]).trim().to_owned();
    assert!(bg.wait(&alone) == 0 && bg.await_file("ran").ends_with("8\n6\n"));
    assert_eq!(bg.wakes().last().unwrap()["task"].to_string(), alone);
}

#[test]
fn pause_and_stop_reach_every_member_and_its_leftovers_and_a_rerun_makes_up_the_stopped() {
    let bg = Instance::new();
    let line = "[ -e again ] && exit; sleep 999 & echo $! >>pids; [ {n} = 1 ] || wait";
    let id = sweep(&bg, "-j 2 --param n=1..1000000", line);
    let waiter = bg.begin_waiting(&["900000"]);
    await_counts(&bg, &id, json!({"total": 1_000_000, "completed": 1, "running": 2, "queued": 999_997}));
    let pids =
        until("all three have said", || Some(sorted_lines(&bg, "pids")).filter(|pids| pids.len() == 3));
    let states = || pids.iter().map(|pid| process_state(pid.parse().unwrap())).collect::<Vec<_>>();
    bg.ok(&["pause", &id]);
    until("two are frozen", || {
        (states().iter().filter(|state| **state == Some('T')).count() == 2).then_some(())
    });
    bg.kill_daemon();
    assert_eq!(bg.status(&id)["state"], "paused");
    bg.ok(&["resume", &id]);
    assert!(!states().contains(&Some('T')));

    bg.ok(&["stop", &id]);
    assert_eq!((states(), bg.end(&id).0), (vec![None; 3], "stopped".into()));
    assert_eq!(counts(&bg, &id), json!({"total": 1_000_000, "completed": 1, "stopped": 999_999}));
    assert_eq!((finish(waiter).status.code(), kinds(&bg.wakes())), (Some(125), vec!["exit"]));
    fs::write(bg.path("again"), "").unwrap();
    assert_eq!(counts(&bg, bg.ok(&["rerun", &id]).trim())["total"], 999_999);
}

#[test]
fn a_sweep_waits_for_others_and_a_task_for_one_member() {
    let bg = Instance::new();
    bg.gate("gate");
    let first = bg.shell("read <gate; false");
    let skipped = sweep(&bg, &format!("--after {first} --param n=1..3"), "touch never{n}");
    let after_skipped = bg.run(&["--after", "4", "true"]);
    let id = sweep(&bg, &format!("-j 1 --after-any {first} --param n=1..3"), "echo {n} >>order");
    let last = bg.run(&["--after", "10", "cat", "order"]);
    bg.kill_daemon();
    bg.open_gate("gate");
    assert_eq!([&skipped, &after_skipped, &id, &last].map(|task| bg.wait(task)), [125, 125, 0, 0]);
    assert_eq!(
        (counts(&bg, &skipped), bg.log(&last)),
        (json!({"total": 3, "skipped": 3}), "1\n2\n3\n".into())
    );
}

#[test]
fn clearing_takes_members_logs_and_values_but_not_while_a_rerun_has_results_from_them() {
    let bg = Instance::new();
    let arguments = ["sweep", "-c", "echo {}; [ {#} = 1 ]"];
    let id = succeeded(bg.output_with_input(&arguments, b"hunter2\nhunter3\n")).trim().to_owned();
    bg.wait(&id);
    assert!(bg.fails(&["clear", "2"], 1).contains("only with it"));
    let again = bg.ok(&["rerun", &id]).trim().to_owned();
    bg.wait(&again);
    bg.ok(&["clear", &id]);
    assert_eq!(bg.log("2"), "hunter2\n");
    bg.ok(&["clear", &again]);
    assert_eq!(fs::read_dir(bg.home.join("logs")).unwrap().count(), 0);
    assert!(bg.fails(&["status", "2"], 1).contains("no task 2"));
    assert_eq!(bg.shell("true"), "6");
    bg.ok(&["daemon", "stop"]);
    let database = rusqlite::Connection::open(bg.home.join("bgctl.db")).unwrap();
    for table in ["sweeps", "sweep_tallies", "sweep_failures", "sweep_tables", "sweep_pages", "members"] {
        let rows: i64 =
            database.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0)).unwrap();
        assert_eq!(rows, 0, "{table}");
    }
}

#[test]
fn whatever_is_killed_each_member_starts_once_and_is_counted_once() {
    let points = [
        "daemon-before-commit",
        "daemon-after-commit",
        "daemon-before-assignment",
        "daemon-after-order",
        "keeper-after-claim",
        "keeper-after-spawn",
        "keeper-before-record",
        "keeper-after-record",
    ];
    for (point, passage) in points.into_iter().flat_map(|point| [(point, 2), (point, 5)]) {
        let (bg, context) = (Instance::new(), format!("{point}, passage {passage}"));
        bg.daemon_pid();
        let trigger = bg.arm(point, &format!("{passage} kill"));
        let id = sweep(&bg, "-j 2 --param n=10..29", "echo {n} >>starts; [ {n} != 12 ]");
        assert_eq!((bg.wait(&id), trigger.exists()), (1, false), "{context}");

        let (mut starts, counts) = (sorted_lines(&bg, "starts"), counts(&bg, &id));
        let (started, count) = (starts.len() as u64, |state: &str| counts[state].as_u64().unwrap_or(0));
        starts.dedup();
        assert!(starts.len() as u64 == started && started >= 20 - count("interrupted"), "{context}");
        assert_eq!(count("completed") + count("failed") + count("interrupted"), 20, "{context}");
        assert!(count("interrupted") == 0 || point.starts_with("keeper"), "{context}");
        let expected = if count("failed") == 1 { vec!["failure", "exit"] } else { vec!["exit"] };
        assert_eq!(kinds(&bg.wakes()), expected, "{context}");
    }
}

#[test]
fn a_damaged_table_or_tally_harms_only_its_own_sweep() {
    let bg = Instance::new();
    let start =
        || succeeded(bg.output_with_input(&["sweep", "--delay", "1h", "echo"], b"a\nb\n")).trim().to_owned();
    let (lost, recounted) = (start(), start());
    bg.ok(&["daemon", "stop"]);
    let database = rusqlite::Connection::open(bg.home.join("bgctl.db")).unwrap();
    database
        .execute_batch(
            "UPDATE sweep_pages SET rows = '{' WHERE rowid = 1; UPDATE sweep_tallies SET tally = '{'",
        )
        .unwrap();
    drop(database);
    bg.ok(&["set", &lost, &recounted, "--now"]);
    assert_eq!((bg.wait(&lost), bg.wait(&recounted)), (1, 0));
    assert!(bg.status("2")["detail"].as_str().unwrap().contains("cannot read its values"));
}

#[test]
fn a_member_has_a_log_file_once_it_prints_and_its_retry_adds_to_it() {
    let bg = Instance::new();
    bg.wait(&sweep(&bg, "--retries 1 --param n=1,2", "[ {n} = 1 ] || { echo again; false; }"));
    assert_eq!((bg.log("2"), bg.log("3")), (String::new(), "again\nagain\n".into()));
    assert_eq!(fs::read_dir(bg.home.join("logs")).unwrap().count(), 1);
}

#[test]
fn members_that_are_being_retried_count_towards_max_fails() {
    let bg = Instance::new();
    let id = sweep(&bg, "-j 1 --max-fails 1 --retries 1 --param n=1..200", "echo {n} >>ran; false");
    assert_eq!((bg.wait(&id), bg.await_file("ran")), (1, "1\n1\n".into()));
}

#[test]
fn a_members_failure_is_not_lost_to_a_wait_when_its_sweep_is_cleared() {
    let bg = Instance::new();
    bg.gate("gate");
    let (id, other) = (sweep(&bg, "--param n=3", "exit {n}"), bg.shell("read <gate"));
    let waiter = bg.begin_waiting(&["2", &other]);
    bg.wait(&id);
    bg.ok(&["clear", &id]);
    bg.open_gate("gate");
    assert_eq!(finish(waiter).status.code(), Some(3));
}

#[test]
fn a_member_that_was_made_up_by_itself_is_not_run_again_and_frees_what_waited() {
    let bg = Instance::new();
    let id = sweep(&bg, "--param n=1,2", "echo {n} >>ran; [ {n} = 1 ] || [ -e mended ]");
    let dependents = [&*id, "3"].map(|other| bg.run(&["--after", other, "true"]));
    assert_eq!([&id, &dependents[0], &dependents[1]].map(|task| bg.wait(task)), [1, 125, 125]);
    fs::rename(bg.path("ran"), bg.path("mended")).unwrap();
    bg.wait(bg.ok(&["rerun", "3"]).trim());
    assert_eq!(bg.status("3")["rerun_as"], 6);
    let rerun = bg.output(&["rerun", &id, &dependents[0], &dependents[1]]);
    assert!(String::from_utf8_lossy(&rerun.stderr).contains("each member of sweep 1"));
    assert_eq!((succeeded(rerun), bg.wait("7-8"), bg.await_file("ran")), ("7\n8\n".into(), 0, "2\n".into()));
}

#[test]
fn resuming_a_sweep_resumes_members_that_were_paused_by_themselves() {
    let bg = Instance::new();
    let id = sweep(&bg, "--delay 1h --param n=1..3", "true {n}");
    bg.ok(&["pause", "3"]);
    bg.ok(&["set", &id, "--now"]);
    await_counts(&bg, &id, json!({"total": 3, "completed": 2, "paused": 1}));
    assert_eq!((bg.remark(&["resume", &id]), bg.wait(&id)), (String::new(), 0));
}
