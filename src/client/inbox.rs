//! Whose wakes a caller's are.

use std::env;

use super::Client;
use crate::config::paths::Paths;
use crate::error::{Context, Result};
use crate::model::Inbox;
use crate::model::agent::profile::Recognition;
use crate::model::agent::{AGENTS, Agent};
use crate::model::conversation::{process_inbox, session_inbox};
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
    let is_marked = |agent: &Agent| session(agent).or_else(|| variable(agent.variables.marker?)).is_some();
    let marked: Vec<_> = AGENTS.iter().copied().filter(is_marked).collect();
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
    agent.variables.session.iter().find_map(|name| variable(name))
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
        return Ok(session_inbox(agent.name, &session));
    }
    let Some(host) = ancestors().find(|process| runs_as(agent, process)).map(|process| process.identity)
    else {
        return Ok(Inbox::default());
    };
    let mut client = Client::new(Paths::from_env()?, Inbox::default());
    let request = CurrentConversation { agent: agent.name.into(), host };
    let current: Option<Inbox> = if client.connect_if_running()? { client.call(request)? } else { None };
    Ok(current.unwrap_or_else(|| process_inbox(agent.name, Some(host))))
}

fn runs_as(agent: Agent, process: &Process) -> bool {
    match agent.process {
        Recognition::PidInVariable(name) => variable(name) == Some(process.identity.pid.to_string()),
        Recognition::ByName(is_its_name) => is_its_name(&process.name),
    }
}

/// Nearest first, and none beyond the task that this is part of.
fn ancestors() -> impl Iterator<Item = Process> {
    let mut next = std::os::unix::process::parent_id() as i32;
    let parent = move || Process::read(next).ok()?.inspect(|process| next = process.parent);
    std::iter::from_fn(parent).take_while(|process| process.name != "bgctl-keeper")
}

/// An empty one counts as unset.
pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
