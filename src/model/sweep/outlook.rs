//! When a sweep should end, and which member holds it up, judged by its latest members.

use std::time::Duration;

use jiff::Timestamp;

use super::tally::Counts;
use crate::model::amounts::between;
use crate::model::outcome::Phase;
use crate::model::task::Life;

/// Fewer ends say nothing about the next.
pub const FEWEST_ENDS: usize = 3;
/// Of a member that is quicker, much of the time goes into starting it.
const QUICK: Duration = Duration::from_secs(1);
/// Any machine may hold a process up for this long.
const HICCUP: Duration = Duration::from_secs(3);

/// A member that has run and ended.
pub struct End {
    pub at: Timestamp,
    pub run_time: Duration,
    pub state: Phase,
}

impl End {
    pub fn of(life: &Life) -> Option<Self> {
        let (at, outcome) = life.end().filter(|_| !life.runs.is_empty())?;
        Some(Self { at, run_time: life.runs.iter().map(|run| run.duration).sum(), state: outcome.state })
    }
}

/// The running time beyond which a member takes far longer than those that have completed.
pub fn too_long(ends: &[End]) -> Option<Duration> {
    let times = ends.iter().filter(|end| end.state == Phase::Completed).map(|end| end.run_time);
    let (mean, longest) = (mean(times.clone())?, times.max()?);
    Some((mean * 3).max(longest * 3 / 2).max(longest + HICCUP))
}

/// `starts` are those of the members that run, or of some of them. One that takes too long is not
/// counted on, neither to end nor to make room.
pub fn expected_end(counts: Counts, ends: &[End], starts: &[Timestamp], now: Timestamp) -> Option<Timestamp> {
    // Quick failures say nothing of those that get further.
    let too_long = too_long(ends)?;
    let mean = mean(ends.iter().map(|end| end.run_time))?;
    let left = if mean < QUICK {
        by_pace(counts, ends, mean, now)?
    } else {
        let mut ages: Vec<_> = starts.iter().map(|&start| between(start, now)).collect();
        ages.retain(|&age| age < too_long);
        ages.sort_by(|one, other| other.cmp(one));
        let queued = u64::from(counts.queued) * starts.len() as u64;
        by_turns(queued.div_ceil(counts.running.max(1).into()) as usize, &ages, mean)?
    };
    now.checked_add(left).ok()
}

fn by_pace(counts: Counts, ends: &[End], mean: Duration, now: Timestamp) -> Option<Duration> {
    let (first, last) = (ends.iter().map(|end| end.at).min()?, ends.iter().map(|end| end.at).max()?);
    // Many that started together end in a burst.
    let gap = (between(first, last) / (ends.len() as u32 - 1)).max(mean / counts.running.max(1));
    (counts.queued > 0 && between(last, now) < HICCUP).then(|| gap * (counts.queued + counts.running))
}

/// The queued members follow those that run, which come oldest first.
fn by_turns(queued: usize, ages: &[Duration], mean: Duration) -> Option<Duration> {
    // The quickest end first, so the mean is too low while most of those that run have outlived it.
    let each = mean.max(*ages.get(ages.len() / 2)?);
    let free_in = |seat: usize| each.saturating_sub(ages[seat]);
    Some(match queued.checked_sub(1) {
        Some(last) => free_in(last % ages.len()) + each * (last / ages.len() + 1) as u32,
        None => free_in(ages.len() - 1),
    })
}

fn mean(times: impl Iterator<Item = Duration> + Clone) -> Option<Duration> {
    let count = times.clone().count();
    (count >= FEWEST_ENDS).then(|| times.sum::<Duration>() / count as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(millis: i64) -> Timestamp {
        Timestamp::from_millisecond(millis).unwrap()
    }

    fn ends(count: i64, state: Phase, run_millis: u64, gap_millis: i64) -> Vec<End> {
        let run_time = Duration::from_millis(run_millis);
        (0..count).map(|index| End { at: at(-index * gap_millis), run_time, state }).collect()
    }

    fn seconds_left(ends: &[End], ages: &[i64], queued: u32) -> Option<i64> {
        let counts = Counts { queued, running: ages.len() as u32, ..Counts::default() };
        let starts: Vec<_> = ages.iter().map(|age| at(-age * 1000)).collect();
        expected_end(counts, ends, &starts, at(0)).map(Timestamp::as_second)
    }

    #[test]
    fn the_queued_members_take_turns_behind_those_that_run() {
        let ends = ends(4, Phase::Completed, 60_000, 0);
        assert_eq!(seconds_left(&ends, &[10, 50], 0), Some(50));
        assert_eq!(seconds_left(&ends, &[10, 50], 3), Some(130));
        assert_eq!(seconds_left(&ends, &[10, 50], 4), Some(170));
    }

    #[test]
    fn a_member_that_hangs_makes_no_room() {
        let ends = ends(4, Phase::Completed, 60_000, 0);
        assert_eq!(too_long(&ends), Some(Duration::from_secs(180)));
        assert_eq!(seconds_left(&ends, &[10, 500], 3), Some(230));
        assert_eq!(seconds_left(&ends, &[500], 3), None);
    }

    #[test]
    fn members_that_outlive_the_first_ones_raise_the_estimate() {
        assert_eq!(seconds_left(&ends(4, Phase::Completed, 60_000, 0), &[100, 100], 2), Some(100));
    }

    #[test]
    fn quick_members_are_judged_by_their_pace() {
        assert_eq!(seconds_left(&ends(50, Phase::Completed, 1, 10), &[], 6000), Some(60));
    }

    #[test]
    fn a_few_ends_or_only_failures_promise_nothing() {
        assert_eq!(seconds_left(&ends(2, Phase::Completed, 60_000, 0), &[10], 9), None);
        assert_eq!(seconds_left(&ends(9, Phase::Failed, 2000, 0), &[1], 9), None);
    }
}
