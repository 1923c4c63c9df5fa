//! Codex CLI.

use std::process::Command;

use serde_json::Value;

use super::{Dialect, Event, list, option, string, sum, words};
use crate::drivers::prompt::server;

pub const DIALECT: Dialect = Dialect {
    // It passes any word on to the API.
    efforts: server::EFFORTS,
    headless: &["exec", "--json", "--skip-git-repo-check"],
    finish,
    read,
    overhear: |_| None,
};

fn finish(command: &mut Command, effort: Option<&str>, conversation: Option<&str>) {
    let setting = effort.map(|effort| format!("model_reasoning_effort={effort}"));
    // `resume` itself lacks options such as --sandbox, so all of them come before it.
    command.args(option("-c", setting.as_deref())).args(option("resume", conversation)).arg("-");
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
