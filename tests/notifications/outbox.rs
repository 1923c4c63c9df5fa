//! Promise 7: a notification is retried until it is taken or refused for good.

use std::time::Duration;

use serde_json::json;

use crate::Rig;
use crate::common::until;
use crate::server::{Fault, Post, TOKEN};

pub fn last_lines(posts: &[Post]) -> Vec<&str> {
    posts.iter().map(Post::last_line).collect()
}

#[test]
fn nothing_is_lost_or_reordered_by_429_500_a_hang_or_a_dropped_connection() {
    let rig = Rig::new();
    rig.bgctl.write_settings(&rig.settings().replace("type =", "timeout = 2, type ="));
    let recipients = ["1", "hook", "ntfy", "slack", "discord"];
    for recipient in recipients {
        rig.server.fail_next(recipient, [Fault::status(429), Fault::Hang, Fault::status(500), Fault::HangUp]);
    }
    let channels =
        ["telegram:ops", "hook", "ntfy", "slack", "discord"].map(|channel| ["--post-to", channel]).concat();
    for word in ["one", "two", "three"] {
        rig.bgctl.wait(&rig.bgctl.run(&[&channels[..], &["echo", word]].concat()));
    }
    assert!(rig.settled("3").iter().all(|delivery| delivery["state"] == "delivered"));
    for recipient in recipients {
        assert_eq!(last_lines(&rig.server.taken(recipient)), ["one", "two", "three"], "{recipient}");
    }
}

#[test]
fn a_send_that_a_daemon_kill_cuts_off_is_repeated_under_its_key() {
    let rig = Rig::new();
    rig.server.fail_next("hook", [Fault::Hang]);
    rig.say("hook", "one");
    let task = rig.say("hook", "two");
    until("the send hangs", || rig.server.tries("hook").pop());
    rig.bgctl.kill_daemon();
    rig.settled(&task);
    let tries = rig.server.tries("hook");
    assert_eq!(last_lines(&tries), ["one", "one", "two"]);
    let keys: Vec<_> = tries.iter().map(|post| &post.headers["idempotency-key"]).collect();
    assert!(keys[0] == keys[1] && keys[1] != keys[2]);
    rig.bgctl.kill_daemon();
    rig.settled(&rig.say("hook", "three"));
    assert_eq!(last_lines(&rig.server.taken("hook")), ["one", "two", "three"]);
}

#[test]
fn the_rest_that_a_service_asks_for_is_kept_across_a_restart() {
    let rig = Rig::new();
    rig.server.fail_next("1", [Fault::json(429, json!({"ok": false, "parameters": {"retry_after": 2}}))]);
    rig.server.fail_next("discord", [Fault::json(429, json!({"retry_after": 2.01}))]);
    rig.server.fail_next("slack", [Fault::Answer(429, "Retry-After: 2\r\n", String::new())]);
    let tasks = ["telegram:ops", "discord", "slack"].map(|channel| rig.say(channel, "word"));
    until("each has answered", || {
        tasks
            .iter()
            .all(|task| {
                rig.notifications(task)
                    .iter()
                    .all(|one| one["state"] != "pending" || one["error"].is_string())
            })
            .then_some(())
    });
    rig.bgctl.kill_daemon();
    for (task, recipient) in tasks.iter().zip(["1", "discord", "slack"]) {
        rig.settled(task);
        let tries = rig.server.tries(recipient);
        assert!(tries[1].time - tries[0].time >= Duration::from_secs(2), "{recipient}");
    }
}

#[test]
fn a_dead_recipient_delays_no_other() {
    let rig = Rig::new();
    rig.bgctl.write_settings(&rig.settings().replace("type =", "timeout = '1h', type ="));
    rig.server.fail("1", Fault::Hang);
    let tasks = ["one", "two"].map(|word| rig.say("telegram:all", word));
    assert_eq!(last_lines(&rig.server.await_taken("2", 2)), ["one", "two"]);
    let states: Vec<_> =
        rig.notifications(&tasks[0]).iter().map(|one| json!([one["recipient"], one["state"]])).collect();
    assert_eq!(states, [json!(["1", "pending"]), json!(["2", "delivered"])]);
}

#[test]
fn a_refusal_shows_without_the_token_and_holds_nothing_up() {
    let rig = Rig::new();
    let description = format!("message is too long at /bot{TOKEN} \x1b[2J");
    rig.server.fail_next("1", [Fault::json(400, json!({"ok": false, "description": description}))]);
    let task = rig.say("telegram:ops", "one");
    assert_eq!(
        rig.settled(&task),
        [
            json!({"channel": "telegram:ops", "recipient": "1", "state": "refused", "error": "HTTP 400 Bad Request: message is too long at /bot…"})
        ]
    );
    assert_eq!(rig.channel("telegram:ops")["health"], "failing");
    assert!(
        String::from_utf8(rig.bgctl.output(&["doctor"]).stdout).unwrap().contains("telegram:ops is failing")
    );
    rig.settled(&rig.say("telegram:ops", "two"));
    assert_eq!(last_lines(&rig.server.tries("1")), ["one", "two"]);
    assert_eq!(rig.channel("telegram:ops")["health"], "ok");
    assert!(rig.hud().is_empty());
}

#[test]
fn a_refused_part_shows_although_the_others_were_taken() {
    let rig = Rig::new();
    rig.server.fail_next("slack", [Fault::Answer(400, "", "invalid_payload".into())]);
    let deliveries = rig.settled(&rig.answer(&["--post-to", "slack"], &"word ".repeat(2000)));
    assert_eq!((deliveries.len(), &deliveries[0]["state"]), (1, &json!("refused")));
    assert_eq!(rig.server.taken("slack").len(), 2);
}

#[test]
fn a_redirect_is_not_followed() {
    let rig = Rig::new();
    rig.server.fail("hook", Fault::Answer(307, "Location: /other\r\n", String::new()));
    let task = rig.say("hook", "word");
    assert!(rig.hindrance(&task).contains("redirects are not followed"));
    assert!(rig.server.tries("other").is_empty());
}

#[test]
fn a_chat_that_has_migrated_is_followed_from_then_on() {
    let rig = Rig::new();
    rig.server.fail(
        "1",
        Fault::json(400, json!({"ok": false, "parameters": {"migrate_to_chat_id": -1001234567890i64}})),
    );
    rig.settled(&rig.say("telegram:ops", "one"));
    rig.bgctl.kill_daemon();
    rig.settled(&rig.say("telegram:ops", "two"));
    assert_eq!(last_lines(&rig.server.taken("-1001234567890")), ["one", "two"]);
    assert_eq!(rig.server.tries("1").len(), 1);
}

#[test]
fn clearing_a_task_loses_neither_its_message_nor_its_environment() {
    let rig = Rig::new();
    rig.configure(
        "note = { type = 'command', command = ['sh', '-c', 'cd \"$PLACE\" && test -e open && cat >note'] }",
    );
    let place = format!("PLACE={}", rig.bgctl.folder.path().display());
    let task = rig.bgctl.run(&["--post-to", "note", "--env", &place, "echo", "word"]);
    rig.hindrance(&task);
    rig.bgctl.ok(&["clear", &task]);
    rig.bgctl.kill_daemon();
    assert_eq!(rig.channel("note")["pending"], 1);
    std::fs::write(rig.bgctl.path("open"), "").unwrap();
    assert!(rig.bgctl.await_file("note").ends_with("\nword\n"));
    until("the outbox is empty", || (rig.channel("note")["pending"] == 0).then_some(()));
    rig.bgctl.ok(&["daemon", "stop"]);
    let database = rusqlite::Connection::open(rig.bgctl.home.join("bgctl.db")).unwrap();
    let kept = "SELECT (SELECT count(*) FROM surroundings) + (SELECT count(*) FROM receipts)";
    assert_eq!(database.query_row(kept, [], |row| row.get::<_, i64>(0)).unwrap(), 0);
}

#[test]
fn settings_that_were_broken_from_the_start_only_delay() {
    let rig = Rig::new();
    rig.bgctl.gate("gate");
    let task = rig.bgctl.run(&["--post-to", "hook", "--post-to", "hud", "-c", "read <gate"]);
    rig.bgctl.await_state(&task, "running");
    rig.bgctl.write_settings("\nbroken");
    rig.bgctl.kill_daemon();
    rig.bgctl.open_gate("gate");
    rig.bgctl.wait(&task);
    assert!(rig.hindrance(&task).contains("line 2"));
    assert_eq!(rig.hud().len(), 1);
    rig.configure("");
    assert_eq!(rig.settled(&task).len(), 1);
    assert_eq!(rig.audience(&task), ["hook", "hud"]);
}

#[test]
fn settings_that_break_later_delay_nothing() {
    let rig = Rig::new();
    rig.bgctl.gate("gate");
    let task = rig.bgctl.run(&["--post-to", "hook", "-c", "read <gate"]);
    rig.bgctl.write_settings("broken");
    rig.bgctl.open_gate("gate");
    rig.bgctl.wait(&task);
    assert_eq!(rig.audience(&task), ["hook"]);
}

#[test]
fn what_waits_for_a_removed_chat_goes_to_no_other() {
    let rig = Rig::new();
    rig.server.fail("1", Fault::status(500));
    let task = rig.say("telegram:ops", "word");
    rig.hindrance(&task);
    rig.bgctl.write_settings(&rig.settings().replace("chats = [1]", "chats = [3]"));
    assert_eq!(rig.settled(&task)[0]["error"], "it is no longer in the settings");
    assert!(rig.server.tries("3").is_empty());
}

#[test]
fn a_test_that_gets_through_ends_the_wait() {
    let rig = Rig::new();
    rig.server.fail("hook", Fault::Answer(503, "Retry-After: 3600\r\n", String::new()));
    let task = rig.say("hook", "word");
    rig.hindrance(&task);
    rig.server.mend("hook");
    rig.bgctl.ok(&["channel", "test", "hook"]);
    assert_eq!(rig.settled(&task)[0]["state"], "delivered");
}

#[test]
fn one_tasks_dead_proxy_does_not_block_the_channel_for_good() {
    let (rig, proxy) = (Rig::new(), crate::server::Server::start());
    proxy.fail("", Fault::HangUp);
    let first =
        rig.bgctl.run(&["--post-to", "hook", "--env", &format!("http_proxy={}", proxy.url), "echo", "one"]);
    rig.hindrance(&first);
    rig.settled(&rig.say("hook", "two"));
    assert_eq!(last_lines(&rig.server.taken("hook")), ["one", "two"]);
}
