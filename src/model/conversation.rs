//! Agents' conversations, and the hand-over of their inboxes.

use serde::{Deserialize, Serialize};

use super::bytes::Bytes;
use super::view::TaskView;
use super::wake::Wake;
use super::{Inbox, text};
use crate::sys::process::Identity;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    /// Its name, too.
    pub inbox: Inbox,
    pub agent: String,
    /// Where it began.
    pub folder: Bytes,
    /// The agent's process. The conversation has ended once that has, or this is `None`.
    pub host: Option<Identity>,
    /// Some agents tell an MCP server no session id, or a stale one. Their hooks know better.
    pub is_guess: bool,
}

pub fn session_inbox(agent: &str, session: &str) -> Inbox {
    Inbox(format!("{agent}:{}", text::first_bytes(session, 128)))
}

/// For a conversation that is known only by its process.
pub fn process_inbox(agent: &str, host: Option<Identity>) -> Inbox {
    let (pid, ticks) = host.map_or((0, 0), |host| (host.pid, host.start_ticks));
    session_inbox(agent, &format!("process-{pid}-{ticks}"))
}

/// Says that a conversation is under way, and asks for its news.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Join {
    pub conversation: Conversation,
    /// To be used in place of the conversation's own.
    pub inbox: Option<Inbox>,
    /// If it is new, it takes over from the ended ones of its agent and folder.
    pub inherits: bool,
    /// It has just used bgctl, so whatever its process did under a guess is its own.
    pub claims_guesses: bool,
    /// Say what runs, even if nothing was inherited.
    pub wants_briefing: bool,
    pub most_wakes: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Joined {
    pub inbox: Inbox,
    /// Held by this connection.
    pub wakes: Vec<Wake>,
    /// Some task has yet to end.
    pub has_unfinished: bool,
    /// Some of the unfinished tasks, if the agent is to be told of them.
    pub briefing: Vec<TaskView>,
    pub more_unfinished: usize,
}
