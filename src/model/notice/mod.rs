//! Notifications: what people are told, and when.

pub mod message;
pub mod sentinel;
pub mod split;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::TaskId;
use crate::model::options::PostOn;
use crate::model::outcome::Phase;
use crate::model::task::Task;

/// The channels that need no settings.
pub const HUD: &str = "hud";
pub const NONE: &str = "none";
pub const DEFAULT_ENTRY_TYPE: &str = "background-task";

/// Why people might hear of a task.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Occasion {
    /// In any of the ends.
    Ended,
    /// By the user or by a usage limit.
    Paused,
    /// An output wake.
    Matched,
}

impl Occasion {
    pub fn is_posted(self, task: &Task) -> bool {
        let post = &task.options.post;
        match (self, task.life.phase()) {
            (Self::Matched, _) => {
                post.given && task.options.output.as_ref().is_some_and(|rule| rule.pattern.is_some())
            }
            (Self::Paused, _) => post.on != PostOn::Success,
            (Self::Ended, Phase::Completed) => post.on != PostOn::Failure,
            // Whoever stopped it knows.
            (Self::Ended, Phase::Stopped) => false,
            // The failure behind it has been posted, though perhaps not where this task was to report.
            (Self::Ended, Phase::Skipped) => post.given && post.on != PostOn::Success,
            (Self::Ended, _) => post.on != PostOn::Success,
        }
    }
}

/// A message as the HUD keeps it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HudEntry {
    pub seq: u64,
    #[serde(rename = "type")]
    pub entry_type: String,
    pub title: String,
    pub body: String,
    /// 0 for `channel test`.
    pub task: TaskId,
    pub time: Timestamp,
}

/// How a notification to one recipient stands, for `status` and `channel test`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    pub channel: String,
    pub recipient: Option<String>,
    /// `pending`, `delivered` or `refused`; for the channel that a sentinel named, `picked` or `ignored`.
    pub state: String,
    pub error: Option<String>,
}

/// One row of `channel list`. No token or URL belongs here.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChannelView {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    /// Telegram's chats.
    pub recipients: Vec<String>,
    pub health: ChannelHealth,
    pub pending: u64,
    pub delivered_at: Option<Timestamp>,
    /// Why the last send to one of its recipients failed.
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChannelHealth {
    Untried,
    Ok,
    Failing,
}

/// What one recipient answered to `channel test`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub channel: String,
    pub recipient: Option<String>,
    pub delivered: bool,
    pub answer: String,
}
