//! opencode.

use serde_json::Value;

use super::dialect::{Dialect, Efforts, Event, Query, options, string, sum};
use super::profile::{AgentProfile, Content, File, Integration, Recognition, Subagents, Variables};

pub const PROFILE: AgentProfile = AgentProfile {
    name: "opencode",
    process: Recognition::ByName(|name| name.contains("opencode")),
    variables: Variables {
        // Set by our plugin.
        session: &["OPENCODE_SESSION_ID"],
        marker: None,
        project: None,
        others: &["OPENCODE", "OPENCODE_PID"],
    },
    shell_tool: "bash",
    background_flag: None,
    subagents: Subagents::Unmarked,
    integration: Integration::Plugin,
    files: &[File {
        variable: "XDG_CONFIG_HOME",
        folder: ".config",
        path: "opencode/plugins/bgctl.ts",
        content: Content::Adapter {
            kind: "plugin",
            script: include_str!("../../agents/adapters/opencode.ts"),
        },
    }],
    advice: "It takes effect when the agent next starts.",
    dialect: Dialect {
        efforts: Efforts::PerModel(check_effort),
        effort_variable: None,
        headless: &["run", "--format", "json", "--print-logs", "--log-level", "ERROR"],
        last_arguments: |effort, resumed| options(&[("--variant", effort), ("--session", resumed)]),
        read,
        overhear,
    },
};

/// Each model has its own efforts, and opencode drops any other without a word.
fn check_effort(ask: Query, model: Option<&str>, effort: &str) -> Result<(), String> {
    let first_value = |text: &str| serde_json::Deserializer::from_str(text).into_iter::<Value>().next()?.ok();
    let default = || Some(first_value(&ask(&["debug", "config"]))?["model"].as_str()?.to_owned());
    let model = model
        .map(String::from)
        .or_else(default)
        .ok_or("takes an effort only for a known model; give --model too")?;
    let listing = format!("\n{}", ask(&["models", "--verbose"]));
    // The run itself says what is wrong with a model that is not listed.
    let Some(facts) = listing.split_once(&format!("\n{model}\n")).and_then(|(_, rest)| first_value(rest))
    else {
        return Ok(());
    };
    let known: Vec<_> =
        facts["variants"].as_object().into_iter().flatten().map(|(name, _)| &name[..]).collect();
    if known.contains(&effort) {
        return Ok(());
    }
    let known = if known.is_empty() { "no effort".into() } else { known.join(", ") };
    Err(format!("cannot take effort '{effort}'; {model} takes {known}"))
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
            events.extend(match part["reason"].as_str() {
                Some("tool-calls") => None,
                Some("length") => Some(Event::CutOff),
                Some("content-filter") => Some(Event::Failed("a content filter ended the answer".into())),
                _ => Some(Event::Done),
            });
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
    Some(vec![Event::Conversation(field("session.id").unwrap_or_default()), Event::Stuck(error)])
}
