//! An environment that nothing needs is in no file.

use std::fs;

use crate::common::*;

#[test]
fn a_cleared_environment_is_in_no_file_and_one_in_use_stays() {
    let bg = Instance::new();
    // First, and of many sizes, so that SQLite would keep it in the page that it shares, and move it.
    let start = |n: usize| {
        let mut run = bg.command(&["run", "--env", &format!("PAD={}", "x".repeat(n * 37 % 900)), "true"]);
        succeeded(run.env("A", format!("secret-{}-{n}", n % 3)).output().unwrap()).trim().to_owned()
    };
    let ids: Vec<_> = (0..90).map(start).collect();
    bg.ok(&["wait", "--all"]);
    for third in 0..3 {
        let secret = format!("secret-{third}-");
        assert!(bg.state_holds(&secret));
        let cleared = ids.iter().skip(third).step_by(3).map(String::as_str);
        bg.ok(&["clear"].into_iter().chain(cleared).collect::<Vec<_>>());
        assert!(!bg.state_holds(&secret), "{secret}");
    }
}

#[test]
fn an_erasure_that_a_crash_cut_off_is_made_up() {
    let bg = Instance::new();
    bg.wait(&bg.run(&["--env", "TOKEN=hunter2", "true"]));
    let trigger = bg.arm("daemon-before-erasure", "1");
    bg.ok(&["clear"]);
    assert!(!trigger.exists() && !bg.state_holds("hunter2"));
}

#[test]
fn what_an_earlier_version_left_in_the_file_is_erased() {
    let bg = Instance::new();
    bg.wait(&bg.shell("echo kept"));
    bg.ok(&["daemon", "stop"]);
    let database = rusqlite::Connection::open(bg.home.join("bgctl.db")).unwrap();
    database
        .execute("INSERT INTO schedule_submissions VALUES ('s', ?)", ["hunter2 ".repeat(400_000)])
        .unwrap();
    database.execute_batch("DELETE FROM schedule_submissions; DELETE FROM flags").unwrap();
    drop(database);
    assert!(bg.state_holds(&"hunter2 ".repeat(2)));
    assert_eq!(bg.log("1"), "kept\n");
    assert!(!bg.state_holds("hunter2 "));
    assert!(fs::metadata(bg.home.join("bgctl.db-wal")).unwrap().len() >= 2 << 20, "room for a full disk");
}

#[test]
fn a_reader_of_the_database_only_puts_an_erasure_off() {
    let bg = Instance::new();
    bg.wait(&bg.run(&["--env", "TOKEN=hunter2", "true"]));
    let database = rusqlite::Connection::open(bg.home.join("bgctl.db")).unwrap();
    database.execute_batch("BEGIN; SELECT count(*) FROM tasks").unwrap();
    bg.ok(&["clear"]);
    assert!(bg.wait(&bg.shell("true")) == 0 && bg.state_holds("hunter2"));
    drop(database);
    assert!(bg.wait(&bg.shell("true")) == 0 && !bg.state_holds("hunter2"));
}
