//! Too few descriptors, for a moment or for good, no pidfd, and a folder that does not answer.

use std::fs;
use std::process::Stdio;

use rustix::process::{Pid, Resource, Rlimit, Signal, prlimit};

use crate::common::*;

/// Returns its limit as it was.
fn take_descriptors(pid: i64) -> Rlimit {
    let limits = fs::read_to_string(format!("/proc/{pid}/limits")).unwrap();
    let line = limits.lines().find(|line| line.starts_with("Max open files")).unwrap();
    let maximum = line.split_whitespace().nth(4).unwrap().parse().ok();
    prlimit(Pid::from_raw(pid as i32), Resource::Nofile, Rlimit { current: Some(3), maximum }).unwrap()
}

fn give_back(pid: i64, limit: Rlimit) {
    prlimit(Pid::from_raw(pid as i32), Resource::Nofile, limit).unwrap();
}

/// Its daemon, which has no unit, may open this many files.
fn with_descriptors(most: u64) -> (Instance, String) {
    let (bg, limited) = (Instance::without_systemd(), format!("ulimit -n {most};"));
    bash(&bg, &format!("{limited} bgctl list"));
    (bg, limited)
}

fn bash(bg: &Instance, line: &str) -> String {
    succeeded(finish(piped(bg.program("bash").args(["-c", line]))))
}

#[test]
fn a_daemon_without_descriptors_misses_no_end_no_match_and_no_timer() {
    let bg = Instance::new();
    bg.gate("gate");
    let id = bg.run(&["--notify-pattern", "word", "-c", "read <gate; echo word; exit 7"]);
    let pid = bg.await_state(&id, "running")["pid"].as_i64().unwrap();
    let delayed = bg.run(&["--gentle", "--delay", "1s", "true"]);
    let (daemon, clock) = (bg.daemon_pid(), Instance::new());
    let limit = take_descriptors(daemon);
    bg.open_gate("gate");
    until("it has ended", || (!is_alive(pid)).then_some(()));
    clock.wait(&clock.run(&["--delay", "1s", "true"]));
    let waiter = bg.spawn(&["wait", &id]);
    await_request(&waiter);
    give_back(daemon, limit);

    assert_eq!((finish(waiter).status.code(), bg.wait(&delayed)), (Some(7), 0));
    assert_eq!((bg.wait(&bg.run(&["--delay", "10ms", "true"])), bg.daemon_pid()), (0, daemon));
    let wakes: Vec<_> = bg.wakes().into_iter().filter(|wake| wake["task"] == 1).collect();
    assert!(wakes.len() == 2 && wakes.iter().all(|wake| wake["tail"] == "word"), "{wakes:?}");
}

#[test]
fn a_keeper_without_descriptors_says_so_and_loses_no_stop() {
    let bg = Instance::new();
    let id = bg.shell("setsid sleep 999 & echo $! >pid; wait");
    let child = bg.await_file("pid").trim().parse().unwrap();
    let keeper = bg.await_state(&id, "running")["keeper_pid"].as_i64().unwrap();
    let limit = take_descriptors(keeper);
    let stop = bg.spawn(&["stop", "--grace", "1h", &id]);
    until("doctor tells of it", || bg.ok(&["doctor"]).contains("cannot signal its processes").then_some(()));
    give_back(keeper, limit);
    succeeded(finish(stop));
    assert!(!is_alive(child));
}

#[test]
fn doctor_fails_while_no_keeper_can_start() {
    let bg = Instance::installed();
    bg.daemon_pid();
    fs::remove_file(bg.path("bin/bgctl-keeper")).unwrap();
    let id = bg.run(&["--gentle", "true"]);
    let report =
        until("doctor fails", || Some(bg.output(&["doctor"])).filter(|report| !report.status.success()));
    assert!(String::from_utf8_lossy(&report.stdout).contains("tasks cannot start"));
    bg.install();
    assert_eq!(bg.wait(&id), 0);
    bg.ok(&["doctor"]);
}

/// `run` and `doctor` both fail and name the cause, and no daemon is left to refuse other callers.
fn assert_refused_under(prefix: &str, cause: &str) {
    let bg = Instance::without_systemd();
    for command in ["run true", "doctor"] {
        let output = bg.typed(&format!("{prefix} bgctl {command} 2>&1"));
        let said = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.code() == Some(1) && said.contains(cause), "{said}");
    }
    assert_eq!(bg.wait(&bg.run(&["true"])), 0);
}

#[test]
fn too_few_descriptors_for_any_task_are_refused() {
    assert_refused_under("ulimit -n 24;", "limit on open files is 24");
}

#[test]
fn the_fewest_descriptors_that_are_taken_are_enough() {
    let (bg, limited) = with_descriptors(64);
    bash(&bg, &format!("{limited} yes 'echo up' | head -n 20 | bgctl run --notify-pattern up --batch"));
    bg.ok(&["wait", "--group", "default"]);
}

#[test]
#[ignore = "needs strace"]
fn whatever_fails_every_pidfd_call_is_refused() {
    for call in ["pidfd_open", "pidfd_send_signal"] {
        assert_refused_under(&format!("strace -f -o /dev/null --inject={call}:error=EPERM"), "pidfd");
    }
}

#[test]
fn a_daemon_whose_limit_is_cut_for_good_refuses_tasks() {
    let bg = Instance::new();
    let limit = Rlimit { current: Some(50), maximum: Some(50) };
    prlimit(Pid::from_raw(bg.daemon_pid() as i32), Resource::Nofile, limit).unwrap();
    let report = bg.typed("ulimit -n 50; bgctl run true 2>&1; bgctl doctor");
    assert_eq!(String::from_utf8_lossy(&report.stdout).matches("no task can start").count(), 2);
    assert!(!report.status.success());
}

#[test]
fn more_waiters_than_descriptors_shut_nobody_out() {
    let (bg, limited) = with_descriptors(100);
    let id = bash(&bg, &format!("{limited} bgctl run sleep 999"));
    let waiters: Vec<_> = (0..110).map(|_| bg.spawn(&["wait", id.trim()])).collect();
    await_request(&waiters[0]);
    bg.ok(&["stop", id.trim()]);
    assert!(waiters.into_iter().all(|waiter| finish(waiter).status.code() == Some(143)));
}

#[test]
fn more_tasks_than_descriptors_take_turns_and_say_so() {
    let (bg, limited) = with_descriptors(100);
    let line = "until test -e go; do sleep 0.2; done; echo ready";
    bash(&bg, &format!("{limited} yes '{line}' | head -n 60 | bgctl run --notify-pattern ready --batch"));
    until("the next says why it waits", || {
        bg.ok(&["list", "--all", "--json"]).contains("limit on open files").then_some(())
    });
    fs::write(bg.path("go"), "").unwrap();
    bg.ok(&["wait", "--group", "default"]);
    assert_eq!(bg.wakes().len(), 120);
}

/// A dead mount is played by strace, which holds up each call that names the path.
fn hang(bg: &Instance, pid: i64, path: &str) -> std::process::Child {
    let mut strace = bg.program("strace");
    strace
        .args(["-qq", "-f", "-o", "trace", "-p", &pid.to_string(), "--inject=%file:delay_enter=999s", "-P"])
        .arg(bg.path(path));
    let strace = strace.stderr(Stdio::null()).spawn().expect("this test needs strace");
    let is_traced = || {
        fs::read_to_string(format!("/proc/{pid}/status"))
            .unwrap()
            .contains(&format!("TracerPid:\t{}", strace.id()))
    };
    until("strace has it", || is_traced().then_some(()));
    strace
}

#[test]
#[ignore = "needs strace"]
fn a_hung_folder_holds_up_only_its_own_caller() {
    let bg = Instance::new();
    fs::create_dir(bg.path("mount")).unwrap();
    bg.wait(&bg.run(&["--cwd", "mount", "true"]));
    let mut strace = hang(&bg, bg.daemon_pid(), "mount");
    let mut callers = [bg.spawn(&["run", "--cwd", "mount", "true"]), bg.spawn(&["rerun", "1"])];
    callers.iter().for_each(await_request);
    assert_eq!(bg.wait(&bg.shell("exit 3")), 3);
    assert!(callers.iter_mut().all(|caller| caller.try_wait().unwrap().is_none()));
    signal(strace.id().into(), Signal::KILL);
    strace.wait().unwrap();
    callers.into_iter().for_each(|caller| drop(succeeded(finish(caller))));
}
