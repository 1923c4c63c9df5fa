//! How a schedule's runs have gone, and so which of their ends are news.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::TaskId;
use crate::model::outcome::{Outcome, Phase};

/// It outlasts the tasks, which may be cleared.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// The newest task, and when it was made.
    pub last: Option<(TaskId, Timestamp)>,
    /// That task's state and summary, once it has ended.
    pub last_end: Option<(Phase, String)>,
    pub failures: u32,
    /// The summary of the last of them.
    pub failure: Option<String>,
    pub skips: u32,
}

#[derive(Debug, PartialEq)]
pub enum News {
    Usual,
    SameFailure,
    Recovery { failures: u32 },
}

impl Record {
    pub fn note_start(&mut self, task: TaskId, now: Timestamp) {
        (self.last, self.last_end, self.skips) = (Some((task, now)), None, 0);
    }

    pub fn note_end(&mut self, task: TaskId, outcome: &Outcome) -> News {
        let summary = outcome.summary();
        if self.last.is_some_and(|(last, _)| last == task) {
            self.last_end = Some((outcome.state, summary.clone()));
        }
        match outcome.state {
            Phase::Completed => {
                self.failure = None;
                match std::mem::take(&mut self.failures) {
                    0 => News::Usual,
                    failures => News::Recovery { failures },
                }
            }
            Phase::Failed | Phase::TimedOut | Phase::Interrupted => {
                self.failures = self.failures.saturating_add(1);
                let earlier = self.failure.replace(summary);
                if earlier == self.failure { News::SameFailure } else { News::Usual }
            }
            // These say nothing of whether the job works.
            Phase::Stopped | Phase::Skipped | Phase::Queued | Phase::Running | Phase::Paused => News::Usual,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::News::*;
    use super::*;
    use crate::model::outcome::Reason;

    #[test]
    fn a_failure_is_news_once_and_so_is_the_recovery() {
        let (exited, stopped) = (Outcome::exited, Outcome::new(Phase::Stopped, Reason::User));
        let mut record = Record::default();
        let news = [exited(1), exited(1), stopped, exited(1), exited(2), exited(0), exited(0), exited(2)]
            .map(|outcome| record.note_end(TaskId(1), &outcome));
        assert_eq!(
            news,
            [Usual, SameFailure, Usual, SameFailure, Usual, Recovery { failures: 4 }, Usual, Usual]
        );
    }
}
