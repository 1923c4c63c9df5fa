//! What the daemon and a keeper say to each other: one JSON value a line. After an upgrade old
//! keepers meet a new daemon, so each side passes over lines that it does not know.

use std::time::Duration;

use rustix::process::Signal;
use serde::{Deserialize, Serialize};

use crate::model::bytes::Bytes;
use crate::model::environment::Environment;
use crate::model::options::{Limits, Stdin};

/// The first line of a keeper that connects to the daemon's socket, followed by its name.
pub const GREETING: &str = "keeper ";
/// From a daemon that has just started: connect to it. A keeper without a task leaves instead.
pub const RECONNECT: Signal = Signal::USR1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Order {
    Run(Box<Assignment>),
    /// The end is in the database, so the record need not be synced.
    Committed,
    Stop {
        grace: Duration,
    },
    /// Asks the main process alone, a driver, to cancel what it follows.
    Cancel,
    Pause(bool),
    /// In place of the assignment's.
    Timeout(Option<Duration>),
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
    /// The link is about to close on purpose, so the daemon is not to be revived.
    Farewell,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Notice {
    /// The claim file exists and is locked, and no task is here.
    Ready,
    #[serde(rename = "Unfit")]
    Trouble(String),
    /// The claim file has changed.
    #[serde(rename = "Look")]
    Changed,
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
    #[serde(rename = "attempt")]
    pub run: u32,
    pub argv: Vec<Bytes>,
    /// For the shell, in place of `argv`. The keeper finds the shell, since that may block.
    pub line: Option<Bytes>,
    pub cwd: Bytes,
    #[serde(rename = "surroundings")]
    pub environment: Environment,
    pub stdin: Stdin,
    pub timeout: Option<Duration>,
    pub idle_timeout: Option<Duration>,
    pub notify_idle: Option<Duration>,
    pub gentle: bool,
    pub log_max: Option<u64>,
    /// A member of a sweep that prints nothing is not worth a file.
    #[serde(default)]
    pub may_have_no_log: bool,
    pub limits: Limits,
    /// The keeper is in a unit, whose cgroup measures this task.
    pub own_unit: bool,
    /// For the claim.
    pub slot: Option<u32>,
}
