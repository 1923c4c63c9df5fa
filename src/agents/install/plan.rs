//! The files that an agent's profile asks for, on this machine and for this bgctl.

use std::env;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::config::paths;
use crate::error::{Context, Error, Result};
use crate::model::agent::Agent;
use crate::model::agent::profile::{Content, HookEvent, HookSetting, Waking};

const BRIDGE: &str = include_str!("../adapters/bgctl/bridge.ts");

pub struct Target {
    pub path: PathBuf,
    pub holds: &'static str,
    pub part: Part,
}

pub enum Part {
    /// A hook is the agent's name for an event, and an entry in that event's list.
    Json {
        server: Option<Value>,
        hooks: Vec<(&'static str, Value)>,
    },
    Toml {
        server: Value,
    },
    Script(String),
}

pub fn targets(agent: Agent) -> Result<Vec<Target>> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let home = variable("HOME").ok_or_else(|| Error::failed("HOME is not set; set it"))?;
    let program = paths::program("bgctl")?.into_os_string().into_string();
    let program = program.map_err(|_| Error::failed("bgctl's own path is not UTF-8; move it"))?;
    let server = |extend: fn(&mut Value)| {
        let mut server = json!({ "command": program, "args": ["mcp", "--agent", agent.name] });
        extend(&mut server);
        server
    };
    let mut targets = Vec::new();
    for file in agent.files {
        let path = variable(file.variable).unwrap_or_else(|| home.join(file.folder)).join(file.path);
        let (holds, part) = match file.content {
            Content::Server(extend) => {
                ("MCP server", Part::Json { server: Some(server(extend)), hooks: Vec::new() })
            }
            Content::ServerInToml(extend) => ("MCP server", Part::Toml { server: server(extend) }),
            Content::Hooks => ("hooks", Part::Json { server: None, hooks: hooks(agent, &program)? }),
            Content::ServerAndHooks => (
                "MCP server and hooks",
                Part::Json { server: Some(server(|_| {})), hooks: hooks(agent, &program)? },
            ),
            Content::Adapter { kind, script } => {
                let bridge = BRIDGE.replace("PROGRAM = \"bgctl\"", &format!("PROGRAM = {}", json!(program)));
                let path = path.with_file_name("bgctl/bridge.ts");
                targets.push(Target { path, holds: "its link to bgctl", part: Part::Script(bridge) });
                (kind, Part::Script(script.to_owned()))
            }
        };
        targets.push(Target { path, holds, part });
    }
    Ok(targets)
}

/// From any installation of bgctl, and with nothing of the user's added.
pub fn is_our_hook(command: &str, agent: Agent) -> bool {
    let words = shlex::split(command).unwrap_or_default();
    matches!(&words[..], [program, verb, noun, name, event]
        if program.rsplit('/').next() == Some("bgctl") && [verb, noun, name] == ["agent", "hook", agent.name]
            && event.chars().all(|c| c.is_ascii_lowercase() || c == '-'))
}

fn hooks(agent: Agent, program: &str) -> Result<Vec<(&'static str, Value)>> {
    let program = shlex::try_quote(program).context("cannot quote bgctl's path")?;
    let entry = |&HookSetting { event, name, timeout, matcher }: &HookSetting| {
        let command = format!("{program} agent hook {agent} {}", event.word());
        let mut hook = json!({ "type": "command", "command": command });
        if let Some(timeout) = timeout {
            hook["timeout"] = timeout.into();
        }
        if let (Some(Waking::Rewake { .. }), HookEvent::Stop | HookEvent::Idle) = (agent.waking(), event) {
            hook["asyncRewake"] = true.into();
        }
        let mut entry = json!({ "hooks": [hook] });
        if let Some(matcher) = matcher {
            entry["matcher"] = matcher.into();
        }
        (name, entry)
    };
    Ok(agent.hooks().iter().map(entry).collect())
}
