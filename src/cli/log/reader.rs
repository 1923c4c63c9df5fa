//! Printing the part of one task's log that was asked for, and then what is added to it.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::ops::Range;

use super::grep::Grep;
use super::{Part, screen};
use crate::client::Client;
use crate::error::{Error, Result};
use crate::model::view::TaskView;
use crate::model::{TaskId, TaskRef};
use crate::protocol::lines::Lines;
use crate::protocol::log::LogReader;
use crate::protocol::requests::{AwaitOutput, Status};

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Growing,
    /// Nothing more will be read, so an unfinished line counts.
    Last,
}

/// Between reads it holds neither the log nor a buffer, since there may be thousands.
pub struct Reader<'a> {
    id: TaskId,
    log_max: Option<u64>,
    /// The task, if it has a terminal.
    terminal: Option<Box<TaskView>>,
    part: &'a Part,
    range: Range<u64>,
    /// How far it has printed, once it has begun.
    offset: Option<u64>,
    grep: Option<Grep<'a>>,
    last_screen: String,
}

impl<'a> Reader<'a> {
    pub fn new(client: &mut Client, task: TaskView, part: &'a Part) -> Result<Self> {
        client.check_log(&task)?;
        let (id, made) = (task.id, task.attempt_offsets.len());
        let reader = Self::of_attempt(id, task.log_max, &task.attempt_offsets, part)
            .ok_or_else(|| Error::failed(format!("task {id} has made {made} attempts")))?;
        Ok(Self { terminal: task.tty.then(|| task.into()), ..reader })
    }

    /// `None` if it has not made the attempt that is asked for.
    pub fn of_attempt(id: TaskId, log_max: Option<u64>, starts: &[u64], part: &'a Part) -> Option<Self> {
        let range = match part.attempt.map(NonZeroUsize::get) {
            None => 0..u64::MAX,
            Some(attempt) => *starts.get(attempt - 1)?..starts.get(attempt).copied().unwrap_or(u64::MAX),
        };
        let (grep, last_screen) = (Grep::new(part), String::new());
        Some(Self { id, log_max, terminal: None, part, range, offset: None, grep, last_screen })
    }

    /// What there is now and, from [`Stage::Growing`], all that is added until the task has ended.
    pub fn print(&mut self, client: &mut Client, mut stage: Stage, out: &mut impl Write) -> Result<()> {
        loop {
            let seen = self.advance(client, stage, out)?;
            if stage == Stage::Last {
                return Ok(());
            }
            out.flush()?;
            if client.call(AwaitOutput { task: self.id, beyond: seen })?.has_ended {
                stage = Stage::Last;
            }
        }
    }

    /// All that the task prints is new, so -n holds none of it back.
    pub fn hold_nothing_back(&mut self, out: &mut impl Write) -> io::Result<()> {
        self.offset = Some(0);
        self.grep.iter_mut().try_for_each(|grep| grep.release(out))
    }

    /// Returns how far it has read.
    pub fn advance(&mut self, client: &mut Client, stage: Stage, out: &mut impl Write) -> Result<u64> {
        let Some(log) = client.open_log_of(self.id, self.log_max)? else {
            self.hold_nothing_back(out)?;
            return Ok(0);
        };
        let end = log.end()?.min(self.range.end);
        if self.part.screen {
            self.print_screen(client, &log, end, out)?;
            return Ok(end);
        }
        let Some(grep) = &mut self.grep else {
            let start = match (self.offset, self.part.lines) {
                (Some(offset), _) => offset,
                (None, Some(lines)) => log.start_of_last_lines(lines, self.range.start, end)?,
                (None, None) => self.range.start,
            };
            return Ok(*self.offset.insert(log.copy(start, end, out)?));
        };
        let mut lines = Lines::from(self.offset.unwrap_or(self.range.start));
        while let Some(text) = lines.next(&log, end)? {
            grep.search(text, out)?;
        }
        if stage == Stage::Last {
            grep.search(lines.unfinished(), out)?;
        }
        grep.release(out)?;
        self.offset = Some(lines.offset);
        Ok(lines.seen)
    }

    /// Unless it is as before. A blank line parts it from that one.
    fn print_screen(
        &mut self,
        client: &mut Client,
        log: &LogReader,
        end: u64,
        out: &mut impl Write,
    ) -> Result<()> {
        // It may have been queued when it was first looked up.
        if let Some(task) = self.terminal.as_mut().filter(|task| task.pid.is_none() && self.part.follow) {
            **task = client.call(Status(TaskRef::Id(self.id)))?;
        }
        let mut grep = Grep::new(self.part);
        let rows = self.part.lines.filter(|_| grep.is_none()).map(|lines| lines as usize);
        let text = screen::text(self.terminal.as_deref(), log, self.range.start..end, rows)?;
        if text == self.last_screen {
            return Ok(());
        }
        match &mut grep {
            Some(grep) => {
                grep.search(text.as_bytes(), out)?;
                grep.release(out)?;
            }
            None => write!(out, "{}{text}", if self.last_screen.is_empty() { "" } else { "\n" })?,
        }
        self.last_screen = text;
        Ok(())
    }
}
