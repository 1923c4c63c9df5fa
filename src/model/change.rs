//! What a transaction can change, and so what can be waited for.

use super::{Inbox, TaskId};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    /// Its state, its keeper's or its driver's report.
    Task(TaskId),
    Ended(TaskId),
    /// Its log has grown past what was asked about.
    Output(TaskId),
    /// Its rules, or one of its tasks.
    Group(String),
    /// It has a new wake.
    Inbox(Inbox),
    /// A holder has let go of wakes.
    FreedWakes,
    /// It has ended, or has another listener.
    Conversation(Inbox),
    /// Some task has begun to age.
    Expiry,
    Settings,
    /// Any task, group, event, schedule or notification.
    Anything,
    /// Nobody waits for it.
    Bookkeeping,
}

impl Change {
    /// Whether it is a change of [`Self::Anything`] too.
    pub fn is_shown(&self) -> bool {
        matches!(self, Self::Task(_) | Self::Group(_) | Self::Anything)
    }
}
