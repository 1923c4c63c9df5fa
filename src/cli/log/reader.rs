//! Printing the part of one task's log that was asked for, and then what is added to it.

use std::io::Write;
use std::ops::Range;

use super::grep::Grep;
use super::{Part, screen};
use crate::client::Client;
use crate::error::{Error, Result};
use crate::model::TaskRef;
use crate::model::view::TaskView;
use crate::protocol::lines::Lines;
use crate::protocol::log::LogReader;
use crate::protocol::requests::Status;

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Growing,
    /// Nothing more will be read, so an unfinished line counts.
    Last,
}

/// Between reads it holds neither the log nor a buffer, since there may be thousands.
pub struct Reader<'a> {
    pub task: TaskView,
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
        let range = match part.attempt.map(|attempt| task.attempt_offsets.get(attempt.get() - 1..)) {
            None => 0..u64::MAX,
            Some(Some([start, rest @ ..])) => *start..rest.first().copied().unwrap_or(u64::MAX),
            Some(_) => {
                let made = task.attempt_offsets.len();
                return Err(Error::failed(format!("task {} has made {made} attempts", task.id)));
            }
        };
        Ok(Self { task, part, range, offset: None, grep: Grep::new(part), last_screen: String::new() })
    }

    /// Returns how far it has read.
    pub fn advance(&mut self, client: &mut Client, stage: Stage, out: &mut impl Write) -> Result<u64> {
        let Some(log) = client.open_log(&self.task)? else {
            // All that it will print is new, so -n holds none of it back.
            self.offset = Some(0);
            self.grep.iter_mut().try_for_each(|grep| grep.release(out))?;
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
        if self.task.tty && self.task.pid.is_none() && self.part.follow {
            self.task = client.call(Status(TaskRef::Id(self.task.id)))?;
        }
        let mut grep = Grep::new(self.part);
        let rows = self.part.lines.filter(|_| grep.is_none()).map(|lines| lines as usize);
        let text = screen::text(&self.task, log, self.range.start..end, rows)?;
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
