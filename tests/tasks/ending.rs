//! Ends of every kind, and promise 6: after `stop`, nothing is left.

use rustix::process::Signal;

use crate::common::*;

fn pids(bg: &Instance) -> Vec<i64> {
    bg.await_file("pids").split_whitespace().map(|pid| pid.parse().unwrap()).collect()
}

#[test]
fn wait_exits_as_the_task_did() {
    let bg = Instance::new();
    for (line, code, state, reason) in [
        ("true", 0, "completed", "exit"),
        ("exit 3", 3, "failed", "exit"),
        ("kill -9 $$", 137, "failed", "signal"),
    ] {
        let id = bg.shell(line);
        assert_eq!((bg.wait(&id), bg.end(&id)), (code, (state.into(), reason.into())));
    }
    assert_eq!(bg.output(&["wait", "1", "3", "2"]).status.code(), Some(137));
    let status = bg.status("1");
    assert!(status["cpu_seconds"].is_f64() && status["memory_peak"].as_u64().unwrap() > 0, "{status}");
}

#[test]
fn wait_can_give_up_or_take_the_first() {
    let bg = Instance::new();
    let (slow, quick) = (bg.shell("sleep 999"), bg.shell("exit 4"));
    bg.fails(&["wait", &slow, "--timeout", "50ms"], 75);
    assert_eq!(bg.output(&["wait", "--any", &slow, &quick]).status.code(), Some(4));
}

#[test]
fn stop_ends_every_process_whatever_its_session() {
    let bg = Instance::new();
    let id = bg.shell("setsid sleep 999 & a=$!; b=$(setsid sh -c 'sleep 999 >/dev/null & echo $!'); sleep 999 & echo $a $b $! >pids; wait");
    let pids = pids(&bg);
    bg.ok(&["stop", "--grace", "1h", &id]);
    assert!(!pids.into_iter().any(is_alive));
    assert_eq!(bg.end(&id), ("stopped".into(), "user".into()));
}

#[test]
fn stop_kills_after_the_grace() {
    let bg = Instance::new();
    let id = bg.shell("trap '' TERM; echo $$ >pids; sleep 999");
    let pids = pids(&bg);
    bg.ok(&["stop", "--grace", "100ms", &id]);
    assert!(!is_alive(pids[0]));
    assert_eq!(bg.wait(&id), 137);
}

#[test]
fn a_stopped_task_never_reads_as_a_success() {
    let bg = Instance::new();
    let id = bg.shell("trap 'echo bye; exit 0' TERM; echo up; sleep 999 & wait");
    bg.await_output(&id, "up");
    bg.ok(&["stop", &id]);
    assert_eq!((bg.wait(&id), &*bg.log(&id)), (125, "up\nbye\n"));
}

#[test]
fn pause_freezes_every_process_and_stop_still_works() {
    let bg = Instance::new();
    let id = bg.shell("setsid sleep 999 & echo $$ $! >pids; wait");
    let pids = pids(&bg);
    let all_are = |frozen| {
        until("they are", || {
            pids.iter().all(|&pid| (process_state(pid) == Some('T')) == frozen).then_some(())
        })
    };
    bg.ok(&["pause", &id]);
    all_are(true);
    assert_eq!(bg.status(&id)["state"], "paused");
    bg.ok(&["resume", &id]);
    all_are(false);
    bg.ok(&["pause", &id]);
    bg.ok(&["stop", "--grace", "1h", &id]);
    assert!(!pids.iter().copied().any(is_alive));
    let events: Vec<_> = bg
        .json_lines(&["events"])
        .iter()
        .map(|event| event["type"].as_str().unwrap()[8..].to_owned())
        .collect();
    assert_eq!(events, ["started", "paused", "resumed", "paused", "stopped"]);
}

#[test]
fn a_timeout_does_not_count_while_paused() {
    let bg = Instance::new();
    bg.gate("clock");
    let paused = bg.run(&["--timeout", "2s", "-c", "bgctl pause $BGCTL_TASK_ID; sleep 999"]);
    bg.await_state(&paused, "paused");
    assert_eq!(bg.wait(&bg.run(&["--timeout", "2.1s", "cat", "clock"])), 124);
    assert_eq!(bg.status(&paused)["state"], "paused");
    bg.ok(&["resume", &paused]);
    assert_eq!(bg.end(&paused), ("timed_out".into(), "timeout".into()));
}

#[test]
fn leftovers_hold_nothing_up_and_stay_logged_and_stoppable() {
    let bg = Instance::new();
    bg.gate("gate");
    let id = bg.shell("(read <gate; echo late; exec sleep 999) & echo $! >pids; exit 0");
    assert_eq!(bg.wait(&id), 0);
    assert_eq!((bg.status(&id)["leftovers"].clone(), bg.wakes().len()), (1.into(), 1));
    bg.kill_daemon();
    bg.open_gate("gate");
    until("the leftover is logged", || (bg.log(&id) == "late\n").then_some(()));
    assert!(bg.fails(&["clear", &id], 1).contains("leftovers"));
    bg.ok(&["stop", &id]);
    assert!(!is_alive(pids(&bg)[0]));
    let status = bg.status(&id);
    assert_eq!(
        (&status["state"], &status["leftovers"], bg.wakes().len()),
        (&"completed".into(), &0.into(), 0)
    );
}

#[test]
fn the_timeout_ends_leftovers() {
    let bg = Instance::new();
    let id = bg.run(&["--timeout", "2s", "-c", "sleep 999 & echo $! >pids"]);
    let leftover = pids(&bg)[0];
    until("the leftover has ended", || (!is_alive(leftover)).then_some(()));
    assert_eq!(bg.wait(&id), 0);
}

#[test]
fn a_terminated_keeper_interrupts_its_task() {
    let bg = Instance::new();
    let id = bg.shell("trap 'exit 0' TERM; echo up; sleep 999 & wait");
    bg.await_output(&id, "up");
    signal(bg.status(&id)["keeper_pid"].as_i64().unwrap(), Signal::TERM);
    assert_eq!(bg.end(&id), ("interrupted".into(), "external".into()));
}

#[test]
fn a_killed_keeper_leaves_no_process_behind_an_ended_task() {
    let bg = Instance::new();
    let id = bg.shell("(setsid sleep 999 & echo $$ $! >pids); sleep 999");
    let pids = pids(&bg);
    kill(bg.await_state(&id, "running")["keeper_pid"].as_i64().unwrap());
    assert_eq!((bg.end(&id), bg.wait(&id)), (("interrupted".into(), "lost".into()), 125));
    assert!(!pids.into_iter().any(is_alive));
    assert_eq!(bg.wakes().len(), 1);
}

#[test]
fn a_program_that_has_gone_by_its_turn_fails_with_the_cause() {
    let bg = Instance::new();
    bg.ok(&["group", "pause", "queue"]);
    let id = bg.run(&["--group", "queue", "./not-built"]);
    bg.ok(&["group", "resume", "queue"]);
    assert!(bg.fails(&["wait", &id], 125).contains("failed (spawn): cannot run './not-built': No such file"));
}

#[test]
fn a_leftover_that_forks_as_the_task_ends_is_not_lost() {
    let bg = Instance::new();
    let line = "( (sleep 999 & echo $! >>pids) & ); exit 0\n";
    succeeded(bg.output_with_input(&["run", "--batch"], line.repeat(60).as_bytes()));
    let pids = until("all have forked", || Some(pids(&bg)).filter(|pids| pids.len() == 60));
    bg.ok(&["wait", "--group", "default"]);
    assert!(pids.iter().copied().all(is_alive));
    bg.ok(&["stop", "--all"]);
    assert!(!pids.into_iter().any(is_alive));
}

#[test]
fn leftovers_end_with_their_keeper() {
    let bg = Instance::new();
    let id = bg.shell("sleep 999 & echo $! >pids");
    bg.wait(&id);
    kill(bg.status(&id)["keeper_pid"].as_i64().unwrap());
    bg.ok(&["stop", &id]);
    assert!(!is_alive(pids(&bg)[0]));
}

#[test]
fn leftovers_of_a_paused_task_are_not_left_frozen() {
    let bg = Instance::new();
    let id = bg.shell("sleep 999 & echo $$ $! >pids; wait");
    let pids = pids(&bg);
    bg.ok(&["pause", &id]);
    kill(pids[0]);
    until("the leftover runs", || (process_state(pids[1]) == Some('S')).then_some(()));
}

#[test]
fn a_failure_counts_for_wait_though_it_is_cleared_meanwhile() {
    let bg = Instance::new();
    bg.gate("gate");
    let (failed, slow) = (bg.shell("exit 3"), bg.shell("read <gate"));
    bg.wait(&failed);
    let waiters = [bg.begin_waiting(&[&failed, &slow]), bg.begin_waiting(&["--group", "default"])];
    bg.ok(&["clear", &failed]);
    bg.open_gate("gate");
    assert_eq!(waiters.map(|waiter| finish(waiter).status.code()), [Some(3); 2]);
}

#[test]
fn wait_means_the_same_tasks_after_a_daemon_kill() {
    let bg = Instance::new();
    ["first", "second"].iter().for_each(|gate| bg.gate(gate));
    let (failing, _) =
        (bg.shell("read <first; exit 3"), bg.run(&["--name", "x", "-c", "read <second; exit 4"]));
    let waiters = [bg.begin_waiting(&["--all"]), bg.begin_waiting(&["x"])];
    bg.open_gate("first");
    bg.wait(&failing);
    bg.run(&["--name", "x", "sleep", "999"]);
    bg.kill_daemon();
    bg.open_gate("second");
    assert_eq!(waiters.map(|waiter| finish(waiter).status.code()), [Some(3), Some(4)]);
}
