//! opencode.

use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::Value;

use super::{Choice, Dialect, Efforts, Event, option, string, sum};
use crate::drivers::prompt::limit;
use crate::error::{Error, Result};

const LONGEST_THROTTLE: Duration = Duration::from_secs(60);

pub const DIALECT: Dialect = Dialect {
    efforts: Efforts::Any,
    headless: &["run", "--format", "json", "--print-logs", "--log-level", "ERROR"],
    finish: |command, effort, conversation| {
        command.args(option("--variant", effort)).args(option("--session", conversation));
    },
    read,
    overhear,
};

/// Each model has its own efforts, and opencode drops any other without a word.
pub fn check_effort(opencode: impl Fn() -> Command, choice: &Choice) -> Result<()> {
    let Some(effort) = &choice.effort else { return Ok(()) };
    let ask = |args: &[&str]| {
        let output = opencode().args(args).stdin(Stdio::null()).output();
        output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default()
    };
    let first_value = |text: &str| serde_json::Deserializer::from_str(text).into_iter::<Value>().next()?.ok();
    let default = || Some(first_value(&ask(&["debug", "config"]))?["model"].as_str()?.to_owned());
    let model = choice.model.clone().or_else(default).ok_or_else(|| {
        Error::failed(format!(
            "runner '{}' takes an effort only for a known model; give --model too",
            choice.name
        ))
    })?;
    let listing = format!("\n{}", ask(&["models", "--verbose"]));
    // The run itself says what is wrong with a model that is not listed.
    let Some(facts) = listing.split_once(&format!("\n{model}\n")).and_then(|(_, rest)| first_value(rest))
    else {
        return Ok(());
    };
    let known: Vec<_> =
        facts["variants"].as_object().into_iter().flatten().map(|(name, _)| &name[..]).collect();
    if known.contains(&&effort[..]) {
        return Ok(());
    }
    let known = if known.is_empty() { "no effort".into() } else { known.join(", ") };
    Err(Error::failed(format!(
        "runner '{}' cannot take effort '{effort}'; {model} takes {known}",
        choice.name
    )))
}

fn read(line: &Value) -> Vec<Event> {
    let mut events = vec![Event::Conversation(string(&line["sessionID"]))];
    let part = &line["part"];
    let (state, tokens) = (&part["state"], &part["tokens"]);
    match line["type"].as_str().unwrap_or_default() {
        "text" => events.push(Event::Message(string(&part["text"]))),
        "tool_use" => {
            let error = string(&state["error"]);
            events.push(Event::call(&part["callID"], &string(&part["tool"]), &state["input"]));
            events.push(match error.contains("this specific tool call") {
                true => Event::Denied(string(&part["callID"])),
                false => Event::Output(string(&state["output"]) + &error),
            });
        }
        "step_finish" => {
            let input = sum([&tokens["input"], &tokens["cache"]["read"], &tokens["cache"]["write"]]);
            events.push(Event::Tokens(input, sum([&tokens["output"], &tokens["reasoning"]])));
            events.extend(part["cost"].as_f64().map(Event::Cost));
            events.extend((part["reason"] != "tool-calls").then_some(Event::Done));
        }
        "error" => {
            let error = &line["error"];
            events.push(Event::Failed(
                error["data"]["message"].as_str().map_or(string(&error["name"]), String::from),
            ));
        }
        _ => {}
    }
    events
}

/// At a usage limit it sleeps, for days if need be, and says so only in its own log.
fn overhear(line: &str) -> Option<Vec<Event>> {
    if !line.starts_with("timestamp=") {
        return None;
    }
    let field = |name: &str| {
        let (_, rest) = line.split_once(&format!(" {name}="))?;
        let quoted = serde_json::Deserializer::from_str(rest).into_iter::<String>().next()?.ok();
        quoted.or(rest.split_whitespace().next().map(String::from))
    };
    // A small request is for a title.
    if field("message")? != "stream error" || field("small")? != "false" {
        return Some(vec![]);
    }
    let error = field("error.error")?;
    // It sleeps or retries for ever even where no reset will come.
    let patience = limit::of(&error, true).map(|kind| match kind {
        limit::Kind::Spent => Duration::ZERO,
        limit::Kind::Throttled => LONGEST_THROTTLE,
    });
    let events = [Event::Conversation(field("session.id").unwrap_or_default()), Event::Failed(error)];
    Some(events.into_iter().chain(patience.map(Event::Waiting)).collect())
}
