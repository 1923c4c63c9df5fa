//! Reading a running task's log for output wakes. It goes on from a stored
//! offset, so what was printed while no daemon ran is read like the rest.

use tokio::time::Instant;

use super::sightings::Step;
use super::{Core, Daemon, Topic, notifier};
use crate::client::follow::{LONGEST_UNMATCHED, PAUSE};
use crate::error::{Context, Result};
use crate::model::TaskId;
use crate::model::notice::Occasion;
use crate::model::output::{Bucket, Progress, Rules, Verdict, condense};
use crate::model::pattern::Pattern;
use crate::model::spec::Mode;
use crate::model::task::Task;
use crate::model::wake::WakeKind;
use crate::protocol::lines::{self, Lines};
use crate::protocol::log::LogReader;

/// Up to this much is searched on the daemon's own thread, which is quicker than handing it over.
const SMALL: u64 = 8 << 10;
/// The most that is read before the offset is stored and timers get their turn.
const STRIDE: u64 = 32 << 20;

/// The part of a follower that may move to another thread.
struct Reader {
    log: LogReader,
    pattern: Option<Pattern>,
    lines: Lines,

    tail_chars: usize,
}

struct Follower {
    daemon: Daemon,
    task: TaskId,
    mode: Mode,
    rules: Rules,
    progress: Progress,
    stored: Progress,
    /// When what has been gathered is to be sent.
    settles_at: Option<Instant>,
    /// When the unfinished line last grew, and when it was first seen.
    unfinished: Option<(Instant, Instant)>,
}

pub async fn follow(daemon: Daemon, keeper: String, task: Task) -> Result<()> {
    let outcome = follow_to_the_end(&daemon, &keeper, &task).await;
    daemon.with(|core| {
        core.duty(&keeper).into_iter().for_each(|duty| duty.follower = Step::Done);
        core.look(&keeper)
    })?;
    outcome
}

async fn follow_to_the_end(daemon: &Daemon, keeper: &str, task: &Task) -> Result<()> {
    let (log, stored, rules) = daemon.with(|core| {
        Ok((
            core.open_log(task),
            core.store.output_progress(task.id)?,
            core.settings.last_good().wakes.rules(),
        ))
    })?;
    let (Some(log), Some(rule)) = (log, &task.options.output) else { return Ok(()) };
    let pattern =
        rule.pattern.as_deref().map(Pattern::parse).transpose().context("cannot follow the output")?;

    let mut reader = Reader { log, pattern, lines: Lines::from(stored.offset), tail_chars: rules.tail_chars };
    let mut follower = Follower {
        daemon: daemon.clone(),
        task: task.id,
        mode: rule.mode,
        rules,
        progress: stored.clone(),
        settles_at: (!stored.gathered.is_empty()).then(Instant::now),
        stored,
        unfinished: None,
    };
    while !follower.progress.is_done {
        let (last, change) = daemon.with(|core| {
            Ok((core.duty(keeper).and_then(|duty| duty.log_end), core.subscribe(&[Topic::Output(task.id)])))
        })?;
        let end = reader.log.end()?.min(last.unwrap_or(u64::MAX));
        let is_behind;
        (reader, is_behind) = follower.catch_up(reader, end, last.is_some()).await?;
        if is_behind {
            continue;
        } else if last.is_some() {
            break;
        }
        // Without a pattern, nothing more needs to be known until the gathering is over.
        if reader.pattern.is_some() || follower.settles_at.is_none() {
            daemon.with(|core| Ok(core.keepers.get(keeper).map(|keeper| keeper.tell_beyond(end))))?;
        }
        match [follower.settles_at, follower.unfinished_due()].into_iter().flatten().min() {
            Some(deadline) => drop(tokio::time::timeout_at(deadline, change).await),
            None => change.await,
        }
    }
    Ok(())
}

impl Follower {
    /// Deals with the output before `end`, or with a stride of it, and says whether there is more.
    async fn catch_up(&mut self, mut reader: Reader, end: u64, is_final: bool) -> Result<(Reader, bool)> {
        let searches = reader.pattern.is_some();
        let (line_start, seen) = (reader.lines.offset, reader.lines.seen);
        let is_small = !searches || end.saturating_sub(line_start) <= SMALL;
        let wants_first = !self.progress.has_matched;
        let read = move |reader: &mut Reader| reader.search(end, wants_first);
        let (matches, is_behind);
        (reader, (matches, is_behind)) = if is_small {
            read(&mut reader).map(|found| (reader, found))?
        } else {
            let elsewhere =
                tokio::task::spawn_blocking(move || read(&mut reader).map(|found| (reader, found)));
            elsewhere.await.context("cannot read the log")??
        };
        let (now, is_over) = (Instant::now(), is_final && !is_behind);

        if searches {
            self.progress.offset = reader.lines.offset;
            self.gather(matches)?;
            let earlier = self.unfinished.filter(|_| reader.lines.offset == line_start);
            self.unfinished = match earlier {
                _ if is_behind || reader.lines.unfinished().is_empty() => None,
                _ if reader.lines.seen == seen => earlier,
                _ => Some((now, earlier.map_or(now, |(_, first_seen)| first_seen))),
            };
            if is_over || self.unfinished_due().is_some_and(|due| due <= now) {
                self.unfinished = None;
                let matches = reader.search_unfinished();
                self.progress.offset = reader.lines.offset;
                self.gather(matches)?;
            }
        } else if end > self.progress.offset {
            self.settles_at.get_or_insert(now + self.rules.settle);
        }
        if self.settles_at.take_if(|due| is_over || *due <= now).is_some() {
            let mut gathered = std::mem::take(&mut self.progress.gathered);
            if reader.pattern.is_none() {
                let output =
                    lines::last_lines(&reader.log, self.progress.offset, end, self.rules.tail_chars)?;
                (gathered, self.progress.offset) = (condense(&output, self.rules.tail_chars), end);
            }
            if reader.pattern.is_some() || !gathered.is_empty() {
                self.wake(gathered)?;
            }
        }
        // Searching again after a crash is harmless, so the offset alone is seldom worth a write.
        let but_for_offset = Progress { offset: self.stored.offset, ..self.progress.clone() };
        if but_for_offset != self.stored || is_over || self.progress.offset >= self.stored.offset + STRIDE {
            self.daemon.clone().with(|core| self.store(core))?;
        }
        Ok((reader, is_behind))
    }

    fn unfinished_due(&self) -> Option<Instant> {
        self.unfinished.map(|(grew, first_seen)| (grew + PAUSE).min(first_seen + LONGEST_UNMATCHED))
    }

    fn gather(&mut self, mut matches: Vec<String>) -> Result<()> {
        let first = (!matches.is_empty() && !self.progress.has_matched).then(|| matches.remove(0));
        if !matches.is_empty() {
            matches.insert(0, std::mem::take(&mut self.progress.gathered));
            self.progress.gathered = condense(&matches.join("\n"), self.rules.tail_chars);
            self.settles_at.get_or_insert(Instant::now() + self.rules.settle);
        }
        let Some(first) = first else { return Ok(()) };
        self.progress.has_matched = true;
        self.wake(first)
    }

    fn wake(&mut self, tail: String) -> Result<()> {
        self.daemon.clone().with(|core| {
            let task = core.task(self.task)?;
            let verdict = self.progress.judge(&tail, self.mode, &core.store.bucket(&task)?, &self.rules);
            self.store(core)?;
            match verdict {
                Verdict::Silence => return Ok(()),
                Verdict::BudgetSpent => core.wake(WakeKind::Budget, &task, String::new())?,
                Verdict::Wake => {
                    core.store.save_bucket(&task, &Bucket::of(&tail))?;
                    core.announce(&task, "output_matched")?;
                    notifier::announce(core, &task, Occasion::Matched(&tail))?;
                    core.wake(WakeKind::Output, &task, tail)?;
                }
            }
            core.after_commit(|_| Ok(()));
            Ok(())
        })
    }

    fn store(&mut self, core: &mut Core) -> Result<()> {
        self.stored = self.progress.clone();
        core.store.save_output_progress(self.task, &self.progress)
    }
}

impl Reader {
    /// The matches that a wake could show: the first if it is wanted, and the last that fit a tail.
    /// Also says whether more is left to search.
    fn search(&mut self, end: u64, wants_first: bool) -> Result<(Vec<String>, bool)> {
        let Some(pattern) = &self.pattern else { return Ok(Default::default()) };
        let (mut matches, stop) = (Vec::new(), self.lines.offset + STRIDE);
        while let Some(text) = self.lines.next(&self.log, end)? {
            let mut found: Vec<&[u8]> = pattern.lines(text).collect();
            found.dedup();
            let mut room = 2 * self.tail_chars;
            let fitting = found.iter().rev().take_while(|line| {
                let has_room = room > 0;
                room = room.saturating_sub(line.len());
                has_room
            });
            let fitting = fitting.count();
            let first = found.first().filter(|_| wants_first && fitting < found.len());
            matches.extend(
                first
                    .into_iter()
                    .chain(&found[found.len() - fitting..])
                    .map(|line| pattern.excerpt(line, self.tail_chars)),
            );
            if (wants_first && !matches.is_empty()) || self.lines.offset >= stop {
                return Ok((matches, true));
            }
        }
        Ok((matches, false))
    }

    fn search_unfinished(&mut self) -> Vec<String> {
        let Some(pattern) = &self.pattern else { return Vec::new() };
        let matches: Vec<_> = pattern
            .lines(self.lines.unfinished())
            .map(|line| pattern.excerpt(line, self.tail_chars))
            .collect();
        // Otherwise it would match again when it is finished.
        if !matches.is_empty() {
            self.lines.skip_unfinished();
        }
        matches
    }
}
