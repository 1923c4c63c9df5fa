//! What a keeper writes down about a run: its claim at the start, and its record at the end.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::sys::process::Identity;
pub use crate::sys::process::Usage;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub version: u32,
    pub task: u64,
    /// See [`super::task::Life::run_number`].
    #[serde(rename = "attempt")]
    pub run: u32,
    /// The task's slot in its group.
    pub slot: Option<u32>,
    pub boot: String,
    pub keeper_pid: i32,
    pub started_at: SystemTime,
    /// Where this run's output starts.
    pub log_start: u64,
    /// The inode of the output pipe, by which the task's processes are known without the keeper.
    pub pipe: Option<u64>,
    pub command: Option<Identity>,
    pub paused: bool,
    /// It has once been silent for as long as `--notify-idle` says.
    #[serde(default)]
    pub has_stalled: bool,
    /// Processes that the keeper was told to end, and may not signal.
    pub survivors: Vec<i32>,
    /// The most anonymous and shared memory that its processes have had. It is rough until the run is over.
    #[serde(default)]
    pub peak: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub task: u64,
    /// See [`super::task::Life::run_number`].
    #[serde(rename = "attempt")]
    pub run: u32,
    pub ended_at: SystemTime,
    pub exit: Exit,
    pub cause: Option<Cause>,
    pub usage: Usage,
    pub log_end: u64,
    /// Bytes of output that the log does not hold.
    pub dropped: u64,
    /// Other processes outlived the command.
    pub has_leftovers: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    NotStarted(String),
}

/// Why the command ended, where that was not its own doing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cause {
    Stop,
    Timeout,
    /// `--idle-timeout`.
    Idle,
    External,
    OutOfMemory,
}

/// What a keeper's file says. The default stands for one that is missing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Status {
    /// The place of the claim is blank or readable. Only then does the lack of one show that nothing started.
    pub is_intact: bool,
    pub claim: Option<Claim>,
    pub record: Option<Record>,
}
