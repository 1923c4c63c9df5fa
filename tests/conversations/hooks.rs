//! This test program stands in for the agent's process.

use std::io::Write;
use std::process::{Child, Command, Stdio};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::common::{Instance, finish, lines_of, piped, signal, succeeded, until};
use crate::{Mcp, release};

fn start(command: &mut Command, input: &str) -> Child {
    let child = piped(command.stdin(Stdio::piped()));
    // A hook may be done before it has read anything.
    let _ = child.stdin.as_ref().unwrap().write_all(format!("{input}\n").as_bytes());
    child
}

/// `words` are the agent, the event and the session.
fn start_hook(instance: &Instance, words: &str, mut input: Value) -> Child {
    let [agent, event, session] = words.split(' ').collect::<Vec<_>>()[..] else { panic!("{words}") };
    (input["session_id"], input["cwd"]) = (session.into(), json!(instance.folder.path()));
    let mut child = start(&mut instance.command(&["agent", "hook", agent, event]), &input.to_string());
    child.stdin.take_if(|_| agent != "pi");
    child
}

fn hook_with(instance: &Instance, words: &str, input: Value) -> String {
    let mut child = start_hook(instance, words, input);
    drop(child.stdin.take());
    let output = finish(child);
    assert_eq!(output.stderr, b"");
    succeeded(output)
}

fn hook(instance: &Instance, words: &str) -> String {
    hook_with(instance, words, json!({}))
}

fn held_task(instance: &Instance, inbox: &str) -> String {
    instance.run(&["--inbox", inbox, "--stdin", "-c", "read; echo news"])
}

fn ended_task(instance: &Instance, inbox: &str) {
    release(instance, &held_task(instance, inbox));
}

fn shell_call(command: &str) -> Value {
    json!({ "tool_name": "Bash", "tool_input": { "command": command } })
}

#[test]
fn idle_hooks_say_nothing_and_make_no_state() {
    let instance = Instance::new();
    for agent in ["claude", "codex", "gemini", "opencode", "pi", "newer"] {
        for event in ["start", "prompt", "before-tool", "after-tool", "stop", "idle", "end", "newer"] {
            assert_eq!(hook_with(&instance, &format!("{agent} {event} a"), shell_call("ls")), "");
        }
    }
    assert!(!instance.home.exists());
}

#[test]
fn a_wake_goes_once_to_its_own_conversation_and_not_to_a_subagent() {
    let instance = Instance::new();
    ended_task(&instance, "claude:a");
    assert_eq!(hook(&instance, "claude start a"), "");
    assert_eq!(hook(&instance, "claude prompt b"), "");
    assert_eq!(hook_with(&instance, "claude after-tool a", json!({ "agent_id": "sub" })), "");
    instance.ok(&["daemon", "stop"]);
    let reply: Value = serde_json::from_str(&hook(&instance, "claude prompt a")).unwrap();
    assert_eq!(reply["hookSpecificOutput"]["hookEventName"], "UserPromptSubmit");
    assert!(reply["hookSpecificOutput"]["additionalContext"].as_str().unwrap().ends_with("\n> news"));
    assert_eq!(hook(&instance, "claude prompt a"), "");
}

#[test]
fn a_new_conversation_inherits_from_its_own_agent_and_a_known_one_does_not() {
    let instance = Instance::new();
    ended_task(&instance, "gemini:a");
    held_task(&instance, "gemini:a");
    for words in ["gemini start known", "gemini start a", "gemini end a"] {
        hook(&instance, words);
    }
    assert_eq!(hook(&instance, "gemini prompt known") + &hook(&instance, "codex prompt other"), "");
    assert!(hook(&instance, "gemini start new").contains("task 2 running"));
    assert!(
        hook(&instance, "gemini stop new").starts_with(r#"{"decision":"block","reason":"[bgctl] task 1"#)
    );
    assert_eq!(hook(&instance, "gemini stop new") + &hook(&instance, "gemini prompt a"), "");
}

#[test]
fn hooks_inside_a_task_leave_the_callers_inbox_alone() {
    let instance = Instance::new();
    ended_task(&instance, "callers");
    let mut command = instance.command(&["agent", "hook", "codex", "prompt"]);
    let mut run = |task: &str| {
        let mut child =
            start(command.env("BGCTL_INBOX", "callers").env("BGCTL_TASK_ID", task), r#"{"session_id":"a"}"#);
        drop(child.stdin.take());
        succeeded(finish(child))
    };
    assert_eq!(run("9"), "");
    assert!(run("").contains("> news"));
}

#[test]
fn commands_in_an_agents_shell_use_its_inbox_but_its_tasks_do_not() {
    let instance = Instance::new();
    let in_shell =
        |words: &[&str]| succeeded(finish(piped(instance.command(words).env("CODEX_THREAD_ID", "t"))));
    in_shell(&["run", "bgctl", "run", "true"]);
    in_shell(&["wait", "1"]);
    assert_eq!(
        [instance.status("1")["inbox"].take(), instance.status("2")["inbox"].take()],
        ["codex:t", "default"]
    );
    assert_eq!(in_shell(&["wakes"]), "");
}

#[test]
fn a_servers_stale_session_id_gives_way_to_the_hooks() {
    let instance = Instance::new();
    let mut mcp =
        Mcp::start(instance.command(&["mcp", "--agent", "claude"]).env("CLAUDE_CODE_SESSION_ID", "stale"));
    let first = mcp.spawn_held("one");
    hook_with(&instance, "claude after-tool fresh", json!({ "tool_name": "mcp__bgctl__bg_task" }));
    for task in [first, mcp.spawn_held("two")] {
        assert_eq!(instance.status(&task)["inbox"], "claude:fresh");
    }
}

#[test]
fn one_listener_stays_and_wakes_claude_through_a_daemon_kill() {
    let instance = Instance::new();
    let task = held_task(&instance, "claude:a");
    let mut listeners = vec![
        start_hook(&instance, "claude stop a", json!({})),
        start_hook(&instance, "claude stop a", json!({})),
    ];
    let has_left = |listener: &mut Child| listener.try_wait().unwrap().is_some();
    let dismissed = until("one listener has left", || listeners.iter_mut().position(has_left));
    assert_eq!(succeeded(finish(listeners.remove(dismissed))), "");
    instance.kill_daemon();
    release(&instance, &task);
    let woken = finish(listeners.remove(0));
    assert_eq!(woken.status.code(), Some(2));
    assert!(woken.stderr.ends_with(b"\n> news"));
    assert_eq!(hook(&instance, "claude stop a"), "");
}

#[test]
fn a_claude_that_answers_once_is_not_kept_waiting() {
    let instance = Instance::new();
    held_task(&instance, "claude:a");
    let mut command = instance.command(&["agent", "hook", "claude", "stop"]);
    let mut child = start(command.env("CLAUDE_CODE_ENTRYPOINT", "sdk-cli"), r#"{"session_id":"a"}"#);
    drop(child.stdin.take());
    assert_eq!(succeeded(finish(child)), "");
}

#[test]
fn a_plugins_wake_stays_unread_until_it_is_confirmed() {
    let instance = Instance::new();
    ended_task(&instance, "pi:a");
    assert!(hook(&instance, "pi idle a").contains("> news"));
    let mut listener = start_hook(&instance, "pi idle a", json!({}));
    assert!(lines_of(&mut listener).next().unwrap().contains("> news"));
    listener.stdin.take().unwrap().write_all(b"\n").unwrap();
    finish(listener);
    assert_eq!(hook(&instance, "pi prompt a"), "");
}

#[test]
fn a_failing_hook_is_silent_and_shows_in_doctor_until_it_works() {
    let instance = Instance::new();
    let finding = || {
        let checks: Vec<Value> =
            serde_json::from_slice(&instance.output(&["doctor", "--json"]).stdout).unwrap();
        checks.iter().find(|check| check["name"] == "claude hooks").map(|check| check["finding"].to_string())
    };
    let garbled = instance.output_with_input(&["agent", "hook", "claude", "stop"], b"\xff secret");
    assert_eq!((garbled.status.code(), garbled.stdout, garbled.stderr), (Some(0), vec![], vec![]));
    assert!(finding().is_some_and(|finding| finding.contains("not JSON") && !finding.contains("secret")));
    until("a hook that works has cleared it", || {
        (hook(&instance, "claude stop a").is_empty() && finding().is_none()).then_some(())
    });

    ended_task(&instance, "claude:a");
    let daemon = instance.daemon_pid();
    signal(daemon, Signal::STOP);
    let said = hook(&instance, "claude prompt a");
    signal(daemon, Signal::CONT);
    assert_eq!(said, "");
    assert!(finding().unwrap().contains("no answer"));
    assert!(instance.ok(&["wakes", "--wait", "--inbox", "claude:a"]).contains("> news"));
}

#[test]
fn a_monitor_is_refused_with_the_call_to_make_and_never_approved() {
    let instance = Instance::new();
    let line = "tail -f \"$HOME/a log\"";
    for agent in ["claude", "codex"] {
        let reply: Value =
            serde_json::from_str(&hook_with(&instance, &format!("{agent} before-tool a"), shell_call(line)))
                .unwrap();
        assert_eq!(reply["hookSpecificOutput"]["permissionDecision"], "deny");
        let (_, call) = reply["hookSpecificOutput"]["permissionDecisionReason"]
            .as_str()
            .unwrap()
            .split_once(" with ")
            .unwrap();
        assert_eq!(
            call.parse::<Value>().unwrap(),
            json!({ "action": "spawn", "command": line, "notifyOnOutput": true })
        );
    }
    assert!(hook_with(&instance, "pi before-tool a", shell_call(line)).contains("Not run"));
    let mut background = shell_call(line);
    background["tool_input"]["run_in_background"] = true.into();
    assert_eq!(hook_with(&instance, "claude before-tool a", background), "");
    instance.write_settings("[agents]\ndivert = false");
    assert_eq!(hook_with(&instance, "claude before-tool a", shell_call(line)), "");
}

#[test]
fn a_line_that_is_rewritten_for_pi_reaches_its_task_as_it_was() {
    let instance = Instance::new();
    let line = "until [ -e 'it'\\''s $(here)' ]; do\n  sleep 1 # \"`x`\"\ndone";
    let mut call = shell_call(line);
    call["is_plain_shell"] = true.into();
    let reply: Value = serde_json::from_str(&hook_with(&instance, "pi before-tool a", call)).unwrap();
    let said =
        succeeded(finish(piped(instance.program("bash").args(["-c", reply["command"].as_str().unwrap()]))));
    assert!(said.contains("background task 1."));
    assert_eq!(instance.status("1")["command"], line);
}
