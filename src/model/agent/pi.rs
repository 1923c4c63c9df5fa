//! pi.

use serde_json::Value;

use super::dialect::{Dialect, Efforts, Event, options, string, sum, words};
use super::profile::{AgentProfile, Content, File, Integration, Recognition, Subagents, Variables};

pub const PROFILE: AgentProfile = AgentProfile {
    name: "pi",
    process: Recognition::ByName(|name| name == "pi"),
    variables: Variables {
        session: &["PI_SESSION_ID"],
        marker: None,
        project: None,
        others: &["PI_CODING_AGENT", "PI_SESSION_FILE", "PI_PROVIDER", "PI_MODEL", "PI_REASONING_LEVEL"],
    },
    shell_tool: "bash",
    background_flag: None,
    subagents: Subagents::Unmarked,
    integration: Integration::Plugin,
    files: &[File {
        variable: "PI_CODING_AGENT_DIR",
        folder: ".pi/agent",
        path: "extensions/bgctl.ts",
        content: Content::Adapter { kind: "extension", script: include_str!("../../agents/adapters/pi.ts") },
    }],
    advice: "It takes effect when pi next starts, or after /reload.",
    dialect: Dialect {
        efforts: Efforts::OneOf(&["off", "minimal", "low", "medium", "high", "xhigh", "max"]),
        effort_variable: None,
        headless: &["--mode", "json"],
        last_arguments: |effort, resumed| options(&[("--thinking", effort), ("--session", resumed)]),
        read,
        overhear: |_| None,
    },
};

fn read(line: &Value) -> Vec<Event> {
    match line["type"].as_str().unwrap_or_default() {
        "session" => vec![Event::Conversation(string(&line["id"]))],
        "tool_execution_start" => {
            vec![Event::call(&line["toolCallId"], &string(&line["toolName"]), &line["args"])]
        }
        "tool_execution_end" => vec![Event::Output(words(&line["result"]["content"]))],
        "message_end" if line["message"]["role"] == "assistant" => message(&line["message"]),
        _ => vec![],
    }
}

fn message(message: &Value) -> Vec<Event> {
    let usage = &message["usage"];
    let mut events = vec![
        Event::Model(string(&message["model"])),
        // It lowers an effort that the model lacks.
        Event::Effort(string(&message["thinkingLevel"])),
        Event::Tokens(
            sum(["input", "cacheRead", "cacheWrite"].map(|key| &usage[key])),
            sum([&usage["output"]]),
        ),
        Event::Message(words(&message["content"])),
    ];
    events.extend(usage["cost"]["total"].as_f64().map(Event::Cost));
    events.extend(match message["stopReason"].as_str() {
        Some("toolUse") => None,
        Some("length") => Some(Event::CutOff),
        // It exits 0 all the same.
        Some(stop @ ("error" | "aborted")) => {
            Some(Event::Failed(message["errorMessage"].as_str().unwrap_or(stop).into()))
        }
        _ => Some(Event::Done),
    });
    events
}
