//! Whose wakes a caller's are.

use std::env;

use super::Client;
use crate::config::paths::Paths;
use crate::error::{Context, Result};
use crate::model::Inbox;
use crate::model::conversation::{Agent, process_inbox, session_inbox};
use crate::protocol::requests::CurrentConversation;
use crate::sys::process::{Identity, Process};

pub struct CallerInbox {
    pub inbox: Inbox,
    /// It is a coding agent's conversation, which is not woken for an end that it has been shown.
    pub is_agent: bool,
}

pub fn of_caller() -> Result<CallerInbox> {
    let agent = calling_agent();
    let inbox = match (named()?, agent) {
        (Some(named), _) => named,
        (None, Some(agent)) => of_shell(agent)?,
        (None, None) => Inbox::default(),
    };
    Ok(CallerInbox { inbox, is_agent: agent.is_some() })
}

pub fn named() -> Result<Option<Inbox>> {
    variable("BGCTL_INBOX").map(|name| name.parse::<Inbox>()).transpose().context("BGCTL_INBOX is no inbox")
}

/// A task has its caller's environment, so what that says about agents and inboxes is not about it.
pub fn is_in_task() -> bool {
    variable("BGCTL_TASK_ID").is_some()
}

/// The agent in whose shell this runs.
pub fn calling_agent() -> Option<Agent> {
    let marked: Vec<_> = Agent::ALL
        .into_iter()
        .filter(|&agent| {
            session(agent).is_some() || agent == Agent::Gemini && variable("GEMINI_CLI").is_some()
        })
        .collect();
    let outermost = marked.first().copied().filter(|_| !is_in_task());
    if marked.is_empty() || marked.len() == 1 && outermost.is_some() {
        return outermost;
    }
    // Variables are inherited, so only the processes tell which agent is the nearest.
    ancestors()
        .find_map(|process| marked.iter().copied().find(|&agent| runs_as(agent, &process)))
        .or(outermost)
}

/// The id that an agent gives its children.
pub fn session(agent: Agent) -> Option<String> {
    match agent {
        Agent::Claude => variable("CLAUDE_CODE_SESSION_ID"),
        // The first is shared with subagents, and is the one that hooks are told.
        Agent::Codex => variable("CODEX_SESSION_ID").or_else(|| variable("CODEX_THREAD_ID")),
        Agent::Gemini => None,
        // Set by our plugin.
        Agent::Opencode => variable("OPENCODE_SESSION_ID"),
        Agent::Pi => variable("PI_SESSION_ID"),
    }
}

/// The process that started this hook or server, perhaps through a shell.
pub fn host() -> Option<Identity> {
    let is_shell = |name: &str| matches!(name, "sh" | "bash" | "dash" | "ash" | "zsh" | "ksh" | "fish");
    // An orphan's parent is the service manager, which is nobody's conversation.
    let parent =
        ancestors().find(|process| !is_shell(&process.name)).filter(|process| process.name != "systemd");
    parent.map(|process| process.identity)
}

fn of_shell(agent: Agent) -> Result<Inbox> {
    if let Some(session) = session(agent) {
        return Ok(session_inbox(agent.name(), &session));
    }
    let Some(host) = ancestors().find(|process| runs_as(agent, process)).map(|process| process.identity)
    else {
        return Ok(Inbox::default());
    };
    let mut client = Client::new(Paths::from_env()?, Inbox::default());
    let request = CurrentConversation { agent: agent.name().into(), host };
    let current: Option<Inbox> = if client.connect_if_running()? { client.call(request)? } else { None };
    Ok(current.unwrap_or_else(|| process_inbox(agent.name(), Some(host))))
}

fn runs_as(agent: Agent, process: &Process) -> bool {
    match agent {
        Agent::Claude => variable("CLAUDE_PID") == Some(process.identity.pid.to_string()),
        Agent::Gemini => process.name.starts_with("node") || process.name == "MainThread",
        Agent::Pi => process.name == "pi",
        Agent::Codex | Agent::Opencode => process.name.contains(agent.name()),
    }
}

/// Nearest first, and none beyond the task that this is part of.
fn ancestors() -> impl Iterator<Item = Process> {
    let mut next = std::os::unix::process::parent_id() as i32;
    let parent = move || Process::read(next).ok()?.inspect(|process| next = process.parent);
    std::iter::from_fn(parent).take_while(|process| process.name != "bgctl-keeper")
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
