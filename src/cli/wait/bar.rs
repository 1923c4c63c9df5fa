//! The progress bar of `wait --group`.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use crate::client::Client;
use crate::error::Result;
use crate::model::amounts::short_duration;
use crate::model::outcome::Phase;
use crate::model::view::GroupView;
use crate::model::{TaskId, text};
use crate::protocol::requests::{AwaitGroup, Find, Selection, Wait};

const WIDTH: usize = 16;
/// A flood of short tasks is not to be slowed by its own bar, which rests for a frame, and for many
/// times as long as it has kept the daemon at work.
const FRAME: Duration = Duration::from_millis(50);
const REST: u32 = 20;
/// The times that it shows are in seconds.
const TICK: Duration = Duration::from_secs(1);
/// Fewer ends say nothing about the next.
const FEWEST_ENDS: usize = 3;
const SHORTEST_LULL: Duration = Duration::from_secs(3);

struct Counts {
    done: usize,
    failed: usize,
}

/// The ends that the bar has seen. Times count from when it began.
#[derive(Default)]
struct Pace {
    ends: usize,
    last_end: Duration,
    longest_gap: Duration,
}

pub fn show(client: &mut Client, group: &str, deadline: Option<Instant>) -> Result<()> {
    let outcome = draw_until_empty(client, group, deadline);
    write!(io::stderr(), "\r\x1b[K")?;
    outcome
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
        let mut count =
            |states| find(client, group, states).map(|ids| ids.len() - ids.partition_point(|&id| id < first));
        let (done, failed) = (count(&[Phase::Completed])?, count(&Phase::UNSUCCESSFUL)?);
        let before = ended.replace(done + failed).unwrap_or(done + failed);
        pace.add((done + failed).saturating_sub(before), began.elapsed());
        let columns = rustix::termios::tcgetwinsize(io::stderr()).map_or(0, |size| size.ws_col.into());
        let outlook = pace.outlook(&view, began.elapsed());
        // In the last column it would wrap.
        let line = line(Counts { done, failed }, &view, outlook, if columns > 0 { columns - 1 } else { 79 });
        write!(io::stderr(), "\r{line}\x1b[K")?;

        let within = |time| deadline.into_iter().chain([Instant::now() + time]).min();
        let rest = within(FRAME.max(asked.elapsed() * REST));
        let whole = Selection { group: Some(group.to_owned()), ..Selection::default() };
        if client.call_before(Wait { tasks: whole, any: false, shows_ends: false }, rest)?.is_some() {
            break;
        }
        client.call_before(change(Some(left)), within(TICK))?;
    }
    Ok(())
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

/// On a narrow terminal the bar gives way to the words.
fn line(
    Counts { done, failed }: Counts,
    group: &GroupView,
    outlook: Option<String>,
    columns: usize,
) -> String {
    let (ended, running) = (done + failed, group.running);
    let total = ended + running + group.queued;
    let mut words = format!("{ended}/{total} ended ({done} done, {failed} failed), {running} running");
    if let Some(outlook) = group.paused.then(|| "group paused".into()).or(outlook) {
        words += &format!(", {outlook}");
    }
    let width = WIDTH.min(columns.saturating_sub(words.len() + 1));
    let crossed = (width * failed).div_ceil(total);
    let filled = (width * ended / total).saturating_sub(crossed);
    let bar = ["█".repeat(filled), "×".repeat(crossed), "░".repeat(width - filled - crossed)].concat();
    text::fit(format!("{bar} {words}").trim_start(), columns).into_owned()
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
            if let Some(left) = needed.checked_sub(lull).filter(|left| *left >= TICK) {
                return Some(format!("about {} to go", in_seconds(left)));
            }
        }
        (lull >= SHORTEST_LULL).then(|| format!("no end for {}", in_seconds(lull)))
    }
}

fn in_seconds(time: Duration) -> String {
    short_duration(Duration::from_secs(time.as_secs()))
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
