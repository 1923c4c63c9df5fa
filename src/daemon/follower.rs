//! Reading a running task's log for output wakes. It goes on from a stored offset, so what was printed
//! while no daemon ran is read like the rest. Between reads it holds neither the log nor a buffer.

use std::io;
use std::rc::Rc;

use tokio::sync::watch;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{Instant, sleep_until};

use super::engine::Engine;
use super::{logs, trouble};
use crate::client::follow::{LONGEST_UNMATCHED, PAUSE};
use crate::error::{Context, Result};
use crate::model::change::Change;
use crate::model::options::{Mode, OutputRule};
use crate::model::output::{Bucket, Progress, Rules, Verdict, condense};
use crate::model::pattern::Pattern;
use crate::model::task::Task;
use crate::model::wake::WakeKind;
use crate::protocol::keeper::Order;
use crate::protocol::lines::{self, Lines, shown};
use crate::protocol::log::LogReader;

/// The most that is read before the offset is stored and timers get their turn.
const STRIDE: u64 = 32 << 20;

pub struct Follower {
    /// Where the run's output ends, once it is over.
    log_end: watch::Sender<Option<u64>>,
    work: JoinHandle<()>,
}

struct Reading {
    engine: Rc<Engine>,
    task: Task,
    pattern: Option<Pattern>,
    mode: Mode,
    rules: Rules,
    progress: Progress,
    stored_offset: u64,
    /// When what has been gathered is to be sent.
    settles_at: Option<Instant>,
    /// Where the search began that found the first of the gathered matches.
    gathered_from: Option<u64>,
    unfinished: Option<Unfinished>,
}

/// A last line that has no end yet. It is matched once it has rested, or has been growing for long.
#[derive(Clone, Copy)]
struct Unfinished {
    start: u64,
    end: u64,
    first_seen: Instant,
    grew: Instant,
}

/// One pass over the log, which may be made on another thread.
#[derive(Clone)]
struct Search {
    pattern: Pattern,
    from: u64,
    /// Where the output ends, if it does.
    log_end: Option<u64>,
    stops_at_first: bool,
    tail_chars: usize,
    unfinished: Option<Unfinished>,
}

struct Found {
    /// Those that a wake could show: the first if it is wanted, and the last that fit a tail.
    matches: Vec<String>,
    offset: u64,
    unfinished: Option<Unfinished>,
    /// How far it has read, or `None` if there is more.
    caught_up_to: Option<u64>,
}

impl Follower {
    /// `None` if the task asks for no output wakes.
    pub fn start(engine: &Rc<Engine>, task: Task) -> Option<Self> {
        let (rule, engine) = (task.options.output.clone()?, engine.clone());
        let (log_end, ends) = watch::channel(None);
        let work = spawn_local(async move {
            let id = task.id;
            // Its end and its exit wake still come.
            if let Err(error) = follow(engine.clone(), task, rule, ends).await
                && !engine.is_ending()
            {
                trouble::report(format!("task {id} makes no more output wakes: {error}"));
            }
        });
        Some(Self { log_end, work })
    }

    pub async fn finish(self, log_end: u64) {
        self.log_end.send_replace(Some(log_end));
        self.work.await.unwrap_or_else(trouble::report);
    }
}

async fn follow(
    engine: Rc<Engine>,
    task: Task,
    rule: OutputRule,
    mut ends: watch::Receiver<Option<u64>>,
) -> Result<()> {
    let (id, pattern) =
        (task.id, rule.pattern.as_deref().map(Pattern::parse).transpose().context("its pattern is bad")?);
    let growth = engine.subscribe([Change::Output(id)]);
    let (progress, rules) = engine
        .transact(|tx| Ok((tx.store().output_progress(id)?, tx.settings().last_good().wakes.rules())))
        .await?;
    let mut reading = Reading {
        engine: engine.clone(),
        task,
        pattern,
        mode: rule.mode,
        rules,
        stored_offset: progress.offset,
        settles_at: (!progress.gathered.is_empty()).then(Instant::now),
        progress,
        gathered_from: None,
        unfinished: None,
    };
    while !reading.progress.is_done {
        let log_end = *ends.borrow_and_update();
        let Some(seen) = reading.pass(log_end).await? else { continue };
        if log_end.is_some() {
            break;
        }
        // Without a pattern, nothing more needs to be known until the gathering is over.
        if reading.pattern.is_some() || reading.settles_at.is_none() {
            let ask = engine.transact(|tx| {
                tx.order(id, Order::TellBeyond(seen));
                Ok(())
            });
            ask.await?;
        }
        let due = reading.settles_at.into_iter().chain(reading.unfinished.map(Unfinished::due)).min();
        tokio::select! {
            () = growth.changed() => {}
            changed = ends.changed() => changed.context("its link has gone")?,
            () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
        }
    }
    Ok(())
}

impl Reading {
    /// Deals with the new output, or with a stride of it. Returns how far it has read, unless there is more.
    async fn pass(&mut self, log_end: Option<u64>) -> Result<Option<u64>> {
        let seen = match self.pattern.clone() {
            Some(pattern) => self.search(pattern, log_end).await?,
            None => Some(self.measure(log_end).await?),
        };
        let is_over = log_end.is_some() && seen.is_some();
        if self.settles_at.take_if(|due| is_over || *due <= Instant::now()).is_some() {
            let gathered = match seen.filter(|_| self.pattern.is_none()) {
                Some(end) => self.take_last_lines(end).await?,
                None => self.take_matches().await?,
            };
            if self.pattern.is_some() || !gathered.is_empty() {
                self.wake(gathered).await?;
            }
        }
        // Searching again after a crash is harmless, so the offset alone is seldom worth a write.
        if self.progress.offset >= self.stored_offset + if is_over { 1 } else { STRIDE } {
            self.stored_offset = self.progress.offset;
            self.engine.transact(|tx| tx.store().save_output_progress(self.task.id, &self.progress)).await?;
        }
        Ok(seen)
    }

    async fn search(&mut self, pattern: Pattern, log_end: Option<u64>) -> Result<Option<u64>> {
        let (from, stops_at_first, tail_chars) =
            (self.progress.offset, !self.progress.has_matched, self.rules.tail_chars);
        let search =
            Search { pattern, from, log_end, stops_at_first, tail_chars, unfinished: self.unfinished.take() };
        let Some(mut found) = logs::read(&self.task, from, move |log| search.run(log)).await? else {
            return Ok(Some(from));
        };
        (self.progress.offset, self.unfinished) = (found.offset, found.unfinished);

        let first = (stops_at_first && !found.matches.is_empty()).then(|| found.matches.remove(0));
        if !found.matches.is_empty() {
            if self.progress.gathered.is_empty() {
                self.gathered_from = Some(from);
            }
            found.matches.insert(0, std::mem::take(&mut self.progress.gathered));
            self.progress.gathered = condense(&found.matches.join("\n"), tail_chars);
            self.settles_at.get_or_insert(Instant::now() + self.rules.settle);
        }
        if let Some(first) = first {
            self.progress.has_matched = true;
            self.wake(first).await?;
        }
        Ok(found.caught_up_to)
    }

    /// Without a pattern, any output begins a gathering.
    async fn measure(&mut self, log_end: Option<u64>) -> Result<u64> {
        let length = logs::read(&self.task, u64::MAX, LogReader::end).await?;
        let end = length.unwrap_or(0).min(log_end.unwrap_or(u64::MAX));
        if end > self.progress.offset {
            self.settles_at.get_or_insert(Instant::now() + self.rules.settle);
        }
        Ok(end)
    }

    /// Each frame of a bar of several lines has matched anew. Those that a terminal still shows stand for all.
    async fn take_matches(&mut self) -> Result<String> {
        let gathered = std::mem::take(&mut self.progress.gathered);
        let (Some(from), Some(pattern)) = (self.gathered_from.take(), self.pattern.clone()) else {
            return Ok(gathered);
        };
        let (to, chars) = (self.progress.offset, self.rules.tail_chars);
        let shown = logs::read(&self.task, from, move |log| shown::with_tall_bar(log, from..to)).await?;
        let shown = shown.flatten().unwrap_or_default();
        let matches: Vec<_> =
            pattern.lines(shown.as_bytes()).map(|line| pattern.excerpt(line, chars)).collect();
        Ok(if matches.is_empty() { gathered } else { condense(&matches.join("\n"), chars) })
    }

    async fn take_last_lines(&mut self, end: u64) -> Result<String> {
        let (from, chars) = (std::mem::replace(&mut self.progress.offset, end), self.rules.tail_chars);
        let output =
            logs::read(&self.task, from, move |log| lines::last_lines(log, from, end, chars)).await?;
        Ok(condense(&output.unwrap_or_default(), chars))
    }

    async fn wake(&mut self, tail: String) -> Result<()> {
        self.stored_offset = self.progress.offset;
        self.engine
            .transact(|tx| {
                let task = tx.task(self.task.id)?;
                let verdict = self.progress.judge(&tail, self.mode, &tx.store().bucket(&task)?, &self.rules);
                tx.store().save_output_progress(task.id, &self.progress)?;
                match verdict {
                    Verdict::Silence => Ok(()),
                    Verdict::BudgetSpent => tx.add_wake(WakeKind::Budget, &task, String::new()),
                    Verdict::Wake => {
                        tx.store().save_bucket(&task, &Bucket::of(&tail))?;
                        tx.announce_match(&task, tail)
                    }
                }
            })
            .await
    }
}

impl Unfinished {
    fn due(self) -> Instant {
        (self.grew + PAUSE).min(self.first_seen + LONGEST_UNMATCHED)
    }
}

impl Search {
    fn run(&self, log: &LogReader) -> io::Result<Found> {
        let end = log.end()?.min(self.log_end.unwrap_or(u64::MAX));
        let (mut lines, mut matches) = (Lines::from(self.from), Vec::new());
        while let Some(text) = lines.next(log, end)? {
            matches.extend(self.excerpts(text));
            if (self.stops_at_first && !matches.is_empty()) || lines.offset >= self.from + STRIDE {
                return Ok(Found { matches, offset: lines.offset, unfinished: None, caught_up_to: None });
            }
        }
        let now = Instant::now();
        let mut unfinished = (!lines.unfinished().is_empty()).then(|| match self.unfinished {
            Some(known) if (known.start, known.end) == (lines.offset, lines.seen) => known,
            Some(known) if known.start == lines.offset => Unfinished { end: lines.seen, grew: now, ..known },
            _ => Unfinished { start: lines.offset, end: lines.seen, first_seen: now, grew: now },
        });
        if unfinished.take_if(|line| self.log_end.is_some() || line.due() <= now).is_some() {
            let last = self.excerpts(lines.unfinished());
            // Otherwise it would match again when it is finished.
            if !last.is_empty() {
                lines.offset = lines.seen;
            }
            matches.extend(last);
        }
        Ok(Found { matches, offset: lines.offset, unfinished, caught_up_to: Some(end) })
    }

    fn excerpts(&self, text: &[u8]) -> Vec<String> {
        let mut found: Vec<&[u8]> = self.pattern.lines(text).collect();
        found.dedup();
        let (mut start, mut room) = (found.len(), 2 * self.tail_chars);
        while start > 0 && room > 0 {
            start -= 1;
            room = room.saturating_sub(found[start].len());
        }
        let first = found.first().filter(|_| self.stops_at_first && start > 0);
        first
            .into_iter()
            .chain(&found[start..])
            .map(|line| self.pattern.excerpt(line, self.tail_chars))
            .collect()
    }
}
