//! What there is to know about a coding agent.

use std::fmt;

use clap::ValueEnum;
use serde_json::{Value, json};

use super::dialect::Dialect;

pub const HOOK_SECONDS: u64 = 10;

pub struct AgentProfile {
    /// Also that of its program, and of its built-in runner.
    pub name: &'static str,
    pub process: Recognition,
    pub variables: Variables,
    pub shell_tool: &'static str,
    /// The argument of that tool that runs a command in the background.
    pub background_flag: Option<&'static str>,
    pub subagents: Subagents,
    pub integration: Integration,
    /// What `install` writes. Nothing in them grants a permission.
    pub files: &'static [File],
    /// What is left for the user to do after `install`.
    pub advice: &'static str,
    pub dialect: Dialect,
}

/// How to tell its process among a command's ancestors.
pub enum Recognition {
    PidInVariable(&'static str),
    ByName(fn(&str) -> bool),
}

/// What it sets for the commands that it runs.
pub struct Variables {
    /// The first of these that is set has the conversation's id.
    pub session: &'static [&'static str],
    /// Shows that a command is this agent's, if it is told no session.
    pub marker: Option<&'static str>,
    /// The folder in which the conversation began, if a hook's `cwd` follows the shell.
    pub project: Option<&'static str>,
    pub others: &'static [&'static str],
}

/// How a subagent's call of our tools is told from the conversation's own.
pub enum Subagents {
    /// By the hook that comes before the call.
    InHook,
    /// By these two keys of the MCP call's `_meta`, which then differ.
    InMetadata { session: &'static str, thread: &'static str },
    /// By our plugin, or not at all.
    Unmarked,
}

pub enum Integration {
    /// An MCP server, and hooks.
    Hooks {
        hooks: &'static [HookSetting],
        waking: Waking,
        /// The answer that denies a tool call, for a reason.
        denial: fn(String) -> Value,
    },
    /// An adapter of ours, which runs inside the agent.
    Plugin,
}

/// Looks up a variable that the agent has set.
pub type Variable = fn(&str) -> Option<String>;

/// How it learns of a wake once its turn is over.
pub enum Waking {
    /// A hook waits in the background, and ends with a status that starts a turn. `stays` tells from
    /// the agent's command line and variables whether it will take another turn.
    Rewake { stays: fn(&[&str], Variable) -> bool },
    /// Its program queues a message for a session, given these arguments. The first is its subcommand.
    Queue { arguments: fn(session: &str, message: &str) -> Vec<String> },
    /// Not until the next prompt.
    Never,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum HookEvent {
    Start,
    Prompt,
    BeforeTool,
    AfterTool,
    /// The turn is about to end.
    Stop,
    /// No turn is under way, and a wake is to start one.
    Idle,
    End,
}

/// One of our hooks in the agent's settings.
pub struct HookSetting {
    pub event: HookEvent,
    /// What the agent calls the event.
    pub name: &'static str,
    /// In the agent's own unit.
    pub timeout: Option<u64>,
    pub matcher: Option<&'static str>,
}

/// It is `path` in the folder that `variable` names, or else in `folder` of the home folder.
pub struct File {
    pub variable: &'static str,
    pub folder: &'static str,
    pub path: &'static str,
    pub content: Content,
}

pub enum Content {
    /// With any more keys that the agent needs in the server's entry.
    Server(fn(&mut Value)),
    ServerInToml(fn(&mut Value)),
    Hooks,
    ServerAndHooks,
    /// `kind` is the agent's word for one.
    Adapter {
        kind: &'static str,
        script: &'static str,
    },
}

impl AgentProfile {
    pub fn is_plugin(&self) -> bool {
        matches!(self.integration, Integration::Plugin)
    }

    pub fn hooks(&self) -> &[HookSetting] {
        match self.integration {
            Integration::Hooks { hooks, .. } => hooks,
            Integration::Plugin => &[],
        }
    }

    /// `None` for a plugin, which waits for wakes itself.
    pub fn waking(&self) -> Option<&Waking> {
        match &self.integration {
            Integration::Hooks { waking, .. } => Some(waking),
            Integration::Plugin => None,
        }
    }
}

impl fmt::Display for AgentProfile {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.name)
    }
}

impl fmt::Debug for AgentProfile {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.name)
    }
}

impl Variables {
    pub fn all(&self) -> impl Iterator<Item = &'static str> {
        let Self { session, marker, project, others } = *self;
        session.iter().chain(others).copied().chain(marker).chain(project)
    }
}

impl HookEvent {
    pub fn word(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    pub const fn called(self, name: &'static str, timeout: Option<u64>) -> HookSetting {
        HookSetting { event: self, name, timeout, matcher: None }
    }
}

impl HookSetting {
    pub const fn matching(self, matcher: &'static str) -> Self {
        Self { matcher: Some(matcher), ..self }
    }
}

/// As Claude Code has it, and those that follow it.
pub fn permission_denial(reason: String) -> Value {
    json!({ "hookSpecificOutput": {
        "hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason,
    } })
}
