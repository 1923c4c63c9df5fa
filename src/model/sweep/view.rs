//! A sweep as clients, and `--json`, see it.

use std::ops::RangeInclusive;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Params;
use super::tally::{self, Counts, Failure};
use crate::model::amounts::{between, short_duration, whole_seconds};
use crate::model::options::is_default;
use crate::model::outcome::{Outcome, Phase};
use crate::model::task::Life;
use crate::model::{TaskId, text};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SweepView {
    #[serde(flatten)]
    pub counts: Counts,
    /// How many run at once.
    pub jobs: Option<u32>,
    /// The mean running time of those that have completed.
    pub mean_seconds: Option<f64>,
    /// `None` while its members give no ground for a guess.
    pub expected_end: Option<Timestamp>,
    /// Once there are others to compare it with.
    pub longest_running: Option<LongestRunning>,
    /// The commonest first.
    pub failures: Vec<Failure>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LongestRunning {
    pub id: TaskId,
    pub params: String,
    pub started_at: Timestamp,
    /// From then on it has taken far longer than the others.
    pub overdue_at: Timestamp,
}

/// What a table of members, or a reader of their logs, needs of each. It is far lighter than a task's view.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MemberView {
    pub id: TaskId,
    pub params: Params,
    pub state: Phase,
    pub outcome: Option<Outcome>,
    pub started_at: Option<Timestamp>,
    /// Of its last attempt, so far.
    pub run_time: Option<Duration>,
    pub attempt_offsets: Vec<u64>,
    pub log_max: Option<u64>,
    /// Of a prompt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub result: Option<String>,
}

impl SweepView {
    pub fn ids(&self, sweep: TaskId) -> RangeInclusive<u64> {
        sweep.0 + 1..=sweep.0 + u64::from(self.counts.total)
    }

    pub fn progress(&self) -> Progress {
        Progress::from(self.counts)
    }

    pub fn time_left(&self, now: Timestamp) -> Option<String> {
        time_left(between(now, self.expected_end?))
    }

    /// The member that is taking far longer than the rest, and a harmless line that says so.
    pub fn straggler(&self, now: Timestamp) -> Option<(TaskId, String)> {
        let member = self.longest_running.as_ref().filter(|member| member.overdue_at <= now)?;
        let usual = short_duration(Duration::try_from_secs_f64(self.mean_seconds?).ok()?);
        let (params, age) = (text::one_line(&member.params), whole_seconds(between(member.started_at, now)));
        Some((
            member.id,
            format!("task {} is slow: {age} so far, where others took {usual} ({params})", member.id),
        ))
    }

    pub fn report(&self) -> String {
        tally::report(self.counts, &self.failures)
    }
}

/// How far some tasks have got, be they a sweep's or a group's.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub done: usize,
    /// With every other end but `completed`.
    pub failed: usize,
    pub running: usize,
    pub waiting: usize,
}

impl From<Counts> for Progress {
    fn from(counts: Counts) -> Self {
        Self {
            done: counts.completed as usize,
            failed: Phase::UNSUCCESSFUL.into_iter().map(|phase| counts.of(phase) as usize).sum(),
            running: counts.running as usize,
            waiting: (counts.queued + counts.paused) as usize,
        }
    }
}

impl Progress {
    pub fn ended(self) -> usize {
        self.done + self.failed
    }

    /// A bar, the counts and a remark. On a narrow terminal the bar gives way to the words.
    pub fn line(self, remark: Option<String>, columns: usize) -> String {
        const WIDTH: usize = 16;
        let (Self { done, failed, running, waiting }, ended) = (self, self.ended());
        let total = ended + running + waiting;
        let mut words = format!("{ended}/{total} ended ({done} done, {failed} failed), {running} running");
        words.extend(remark.map(|remark| format!(", {remark}")));
        let width = WIDTH.min(columns.saturating_sub(words.len() + 1));
        let crossed = (width * failed).div_ceil(total.max(1));
        let filled = (width * ended / total.max(1)).saturating_sub(crossed);
        let bar = ["█".repeat(filled), "×".repeat(crossed), "░".repeat(width - filled - crossed)].concat();
        text::fit(format!("{bar} {words}").trim_start(), columns).into_owned()
    }
}

/// `None` if it is as good as over, or should have been.
pub fn time_left(time: Duration) -> Option<String> {
    (time.as_secs() > 0).then(|| format!("about {} to go", whole_seconds(time)))
}

impl MemberView {
    pub fn new(id: TaskId, params: Params, life: Life, log_max: Option<u64>, now: Timestamp) -> Self {
        let attempts = || life.runs.chunk_by(|one, next| one.attempt == next.attempt);
        let going = life.runs.last().filter(|run| run.duration.is_zero() && life.end().is_none());
        let going = going.map_or(Duration::ZERO, |run| between(run.started_at, now));
        Self {
            id,
            params,
            state: life.phase(),
            outcome: life.end().map(|(_, outcome)| outcome.clone()),
            started_at: life.runs.first().map(|run| run.started_at),
            run_time: attempts()
                .next_back()
                .map(|runs| runs.iter().fold(going, |sum, run| sum + run.duration)),
            attempt_offsets: attempts().map(|runs| runs[0].log_start).collect(),
            log_max,
            result: life.report.and_then(|report| report.answer.result),
        }
    }
}

/// Pairs as a JSON object that keeps their order, or `null` if there are none.
pub mod object {
    use std::marker::PhantomData;

    use serde::de::{MapAccess, Visitor};
    use serde::{Deserialize, Deserializer, Serializer};

    type Pairs<V = String> = Vec<(String, V)>;

    pub fn serialize<S: Serializer>(pairs: &Pairs, json: S) -> Result<S::Ok, S::Error> {
        if pairs.is_empty() {
            json.serialize_none()
        } else {
            json.collect_map(pairs.iter().map(|(name, value)| (name, value)))
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>, V: Deserialize<'de>>(
        json: D,
    ) -> Result<Pairs<V>, D::Error> {
        json.deserialize_any(InOrder(PhantomData))
    }

    struct InOrder<V>(PhantomData<V>);

    impl<'de, V: Deserialize<'de>> Visitor<'de> for InOrder<V> {
        type Value = Pairs<V>;

        fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
            formatter.write_str("an object, or null")
        }

        fn visit_unit<E>(self) -> Result<Pairs<V>, E> {
            Ok(Vec::new())
        }

        fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Pairs<V>, A::Error> {
            std::iter::from_fn(|| object.next_entry().transpose()).collect()
        }
    }
}
