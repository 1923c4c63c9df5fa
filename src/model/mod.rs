//! What bgctl knows and decides, with no I/O and no clock.

pub mod agent;
pub mod amounts;
pub mod bytes;
pub mod cause;
pub mod change;
pub mod claim;
pub mod column;
pub mod conversation;
pub mod environment;
mod free_slots;
mod from_json;
pub mod keeper;
pub mod listing;
pub mod location;
pub mod machine;
pub mod notice;
pub mod options;
pub mod outcome;
pub mod output;
pub mod params;
pub mod pattern;
pub mod pool;
pub mod queue;
pub mod report;
pub mod resources;
pub mod schedule;
pub mod seats;
pub mod size;
pub mod spec;
pub mod sweep;
pub mod task;
pub mod terminal;
pub mod text;
pub mod view;
pub mod wake;

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// What a plain variant is called in JSON, and so in messages and in the database.
pub fn name_of(variant: &impl Serialize) -> String {
    match serde_json::to_value(variant) {
        Ok(serde_json::Value::String(name)) => name,
        _ => String::new(),
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TaskId(pub u64);

impl fmt::Display for TaskId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// How a user points at a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TaskRef {
    Id(TaskId),
    Pid(i32),
    Name(String),
}

impl FromStr for TaskRef {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(pid) = text.strip_prefix("pid:") {
            return pid.parse().map(Self::Pid).map_err(|_| "a process is written pid:1234".into());
        }
        if text.bytes().all(|byte| byte.is_ascii_digit()) {
            let id = text.parse::<i64>().map_err(|_| "a task is an id, a name or pid:N")?;
            return Ok(Self::Id(TaskId(id as u64)));
        }
        Ok(Self::Name(text.to_owned()))
    }
}

/// Whose wakes a task's are.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Inbox(pub String);

impl Inbox {
    pub const DEFAULT: &str = "default";
}

impl Default for Inbox {
    fn default() -> Self {
        Self(Self::DEFAULT.into())
    }
}

impl FromStr for Inbox {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        label(text).map(Self)
    }
}

impl fmt::Display for Inbox {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// A name, an inbox, a group or a key.
pub fn label(text: &str) -> Result<String, String> {
    match text.len() {
        0 => Err("it must not be empty".into()),
        1..=256 => Ok(text.to_owned()),
        _ => Err("it must not be longer than 256 bytes".into()),
    }
}
