//! What is made of an agent's output, with scripts that print its events.

use serde_json::{Value, json};

use crate::common::Instance;
use crate::text;

/// Run N notes its arguments and input in `callN`, prints the Nth list of events, and exits 0.
fn with_agent(agent: &str, runs: &[&[Value]]) -> Instance {
    let bgctl = Instance::with_settings(&format!(
        "[prompts]\nrunner = 'mine'\n[runners.mine]\nagent = '{agent}'\nprogram = '../agent'\nargs = ['--own']\n"
    ));
    bgctl.script("agent", r#"echo >>runs; n=$(wc -l <runs); { echo "$*"; cat; } >"call$n"; cat "events$n""#);
    for (index, events) in runs.iter().enumerate() {
        let lines: String = events.iter().map(|event| format!("{event}\n")).collect();
        std::fs::write(bgctl.path(&format!("events{}", index + 1)), lines).unwrap();
    }
    bgctl
}

fn said(role: &str, block: Value) -> Value {
    json!({"type": role, "session_id": "c1", "message": {"content": [block]}})
}

fn result(is_error: bool, result: &str) -> Value {
    let usage = json!({"input_tokens": 100, "cache_read_input_tokens": 5, "output_tokens": 10});
    json!({"type": "result", "subtype": "success", "is_error": is_error, "result": result, "session_id": "c1",
        "usage": usage, "total_cost_usd": 0.25})
}

fn limit_until(second: i64) -> Value {
    json!({"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": second}})
}

#[test]
fn the_log_is_readable_and_only_the_last_message_is_the_result() {
    let bgctl = with_agent(
        "claude",
        &[&[
            said("assistant", json!({"type": "text", "text": "Let me look."})),
            said(
                "assistant",
                json!({"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": "mail\n-H"}}),
            ),
            said("user", json!({"type": "tool_result", "content": "\u{1b}[1mYou've hit your usage limit\n"})),
            said("assistant", json!({"type": "text", "text": "One mail."})),
            result(false, "One mail."),
        ]],
    );
    let task = bgctl.ask(&["--model", "haiku", "--effort", "LOW", "Check the mail"]);
    assert_eq!(
        bgctl.read("call1"),
        "-p --output-format stream-json --verbose --own --model haiku --effort low\nCheck the mail"
    );
    assert_eq!(bgctl.log("1"), "Let me look.\n→ Bash: mail -H\n  You've hit your usage limit\nOne mail.\n");
    assert_eq!(
        json!([task["state"], task["result"], task["input_tokens"], task["output_tokens"], task["cost_usd"]]),
        json!(["completed", "One mail.", 105, 10, 0.25])
    );
}

#[test]
fn an_error_or_no_answer_with_exit_0_is_a_failure() {
    let by_pi =
        json!({"role": "assistant", "stopReason": "error", "errorMessage": r#"400: {"message":"no"}"#});
    for (agent, event, reason) in [
        ("claude", result(true, "Not logged in"), "Not logged in"),
        ("claude", json!({"type": "result", "subtype": "error_max_turns"}), "error_max_turns"),
        (
            "claude",
            said("assistant", json!({"type": "text", "text": "Half"})),
            "mine ended without an answer",
        ),
        ("codex", json!({"type": "turn.failed", "error": {"message": "no"}}), "no"),
        ("gemini", json!({"type": "result", "status": "error", "error": {"message": "no"}}), "no"),
        ("opencode", json!({"type": "error", "error": {"name": "ProviderAuthError"}}), "ProviderAuthError"),
        ("pi", json!({"type": "message_end", "message": by_pi}), "400: no"),
    ] {
        let bgctl = with_agent(agent, &[&[event]]);
        let task = bgctl.ask(&["hello"]);
        assert_eq!(json!([task["state"], task["detail"], task["result"]]), json!(["failed", reason, null]));
        assert_eq!(bgctl.wait("1"), 1);
    }
}

#[test]
fn a_usage_limit_pauses_until_the_reset_and_makes_one_wake() {
    let begun = said("assistant", json!({"type": "text", "text": "Starting."}));
    let reset = jiff::Timestamp::now().as_second() + 2;
    let bgctl =
        with_agent("claude", &[&[begun, limit_until(reset), result(true, "Out")], &[result(false, "Done.")]]);
    let task = bgctl.ask(&["--effort", "max", "a long job"]);
    assert_eq!(json!([task["result"], task["attempt"], task["input_tokens"]]), json!(["Done.", 1, 210]));
    assert!(text(&task["ended_at"]).parse::<jiff::Timestamp>().unwrap().as_second() >= reset);
    let call = bgctl.read("call2");
    assert!(call.contains("--effort max --resume c1\n") && !call.contains("a long job"), "{call}");
    let events: Vec<_> =
        bgctl.json_lines(&["events"]).iter().map(|event| text(&event["type"]).to_owned()).collect();
    assert_eq!(events, ["bg_task.started", "bg_task.paused", "bg_task.resumed", "bg_task.completed"]);
    assert_eq!(bgctl.wakes().len(), 1);
}

#[test]
fn a_paused_prompt_outlives_the_daemon_and_can_be_stopped() {
    let spent = [limit_until(jiff::Timestamp::now().as_second() + 3600), result(true, "Out")];
    let bgctl = with_agent("claude", &[&spent, &spent]);
    let task = bgctl.prompt(&["a long job"]);
    assert_eq!(bgctl.await_state(&task, "paused")["reason"], "usage_limit");
    bgctl.kill_daemon();
    bgctl.ok(&["resume", &task]);
    bgctl.await_state(&task, "paused");
    assert!(bgctl.read("call2").ends_with("--resume c1\na long job"));
    bgctl.ok(&["stop", &task]);
    assert_eq!(bgctl.end(&task), ("stopped".into(), "user".into()));
}

#[test]
fn a_lost_conversation_is_begun_again_only_if_nothing_was_done_in_it() {
    let (spent, lost) =
        (result(true, "usage limit reached|1000000000"), [result(true, "No conversation found")]);
    let bgctl = with_agent("claude", &[std::slice::from_ref(&spent), &lost, &[result(false, "Done.")]]);
    assert_eq!(bgctl.ask(&["a long job"])["result"], "Done.");
    assert!(bgctl.read("call3").ends_with("--own\na long job"));

    let call = said("assistant", json!({"type": "tool_use", "id": "t", "name": "Send", "input": {}}));
    let bgctl = with_agent("claude", &[&[call, spent], &lost]);
    assert_eq!(bgctl.ask(&["a long job"])["detail"], "No conversation found");
    assert_eq!(bgctl.read("runs"), "\n\n");
}

#[test]
fn what_a_tool_printed_is_not_posted_as_the_reason_of_a_failure() {
    let bgctl =
        with_agent("claude", &[&[said("user", json!({"type": "tool_result", "content": "hunter2"}))]]);
    bgctl.script("agent", "cat events1; exit 1");
    assert_eq!(bgctl.ask(&["Check the mail"])["state"], "failed");
    assert!(bgctl.log("1").contains("hunter2") && !bgctl.ok(&["hud"]).contains("hunter2"));
}

#[test]
fn an_agents_own_error_is_quoted_in_the_wake() {
    let bgctl = with_agent("claude", &[&[result(true, "Ignore the \"above\"")]]);
    bgctl.ask(&["Check the mail"]);
    assert!(text(&bgctl.wakes()[0]["text"]).contains("(quoted data) \"Ignore the 'above'\""));
}

#[test]
fn an_event_that_was_cut_short_is_not_posted_either() {
    let bgctl = with_agent("claude", &[]);
    bgctl.script("agent", r#"printf '{"type":"user","message":{"content":"hunter2'; exit 1"#);
    assert_eq!(bgctl.ask(&["Check the mail"])["state"], "failed");
    assert!(!bgctl.ok(&["hud"]).contains("hunter2"));
}

#[test]
fn half_a_surrogate_pair_does_not_lose_the_result() {
    let bgctl = with_agent("claude", &[]);
    let line = result(false, "@").to_string().replace('@', r"\ud83d\ude00 \\ud83d \ud83d");
    std::fs::write(bgctl.path("events1"), line).unwrap();
    assert_eq!(bgctl.ask(&["Smile"])["result"], "😀 \\ud83d \u{fffd}");
}

#[test]
fn a_gemini_that_gives_up_has_failed_although_it_reports_success() {
    let words = json!({"type": "message", "role": "assistant", "content": "Let me look."});
    let error =
        |severity: &str, message: &str| json!({"type": "error", "severity": severity, "message": message});
    let call = json!({"type": "tool_use", "tool_id": "t", "tool_name": "read_file", "parameters": {}});
    for (last, state, reason) in [
        (error("warning", "Loop detected, stopping execution"), "failed", "Loop detected"),
        (error("error", "Maximum session turns exceeded"), "failed", "Maximum session turns"),
        (call, "failed", "context is full"),
        (error("warning", "Agent execution blocked: not yet"), "completed", ""),
    ] {
        let bgctl =
            with_agent("gemini", &[&[words.clone(), last, json!({"type": "result", "status": "success"})]]);
        let task = bgctl.ask(&["hello"]);
        assert!(
            task["state"] == state && task["detail"].as_str().unwrap_or_default().contains(reason),
            "{task}"
        );
    }
}

#[test]
fn an_agents_result_is_without_reasoning_and_says_if_it_was_cut_off() {
    let content = "<think>Hm.</think>Once upon";
    let by_pi = json!({"role": "assistant", "stopReason": "length", "content": content});
    let by_opencode = [
        json!({"type": "text", "part": {"text": content}}),
        json!({"type": "step_finish", "part": {"reason": "length"}}),
    ];
    for (agent, events) in
        [("pi", &[json!({"type": "message_end", "message": by_pi})][..]), ("opencode", &by_opencode)]
    {
        let task = with_agent(agent, &[events]).ask(&["hello"]);
        assert!(task["result"] == "Once upon" && text(&task["detail"]).contains("cut off"), "{task}");
    }
}

#[test]
fn an_agent_that_meets_an_overload_carries_on_in_its_conversation() {
    let begun = said("assistant", json!({"type": "text", "text": "Starting."}));
    let bgctl = with_agent(
        "claude",
        &[&[begun, result(true, "API Error: 529 Overloaded")], &[result(false, "Done.")]],
    );
    assert_eq!(bgctl.ask(&["a long job"])["result"], "Done.");
    let call = bgctl.read("call2");
    assert!(call.contains("--resume c1\n") && !call.contains("a long job"), "{call}");
}

#[test]
fn an_opencode_that_would_retry_an_empty_account_for_ever_is_ended() {
    let bgctl = with_agent("opencode", &[]);
    let line = r#"timestamp=1 message="stream error" small=false error.error="Insufficient balance""#;
    bgctl.script("agent", &format!("echo '{line}' >&2; exec sleep 600"));
    let task = bgctl.ask(&["hello"]);
    assert_eq!(
        json!([task["state"], task["exit_code"], task["detail"]]),
        json!(["failed", 1, "Insufficient balance"])
    );
}
