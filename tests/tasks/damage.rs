//! Damage stays local: a row that cannot be read, and files deleted under a running daemon.

use std::fs;

use crate::common::*;

/// With no daemon running.
fn edit(bg: &Instance, sql: &str) {
    bg.ok(&["daemon", "stop"]);
    rusqlite::Connection::open(bg.home.join("bgctl.db")).unwrap().execute_batch(sql).unwrap();
}

#[test]
fn a_damaged_row_fails_only_a_task_that_has_not_started() {
    for column in ["options", "job", "life"] {
        let bg = Instance::new();
        bg.gate("gate");
        let (ended, running) = (bg.shell("exit 3"), bg.shell("read <gate; exit 7"));
        let (queued, whole) =
            (bg.run(&["--delay", "1h", "true"]), bg.run(&["--after-any", &running, "true"]));
        bg.wait(&ended);
        bg.await_state(&running, "running");
        edit(&bg, &format!("UPDATE tasks SET {column} = 'X' || substr({column}, 2) WHERE id < {whole}"));

        assert!(bg.fails(&["wait", &queued], 125).contains("the database cannot read its"), "{column}");
        bg.open_gate("gate");
        assert_eq!((bg.wait(&running), bg.wait(&whole)), (7, 0), "{column}");
        assert_eq!((&bg.status(&ended)["state"], bg.wakes().len()), (&"failed".into(), 4), "{column}");
        assert!(bg.fails(&["rerun", &ended], 1).contains("cannot read"));
        assert!(bg.ok(&["doctor"]).contains("could not read task 1"));
        assert_eq!(bg.ok(&["clear"]), "Cleared 4 tasks.\n");
    }
}

#[test]
fn a_damaged_environment_fails_its_tasks_and_no_later_one() {
    let bg = Instance::new();
    bg.ok(&["group", "pause", "queue"]);
    let id = bg.run(&["--group", "queue", "true"]);
    edit(&bg, "UPDATE surroundings SET body = 'X'");
    bg.ok(&["group", "resume", "queue"]);
    assert!(bg.fails(&["wait", &id], 125).contains("its environment"));
    assert_eq!(bg.wait(&bg.run(&["true"])), 0);
}

#[test]
fn a_damaged_wake_or_notification_holds_up_no_other() {
    let settings = "[channels.file]\ntype = 'command'\ncommand = ['sh', '-c', 'cd \"$PLACE\" && test -e open && cat >>posts']";
    let bg = Instance::with_settings(settings);
    let place = format!("PLACE={}", bg.folder.path().display());
    for word in ["first", "second"] {
        bg.wait(&bg.run(&["--post-to", "file", "--env", &place, "echo", word]));
    }
    let rows = [
        "wakes SET body = 'X' WHERE task = 1",
        "outbox SET content = 'X' WHERE task = 1",
        "recipients SET standing = 'X'",
    ];
    edit(&bg, &rows.map(|row| format!("UPDATE {row};")).concat());
    fs::write(bg.path("open"), "").unwrap();
    let wakes = bg.wakes();
    assert!(
        wakes[0]["text"].as_str().unwrap().contains("bgctl status 1") && wakes[1]["tail"] == "second",
        "{wakes:?}"
    );
    assert!(bg.await_file("posts").ends_with("second\n"));
    assert_eq!(bg.status("1")["notifications"][0]["state"], "refused");
}

#[test]
fn whatever_is_deleted_is_made_again_and_nothing_is_lost() {
    let all = ["run", "logs", "socket", "lock", "instance.json", "bgctl.db", "bgctl.db-wal", "bgctl.db-shm"];
    for names in all.chunks(1).chain([&all[..]]) {
        let bg = Instance::new();
        bg.gate("gate");
        let line = "echo >>starts; echo before; read <gate; echo after; exit 7";
        let running = bg.run(&["--group", "queue", "--notify-pattern", "after", "-c", line]);
        let (queued, cleared) = (bg.run(&["--group", "queue", "true"]), bg.run(&["true"]));
        bg.await_output(&running, "before");
        bg.wait(&cleared);
        bg.ok(&["clear", &cleared]);
        succeeded(bg.program("rm").arg("-r").args(names).current_dir(&bg.home).output().unwrap());

        assert_eq!(bg.run(&["--delay", "1h", "true"]), "4", "{names:?}");
        bg.kill_daemon();
        assert_eq!(
            (&bg.status(&running)["state"], &*bg.log(&running)),
            (&"running".into(), "before\n"),
            "{names:?}"
        );
        bg.open_gate("gate");
        assert_eq!(
            (bg.wait(&running), bg.wait(&queued), &*bg.log(&running)),
            (7, 0, "before\nafter\n"),
            "{names:?}"
        );
        assert_eq!((bg.await_file("starts"), bg.wakes().len()), ("\n".into(), 3), "{names:?}");
        assert_eq!(
            (&bg.status("4")["state"], bg.run(&["true"])),
            (&"queued".into(), "5".into()),
            "{names:?}"
        );
    }
}

#[test]
fn a_task_whose_keeper_and_claim_have_both_gone_is_not_started_again() {
    let bg = Instance::new();
    bg.arm("keeper-after-spawn", "1 stop");
    let id = bg.shell("echo >>starts");
    let keeper = bg.await_stopped_program();
    bg.await_file("starts");
    fs::remove_dir_all(bg.home.join("run")).unwrap();
    kill(keeper);
    assert_eq!((bg.end(&id), bg.await_file("starts")), (("interrupted".into(), "lost".into()), "\n".into()));
}

#[test]
fn a_record_that_fails_its_checksum_is_not_believed() {
    let bg = Instance::new();
    bg.gate("gate");
    let id = bg.shell("read <gate; exit 7");
    let keeper = bg.await_state(&id, "running")["keeper_pid"].as_i64().unwrap();
    bg.ok(&["daemon", "stop"]);
    bg.open_gate("gate");
    until("the keeper has gone", || (!is_alive(keeper)).then_some(()));
    for file in fs::read_dir(bg.home.join("run")).unwrap().map(|entry| entry.unwrap().path()) {
        fs::write(&file, fs::read_to_string(&file).unwrap().replace(r#""Code":7"#, r#""Code":0"#)).unwrap();
    }
    assert_eq!(bg.end(&id), ("interrupted".into(), "lost".into()));
}

#[test]
fn the_deleted_log_of_an_ended_task_is_named() {
    let bg = Instance::new();
    let id = bg.shell("echo word");
    bg.wait(&id);
    fs::remove_file(bg.home.join("logs/1.log")).unwrap();
    for command in [&["log", &id][..], &["wait", &id, "--for", "word"]] {
        assert!(bg.fails(command, 1).contains("logs/1.log is missing"));
    }
}
