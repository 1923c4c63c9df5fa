//! Following a task's log. The client reads the file itself; the daemon only says when to look.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use super::Client;
use crate::error::{Error, Kind, Result};
use crate::model::pattern::Pattern;
use crate::model::view::TaskView;
use crate::model::{TaskId, TaskRef};
use crate::protocol::lines::Lines;
use crate::protocol::log::{self, Layout, LogReader};
use crate::protocol::requests::{AwaitOutput, Growth, Revision, Selection, Status, Wait};

/// Output that rests this long has paused, and its unfinished line is matched.
pub const PAUSE: Duration = Duration::from_millis(200);
/// An unfinished line that keeps growing is matched this often.
pub const LONGEST_UNMATCHED: Duration = Duration::from_millis(1500);

impl Client {
    /// Leaves out those that have been cleared.
    pub fn tasks(&mut self, ids: &[TaskId]) -> Result<Vec<TaskView>> {
        let mut tasks = Vec::new();
        self.each_task(ids, |task| {
            tasks.push(task);
            Ok(())
        })?;
        Ok(tasks)
    }

    /// `None` if the task has not started.
    pub fn open_log(&self, task: &TaskView) -> io::Result<Option<LogReader>> {
        self.open_log_of(task.id, task.log_max)
    }

    pub fn open_log_of(&self, TaskId(id): TaskId, log_max: Option<u64>) -> io::Result<Option<LogReader>> {
        LogReader::open(&self.paths.state.join(log::path(id)), Layout::new(id, log_max))
    }

    /// Refuses a log that has been deleted, which would read as a task that printed nothing.
    pub fn check_log(&mut self, task: &TaskView) -> Result<()> {
        // A member has none until it prints.
        if task.pid.is_none() || task.sweep.is_some() || self.open_log(task)?.is_some() {
            return Ok(());
        }
        // The question wakes a keeper that still runs, which then makes the file again.
        self.await_output(task, 0, Some(Instant::now() + PAUSE))?;
        self.open_log(task)?.map(drop).ok_or_else(|| Error::failed(format!("{} is missing", task.log)))
    }

    /// Waits until the output is longer than `beyond`, or can grow no more. `None` at the deadline.
    pub fn await_output(
        &mut self,
        task: &TaskView,
        beyond: u64,
        deadline: Option<Instant>,
    ) -> Result<Option<Growth>> {
        self.call_before(AwaitOutput { task: task.id, beyond }, deadline)
    }

    pub fn await_end(&mut self, task: TaskId) -> Result<()> {
        self.call(Wait { tasks: Selection::of(vec![TaskRef::Id(task)]), any: false, shows_ends: false })
            .map(drop)
    }

    /// Copies the output from `offset` on, until the task has ended.
    pub fn follow_log(&mut self, task: &TaskView, mut offset: u64, to: &mut impl Write) -> Result<()> {
        loop {
            let growth = self.await_output(task, offset, None)?;
            if let Some(log) = self.open_log(task)? {
                offset = log.copy(offset, log.end()?, to)?;
                to.flush()?;
            }
            if growth.is_some_and(|growth| growth.has_ended) {
                return Ok(());
            }
        }
    }

    /// The first line of the task's current attempt that matches, past output included, or `None` if the
    /// task ends without one.
    pub fn await_match(
        &mut self,
        task: &TaskView,
        pattern: &Pattern,
        deadline: Option<Instant>,
    ) -> Result<Option<String>> {
        if task.members.is_some() {
            return Err(Error::usage(format!(
                "task {0} is a sweep, which prints nothing itself; name one of its members, or see bgctl log -f {0} --grep PATTERN",
                task.id
            )));
        }
        self.check_log(task)?;
        let first = |text: &[u8]| pattern.lines(text).next().map(|line| pattern.excerpt(line, 2000));
        let too_late = || Error::new(Kind::Timeout, format!("task {} has printed no match yet", task.id));
        let mut lines = Lines::from(0);
        let mut unmatched_since: Option<Instant> = None;
        loop {
            let pause = unmatched_since.map(|_| Instant::now() + PAUSE);
            let growth =
                self.await_output(task, lines.seen, [deadline, pause].into_iter().flatten().min())?;
            let has_ended = growth.is_some_and(|growth| growth.has_ended);
            // In this order, so that no later attempt has a part in what is read.
            let log = self.open_log(task)?;
            let end = log.as_ref().map_or(Ok(0), LogReader::end)?;
            let start = self.await_attempt(task.id, deadline)?.ok_or_else(too_late)?;
            if start > lines.offset {
                lines = Lines::from(start);
            }
            let line_start = lines.offset;
            while let Some(log) = &log
                && let Some(text) = lines.next(log, end)?
            {
                if let Some(line) = first(text) {
                    return Ok(Some(line));
                }
            }
            let since = unmatched_since.filter(|_| lines.offset == line_start).unwrap_or_else(Instant::now);
            let is_late = deadline.is_some_and(|deadline| Instant::now() >= deadline);
            let is_due = has_ended || is_late || growth.is_none() || since.elapsed() >= LONGEST_UNMATCHED;
            unmatched_since = Some(since).filter(|_| !is_due && !lines.unfinished().is_empty());
            match first(lines.unfinished()).filter(|_| is_due) {
                None if !has_ended && is_late => return Err(too_late()),
                None if !has_ended => {}
                found => return Ok(found),
            }
        }
    }

    /// Where the output of the current or last attempt starts. It waits out the pause before a retry.
    /// `None` at the deadline.
    fn await_attempt(&mut self, id: TaskId, deadline: Option<Instant>) -> Result<Option<u64>> {
        let mut seen = None;
        loop {
            let task = self.call(Status(TaskRef::Id(id)))?;
            let starts = &task.attempt_offsets;
            if task.state.is_end() || starts.is_empty() || starts.len() >= task.attempt as usize {
                return Ok(Some(starts.last().copied().unwrap_or(0)));
            }
            seen = self.call_before(Revision { seen }, deadline)?;
            if seen.is_none() {
                return Ok(None);
            }
        }
    }
}
