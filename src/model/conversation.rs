//! Agents' conversations, and the hand-over of their inboxes.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {}
