//! Promises 1 to 4: what happens to the daemon changes nothing for a task.

use std::fs;

use rustix::process::Signal;

use crate::common::*;

#[test]
fn exit_code_and_output_survive_a_daemon_that_is_away() {
    for is_killed in [true, false] {
        let bg = Instance::new();
        bg.gate("gate");
        let id = bg.shell("echo before; read <gate; echo after; exit 7");
        let pid = bg.await_state(&id, "running")["pid"].as_i64().unwrap();
        if is_killed {
            bg.kill_daemon()
        } else {
            drop(bg.ok(&["daemon", "stop"]))
        }
        bg.open_gate("gate");
        until("it has ended", || (!is_alive(pid)).then_some(()));
        assert_eq!((bg.wait(&id), &*bg.log(&id)), (7, "before\nafter\n"));
        assert_eq!(bg.wakes().len(), 1);
        bg.kill_daemon();
        assert!(bg.wakes().is_empty());
    }
}

#[test]
fn wait_and_follow_carry_on_through_a_daemon_kill() {
    let bg = Instance::new();
    bg.gate("gate");
    let id = bg.shell("echo one; read <gate; echo two; exit 3");
    let (waiter, mut follower) = (bg.spawn(&["wait", &id]), bg.spawn(&["log", "-f", &id]));
    let mut lines = lines_of(&mut follower);
    assert_eq!(lines.next().unwrap(), "one");
    bg.kill_daemon();
    bg.open_gate("gate");
    assert_eq!(lines.collect::<Vec<_>>(), ["two"]);
    assert_eq!((finish(waiter).status.code(), finish(follower).status.code()), (Some(3), Some(0)));
}

#[test]
fn a_timeout_needs_no_daemon() {
    let bg = Instance::new();
    let id = bg.run(&["--timeout", "1s", "sleep", "999"]);
    let pid = until("it has a pid", || bg.status(&id)["pid"].as_i64());
    bg.ok(&["daemon", "stop"]);
    until("it has ended", || (!is_alive(pid)).then_some(()));
    assert_eq!(bg.wait(&id), 124);
}

#[test]
fn the_queue_goes_on_after_a_daemon_kill_with_no_command_typed() {
    for (how, line) in [
        (Signal::KILL, "read <gate"),
        (Signal::TERM, "read <gate"),
        (Signal::KILL, "read <gate; sleep 999 &"),
    ] {
        let bg = Instance::new();
        bg.gate("gate");
        let first = bg.run(&["--group", "queue", "-c", line]);
        bg.run(&["--group", "queue", "-c", "echo >second"]);
        bg.await_state(&first, "running");
        let daemon = bg.daemon_pid();
        signal(daemon, how);
        until("the daemon has ended", || (!is_alive(daemon)).then_some(()));
        bg.open_gate("gate");
        bg.await_file("second");
    }
}

#[test]
fn a_queue_waits_while_the_keeper_is_being_reinstalled() {
    let bg = Instance::installed();
    bg.daemon_pid();
    fs::remove_file(bg.path("bin/bgctl-keeper")).unwrap();
    succeeded(bg.output_with_input(&["run", "--gentle", "--group", "queue", "--batch"], b"true\ntrue\n"));
    until("it says why", || {
        bg.status("1")["waiting_for"].as_str().filter(|why| why.ends_with("is missing")).map(drop)
    });
    bg.install();
    bg.ok(&["wait", "1", "2"]);
}

#[test]
fn a_pause_holds_through_a_daemon_kill() {
    let bg = Instance::new();
    let id = bg.shell("sleep 999");
    let pid = bg.await_state(&id, "running")["pid"].as_i64().unwrap();
    bg.ok(&["pause", &id]);
    bg.kill_daemon();
    assert_eq!((bg.status(&id)["state"].clone(), process_state(pid)), ("paused".into(), Some('T')));
    bg.ok(&["resume", &id]);
    assert_ne!(process_state(pid), Some('T'));
}

#[test]
fn an_upgrade_takes_over_the_daemon_and_its_keepers() {
    let bg = Instance::installed();
    bg.gate("gate");
    let id = bg.shell("read <gate; exit 5");
    bg.await_state(&id, "running");
    bg.install();
    assert_eq!(
        fs::read_link(format!("/proc/{}/exe", bg.daemon_pid())).unwrap(),
        bg.path("bin/bgctld").canonicalize().unwrap()
    );
    bg.open_gate("gate");
    assert_eq!((bg.wait(&id), bg.wakes().len()), (5, 1));
}

/// Ends a task's keeper and command while no daemon runs, and gives its claim to another process.
fn forge_recycled_pid(bg: &Instance, edit: impl Fn(&mut serde_json::Value)) -> (String, std::process::Child) {
    let id = bg.shell("sleep 999");
    let status = bg.await_state(&id, "running");
    bg.ok(&["daemon", "stop"]);
    kill(status["keeper_pid"].as_i64().unwrap());
    let _ = rustix::process::kill_process(
        rustix::process::Pid::from_raw(status["pid"].as_i64().unwrap() as i32).unwrap(),
        Signal::KILL,
    );
    let stranger = bg.program("setsid").args(["sleep", "999"]).spawn().unwrap();
    for file in fs::read_dir(bg.home.join("run")).unwrap().map(|entry| entry.unwrap().path()) {
        if let Ok(mut claim) = serde_json::from_slice::<serde_json::Value>(&fs::read(&file).unwrap()) {
            (claim["command"]["pid"], claim["keeper_pid"]) = (stranger.id().into(), stranger.id().into());
            edit(&mut claim);
            fs::write(&file, claim.to_string()).unwrap();
        }
    }
    (id, stranger)
}

#[test]
fn a_recycled_pid_is_neither_taken_for_the_task_nor_signalled() {
    let same_boot = |claim: &mut serde_json::Value| claim["command"]["start_ticks"] = 1.into();
    let next_boot = |claim: &mut serde_json::Value| {
        let pid = claim["command"]["pid"].as_i64().unwrap() as i32;
        claim["command"]["start_ticks"] =
            bgctl::sys::process::Identity::of(pid).unwrap().unwrap().start_ticks.into();
        claim["boot"] = "an earlier boot".into();
    };
    for (edit, reason) in [(&same_boot as &dyn Fn(&mut _), "lost"), (&next_boot, "reboot")] {
        let bg = Instance::new();
        let (id, mut stranger) = forge_recycled_pid(&bg, edit);
        assert_eq!(bg.end(&id), ("interrupted".into(), reason.into()));
        bg.ok(&["stop", "--grace", "0", &id]);
        assert!(is_alive(stranger.id().into()));
        stranger.kill().unwrap();
        stranger.wait().unwrap();
    }
}

#[test]
fn a_client_that_stops_reading_holds_nobody_up() {
    let bg = Instance::new();
    bg.ok(&["group", "pause", "queue"]);
    succeeded(bg.output_with_input(&["run", "--group", "queue", "--batch"], "true\n".repeat(600).as_bytes()));
    let chatty = bg.shell("seq 500000");
    let stuck = [
        bg.spawn(&["list", "--all", "--json"]),
        bg.spawn(&["log", "-f", &chatty]),
        bg.spawn(&["events", "-f"]),
    ];
    signal(stuck[2].id().into(), Signal::STOP);
    assert_eq!((bg.wait(&chatty), bg.wait(&bg.shell("exit 2"))), (0, 2));
    for mut client in stuck {
        client.kill().unwrap();
        client.wait().unwrap();
    }
}

#[test]
fn the_daemon_ends_with_its_state_folder() {
    let bg = Instance::new();
    let daemon = bg.daemon_pid();
    until("the folder is gone", || fs::remove_dir_all(&bg.home).ok());
    until("the daemon has ended", || (!is_alive(daemon)).then_some(()));
}

#[test]
fn what_wait_was_told_holds_whoever_dies_next() {
    for point in ["daemon-before-commit", "daemon-after-commit", "daemon-after-reply", "keeper-after-notice"]
    {
        let bg = Instance::new();
        bg.gate("gate");
        let task = bg.shell("read <gate; exit 7");
        bg.await_state(&task, "running");
        let waiter = bg.begin_waiting(&[&task]);
        let trigger = bg.arm(point, "1");
        bg.open_gate("gate");
        assert_eq!(finish(waiter).status.code(), Some(7), "{point}");
        until(&format!("{point} is reached"), || (!trigger.exists()).then_some(()));
        assert_eq!((bg.wait(&task), bg.wakes().len()), (7, 1), "{point}");
    }
}

#[test]
#[ignore = "needs strace"]
fn a_record_that_no_daemon_takes_in_is_written_and_synced_whatever_fails() {
    // Not `unlink`, with which a point says that it was reached.
    for fault in
        [faults::FAULTS[0], ("EIO", "pwrite64,fsync,fdatasync"), faults::FAULTS[2], faults::FAULTS[3]]
    {
        let bg = Instance::new();
        bg.gate("gate");
        let id = bg.shell("read <gate; exit 7");
        let keeper = bg.await_state(&id, "running")["keeper_pid"].as_i64().unwrap();
        bg.ok(&["daemon", "stop"]);
        let synced = bg.arm("keeper-after-record-sync", "0");
        bg.with_fault(fault, || {
            bg.arm("keeper-before-record", "1 stop");
            bg.open_gate("gate");
            until("the keeper has gone", || (!is_alive(keeper)).then_some(()));
        });
        assert_eq!((synced.exists(), bg.wait(&id), bg.wakes().len()), (false, 7, 1), "{fault:?}");
    }
}
