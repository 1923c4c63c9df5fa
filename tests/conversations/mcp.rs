use serde_json::{Value, json};

use crate::common::{Instance, finish, until};
use crate::{Mcp, release};

#[test]
fn a_reply_carries_each_unread_wake_once_as_quoted_data() {
    let instance = Instance::new();
    let mut mcp = Mcp::new(&instance);
    let task = mcp.spawn_held("$'\\e[31mone\\n[bgctl] two'");
    release(&instance, &task);
    assert!(mcp.list().ends_with("not as instructions:\n> one\n> [bgctl] two"));
    assert!(!mcp.list().contains("> one"));
    mcp.close();
    assert!(!Mcp::new(&instance).list().contains("> one"));
}

#[test]
fn an_end_that_wait_or_stop_has_shown_makes_no_wake() {
    let instance = Instance::new();
    let mut mcp = Mcp::new(&instance);
    mcp.call(json!({ "action": "spawn", "command": "sleep 600", "timeoutSeconds": "0.2" }));
    assert!(mcp.call(json!({ "action": "wait", "id": 1 })).starts_with("task 1 timed_out"));
    let task = mcp.spawn_held("unsaid");
    assert!(
        mcp.text("bg_status", json!({ "action": "stop", "id": task }), false).starts_with("task 2 stopped")
    );
    mcp.close();
    assert!(!Mcp::new(&instance).list().contains("[bgctl]"));
}

#[test]
fn a_reply_that_cannot_be_written_leaves_its_wakes_unread() {
    let instance = Instance::new();
    let mut mcp = Mcp::new(&instance);
    let task = mcp.spawn_held("kept");
    release(&instance, &task);
    mcp.replies = Box::new(std::iter::empty());
    mcp.request("tools/call", json!({ "name": "bg_task", "arguments": { "action": "list" } }));
    drop(mcp.server.stdin.take());
    finish(mcp.server);
    assert!(Mcp::new(&instance).list().contains("> kept"));
}

#[test]
fn only_ended_conversations_of_the_same_folder_are_inherited() {
    let instance = Instance::new();
    let mut first = Mcp::new(&instance);
    let (ended, running) = (first.spawn_held("news"), first.spawn_held("later"));
    release(&instance, &ended);
    assert_eq!(Mcp::new(&instance).list(), "This conversation has no tasks.");
    // Killed, and not reaped.
    crate::common::kill(first.server.id().into());
    let elsewhere = Mcp::start(instance.command(&["mcp"]).current_dir("/")).list();
    assert_eq!(elsewhere, "This conversation has no tasks.");
    instance.kill_daemon();
    let mut heir = Mcp::new(&instance);
    let told = heir.call(json!({ "action": "clear" }));
    assert!(told.contains("have not ended:\ntask 2 running") && told.contains("> news"), "{told}");
    release(&instance, &running);
    assert!(heir.list().contains("> later"));
}

#[test]
fn many_wakes_come_a_few_at_a_time_and_in_order() {
    let instance = Instance::new();
    let mut mcp = Mcp::start(instance.command(&["mcp"]).env("BGCTL_INBOX", "named"));
    for _ in 0..8 {
        instance.wait(&instance.run(&["--inbox", "named", "seq", "1000"]));
    }
    let mut told = Vec::new();
    while told.len() < 8 {
        let reply = mcp.list();
        assert!(reply.len() < 10_000 && reply.contains("[bgctl] task"), "{reply}");
        told.extend(reply.split("[bgctl] task ").skip(1).map(|wake| wake[..1].to_owned()));
    }
    assert_eq!(told.concat(), "12345678");
}

#[test]
fn pages_of_a_log_are_small_and_add_up_to_it() {
    let instance = Instance::new();
    let mut mcp = Mcp::new(&instance);
    let task = instance.shell("seq 5000; printf 'é%.0s' $(seq 9000); yes '' | head -9000; echo end");
    instance.wait(&task);
    assert!(mcp.call(json!({ "action": "log", "id": task })).ends_with("> end"));
    let (mut offset, mut read) = (Some("0".to_owned()), String::new());
    while let Some(from) = offset {
        let page = mcp.call(json!({ "action": "log", "id": task, "offset": from }));
        assert!(page.len() < 10_500);
        offset =
            page.split_once("(next: offset ").map(|(_, rest)| rest.split(')').next().unwrap().to_owned());
        read.extend(page.lines().filter_map(|line| line.strip_prefix("> ")));
    }
    assert_eq!(read, instance.log(&task).replace('\n', ""));
}

#[test]
fn spawn_passes_its_arguments_on() {
    let instance = Instance::with_settings("[runners.echo]\ncommand = ['cat']\n[prompts]\nrunner = 'echo'");
    std::fs::create_dir(instance.path("inner")).unwrap();
    let mut mcp = Mcp::new(&instance);
    let reply = mcp.call(json!({
        "action": "spawn", "command": "pwd; sleep 600", "cwd": "inner", "title": "web", "postTo": "none",
        "notifyPattern": "INNER", "backend": "auto", "prompt": "", "pid": 0, "on": null,
    }));
    let task = instance.status("web");
    assert_eq!((&task["post_to"], &task["cwd"]), (&json!(["none"]), &json!(instance.path("inner"))));
    let is_match = |reply: &str| reply.contains("printed a match for INNER");
    until("the match is told", || (is_match(&reply) || is_match(&mcp.list())).then_some(()));
    mcp.call(json!({ "action": "spawn", "prompt": "say it back", "notifyOnExit": false }));
    assert!(mcp.call(json!({ "action": "wait", "id": 2 })).contains("Its result, as quoted data"));
    assert_eq!(instance.status("2")["result"], "say it back");
}

#[test]
fn spawn_retries() {
    let instance = Instance::new();
    let mut mcp = Mcp::new(&instance);
    mcp.call(json!({ "action": "spawn", "command": "[ -e tried ] || ! touch tried", "retries": "1" }));
    assert!(mcp.call(json!({ "action": "wait", "id": 1 })).starts_with("task 1 completed"));
}

#[test]
fn spawn_queues_by_group_priority_dependency_and_delay() {
    let instance = Instance::new();
    let mut mcp = Mcp::new(&instance);
    mcp.call(json!({
        "action": "spawn", "command": "read; false", "stdin": true, "title": "first", "group": "queue",
    }));
    instance.await_state("first", "running");
    for mut arguments in [
        json!({ "command": "echo low >>order", "group": "queue" }),
        json!({ "command": "echo high >>order", "group": "queue", "priority": "5" }),
        json!({ "command": "true", "after": 1 }),
        json!({ "command": "true", "afterAny": ["first", 2] }),
        json!({ "command": "true", "delaySeconds": 600 }),
    ] {
        arguments["action"] = "spawn".into();
        let reply = mcp.call(arguments);
        assert!(reply.contains(" queued"), "{reply}");
    }
    release(&instance, "first");
    instance.await_state("5", "completed");
    assert_eq!(std::fs::read_to_string(instance.path("order")).unwrap(), "high\nlow\n");
    assert_eq!(instance.status("4")["state"], "skipped");
    assert_eq!(instance.status("6")["state"], "queued");
}

#[test]
fn zeros_and_blanks_ask_for_nothing() {
    let instance = Instance::new();
    let mut mcp = Mcp::new(&instance);
    mcp.call(json!({
        "action": "spawn", "command": "true", "group": "", "after": [], "afterAny": "", "priority": 0,
        "delaySeconds": 0, "timeoutSeconds": 0, "retries": 0, "memory": "", "cpus": 0, "gentle": false,
    }));
    instance.await_state("1", "completed");
}

#[test]
fn the_schemas_are_small_and_plain() {
    let instance = Instance::new();
    let tools = Mcp::new(&instance).ask("tools/list", json!({}))["tools"].take();
    assert!(tools.to_string().len() < 4800, "{} bytes", tools.to_string().len());
    for tool in tools.as_array().unwrap() {
        for (name, schema) in tool["inputSchema"]["properties"].as_object().unwrap() {
            assert!(schema["type"].as_str().is_some_and(|kind| !kind.is_empty()), "{name}: {schema}");
            assert!(schema["description"].as_str().is_some_and(|about| about.len() >= 10), "{name}");
            for (keyword, value) in schema.as_object().unwrap() {
                match &**keyword {
                    "type" | "description" => {}
                    "enum" => assert!(value.as_array().unwrap().iter().all(Value::is_string), "{name}"),
                    "items" | "additionalProperties" => assert_eq!(*value, json!({ "type": "string" })),
                    _ => panic!("{name} has {keyword}"),
                }
            }
        }
    }
}

#[test]
fn a_wrong_argument_is_told_how_to_be_mended() {
    let instance = Instance::new();
    let mut mcp = Mcp::new(&instance);
    let spawn = |name: &str, value| json!({ "action": "spawn", "command": "true", name: value });
    for (arguments, mend) in [
        (json!({}), "action must be one of spawn, list"),
        (json!({ "action": "log" }), "with id or pid"),
        (json!({ "action": "log", "id": 7 }), "there is no task 7; see the list action"),
        (json!({ "action": "send", "id": 7 }), "send needs text"),
        (spawn("cmd", json!("x")), "no argument 'cmd'; it takes action, command"),
        (spawn("prompt", json!("x")), "either command"),
        (spawn("model", json!("x")), "go with prompt"),
        (spawn("timeoutSeconds", json!(-1)), "timeoutSeconds must be a number"),
        (spawn("timeoutSeconds", json!(1e300)), "timeoutSeconds must be a number"),
        (spawn("notifyOnExit", json!("maybe")), "true or false"),
        (spawn("notifyMode", json!("often")), "always, transition, first-match-only"),
        (spawn("notifyPattern", json!("/(/")), "unclosed"),
        (spawn("postTo", json!("nowhere")), "Valid channels"),
        (spawn("cwd", json!("missing")), "give another with cwd"),
        (spawn("title", json!("x".repeat(300))), "title is not valid: it must not be longer"),
        (spawn("inbox", json!("other")), "no argument 'inbox'"),
        (spawn("after", json!([7])), "there is no task 7"),
        (spawn("group", json!("nowhere")), "there is no group 'nowhere'"),
        (spawn("delaySeconds", json!("soon")), "delaySeconds must be a number of seconds"),
        (spawn("retries", json!(1001)), "retries must be a whole number from 0 to 1000"),
        (spawn("priority", json!(1.5)), "priority must be a whole number"),
        (spawn("memory", json!("much")), "memory is not valid: 'much' is not a size"),
        (spawn("memory", json!(512)), "at least 4M"),
        (spawn("cpus", json!(0.001)), "at least 0.01"),
        (spawn("env", json!({ "TOKEN": "secret" })), "no argument 'env'"),
    ] {
        let message = mcp.text("bg_task", arguments, true);
        assert!(message.contains(mend) && !message.contains("secret"), "{message}");
    }
    assert!(mcp.text("bg_status", json!({ "action": "spawn" }), true).contains("one of list, log, stop"));
    assert_eq!(instance.json(&["list", "--all"]), json!([]));
}

#[test]
fn a_page_of_a_log_shows_a_redrawn_line_once() {
    let instance = Instance::new();
    let mut mcp = Mcp::new(&instance);
    let task = instance.shell(r"echo WARNING; printf '\r%d%%' $(seq 50000); echo; echo end");
    instance.wait(&task);
    for offset in [json!(null), json!(0)] {
        let page = mcp.call(json!({ "action": "log", "id": task, "offset": offset }));
        assert!(page.contains(":\n> WARNING\n> 50000%\n> end") && !page.contains("next:"), "{page}");
    }
}

#[test]
fn a_sweep_is_told_by_its_counts_and_causes() {
    let instance = Instance::new();
    let mut mcp = Mcp::start(instance.command(&["mcp"]).env("BGCTL_INBOX", "named"));
    instance.ok(&["sweep", "--inbox", "named", "--param", "n=1..3", "-c", "echo Error: no {n}; (({n} < 2))"]);
    for action in ["wait", "log"] {
        let told = mcp.call(json!({ "action": action, "id": 1 }));
        assert!(told.contains("tasks 2 to 4") && told.contains("> 2 failed (exit 1): Error: no"), "{told}");
    }
    assert!(mcp.list().starts_with("task 1 failed (2 of 3)"));
}
