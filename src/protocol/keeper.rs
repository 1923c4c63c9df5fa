//! What the daemon and a keeper say to each other: one JSON value a line. After an upgrade old
//! keepers meet a new daemon, so each side passes over lines that it does not know.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::bytes::Bytes;
use crate::model::environment::Environment;
use crate::model::spec::{Limits, Stdin};

/// The first line of a keeper that connects to the daemon's socket, followed by its name.
pub const GREETING: &str = "keeper ";

#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    Run(Box<Assignment>),
    /// A client waits for the end, so the record is to be synced at once.
    Awaited,
    Stop {
        grace: Duration,
    },
    /// Asks the main process alone, a driver, to cancel what it follows.
    Cancel,
    Pause(bool),
    /// A repeat of `key` is answered again, but not written again.
    Input {
        key: String,
        bytes: Bytes,
        close: bool,
    },
    Resize {
        rows: u16,
        columns: u16,
    },
    /// Asks for one [`Notice::Grew`], once the output is longer than this.
    TellBeyond(u64),
    /// The daemon stops on purpose, and is not to be revived.
    Farewell,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Notice {
    /// The claim file exists and is locked, and no task is here.
    Ready,
    Unfit(String),
    /// The claim file has changed.
    Look,
    /// The same for a record that is awaited. [`Self::Synced`] follows once it is on disk.
    Syncing,
    Synced,
    /// With the length of the output.
    Grew(u64),
    Took {
        key: String,
        refusal: Option<String>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub task: u64,
    pub attempt: u32,
    pub argv: Vec<Bytes>,
    pub cwd: Bytes,
    #[serde(rename = "surroundings")]
    pub environment: Environment,
    pub stdin: Stdin,
    pub timeout: Option<Duration>,
    pub gentle: bool,
    pub log_max: Option<u64>,
    pub limits: Limits,
    /// The keeper is alone in a unit: its cgroup measures this task.
    pub own_unit: bool,
    /// For the claim.
    pub slot: Option<u32>,
    /// The daemon would rather hear of its start and its end together.
    #[serde(default)]
    pub may_be_brief: bool,
}
