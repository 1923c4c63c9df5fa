//! How a sweep's members stand, and what is said of them.

use std::fmt::Write;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::outcome::{Outcome, Phase, Reason};
use crate::model::{TaskId, text};

const CAUSES_TOLD: usize = 8;
/// Of each cause.
pub const EXAMPLES: usize = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    /// Members that have no row are counted too.
    pub counts: Counts,
    /// How many have been given to the queue in their turn, or reported from elsewhere.
    pub cursor: u32,
    /// The running time of those that have completed, together.
    pub run_time: Duration,
    /// When the sweep ended, and as what the members without a row did with it.
    pub end: Option<(Timestamp, Outcome)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    pub total: u32,
    pub queued: u32,
    pub running: u32,
    pub paused: u32,
    pub completed: u32,
    pub failed: u32,
    pub timed_out: u32,
    pub stopped: u32,
    pub interrupted: u32,
    pub skipped: u32,
}

/// Members that ended in the same way, with causes of the same kind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub count: u32,
    /// `failed (exit 1)`.
    pub outcome: String,
    /// The first one's.
    pub cause: Option<String>,
    /// The first few, with their parameters.
    pub members: Vec<(TaskId, String)>,
}

impl Counts {
    pub fn new(total: u32) -> Self {
        Self { total, queued: total, ..Self::default() }
    }

    pub fn of(mut self, phase: Phase) -> u32 {
        *self.entry(phase)
    }

    pub fn shift(&mut self, count: u32, from: Phase, to: Phase) {
        *self.entry(from) = self.of(from).saturating_sub(count);
        *self.entry(to) += count;
    }

    /// What `--max-fails` counts.
    pub fn failures(self) -> u32 {
        self.failed + self.timed_out
    }

    pub fn unfinished(self) -> u32 {
        self.queued + self.running + self.paused
    }

    /// `57 completed, 3 failed`.
    pub fn summary(self) -> String {
        let phases = Phase::ENDS.into_iter().chain([Phase::Running, Phase::Paused, Phase::Queued]);
        let counted =
            phases.filter(|&phase| self.of(phase) > 0).map(|phase| format!("{} {phase}", self.of(phase)));
        counted.collect::<Vec<_>>().join(", ")
    }

    /// Of a sweep that has run its course.
    pub fn outcome(self) -> Outcome {
        Outcome::exited((self.completed < self.total).into())
    }

    fn entry(&mut self, phase: Phase) -> &mut u32 {
        match phase {
            Phase::Queued => &mut self.queued,
            Phase::Running => &mut self.running,
            Phase::Paused => &mut self.paused,
            Phase::Completed => &mut self.completed,
            Phase::Failed => &mut self.failed,
            Phase::TimedOut => &mut self.timed_out,
            Phase::Stopped => &mut self.stopped,
            Phase::Interrupted => &mut self.interrupted,
            Phase::Skipped => &mut self.skipped,
        }
    }
}

/// How a member ends that has not started when its sweep ends like this.
pub fn outcome_of_unstarted(sweep: Phase) -> Outcome {
    match sweep {
        Phase::Stopped => Outcome::new(Phase::Stopped, Reason::User),
        _ => Outcome::new(Phase::Skipped, Reason::Dependency).because("its sweep gave up before its turn"),
    }
}

impl Failure {
    /// `3 failed (exit 1): no such file`.
    pub fn headline(&self) -> String {
        let cause = self.cause.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
        format!("{} {}{cause}", self.count, self.outcome)
    }

    /// `lr=0.1 (task 14), lr=0.2 (task 15) and 48 more`.
    pub fn examples(&self) -> String {
        let named: Vec<_> = self.members.iter().map(|(id, params)| format!("{params} (task {id})")).collect();
        match (self.count as usize).saturating_sub(named.len()) {
            0 => named.join(", "),
            more => format!("{} and {more} more", named.join(", ")),
        }
    }
}

/// The counts, and then a line for each cause, the commonest first. It fits in a wake.
pub fn report(counts: Counts, failures: &[Failure]) -> String {
    let mut report = format!("Of {} members: {}.", counts.total, counts.summary());
    for failure in failures.iter().take(CAUSES_TOLD) {
        let _ = write!(report, "\n{}", text::first_bytes(&failure.headline(), 200));
        let _ = write!(report, "\n  {}", text::first_bytes(&failure.examples(), 130));
    }
    if let others @ 1.. = failures.iter().skip(CAUSES_TOLD).map(|failure| failure.count).sum::<u32>() {
        let _ = write!(report, "\n{others} had other causes.");
    }
    report
}
