//! Schedules: what clients ask about them, and what they are told.

use clap::ValueEnum;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::TaskId;
use crate::model::spec::Kind;
use crate::model::task::Phase;

/// Each says what it is answered with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    /// `Vec<ScheduleView>`, by name
    List,
}

/// What happens when a run is due and the last one has not ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Overlap {
    /// Leave this run out
    #[default]
    Skip,
    /// Start it when the last one has ended
    Queue,
    /// Stop the last one, then start it
    Replace,
}

/// A schedule as clients, and `--json`, see it. No environment value belongs here.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScheduleView {
    pub name: String,
    /// `every 5m`, `cron 0 3 * * *` or `calendar Mon 08:00`.
    pub when: String,
    pub paused: bool,
    pub overlap: Overlap,
    pub kind: Kind,
    pub command: String,
    pub cwd: String,
    pub post_to: Vec<String>,
    pub unit: String,
    pub next_run: Option<Timestamp>,
    /// When its newest task was made.
    pub last_run: Option<Timestamp>,
    pub last_task: Option<TaskId>,
    pub last_state: Option<Phase>,
    /// `running`, `completed`, `failed (exit 3)`.
    pub last_result: Option<String>,
    /// Both count back to the last run that was not so.
    pub failures: u32,
    pub skips: u32,
}
