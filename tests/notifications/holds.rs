//! A channel that needs mending keeps its messages, and only a message that is itself at fault is refused.

use std::fs;

use serde_json::json;

use crate::Rig;
use crate::common::until;
use crate::outbox::last_lines;
use crate::server::Fault;

fn by_telegram(status: u16, description: &str) -> Fault {
    Fault::json(status, json!({"ok": false, "description": description}))
}

#[test]
fn a_backlog_is_held_through_a_kill_and_goes_out_by_itself_once_the_address_is_mended() {
    let rig = Rig::new();
    rig.bgctl.write_settings(&rig.settings().replace("/hook", "/typo"));
    rig.server.fail("typo", Fault::status(404));
    let tasks = ["one", "two", "three"].map(|word| rig.say("hook", word));
    assert_eq!(rig.hindrance(&tasks[2]), "HTTP 404 Not Found");
    let channel = rig.channel("hook");
    assert_eq!(json!([channel["health"], channel["pending"]]), json!(["failing", 3]));
    let doctor = rig.bgctl.output(&["doctor"]);
    let report = String::from_utf8(doctor.stdout).unwrap();
    assert!(!doctor.status.success() && report.contains("hook is failing, with 3 pending"), "{report}");
    assert_eq!(rig.server.tries("typo").len(), 1);

    rig.bgctl.kill_daemon();
    rig.channel("hook");
    until("the new daemon has tried", || (rig.server.tries("typo").len() == 2).then_some(()));
    // From here on no command prompts the daemon.
    rig.configure("");
    rig.server.await_taken("hook", 3);
    assert_eq!(rig.settled(&tasks[2])[0]["state"], "delivered");
    assert_eq!(last_lines(&rig.server.tries("hook")), ["one", "two", "three"]);
    assert_eq!(rig.channel("hook")["health"], "ok");
}

#[test]
fn a_new_token_behind_a_link_releases_every_channel_that_uses_it() {
    let rig = Rig::new();
    fs::write(rig.bgctl.path("token"), "old").unwrap();
    std::os::unix::fs::symlink(rig.bgctl.path("token"), rig.bgctl.home.join("link")).unwrap();
    let url = &rig.server.url;
    let table =
        |name| format!("{name} = {{ type = 'webhook', url = '{url}/{name}', token_file = 'link' }}\n");
    rig.configure(&(table("a") + &table("b")));
    for name in ["a", "b"] {
        rig.server.fail_next(name, [Fault::status(401)]);
        rig.hindrance(&rig.say(name, "word"));
    }
    fs::write(rig.bgctl.path("draft"), "new").unwrap();
    fs::rename(rig.bgctl.path("draft"), rig.bgctl.path("token")).unwrap();
    for name in ["a", "b"] {
        let taken = rig.server.await_taken(name, 1).remove(0);
        assert_eq!(taken.headers["authorization"], "Bearer new");
        assert!((taken.time - rig.server.tries(name)[0].time).as_secs() < 45, "it waited for its next try");
    }
}

#[test]
fn each_services_answers_are_told_apart() {
    let in_words = |status, words: &str| Fault::Answer(status, "", words.into());
    let coded = |code: u32| Fault::json(400, json!({"code": code}));
    let invalid = |field: &str| Fault::json(400, json!({"code": 50035, "errors": {field: {}}}));
    let rig = Rig::new();
    for (channel, recipient, fault, end) in [
        ("telegram:ops", "1", by_telegram(401, "Unauthorized"), "delivered"),
        ("telegram:ops", "1", by_telegram(403, "Forbidden: bot was blocked by the user"), "delivered"),
        ("telegram:ops", "1", by_telegram(400, "Bad Request: chat not found"), "delivered"),
        ("telegram:ops", "1", by_telegram(400, "Bad Request: message thread not found"), "delivered"),
        ("telegram:ops", "1", by_telegram(400, "Bad Request: message is too long"), "refused"),
        ("slack", "slack", in_words(410, "channel_is_archived"), "delivered"),
        ("slack", "slack", in_words(400, "no_text"), "refused"),
        ("discord", "discord", coded(220_001), "delivered"),
        ("discord", "discord", invalid("thread_id"), "delivered"),
        ("discord", "discord", invalid("content"), "refused"),
        ("discord", "discord", coded(200_000), "refused"),
        ("ntfy", "ntfy", coded(40010), "delivered"),
        ("ntfy", "ntfy", Fault::status(413), "refused"),
        ("hook", "hook", Fault::status(301), "delivered"),
        ("hook", "hook", Fault::status(405), "delivered"),
        ("hook", "hook", Fault::status(422), "refused"),
    ] {
        rig.server.fail_next(recipient, [fault]);
        let task = rig.say(channel, "word");
        let error = rig.hindrance(&task);
        rig.configure(&format!("# {task}"));
        assert_eq!(rig.settled(&task)[0]["state"], end, "{channel}: {error}");
    }
}

#[test]
fn a_command_that_is_set_up_wrongly_loses_nothing() {
    let rig = Rig::new();
    rig.configure("mail = { type = 'command', command = ['sh', '-c', 'exit 67'] }");
    let task = rig.say("mail", "word");
    rig.hindrance(&task);
    rig.configure("mail = { type = 'command', command = ['cat'] }");
    assert_eq!(rig.settled(&task)[0]["state"], "delivered");
}

#[test]
fn what_is_held_for_mistyped_chats_goes_once_to_those_that_replace_them() {
    let rig = Rig::new();
    rig.bgctl.write_settings(&rig.settings().replace("[1, 2]", "[11, 2, 33]"));
    for chat in ["11", "33"] {
        rig.server.fail(chat, by_telegram(400, "Bad Request: chat not found"));
    }
    let tasks = ["one", "two"].map(|word| rig.say("telegram:all", word));
    until("both are held", || {
        let held = rig.notifications(&tasks[1]).into_iter().filter(|one| one["error"].is_string());
        (held.count() == 2).then_some(())
    });
    rig.bgctl.write_settings(&rig.settings().replace("[1, 2]", "[2, 1, 3]"));
    rig.settled(&tasks[1]);
    for chat in ["1", "2", "3"] {
        assert_eq!(last_lines(&rig.server.tries(chat)), ["one", "two"], "{chat}");
    }
}

#[test]
fn removing_a_held_chat_drops_its_backlog() {
    let rig = Rig::new();
    rig.server.fail("1", by_telegram(403, "Forbidden: bot was kicked"));
    let task = rig.say("telegram:all", "word");
    rig.hindrance(&task);
    rig.bgctl.write_settings(&rig.settings().replace("[1, 2]", "[2]"));
    assert_eq!(rig.settled(&task)[0]["error"], "it is no longer in the settings");
    assert_eq!(rig.server.tries("2").len(), 1);
}

#[test]
fn a_message_that_is_turned_away_although_a_test_gets_through_is_refused_alone() {
    let rig = Rig::new();
    rig.server.forbid("DROP");
    let tasks = ["DROP", "two"].map(|word| rig.say("hook", word));
    rig.hindrance(&tasks[0]);
    rig.bgctl.ok(&["channel", "test", "hook"]);
    assert_eq!(tasks.map(|task| rig.settled(&task)[0]["state"].clone()), ["refused", "delivered"]);
}
