//! What is posted, where, and in which words.

use bgctl::config::paths::host_name;
use serde_json::json;

use crate::Rig;
use crate::common::{self, Instance};

const AUDIENCES: [(&str, &[&str]); 4] =
    [("none", &[]), ("hud", &["hud"]), ("telegram:ops", &["1"]), ("telegram:all", &["1", "2"])];

/// Each event, for each audience.
fn reaches_its_channel_and_no_other(start: impl Fn(&Rig, &str, &str) -> String) {
    let rig = Rig::new();
    for (channel, audience) in AUDIENCES {
        for (event, script) in [
            ("completed", "echo completed"),
            ("failed", "exit 3"),
            ("paused", "sleep 600"),
            ("interrupted", "sleep 600"),
        ] {
            let task = start(&rig, channel, script);
            if script.starts_with("sleep") {
                let keeper = rig.bgctl.await_state(&task, "running")["keeper_pid"].as_i64().unwrap();
                match event {
                    "paused" => drop(rig.bgctl.ok(&["pause", &task])),
                    _ => common::signal(keeper, rustix::process::Signal::TERM),
                }
            }
            rig.bgctl.await_state(&task, event);
            rig.settled(&task);
            let on_hud =
                rig.hud().last().filter(|_| channel == "hud").map(|entry| entry["title"].to_string());
            let in_chats = ["1", "2"]
                .into_iter()
                .flat_map(|chat| rig.server.taken(chat))
                .map(|post| post.text().to_owned());
            for text in in_chats.chain(on_hud) {
                assert!(text.contains(event), "{event} for {channel}: {text}");
            }
            assert_eq!(rig.audience(&task), audience, "{event} for {channel}");
        }
    }
}

#[test]
fn a_commands_events_reach_its_channel_and_no_other() {
    reaches_its_channel_and_no_other(|rig, channel, script| {
        rig.bgctl.run(&["--post-to", channel, "-c", script])
    });
}

#[test]
fn a_prompts_events_reach_its_channel_and_no_other() {
    reaches_its_channel_and_no_other(|rig, channel, script| rig.prompt(&["--post-to", channel], script));
}

#[test]
fn prompts_post_to_all_chats_once_configured_and_commands_to_the_hud() {
    let rig = Rig::new();
    assert_eq!(rig.audience(&rig.answer(&[], "news")), ["1", "2"]);
    let command = rig.bgctl.shell("true");
    rig.bgctl.wait(&command);
    assert_eq!(rig.audience(&command), ["hud"]);
    rig.bgctl.write_settings("prompts.runner = 'script'\nrunners.script.command = ['sh']");
    assert_eq!(rig.audience(&rig.answer(&[], "news")), ["hud"]);
}

#[test]
fn the_settings_give_the_default_and_a_rerun_follows_them() {
    let rig = Rig::new();
    let first = rig.bgctl.shell("true");
    rig.bgctl.wait(&first);
    rig.configure("[commands]\npost_to = ['slack', 'hook', 'slack']");
    let second = rig.bgctl.ok(&["rerun", &first]).trim().to_owned();
    rig.bgctl.wait(&second);
    assert_eq!(rig.audience(&second), ["hook", "slack"]);
    rig.configure("[commands]\npost_to = 'slak'");
    assert!(rig.bgctl.fails(&["run", "true"], 1).contains("post_to under [commands]"));
}

#[test]
fn an_unknown_channel_is_refused_with_the_valid_ones() {
    let rig = Rig::new();
    for name in ["telegram:osp", "telegram", ""] {
        assert_eq!(
            rig.bgctl.fails(&["run", "--post-to", name, "true"], 2),
            format!(
                "bgctl: Invalid post_to channel '{name}'. Valid channels: hud, discord, hook, ntfy, slack, telegram:all, telegram:ops, none\n"
            )
        );
    }
    assert!(rig.bgctl.fails(&["run", "--post-to", "none", "--post-to", "hud", "true"], 2).contains("both"));
    assert_eq!(rig.bgctl.json(&["list", "--all"]), json!([]));
}

#[test]
fn post_on_picks_the_ends() {
    let rig = Rig::new();
    for (on, line, audience) in [
        ("success", "true", 1),
        ("success", "false", 0),
        ("failure", "true", 0),
        ("failure", "false", 1),
        ("failure", "sleep 600", 1),
    ] {
        let timeout = if line.starts_with("sleep") { "0.1" } else { "0" };
        let task = rig.bgctl.run(&["--post-on", on, "--timeout", timeout, "-c", line]);
        rig.bgctl.wait(&task);
        assert_eq!(rig.audience(&task).len(), audience, "{on} {line}");
    }
}

#[test]
fn a_stop_is_silent_and_a_skip_reaches_a_channel_that_was_given() {
    let rig = Rig::new();
    let stopped = rig.bgctl.run(&["--post-to", "hook", "sleep", "600"]);
    let plain = rig.bgctl.run(&["--after", &stopped, "true"]);
    let given = rig.bgctl.run(&["--after", &stopped, "--post-to", "slack", "true"]);
    rig.bgctl.ok(&["stop", &stopped]);
    assert_eq!(rig.audience(&given), ["slack"]);
    assert!(rig.audience(&plain).is_empty() && rig.notifications(&stopped).is_empty());
}

#[test]
fn a_match_is_posted_only_where_a_channel_was_given() {
    let rig = Rig::new();
    for (options, posts) in [
        (&["--notify-pattern", "ready"][..], 0),
        (&["--notify-output", "--post-to", "hud"], 0),
        (&["--notify-pattern", "ready", "--post-to", "hud"], 1),
    ] {
        let task = rig.bgctl.run(&[options, &["-c", "echo is ready; sleep 600"]].concat());
        rig.bgctl.ok(&["wakes", "--wait"]);
        assert_eq!(rig.audience(&task).len(), posts, "{options:?}");
    }
    assert_eq!(rig.hud()[0]["body"], "is ready");
}

#[test]
fn a_failure_quotes_80_characters_of_the_job_and_300_of_the_reason() {
    let bgctl = Instance::new();
    let line = format!(": {}; printf 'é%.0s' $(seq 500); exit 3", "ü".repeat(200));
    bgctl.wait(&bgctl.run(&["--name", "build", "-c", &line]));
    let entry = &bgctl.json_lines(&["hud"])[0];
    assert_eq!(entry["title"], "Task 1 (build) failed (exit 3)");
    assert_eq!(entry["body"], format!("Command: : {}…\n{}", "ü".repeat(78), "é".repeat(300)));
}

#[test]
fn the_hud_filters_follows_and_outlives_its_tasks() {
    let bgctl = Instance::new();
    let mut follower = bgctl.spawn(&["hud", "-f", "--type", "analysis"]);
    bgctl.wait(&bgctl.shell("true"));
    bgctl.kill_daemon();
    bgctl.wait(&bgctl.run(&[
        "--hud-entry-type",
        "analysis",
        "--name",
        "a\x1b[2J\nb",
        "printf",
        "\\033]0;x\\007one\\ntwo",
    ]));
    let shown: Vec<_> = common::lines_of(&mut follower).take(3).collect();
    follower.kill().unwrap();
    follower.wait().unwrap();
    assert!(shown[0].contains("analysis         Task 2 (a b) completed"), "{shown:?}");
    assert_eq!(shown[1..], ["    one", "    two"]);
    bgctl.ok(&["clear"]);
    let types: Vec<_> = bgctl.json_lines(&["hud"]).iter().map(|entry| entry["type"].clone()).collect();
    assert_eq!(types, ["background-task", "analysis"]);
}

#[test]
fn the_hud_is_printed_past_its_first_page() {
    let bgctl = Instance::new();
    let failed = bgctl.shell("false");
    let skipped = ["run", "--batch", "--after", &failed, "--post-to", "hud"];
    common::succeeded(bgctl.output_with_input(&skipped, "true\n".repeat(250).as_bytes()));
    bgctl.wait("251");
    assert_eq!(bgctl.json_lines(&["hud"]).len(), 251);
}

#[test]
fn the_hud_can_be_forwarded_as_its_json() {
    let rig = Rig::new();
    rig.configure(&format!("hud = {{ url = '{}/hud' }}", rig.server.url));
    rig.answer(&["--post-to", "hud"], "deep thoughts");
    let mut entry = rig.hud().remove(0);
    assert_eq!(entry["body"], "deep thoughts");
    let forwarded = &rig.server.await_taken("hud", 1)[0].json;
    entry.as_object_mut().unwrap().remove("seq");
    entry["host"] = host_name().into();
    assert_eq!(*forwarded, entry);
}
