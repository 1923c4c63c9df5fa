//! Gemini CLI.

use serde_json::{Value, json};

use super::dialect::{Dialect, Efforts, Event, options, string, sum};
use super::profile::{
    AgentProfile, Content, File, HOOK_SECONDS, HookEvent, Integration, Recognition, Subagents, Variables,
    Waking,
};

const HOOK_MILLIS: Option<u64> = Some(HOOK_SECONDS * 1000);
/// After these it reports success.
const ABORTS: [&str; 2] = ["Loop detected", "Maximum session turns exceeded"];
/// Then too it reports success, and gives no other sign.
const NO_ANSWER: &str =
    "gemini ended without an answer, as it does when its context is full or a hook stops it";

pub const PROFILE: AgentProfile = AgentProfile {
    name: "gemini",
    process: Recognition::ByName(|name| name.starts_with("node") || name == "MainThread"),
    variables: Variables {
        session: &[],
        marker: Some("GEMINI_CLI"),
        project: None,
        others: &["GEMINI_CLI_IN_SHELL", "GEMINI_SESSION_ID"],
    },
    shell_tool: "run_shell_command",
    background_flag: Some("is_background"),
    subagents: Subagents::Unmarked,
    integration: Integration::Hooks {
        hooks: &[
            HookEvent::Start.called("SessionStart", HOOK_MILLIS),
            HookEvent::Prompt.called("BeforeAgent", HOOK_MILLIS),
            HookEvent::BeforeTool.called("BeforeTool", HOOK_MILLIS).matching("run_shell_command"),
            HookEvent::AfterTool.called("AfterTool", HOOK_MILLIS),
            HookEvent::Stop.called("AfterAgent", HOOK_MILLIS),
            HookEvent::End.called("SessionEnd", HOOK_MILLIS),
        ],
        waking: Waking::Never,
        denial: |reason| json!({ "decision": "deny", "reason": reason }),
    },
    files: &[File {
        variable: "GEMINI_CLI_HOME",
        folder: "",
        path: ".gemini/settings.json",
        content: Content::ServerAndHooks,
    }],
    advice: "It takes effect when the agent next starts.",
    dialect: Dialect {
        efforts: Efforts::None,
        effort_variable: None,
        headless: &["--output-format", "stream-json"],
        last_arguments: |_, resumed| options(&[("--resume", resumed)]),
        read,
        overhear: |_| None,
    },
};

fn read(line: &Value) -> Vec<Event> {
    let (error, stats) = (&line["error"], &line["stats"]);
    match line["type"].as_str().unwrap_or_default() {
        "init" => {
            vec![Event::Conversation(string(&line["session_id"])), Event::Model(string(&line["model"]))]
        }
        "message" if line["role"] == "assistant" => vec![Event::Fragment(string(&line["content"]))],
        "tool_use" => vec![Event::call(&line["tool_id"], &string(&line["tool_name"]), &line["parameters"])],
        // Headless, it does not offer the tools that would need a person's approval.
        "tool_result" if error["type"] == "tool_not_registered" || error["type"] == "policy_violation" => {
            vec![Event::Denied(string(&line["tool_id"]))]
        }
        "tool_result" => vec![Event::Output(string(&line["output"]))],
        "error" if ABORTS.iter().any(|start| string(&line["message"]).starts_with(start)) => {
            vec![Event::Aborted(string(&line["message"]))]
        }
        "error" if line["severity"] == "warning" => vec![Event::Note(string(&line["message"]))],
        "error" => vec![Event::Failed(string(&line["message"]))],
        "result" => {
            let tokens = Event::Tokens(sum([&stats["input_tokens"]]), sum([&stats["output_tokens"]]));
            let verdict = match error["message"].as_str() {
                _ if line["status"] == "success" => Some(Event::Stopped(NO_ANSWER)),
                message => message.map(|message| Event::Failed(message.into())),
            };
            verdict.into_iter().chain([tokens]).collect()
        }
        _ => vec![],
    }
}
