//! The rules of output wakes: modes, transitions and the budget.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::options::Mode;
use super::text;

/// The `[wakes]` settings. A budget of 0 is no budget.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rules {
    pub settle: Duration,
    pub tail_chars: usize,
    pub max_wakes: u32,
    pub max_bytes: u64,
}

/// How far a task's output has been dealt with. It is stored with each wake that it leads to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    pub offset: u64,

    /// Matching lines before `offset` that no wake has carried yet.
    pub gathered: String,
    pub has_matched: bool,
    pub wakes: u32,
    pub bytes: u64,
    /// No more output wakes will come.
    pub is_done: bool,
}

/// What a transition bucket last said: a hash of each line.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bucket(Vec<u64>);

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Silence,
    Wake,
    BudgetSpent,
}

impl Bucket {
    pub fn of(tail: &str) -> Self {
        let lines = tail.lines().map(str::trim_end).filter(|line| !line.is_empty());
        Self(lines.map(|line| XxHash3_64::oneshot(line.as_bytes())).collect())
    }

    /// It ends as the other did, and has no line that the other lacked. So neither repeats nor the
    /// way that output fell into batches make a difference.
    fn repeats(&self, earlier: &Self) -> bool {
        self.0.last() == earlier.0.last() && self.0.iter().all(|line| earlier.0.contains(line))
    }
}

/// The last lines of `text` that fit, with repeats of a line left out.
pub fn condense(text: &str, chars: usize) -> String {
    let mut lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    lines.dedup();
    let joined = lines.join("\n");
    let tail = text::last_chars(&joined, chars);
    let starts_mid_line = !joined[..joined.len() - tail.len()].ends_with('\n') && tail.len() < joined.len();
    tail.split_once('\n').filter(|_| starts_mid_line).map_or(tail, |(_, whole)| whole).to_owned()
}

impl Progress {
    /// Decides on what a wake would say, and counts it if it is to be sent.
    pub fn judge(&mut self, tail: &str, mode: Mode, last_said: &Bucket, rules: &Rules) -> Verdict {
        if self.is_done || (mode == Mode::Transition && Bucket::of(tail).repeats(last_said)) {
            return Verdict::Silence;
        }
        let spent = |used: u64, most: u64| most > 0 && used >= most;
        if spent(self.wakes.into(), rules.max_wakes.into()) || spent(self.bytes, rules.max_bytes) {
            self.is_done = true;
            return Verdict::BudgetSpent;
        }
        self.wakes += 1;
        self.bytes += tail.len() as u64;
        self.is_done = mode == Mode::FirstMatchOnly;
        Verdict::Wake
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RULES: Rules = Rules { settle: Duration::ZERO, tail_chars: 2000, max_wakes: 3, max_bytes: 0 };

    fn verdicts(mode: Mode, tails: &[&str]) -> Vec<Verdict> {
        let (mut progress, mut bucket) = (Progress::default(), Bucket::default());
        let judge = |tail: &&str| {
            let verdict = progress.judge(tail, mode, &bucket, &RULES);
            if verdict == Verdict::Wake {
                bucket = Bucket::of(tail);
            }
            verdict
        };
        tails.iter().map(judge).collect()
    }

    #[test]
    fn a_transition_ignores_repeats_and_batching() {
        use Verdict::{Silence, Wake};
        let tails = ["pending", "pending\npending", "pending\ngreen", "green\ngreen", "pending"];
        assert_eq!(verdicts(Mode::Transition, &tails), [Wake, Silence, Wake, Silence, Wake]);
    }

    #[test]
    fn the_budget_is_announced_once() {
        use Verdict::{BudgetSpent, Silence, Wake};
        assert_eq!(verdicts(Mode::Always, &["a"; 5]), [Wake, Wake, Wake, BudgetSpent, Silence]);
        assert_eq!(verdicts(Mode::FirstMatchOnly, &["a", "b"]), [Wake, Silence]);
    }

    #[test]
    fn condensing_keeps_whole_lines() {
        assert_eq!(condense("first\nsame\nsame\n\nlast\n", 12), "same\nlast");
    }
}
