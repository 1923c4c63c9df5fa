//! Claude Code.

use std::process::Command;

use jiff::Timestamp;
use serde_json::Value;

use super::{Dialect, Efforts, Event, list, option, string, sum, words};

pub const DIALECT: Dialect = Dialect {
    efforts: Efforts::OneOf(&["low", "medium", "high", "xhigh", "max"]),
    headless: &["-p", "--output-format", "stream-json", "--verbose"],
    finish,
    read,
    overhear: |_| None,
};

fn finish(command: &mut Command, effort: Option<&str>, conversation: Option<&str>) {
    if effort.is_some() {
        // It would win over the option.
        command.env_remove("CLAUDE_CODE_EFFORT_LEVEL");
    }
    command.args(option("--effort", effort)).args(option("--resume", conversation));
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
