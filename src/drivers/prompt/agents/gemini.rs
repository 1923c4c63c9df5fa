//! Gemini CLI.

use serde_json::Value;

use super::{Dialect, Efforts, Event, option, string, sum};

pub const DIALECT: Dialect = Dialect {
    efforts: Efforts::None,
    headless: &["--output-format", "stream-json"],
    finish: |command, _, conversation| _ = command.args(option("--resume", conversation)),
    read,
    overhear: |_| None,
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
        "error" if line["severity"] == "warning" => vec![Event::Note(string(&line["message"]))],
        "error" => vec![Event::Failed(string(&line["message"]))],
        "result" => {
            let tokens = Event::Tokens(sum([&stats["input_tokens"]]), sum([&stats["output_tokens"]]));
            let verdict = match error["message"].as_str() {
                _ if line["status"] == "success" => Some(Event::Done),
                message => message.map(|message| Event::Failed(message.into())),
            };
            verdict.into_iter().chain([tokens]).collect()
        }
        _ => vec![],
    }
}
