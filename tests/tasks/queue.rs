//! Groups, priorities, dependencies, delays and retries.

use std::fs;

use crate::common::*;

fn waiting_for(bg: &Instance, id: &str) -> String {
    bg.await_state(id, "queued")["waiting_for"].as_str().unwrap().to_owned()
}

#[test]
fn order_is_by_priority_then_age_and_holds_through_a_daemon_kill() {
    let bg = Instance::new();
    bg.ok(&["group", "pause", "queue"]);
    for (word, priority) in [("c", "0"), ("e", "-1"), ("b", "5"), ("d", "0"), ("a", "0")] {
        bg.run(&[
            "--group",
            "queue",
            "--name",
            word,
            "--priority",
            priority,
            "-c",
            &format!("printf {word} >>order"),
        ]);
    }
    bg.ok(&["set", "a", "--priority", "9"]);
    bg.kill_daemon();
    assert_eq!(waiting_for(&bg, "a"), "group 'queue', which is paused");
    bg.ok(&["group", "resume", "queue"]);
    bg.ok(&["wait", "--group", "queue"]);
    assert_eq!(fs::read_to_string(bg.path("order")).unwrap(), "abcde");
}

#[test]
fn each_task_gets_the_lowest_free_slot_even_after_a_daemon_kill() {
    let bg = Instance::new();
    bg.ok(&["group", "set", "gpu", "--slots", "2"]);
    let ids: Vec<_> =
        (0..4).map(|_| bg.run(&["--group", "gpu", "-c", "echo slot $BGCTL_SLOT; sleep 999"])).collect();
    let slot = |index: usize| bg.ok(&["wait", &ids[index], "--for", "/slot ./"]);
    assert_eq!([slot(0), slot(1)], ["slot 0\n", "slot 1\n"]);
    bg.kill_daemon();
    assert_eq!(waiting_for(&bg, &ids[2]), "a slot in group 'gpu' (2 of 2 in use)");
    bg.ok(&["stop", &ids[1]]);
    assert_eq!(slot(2), "slot 1\n");
    bg.ok(&["group", "set", "gpu", "--slots", "3"]);
    assert_eq!(slot(3), "slot 2\n");
}

#[test]
fn light_tasks_do_not_overtake_a_heavy_one() {
    let bg = Instance::new();
    bg.ok(&["group", "set", "cpu", "--slots", "2"]);
    let [first, heavy, light] =
        ["1", "2", "1"].map(|weight| bg.run(&["--group", "cpu", "--weight", weight, "sleep", "999"]));
    bg.await_state(&first, "running");
    assert_eq!(waiting_for(&bg, &light), "a slot in group 'cpu' (1 of 2 in use)");
    bg.ok(&["stop", &first]);
    bg.await_state(&heavy, "running");
    assert_eq!(waiting_for(&bg, &light), "a slot in group 'cpu' (2 of 2 in use)");
}

#[test]
fn a_failure_skips_what_waits_for_it_and_a_bulk_rerun_repairs_the_chain() {
    let bg = Instance::new();
    bg.gate("gate");
    let build = bg.shell("test -e mended || { read <gate; exit 1; }; echo build >>ran");
    let test = bg.run(&["--after", &build, "-c", "echo test >>ran"]);
    let deploy = bg.run(&["--after", &test, "-c", "echo deploy >>ran"]);
    let clean = bg.run(&["--after-any", &deploy, "true"]);
    assert_eq!(waiting_for(&bg, &test), "task 1");
    bg.kill_daemon();
    bg.open_gate("gate");
    assert_eq!((bg.wait(&clean), bg.end(&deploy)), (0, ("skipped".into(), "dependency".into())));
    assert_eq!(bg.wakes().len(), 4);
    assert_eq!(bg.output(&["wait", "--group", "default"]).status.code(), Some(1));
    fs::write(bg.path("mended"), "").unwrap();
    assert_eq!(bg.ok(&["rerun", "--group", "default"]), "5\n6\n7\n");
    bg.ok(&["wait", "--group", "default"]);
    assert_eq!(fs::read_to_string(bg.path("ran")).unwrap(), "build\ntest\ndeploy\n");
    assert_eq!(bg.ok(&["rerun", "--group", "default", "--state", "failed"]), "");
    assert_eq!(bg.end(&bg.run(&["--after", &build, "true"])).0, "skipped");
}

#[test]
fn a_delay_holds_a_task_back_and_stop_takes_it_out() {
    let bg = Instance::new();
    let (late, soon) = (bg.run(&["--delay", "1h", "true"]), bg.run(&["--delay", "300ms", "true"]));
    assert!(waiting_for(&bg, &late).starts_with("its start time, in 59m"));
    assert_eq!(bg.wait(&soon), 0);
    let time = |field: &str| bg.status(&soon)[field].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert!(time("started_at").duration_since(time("created_at")).as_millis() >= 300);
    bg.ok(&["stop", &late]);
    assert_eq!((bg.wait(&late), bg.status(&late)["started_at"].is_null()), (125, true));
}

#[test]
fn a_paused_queued_task_lets_the_next_one_pass() {
    let bg = Instance::new();
    bg.ok(&["group", "pause", "queue"]);
    let [held, next] = [(); 2].map(|()| bg.run(&["--group", "queue", "true"]));
    bg.ok(&["pause", &held]);
    bg.ok(&["group", "resume", "queue"]);
    assert_eq!((bg.wait(&next), bg.status(&held)["state"].clone()), (0, "paused".into()));
    bg.ok(&["resume", &held]);
    assert_eq!(bg.wait(&held), 0);
}

#[test]
fn a_retry_keeps_each_attempts_output_ends_its_leftovers_and_wakes_once() {
    let bg = Instance::new();
    let job = "if test -e pid; then kill -0 $(cat pid) 2>/dev/null || echo second; else sleep 999 & echo $! >pid; echo first; exit 1; fi";
    let id = bg.run(&["--retries", "3", "-c", job]);
    assert_eq!((bg.wait(&id), bg.status(&id)["attempt"].clone()), (0, 2.into()));
    assert_eq!([bg.log(&id), bg.ok(&["log", &id, "--attempt", "1"])], ["first\nsecond\n", "first\n"]);
    assert_eq!(bg.wakes().iter().map(|wake| wake["tail"].clone()).collect::<Vec<_>>(), ["second"]);
    assert_eq!(bg.wait(&bg.run(&["--retries", "1", "-c", "exit 6"])), 6);
}

#[test]
fn stopping_a_group_starts_none_of_its_queue() {
    let bg = Instance::new();
    succeeded(bg.output_with_input(
        &["run", "--group", "queue", "--batch"],
        "echo >>ran; sleep 999\n".repeat(5).as_bytes(),
    ));
    bg.await_file("ran");
    bg.ok(&["stop", "--group", "queue"]);
    assert_eq!(
        (bg.json(&["list", "--state", "stopped"]).as_array().unwrap().len(), bg.await_file("ran")),
        (5, "\n".into())
    );
}

#[test]
fn waiting_for_a_group_draws_progress_on_a_terminal() {
    let bg = Instance::new();
    bg.gate("gate");
    succeeded(bg.output_with_input(&["run", "--group", "queue", "--batch"], b"read <gate\nsleep 999\n"));
    let waiter = bg.run(&["--tty", "bgctl", "wait", "--group", "queue"]);
    bg.await_output(&waiter, "0/2 ended");
    bg.open_gate("gate");
    bg.await_output(&waiter, "1/2 ended");
    bg.ok(&["stop", "2"]);
    assert_eq!(bg.wait(&waiter), 143);
}

#[test]
fn a_queued_task_can_be_put_first_or_moved() {
    let bg = Instance::with_settings("[commands]\ngroup = \"queue\"\n");
    bg.ok(&["group", "pause", "queue"]);
    for (word, priority) in [("c", "7"), ("b", "0"), ("a", "0")] {
        bg.run(&["--priority", priority, "-c", &format!("printf {word} >>order")]);
    }
    bg.ok(&["set", "2", "--first"]);
    bg.ok(&["set", "last", "--group", "default"]);
    assert_eq!(bg.wait("3"), 0);
    bg.ok(&["group", "resume", "queue"]);
    bg.ok(&["wait", "--all"]);
    assert_eq!(fs::read_to_string(bg.path("order")).unwrap(), "abc");
}

#[test]
fn tasks_wait_rather_than_use_up_the_daemons_descriptors() {
    let bg = Instance::new();
    let script =
        "ulimit -n 100; yes 'sleep 0.2' | head -n 60 | bgctl run --batch; bgctl wait --group default";
    succeeded(finish(piped(bg.program("bash").args(["-c", script]))));
    assert_eq!(bg.json(&["list", "--state", "completed"]).as_array().unwrap().len(), 60);
}

#[test]
fn a_rerun_never_passes_over_a_dependency_that_failed() {
    let bg = Instance::new();
    bg.gate("gate");
    let build = bg.shell("read <gate; test -e mended && cp /bin/true built");
    let deploy = bg.run(&["--after", &build, "./built"]);
    bg.open_gate("gate");
    bg.wait(&deploy);
    assert!(bg.fails(&["rerun", &deploy], 1).contains("waits for task 1, which did not complete"));
    fs::write(bg.path("mended"), "").unwrap();
    assert_eq!(bg.ok(&["rerun", &build, &deploy]) + &bg.ok(&["rerun", &deploy]), "3\n4\n5\n");
    assert_eq!([waiting_for(&bg, "4"), waiting_for(&bg, "5")], ["task 3", "task 3"]);
    bg.open_gate("gate");
    bg.ok(&["wait", "4", "5"]);
}

#[test]
fn a_heavy_task_is_told_all_of_its_slots() {
    let bg = Instance::new();
    bg.ok(&["group", "set", "gpu", "--slots", "3"]);
    bg.run(&["--group", "gpu", "sleep", "999"]);
    let id = bg.run(&["--group", "gpu", "--weight", "2", "-c", "echo $BGCTL_SLOT $BGCTL_SLOTS"]);
    assert_eq!((bg.wait(&id), &*bg.log(&id)), (0, "1 1,2\n"));
}

#[test]
fn a_daemon_that_is_stopped_amid_short_tasks_stays_stopped() {
    let bg = Instance::new();
    bg.ok(&["group", "set", "few", "--slots", "4"]);
    bg.batch(&["--group", "few"], &"echo >>starts\n".repeat(5000));
    let starts = || fs::read(bg.path("starts")).map_or(0, |starts| starts.len());
    for _ in 0..5 {
        bg.daemon_pid();
        let goal = starts() + 20;
        until("tasks turn over", || (starts() > goal).then_some(()));
        bg.ok(&["daemon", "stop"]);
        // A keeper that takes the stop for a crash becomes the next daemon's launcher.
        let works_here = |entry: fs::DirEntry| {
            fs::read_link(entry.path().join("cwd")).is_ok_and(|folder| folder == bg.home)
        };
        until("the daemon and its keepers have gone", || {
            let is_left = fs::read_dir("/proc").unwrap().flatten().any(works_here);
            (!is_left).then_some(())
        });
    }
}
