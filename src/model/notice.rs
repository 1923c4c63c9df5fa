//! Notifications: what people are told.

use serde::{Deserialize, Serialize};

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
