//! Tasks that fall silent.

use crate::common::*;

#[test]
fn silence_makes_one_wake_even_across_a_crash_and_the_task_goes_on() {
    let bg = Instance::new();
    bg.gate("gate");
    let id = bg.run(&["--notify-idle", "0.2", "-c", "echo connecting; read <gate; echo more; sleep 0.5"]);
    bg.await_output(&id, "connecting");
    bg.kill_daemon();
    let stall = bg.json_lines(&["wakes", "--wait"]).remove(0);
    assert_eq!((&stall["kind"], &stall["state"]), (&"stall".into(), &"running".into()));
    assert!(stall["text"].as_str().unwrap().contains("nothing for 200ms"));
    bg.kill_daemon();
    bg.open_gate("gate");
    assert_eq!(bg.wait(&id), 0);
    assert_eq!(bg.wakes().iter().map(|wake| wake["kind"].clone()).collect::<Vec<_>>(), ["exit"]);
}

#[test]
fn an_idle_timeout_counts_from_the_last_output_and_not_while_paused() {
    let bg = Instance::new();
    let paused = bg.run(&["--idle-timeout", "2", "sleep", "999"]);
    bg.await_state(&paused, "running");
    bg.ok(&["pause", &paused]);
    let chatty = bg.run(&[
        "--idle-timeout",
        "2",
        "-c",
        "for n in {1..25}; do echo $n; sleep 0.1; done; exec sleep 999",
    ]);
    assert_eq!((bg.wait(&chatty), bg.log(&chatty).lines().count()), (124, 25));
    let status = bg.status(&chatty);
    assert_eq!(status["detail"], "it printed nothing for 2s");
    let [started, output, ended] = ["started_at", "last_output_at", "ended_at"]
        .map(|time| status[time].as_str().unwrap().parse::<jiff::Timestamp>().unwrap());
    assert!(
        output.duration_since(started).as_secs() >= 2 && ended.duration_since(output).as_millis() >= 1900
    );

    let status = bg.status(&paused);
    assert!(status["state"] == "paused" && status["last_output_at"].is_null());
    bg.ok(&["resume", &paused]);
    assert_eq!(bg.end(&paused), ("timed_out".into(), "timeout".into()));
}
