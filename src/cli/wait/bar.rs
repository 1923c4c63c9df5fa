//! The progress bar of `wait`, for a group or a sweep.

use std::collections::HashMap;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::cli::output;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::model::amounts::whole_seconds;
use crate::model::outcome::Phase;
use crate::model::sweep::outlook::FEWEST_ENDS;
use crate::model::sweep::view::{Progress, time_left};
use crate::model::view::GroupView;
use crate::model::{TaskId, TaskRef, listing};
use crate::protocol::requests::{AwaitGroup, CountMembers, Ends, Find, Revision, Selection, Wait};

/// A flood of short tasks is not to be slowed by its own bar, which rests for a frame, and for many
/// times as long as it has kept the daemon at work.
const FRAME: Duration = Duration::from_millis(50);
const REST: u32 = 20;
/// The times that it shows are in seconds.
const TICK: Duration = Duration::from_secs(1);
const SHORTEST_LULL: Duration = Duration::from_secs(3);

/// The ends that the bar has seen. Times count from when it began.
#[derive(Default)]
struct Pace {
    ends: usize,
    last_end: Duration,
    longest_gap: Duration,
}

pub fn show(client: &mut Client, group: &str, deadline: Option<Instant>) -> Result<()> {
    let outcome = draw_until_empty(client, group, deadline);
    erase()?;
    outcome
}

/// Returns the sweep's end, or `None` at the deadline.
pub fn show_sweep(
    client: &mut Client,
    sweep: TaskId,
    shows_ends: bool,
    deadline: Option<Instant>,
) -> Result<Option<Ends>> {
    let outcome = draw_until_ended(client, sweep, shows_ends, deadline);
    erase()?;
    outcome
}

fn draw_until_ended(
    client: &mut Client,
    id: TaskId,
    shows_ends: bool,
    deadline: Option<Instant>,
) -> Result<Option<Ends>> {
    let (mut seen, mut named) = (None, None);
    loop {
        let asked = Instant::now();
        if let Some(sweep) = client.tasks(&[id])?.pop()
            && let Some(members) = &sweep.members
        {
            // The bar has no room for it, so it gets a line that stays.
            if let Some((member, words)) = members.straggler(Timestamp::now())
                && named.replace(member) != Some(member)
            {
                erase()?;
                output::say(&words);
            }
            draw(members.progress(), listing::outlook_of(&sweep, Timestamp::now()))?;
        }
        let end = Wait { tasks: Selection::of(vec![TaskRef::Id(id)]), any: false, shows_ends };
        let ends = client.call_before(end, end_of_rest(asked, deadline))?;
        if ends.is_some() || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Ok(ends);
        }
        seen = client.call_before(Revision { seen }, within(TICK, deadline))?.or(seen);
    }
}

fn draw_until_empty(client: &mut Client, group: &str, deadline: Option<Instant>) -> Result<()> {
    let change = |unfinished| AwaitGroup { group: group.to_owned(), unfinished };
    let first = first_of_this_round(client, group)?;
    let (began, mut pace, mut ended) = (Instant::now(), Pace::default(), None);
    while deadline.is_none_or(|deadline| Instant::now() < deadline) {
        let asked = Instant::now();
        let view = client.call(change(None))?;
        let left = view.running + view.queued;
        if left == 0 {
            break;
        }
        let progress = progress_of_group(client, &view, first)?;
        let before = ended.replace(progress.ended()).unwrap_or(progress.ended());
        pace.add(progress.ended().saturating_sub(before), began.elapsed());
        draw(progress, view.paused.then(|| "group paused".into()).or(pace.outlook(&view, began.elapsed())))?;

        let tasks = Selection { group: Some(group.to_owned()), ..Selection::default() };
        let whole = Wait { tasks, any: false, shows_ends: false };
        if client.call_before(whole, end_of_rest(asked, deadline))?.is_some() {
            break;
        }
        client.call_before(change(Some(left)), within(TICK, deadline))?;
    }
    Ok(())
}

/// A sweep counts as its members.
fn progress_of_group(client: &mut Client, group: &GroupView, first: TaskId) -> Result<Progress> {
    let sweeps = client.call(CountMembers { group: group.name.clone(), from: first })?;
    let sweeps: HashMap<_, _> = sweeps.into_iter().map(|(id, counts)| (id, Progress::from(counts))).collect();
    let mut count = |states| {
        let ids = find(client, &group.name, states)?;
        Ok::<_, Error>(ids.iter().filter(|&&id| id >= first && !sweeps.contains_key(&id)).count())
    };
    Ok(Progress {
        done: count(&[Phase::Completed])? + sweeps.values().map(|members| members.done).sum::<usize>(),
        failed: count(&Phase::UNSUCCESSFUL)? + sweeps.values().map(|members| members.failed).sum::<usize>(),
        running: group.running,
        waiting: group.queued,
    })
}

/// A group also holds the ends of earlier days. Those count that came after its oldest unfinished task was made.
fn first_of_this_round(client: &mut Client, group: &str) -> Result<TaskId> {
    let unfinished = find(client, group, &Phase::UNFINISHED)?;
    let Some(oldest) = client.tasks(&unfinished[..unfinished.len().min(1)])?.pop() else {
        return Ok(TaskId(0));
    };
    let mut ends = find(client, group, &Phase::ENDS)?;
    ends.retain(|&id| id < oldest.id);
    let (mut first, mut unknown) = (oldest.id, &ends[..]);
    while let Some(&middle) = unknown.get(unknown.len() / 2) {
        if client.tasks(&[middle])?.iter().any(|task| task.ended_at >= Some(oldest.created_at)) {
            (first, unknown) = (middle, &unknown[..unknown.len() / 2]);
        } else {
            unknown = &unknown[unknown.len() / 2 + 1..];
        }
    }
    Ok(first)
}

fn find(client: &mut Client, group: &str, states: &[Phase]) -> Result<Vec<TaskId>> {
    client.call(Find(Selection {
        group: Some(group.to_owned()),
        states: states.into(),
        ..Selection::default()
    }))
}

fn draw(progress: Progress, remark: Option<String>) -> io::Result<()> {
    let columns = rustix::termios::tcgetwinsize(io::stderr()).map_or(0, |size| size.ws_col.into());
    // In the last column it would wrap.
    write!(io::stderr(), "\r{}\x1b[K", progress.line(remark, if columns > 0 { columns - 1 } else { 79 }))
}

fn erase() -> io::Result<()> {
    write!(io::stderr(), "\r\x1b[K")
}

fn within(time: Duration, deadline: Option<Instant>) -> Option<Instant> {
    deadline.into_iter().chain([Instant::now() + time]).min()
}

/// For a frame that was begun at `asked`.
fn end_of_rest(asked: Instant, deadline: Option<Instant>) -> Option<Instant> {
    within(FRAME.max(asked.elapsed() * REST), deadline)
}

impl Pace {
    fn add(&mut self, ends: usize, now: Duration) {
        if ends > 0 {
            self.longest_gap = self.longest_gap.max(now - self.last_end);
            (self.ends, self.last_end) = (self.ends + ends, now);
        }
    }

    /// The pace says how long a queue will take that keeps moving, but not how long the last tasks will.
    fn outlook(&self, group: &GroupView, now: Duration) -> Option<String> {
        let lull = now - self.last_end;
        let is_moving = self.ends >= FEWEST_ENDS && lull <= self.longest_gap * 2;
        if is_moving && group.queued > 0 && group.running > 0 {
            let needed = self.last_end.mul_f64((group.queued + group.running) as f64 / self.ends as f64);
            if let Some(left) = time_left(needed.saturating_sub(lull)) {
                return Some(left);
            }
        }
        (lull >= SHORTEST_LULL).then(|| format!("no end for {}", whole_seconds(lull)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_left_is_given_only_while_the_queue_keeps_its_pace() {
        let mut pace = Pace::default();
        let outlook = |pace: &Pace, queued, seconds| {
            let group = GroupView { name: String::new(), slots: Some(1), paused: false, running: 1, queued };
            pace.outlook(&group, Duration::from_secs(seconds))
        };
        pace.add(1, Duration::from_secs(2));
        assert_eq!(outlook(&pace, 9, 2), None);
        [4, 6].into_iter().for_each(|seconds| pace.add(1, Duration::from_secs(seconds)));
        assert_eq!(outlook(&pace, 9, 7).unwrap(), "about 19s to go");
        assert_eq!(outlook(&pace, 0, 7), None);
        assert_eq!(outlook(&pace, 9, 11).unwrap(), "no end for 5s");
    }
}
