//! The states that users see, and how a task has ended.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::name_of;
use super::options::is_default;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// One of the ends.
    pub state: Phase,
    pub reason: Reason,
    #[serde(default, skip_serializing_if = "is_default")]
    pub exit_code: Option<i32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub signal: Option<i32>,
    /// A sentence, where the reason's one word is not enough.
    #[serde(default, skip_serializing_if = "is_default")]
    pub detail: Option<String>,
}

/// A state as users see it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum Phase {
    Queued,
    Running,
    Paused,
    Completed,
    Failed,
    #[value(alias = "timed-out")]
    TimedOut,
    Stopped,
    Interrupted,
    Skipped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Exit,
    Signal,
    Oom,
    Spawn,
    Timeout,
    User,
    External,
    Reboot,
    Lost,
    Dependency,
    UsageLimit,
}

impl Phase {
    pub const UNFINISHED: [Self; 3] = [Self::Queued, Self::Running, Self::Paused];
    pub const ENDS: [Self; 6] =
        [Self::Completed, Self::Failed, Self::TimedOut, Self::Stopped, Self::Interrupted, Self::Skipped];
    pub const UNSUCCESSFUL: [Self; 5] =
        [Self::Failed, Self::TimedOut, Self::Stopped, Self::Interrupted, Self::Skipped];

    pub fn is_end(self) -> bool {
        !Self::UNFINISHED.contains(&self)
    }
}

impl std::fmt::Display for Phase {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.pad(&name_of(self))
    }
}

impl Outcome {
    pub fn new(state: Phase, reason: Reason) -> Self {
        Self { state, reason, exit_code: None, signal: None, detail: None }
    }

    pub fn exited(code: i32) -> Self {
        let state = if code == 0 { Phase::Completed } else { Phase::Failed };
        Self { exit_code: Some(code), ..Self::new(state, Reason::Exit) }
    }

    pub fn killed(signal: i32) -> Self {
        Self { signal: Some(signal), ..Self::new(Phase::Failed, Reason::Signal) }
    }

    pub fn because(self, detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()), ..self }
    }

    /// How `wait` exits. Only a completed task gives 0.
    pub fn wait_status(&self) -> u8 {
        match (self.state, self.exit_code, self.signal) {
            (Phase::Completed, ..) => 0,
            (Phase::TimedOut, ..) => 124,
            (_, Some(code @ 1..=255), _) => code as u8,
            (_, _, Some(signal @ 1..=127)) => 128 + signal as u8,
            _ => 125,
        }
    }

    /// `completed`, `failed (exit 3)`, `interrupted (reboot)`.
    pub fn summary(&self) -> String {
        let why = match (self.reason, self.exit_code, self.signal) {
            _ if self.state == Phase::Completed => return self.state.to_string(),
            (Reason::User | Reason::Timeout, ..) => return self.state.to_string(),
            (Reason::Exit, Some(code), _) => format!("exit {code}"),
            (Reason::Signal, _, Some(signal)) => nix::sys::signal::Signal::try_from(signal)
                .map_or(format!("signal {signal}"), |known| known.to_string()),
            (reason, ..) => name_of(&reason),
        };
        format!("{} ({why})", self.state)
    }
}
