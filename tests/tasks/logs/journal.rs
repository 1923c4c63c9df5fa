//! `log --journal` has what a task sent itself.

use crate::common::*;

/// What was said under this test's own tag, once there is so much.
fn said(bg: &Instance, task: &str, count: usize) -> Vec<String> {
    bg.wait(task);
    until("the journal has them", || {
        let entries = bg.json_lines(&["log", "--journal", task]);
        let own = entries.iter().filter(|entry| entry["SYSLOG_IDENTIFIER"] == bg.home.to_str().unwrap());
        let messages = own.filter_map(|entry| entry["MESSAGE"].as_str()?.strip_prefix("said "));
        Some(messages.map(String::from).collect::<Vec<_>>()).filter(|messages| messages.len() >= count)
    })
}

#[test]
#[ignore = "needs systemd"]
fn the_journal_has_what_a_task_and_its_children_sent_on_either_backend() {
    for bg in [Instance::new(), Instance::without_systemd()] {
        let tag = format!("--tag={}", bg.home.display());
        let stranger = || succeeded(bg.program("logger").args([&tag, "said stranger"]).output().unwrap());
        stranger();
        let id = bg
            .shell(&format!("for n in $(seq 20); do logger {tag} said $n; done; exec logger {tag} said 21"));
        bg.wait(&id);
        stranger();
        assert_eq!(said(&bg, &id, 21), (1..=21).map(|number| number.to_string()).collect::<Vec<_>>());
        assert!(bg.ok(&["log", "--journal", &id]).contains("]: said 21\n"));
    }
}

#[test]
#[ignore = "needs systemd"]
fn tasks_that_share_a_unit_in_turn_have_only_their_own_entries() {
    let bg = Instance::new();
    let line = format!("logger --tag={} said $BGCTL_TASK_ID; sleep 0.01\n", bg.home.display());
    let ids = bg.batch(&["--group", "queue"], &line.repeat(12));
    bg.ok(&["wait", "--group", "queue"]);
    let units: std::collections::HashSet<_> =
        ids.iter().map(|id| bg.status(id)["unit"].to_string()).collect();
    assert!(units.len() < ids.len());
    for id in ids.iter().rev() {
        assert_eq!(said(&bg, id, 1), [id.as_str()]);
    }
}

#[test]
#[ignore = "needs systemd"]
fn following_the_journal_of_a_queued_task_shows_what_it_sends() {
    let bg = Instance::new();
    bg.ok(&["group", "pause", "queue"]);
    let id = bg.run(&["--group", "queue", "logger", "said it"]);
    let mut follower = bg.spawn(&["log", "--journal", "-f", &id]);
    let mut lines = lines_of(&mut follower);
    assert!(lines.next().unwrap().ends_with("task 1 queued"));
    bg.ok(&["group", "resume", "queue"]);
    assert!(lines.any(|line| line.ends_with("]: said it")));
    kill(follower.id().into());
    follower.wait().unwrap();
}

#[test]
#[ignore = "needs systemd"]
fn what_a_new_task_sends_is_not_laid_to_one_that_runs_beside_it() {
    let bg = Instance::new();
    let logger = format!("logger --tag={} said", bg.home.display());
    let service = bg.run(&["--stdin", "-c", &format!("read; exec {logger} service")]);
    bg.await_state(&service, "running");
    let job = bg.shell(&format!("for n in $(seq 20); do {logger} job; done"));
    assert_eq!(said(&bg, &job, 20), ["job"; 20]);
    bg.ok(&["send", &service, "go"]);
    assert_eq!(said(&bg, &service, 1), ["service"]);
}

#[test]
#[ignore = "needs systemd"]
fn the_journal_has_what_each_attempt_sent() {
    let bg = Instance::new();
    let script = format!("for n in $(seq 9); do logger --tag={} said it; done; false", bg.home.display());
    let id = bg.run(&["--retries", "1", "-c", script.as_str()]);
    assert_eq!(said(&bg, &id, 18), ["it"; 18]);
}
