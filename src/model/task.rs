//! A task, and the states that it passes through.

use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::TaskId;
use super::claim::Usage;
use super::options::{Options, is_default};
use super::outcome::{Outcome, Phase};
use super::report::Report;
use super::spec::Job;

#[derive(Clone, Debug, PartialEq)]
pub struct Task {
    pub id: TaskId,
    pub job: Job,
    pub options: Rc<Options>,
    pub created_at: Timestamp,
    pub life: Life,
    /// What could not be read of its row. Stand-ins have taken its place, so it must not be started.
    pub damage: Option<&'static str>,
}

/// All that changes about a task. Only [`super::machine`] changes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Life {
    pub state: State,
    /// From 1; a retry is the next attempt.
    pub attempt: u32,
    /// Every start of a command. An attempt has several if it was resumed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub runs: Vec<Run>,
    /// A stop that was asked for, with its grace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stop: Option<Duration>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused: bool,
    /// A member that was stopped by itself, which a rerun of its sweep leaves out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_withdrawn: bool,
    /// The last attempt that has made its `stall` wake.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stalled_attempt: u32,
    /// Keepers that died before they claimed this run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub false_starts: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub report: Option<Box<Report>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum State {
    Queued {
        not_before: Option<Timestamp>,
    },
    /// At a usage limit, with no process.
    Suspended {
        until: Timestamp,
    },
    /// Given to a keeper, which has not been seen to claim it.
    Starting(Place),
    Running(Place),
    /// It has no process here: a sweep whose members may start, or a member that runs elsewhere.
    Open,
    Ended {
        at: Timestamp,
        outcome: Outcome,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub keeper: String,
    pub unit: Option<String>,
    /// Its slots in a limited group, lowest first.
    pub slots: Vec<u32>,
    /// Its place among the members of its sweep that run at once.
    #[serde(default, skip_serializing_if = "is_default")]
    pub seat: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub share: Share,
    /// The boot in which it was placed. Version 0.1.0 stored none, and synced each claim instead.
    pub boot: Option<String>,
}

/// What a run holds of the machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Share {
    /// As `CUDA_VISIBLE_DEVICES` names them.
    pub gpus: Vec<String>,
    /// The reservation that it started with, in bytes.
    pub memory: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub attempt: u32,
    pub started_at: Timestamp,
    pub pid: Option<i32>,
    pub keeper_pid: i32,
    pub unit: Option<String>,
    pub log_start: u64,
    /// Its leftovers keep them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpus: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Option<Usage>,
    /// Zero until the run is over.
    #[serde(default, skip_serializing_if = "is_default")]
    pub duration: Duration,
    #[serde(default, skip_serializing_if = "is_default")]
    pub dropped: u64,
}

impl Place {
    /// `BGCTL_SLOT`. A group's slots may stand for devices, so they go before a sweep's.
    pub fn slot(&self) -> Option<u32> {
        self.slots.first().copied().or(self.seat)
    }
}

impl Run {
    pub fn new(attempt: u32, started_at: Timestamp) -> Self {
        let (pid, keeper_pid, unit, log_start, gpus, usage, duration, dropped) = Default::default();
        Self { attempt, started_at, pid, keeper_pid, unit, log_start, gpus, usage, duration, dropped }
    }
}

impl Life {
    pub fn new(not_before: Option<Timestamp>) -> Self {
        let state = State::Queued { not_before };
        Self {
            state,
            attempt: 1,
            runs: Vec::new(),
            stop: None,
            paused: false,
            is_withdrawn: false,
            stalled_attempt: 0,
            false_starts: 0,
            report: None,
        }
    }

    pub fn phase(&self) -> Phase {
        match &self.state {
            State::Ended { outcome, .. } => outcome.state,
            State::Suspended { .. } => Phase::Paused,
            _ if self.paused => Phase::Paused,
            State::Queued { .. } | State::Starting(_) => Phase::Queued,
            State::Running(_) | State::Open => Phase::Running,
        }
    }

    pub fn place(&self) -> Option<&Place> {
        match &self.state {
            State::Starting(place) | State::Running(place) => Some(place),
            State::Queued { .. } | State::Suspended { .. } | State::Open | State::Ended { .. } => None,
        }
    }

    pub fn end(&self) -> Option<(Timestamp, &Outcome)> {
        match &self.state {
            State::Ended { at, outcome } => Some((*at, outcome)),
            _ => None,
        }
    }

    /// The number under which a keeper claims the current run, or the next.
    pub fn run_number(&self) -> u32 {
        self.runs.len() as u32 + u32::from(!matches!(self.state, State::Running(_)))
    }

    /// It was resumed after a usage limit, and met one again at once. People have been told already.
    pub fn is_at_the_same_limit(&self) -> bool {
        const AT_ONCE: Duration = Duration::from_secs(120);
        let was_futile = matches!(&self.runs[..], [.., earlier, last] if earlier.attempt == last.attempt && last.duration < AT_ONCE);
        was_futile && !self.paused && matches!(self.state, State::Suspended { .. })
    }

    /// Whether the current attempt has run before.
    pub fn resumes(&self) -> bool {
        self.runs.last().is_some_and(|run| run.attempt == self.attempt)
    }
}

impl Task {
    pub fn damage(&self) -> Option<String> {
        self.damage.map(|part| format!("the database cannot read its {part}"))
    }

    /// What is left for its current or next run, after the attempt's earlier ones.
    pub fn timeout_of_run(&self) -> Option<Duration> {
        let this_attempt = self.life.runs.iter().filter(|run| run.attempt == self.life.attempt);
        Some(self.options.timeout?.saturating_sub(this_attempt.map(|run| run.duration).sum()))
    }

    /// Where the output of its last attempt starts.
    pub fn attempt_start(&self) -> u64 {
        let attempts = self.life.runs.chunk_by(|one, next| one.attempt == next.attempt);
        attempts.last().map_or(0, |runs| runs[0].log_start)
    }

    /// `task 12 (name or command)`, harmless in any message.
    pub fn title(&self) -> String {
        let name = self.options.name.as_deref().map(|name| super::text::one_line(name).into_owned());
        format!(
            "task {} ({})",
            self.id,
            super::text::first_chars(&name.unwrap_or_else(|| self.job.summary(80)), 80)
        )
    }
}
