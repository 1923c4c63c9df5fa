//! Claude Code.

use jiff::Timestamp;
use serde_json::Value;

use super::dialect::{Dialect, Efforts, Event, list, options, string, sum, words};
use super::profile::{
    AgentProfile, Content, File, HOOK_SECONDS, HookEvent, Integration, Recognition, Subagents, Variable,
    Variables, Waking, permission_denial,
};

/// About the longest timer that JavaScript has: 23 days.
const LISTENER_SECONDS: u64 = 2_000_000;

pub const PROFILE: AgentProfile = AgentProfile {
    name: "claude",
    process: Recognition::PidInVariable("CLAUDE_PID"),
    variables: Variables {
        session: &["CLAUDE_CODE_SESSION_ID"],
        marker: None,
        project: Some("CLAUDE_PROJECT_DIR"),
        others: &[
            "CLAUDECODE",
            "CLAUDE_PID",
            "CLAUDE_EFFORT",
            "CLAUDE_ENV_FILE",
            "CLAUDE_CODE_SESSION_ATTENDED",
            "CLAUDE_CODE_CHILD_SESSION",
            "CLAUDE_CODE_CHILD_NOTES_DIR",
            "CLAUDE_CODE_ENTRYPOINT",
            "CLAUDE_CODE_EXECPATH",
            "CLAUDE_CODE_LAUNCHED_BY_SESSION_IDS",
            "CLAUDE_CODE_MESSAGING_SOCKET",
            "CLAUDE_CODE_MESSAGING_TOKEN",
            "CLAUDE_CODE_SSE_PORT",
        ],
    },
    shell_tool: "Bash",
    background_flag: Some("run_in_background"),
    subagents: Subagents::InHook,
    integration: Integration::Hooks {
        hooks: &[
            HookEvent::Start.called("SessionStart", Some(HOOK_SECONDS)),
            HookEvent::Prompt.called("UserPromptSubmit", Some(HOOK_SECONDS)),
            HookEvent::BeforeTool
                .called("PreToolUse", Some(HOOK_SECONDS))
                .matching("Bash|mcp__bgctl__bg_task|mcp__bgctl__bg_status"),
            HookEvent::AfterTool.called("PostToolUse", Some(HOOK_SECONDS)),
            HookEvent::Stop.called("Stop", Some(LISTENER_SECONDS)),
            // It allows less than our timeout at a session's end.
            HookEvent::End.called("SessionEnd", None),
            // A new conversation is not to start talking before its user has.
            HookEvent::Idle.called("SessionStart", Some(LISTENER_SECONDS)).matching("resume"),
        ],
        waking: Waking::Rewake { stays },
        denial: permission_denial,
    },
    files: &[
        File {
            variable: "CLAUDE_CONFIG_DIR",
            folder: "",
            path: ".claude.json",
            // Otherwise the model has to search for the tools before it can call them.
            content: Content::Server(|server| server["alwaysLoad"] = true.into()),
        },
        File {
            variable: "CLAUDE_CONFIG_DIR",
            folder: ".claude",
            path: "settings.json",
            content: Content::Hooks,
        },
    ],
    advice: "It takes effect when the agent next starts.",
    dialect: Dialect {
        efforts: Efforts::OneOf(&["low", "medium", "high", "xhigh", "max"]),
        effort_variable: Some("CLAUDE_CODE_EFFORT_LEVEL"),
        headless: &["-p", "--output-format", "stream-json", "--verbose"],
        last_arguments: |effort, resumed| options(&[("--effort", effort), ("--resume", resumed)]),
        read,
        overhear: |_| None,
    },
};

/// One that ends after one answer waits even for its background hooks.
fn stays(words: &[&str], variable: Variable) -> bool {
    let takes_more_prompts = words.contains(&"--input-format=stream-json")
        || words.windows(2).any(|pair| pair == ["--input-format", "stream-json"]);
    let is_headless = variable("CLAUDE_CODE_ENTRYPOINT").is_some_and(|entry| entry.starts_with("sdk"));
    takes_more_prompts || !(is_headless || words.contains(&"-p") || words.contains(&"--print"))
}

fn read(line: &Value) -> Vec<Event> {
    let mut events = vec![Event::Conversation(string(&line["session_id"]))];
    let (blocks, limit) = (list(&line["message"]["content"]).iter(), &line["rate_limit_info"]);
    match line["type"].as_str().unwrap_or_default() {
        "system" if line["subtype"] == "init" => events.push(Event::Model(string(&line["model"]))),
        "system" if line["subtype"] == "api_retry" => {
            events.push(Event::Note(format!("retrying after an error: {}", string(&line["error"]))));
        }
        // An error comes as a message first, and then as the result.
        "assistant" if line["error"].is_string() => {}
        "assistant" | "user" => events.extend(blocks.filter_map(|block| match block["type"].as_str()? {
            "text" if line["type"] == "assistant" => Some(Event::Message(string(&block["text"]))),
            "tool_use" => Some(Event::call(&block["id"], &string(&block["name"]), &block["input"])),
            "tool_result" => Some(Event::Output(words(&block["content"]))),
            _ => None,
        })),
        // It goes on with paid usage, or waiting would not help.
        "rate_limit_event" if limit["isUsingOverage"] == true || limit["errorCode"] == "credits_required" => {
        }
        "rate_limit_event" if limit["status"] == "rejected" => {
            let reset = limit["resetsAt"].as_i64().and_then(|seconds| Timestamp::from_second(seconds).ok());
            events.extend(reset.map(Event::Reset));
        }
        "result" => events.extend(result(line)),
        _ => {}
    }
    events
}

fn result(line: &Value) -> Vec<Event> {
    let mut events = Vec::new();
    for denial in list(&line["permission_denials"]) {
        events.push(Event::call(
            &denial["tool_use_id"],
            &string(&denial["tool_name"]),
            &denial["tool_input"],
        ));
        events.push(Event::Denied(string(&denial["tool_use_id"])));
    }
    // `usage` leaves out subagents and earlier runs, which `modelUsage` counts.
    let usage = &line["usage"];
    let input =
        ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"].map(|key| &usage[key]);
    let models = || line["modelUsage"].as_object().into_iter().flat_map(|models| models.values());
    let total = |keys: &[&str]| sum(models().flat_map(|model| keys.iter().map(|key| &model[key])));
    events.push(Event::Tokens(sum(input), sum([&usage["output_tokens"]])));
    events.push(Event::TotalTokens(
        total(&["inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens"]),
        total(&["outputTokens"]),
    ));
    events.extend(line["total_cost_usd"].as_f64().map(Event::TotalCost));

    let subtype = string(&line["subtype"]);
    if line["is_error"] == true || subtype.starts_with("error") {
        let errors: Vec<_> = list(&line["errors"]).iter().map(string).collect();
        let reasons = [string(&line["result"]), errors.join("; "), subtype];
        events.push(Event::Failed(reasons.into_iter().find(|reason| !reason.is_empty()).unwrap_or_default()));
    } else {
        events.extend([Event::Message(string(&line["result"])), Event::Done]);
    }
    events
}
