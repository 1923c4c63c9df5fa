//! pi.

use serde_json::Value;

use super::{Dialect, Efforts, Event, option, string, sum, words};

pub const DIALECT: Dialect = Dialect {
    efforts: Efforts::OneOf(&["off", "minimal", "low", "medium", "high", "xhigh", "max"]),
    headless: &["--mode", "json"],
    finish: |command, effort, conversation| {
        command.args(option("--thinking", effort)).args(option("--session", conversation));
    },
    read,
    overhear: |_| None,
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
        // It exits 0 all the same.
        Some(stop @ ("error" | "aborted")) => {
            Some(Event::Failed(message["errorMessage"].as_str().unwrap_or(stop).into()))
        }
        _ => Some(Event::Done),
    });
    events
}
