//! Learning a reservation from the peaks of earlier runs.

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::model::TaskId;
use crate::model::task::Task;

/// A lower peak makes no reservation, and is not stored.
pub const SMALLEST: u64 = 16 << 20;
const LAST_RUNS: usize = 5;

/// The runs that are expected to need alike.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    Sweep(TaskId),
    /// The digest of a command and its folder.
    Command(u64),
}

/// In bytes, newest first. It is stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Peaks(Vec<u64>);

impl Family {
    pub fn of(task: &Task) -> Self {
        if let Some(sweep) = task.options.sweep() {
            return Self::Sweep(sweep);
        }
        let words = [&task.options.cwd.0[..], task.job.describe().as_bytes()].join(&0);
        Self::Command(XxHash3_64::oneshot(&words))
    }
}

impl Peaks {
    pub fn reservation(&self) -> u64 {
        self.0.iter().copied().max().unwrap_or(0)
    }

    /// A sweep keeps its highest peak, and a command those of its last runs.
    pub fn with(&self, family: Family, peak: u64) -> Self {
        let peak = if peak < SMALLEST { 0 } else { peak };
        let mut peaks = match family {
            Family::Sweep(_) => vec![peak.max(self.reservation())],
            Family::Command(_) => [peak].iter().chain(&self.0).copied().take(LAST_RUNS).collect(),
        };
        while peaks.pop_if(|oldest| *oldest == 0).is_some() {}
        Self(peaks)
    }
}

/// What counts as the peak of a run that was killed for want of memory, and so never reached its own.
pub fn after_oom_kill(peak: u64, learnt: u64) -> u64 {
    peak.max(learnt).saturating_mul(2)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(family: Family, mebibytes: &[u64]) -> Peaks {
        mebibytes.iter().fold(Peaks::default(), |peaks, peak| peaks.with(family, peak << 20))
    }

    #[test]
    fn a_command_forgets_an_old_peak_and_a_sweep_does_not() {
        let runs = [900, 100, 1, 200, 100, 100];
        assert_eq!(after(Family::Command(1), &runs[..5]).reservation(), 900 << 20);
        assert_eq!(after(Family::Command(1), &runs).reservation(), 200 << 20);
        assert_eq!(after(Family::Sweep(TaskId(1)), &runs).reservation(), 900 << 20);
    }

    #[test]
    fn small_runs_leave_nothing_to_store() {
        assert_eq!(after(Family::Sweep(TaskId(1)), &[1, 15]), Peaks::default());
        assert_eq!(after(Family::Command(1), &[900, 1, 1, 1, 1, 1]), Peaks::default());
    }
}
