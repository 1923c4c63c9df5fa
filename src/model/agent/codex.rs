//! Codex CLI.

use serde_json::{Value, json};

use super::dialect::{Dialect, Event, OPENAI_EFFORTS, list, options, string, sum, words};
use super::profile::{
    AgentProfile, Content, File, HOOK_SECONDS, HookEvent, Integration, Recognition, Subagents, Variables,
    Waking, permission_denial,
};

/// It gives an MCP server only the variables that it is told to.
const SERVER_VARIABLES: [&str; 9] = [
    "BGCTL_BACKEND",
    "BGCTL_HOME",
    "BGCTL_INBOX",
    "BGCTL_TASK_ID",
    "CODEX_HOME",
    "DBUS_SESSION_BUS_ADDRESS",
    "XDG_CONFIG_HOME",
    "XDG_RUNTIME_DIR",
    "XDG_STATE_HOME",
];

pub const PROFILE: AgentProfile = AgentProfile {
    name: "codex",
    process: Recognition::ByName(|name| name.contains("codex")),
    variables: Variables {
        // The first is shared with subagents, and is the one that hooks are told.
        session: &["CODEX_SESSION_ID", "CODEX_THREAD_ID"],
        marker: None,
        project: None,
        others: &["CODEX_TOOL_CALL_ID"],
    },
    shell_tool: "Bash",
    background_flag: None,
    subagents: Subagents::InMetadata { session: "sessionId", thread: "threadId" },
    integration: Integration::Hooks {
        hooks: &[
            HookEvent::Start.called("SessionStart", Some(HOOK_SECONDS)),
            HookEvent::Prompt.called("UserPromptSubmit", Some(HOOK_SECONDS)),
            HookEvent::BeforeTool.called("PreToolUse", Some(HOOK_SECONDS)).matching("Bash"),
            HookEvent::AfterTool.called("PostToolUse", Some(HOOK_SECONDS)),
            HookEvent::Stop.called("Stop", Some(HOOK_SECONDS)),
            // It allows less than our timeout at a session's end.
            HookEvent::End.called("SessionEnd", None),
        ],
        waking: Waking::Queue {
            arguments: |session, message| {
                vec!["queue".into(), format!("--thread={session}"), format!("--message={message}")]
            },
        },
        denial: permission_denial,
    },
    files: &[
        File {
            variable: "CODEX_HOME",
            folder: ".codex",
            path: "config.toml",
            content: Content::ServerInToml(|server| server["env_vars"] = json!(SERVER_VARIABLES)),
        },
        File { variable: "CODEX_HOME", folder: ".codex", path: "hooks.json", content: Content::Hooks },
    ],
    advice: "Start codex and trust the new hooks when it asks; until then it cannot be woken.",
    dialect: Dialect {
        // It passes any word on to the API.
        efforts: OPENAI_EFFORTS,
        effort_variable: None,
        headless: &["exec", "--json", "--skip-git-repo-check"],
        last_arguments,
        read,
        overhear: |_| None,
    },
};

fn last_arguments(effort: Option<&str>, resumed: Option<&str>) -> Vec<String> {
    let setting = effort.map(|effort| format!("model_reasoning_effort={effort}"));
    // `resume` itself lacks options such as --sandbox, so all of them come before it.
    [options(&[("-c", setting.as_deref()), ("resume", resumed)]), vec!["-".into()]].concat()
}

fn read(line: &Value) -> Vec<Event> {
    let (item, usage) = (&line["item"], &line["usage"]);
    match line["type"].as_str().unwrap_or_default() {
        "thread.started" => vec![Event::Conversation(string(&line["thread_id"]))],
        "item.started" => call(item).into_iter().collect(),
        "item.completed" => call(item).into_iter().chain(completed(item)).collect(),
        "turn.completed" => {
            vec![
                Event::TotalTokens(sum([&usage["input_tokens"]]), sum([&usage["output_tokens"]])),
                Event::Done,
            ]
        }
        "error" => vec![Event::Failed(string(&line["message"]))],
        "turn.failed" => vec![Event::Failed(string(&line["error"]["message"]))],
        _ => vec![],
    }
}

fn call(item: &Value) -> Option<Event> {
    let (name, input) = match item["type"].as_str()? {
        "command_execution" => ("shell", item),
        "web_search" => ("search", item),
        "file_change" => ("edit", list(&item["changes"]).first()?),
        "mcp_tool_call" => (item["tool"].as_str()?, &item["arguments"]),
        _ => return None,
    };
    Some(Event::call(&item["id"], name, input))
}

fn completed(item: &Value) -> Option<Event> {
    let error = string(&item["error"]["message"]);
    let denied = Event::Denied(string(&item["id"]));
    Some(match item["type"].as_str()? {
        _ if item["status"] == "declined" || error.contains("approval") => denied,
        // A command that failed with no exit code was never started.
        "command_execution" if item["status"] == "failed" && item["exit_code"].is_null() => denied,
        "command_execution" => Event::Output(string(&item["aggregated_output"])),
        "mcp_tool_call" => Event::Output(words(&item["result"]["content"]) + &error),
        "agent_message" => Event::Message(string(&item["text"])),
        // Good runs have these too.
        "error" => Event::Note(format!("warning: {}", string(&item["message"]))),
        _ => return None,
    })
}
