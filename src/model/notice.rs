//! Notifications: what people are told.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::TaskId;

pub const DEFAULT_ENTRY_TYPE: &str = "background-task";

/// A message as the HUD keeps it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HudEntry {
    pub seq: u64,
    #[serde(rename = "type")]
    pub entry_type: String,
    pub title: String,
    pub body: String,
    pub task: TaskId,
    pub time: Timestamp,
}

/// Why people might hear of a task.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Occasion<'a> {
    /// In any of the ends.
    Ended,
    /// By the user or by a usage limit.
    Paused,
    /// An output wake, with its tail.
    Matched(&'a str),
}

/// How a notification to one recipient stands, for `status`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    pub channel: String,
    pub recipient: Option<String>,
    /// `pending`, `delivered` or `refused`.
    pub state: String,
    pub error: Option<String>,
}
