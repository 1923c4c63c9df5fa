//! Whose wakes a caller's are.

use crate::error::{Context, Result};
use crate::model::Inbox;

pub struct CallerInbox {
    pub inbox: Inbox,
    /// It is a coding agent's conversation, which is not woken for an end that it has been shown.
    pub is_agent: bool,
}

pub fn of_caller() -> Result<CallerInbox> {
    let named = std::env::var("BGCTL_INBOX").ok().filter(|name| !name.is_empty());
    let inbox = named.map(|name| name.parse::<Inbox>()).transpose().context("BGCTL_INBOX is no inbox")?;
    Ok(CallerInbox { inbox: inbox.unwrap_or_default(), is_agent: false })
}
