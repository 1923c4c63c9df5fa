//! Channels.

pub mod http;

use serde::{Deserialize, Serialize};

/// Each says what it is answered with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    /// `Vec<HudEntry>`, oldest first: a page of those after `since`, or the newest 100 if `None`.
    /// With `wait`, once there is one.
    Hud { since: Option<u64>, entry_type: Option<String>, wait: bool },
}
