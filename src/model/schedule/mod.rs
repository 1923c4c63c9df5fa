//! Schedules: when they fire, and how their runs have gone.

pub mod cron;
pub mod crontab;
mod field;
pub mod interval;
pub mod record;
pub mod timing;

use clap::ValueEnum;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::TaskId;
use crate::model::outcome::Phase;
use crate::model::spec::Kind;
use record::Record;
use timing::Timing;

const LONGEST_NAME: usize = 64;

/// All of a schedule but what its tasks are made from. It is stored, so a new field needs a default.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Schedule {
    pub timing: Timing,
    pub overlap: Overlap,
    pub paused: bool,
    /// What a listing says of its tasks.
    pub kind: Kind,
    pub command: String,
    pub cwd: String,
    pub post_to: Vec<String>,
    /// Runs that were due up to this time have been made, or are not wanted.
    pub served_until: Timestamp,
    pub record: Record,
}

/// A name goes into the names of files and units as it is.
pub fn name(text: &str) -> Result<String, String> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    if is_plain && text.starts_with(|first: char| first.is_ascii_alphanumeric()) && text.len() <= LONGEST_NAME
    {
        return Ok(text.to_owned());
    }
    Err(format!(
        "use up to {LONGEST_NAME} ASCII letters, digits, dots, dashes and underscores, starting with a letter or digit"
    ))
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
    /// In a row, up to now.
    pub failures: u32,
    /// In a row, up to now.
    pub skips: u32,
}
