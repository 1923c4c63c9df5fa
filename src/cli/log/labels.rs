//! Putting a task's name before each of its lines.

use std::collections::HashMap;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use crate::cli::output;
use crate::model::listing::params_of;
use crate::model::terminal::{self, Size, controls};
use crate::model::view::TaskView;
use crate::model::{TaskId, text};

const COLOURS: [AnsiColor; 5] =
    [AnsiColor::Cyan, AnsiColor::Yellow, AnsiColor::Green, AnsiColor::Magenta, AnsiColor::Blue];
/// A longer name does not widen the others.
const WIDEST: usize = 32;
const LONGEST_PARAMS: usize = 1000;
/// A longer line is printed in parts, so that memory is bounded.
const LONGEST_LINE: usize = 16 << 20;
/// How much is kept of the frames of a line that is still being redrawn.
const LAST_FRAMES: usize = 16 << 10;

pub struct Labels {
    /// The task that a name stands for, unless several have it.
    owners: HashMap<String, Option<TaskId>>,
    width: usize,
    has_colour: bool,
}

impl Labels {
    pub fn new(tasks: &[TaskView]) -> Self {
        let mut labels = Self { owners: HashMap::new(), width: 0, has_colour: output::has_colour() };
        for (task, name) in tasks.iter().filter_map(|task| Some((task.id, task.name.clone()?))) {
            labels.owners.entry(name).and_modify(|owner| *owner = None).or_insert(Some(task));
        }
        for task in tasks {
            labels.make_room(&labels.name(task));
        }
        labels
    }

    pub fn make_room(&mut self, name: &str) {
        if name.width() <= WIDEST {
            self.width = self.width.max(name.width());
        }
    }

    pub fn of(&self, task: &TaskView) -> String {
        self.with_name(task.id, &self.name(task))
    }

    pub fn with_name(&self, task: TaskId, name: &str) -> String {
        let colour = COLOURS[task.0 as usize % COLOURS.len()].on_default();
        let style = if self.has_colour { colour } else { Style::new() };
        format!("{style}{name}{} |{style:#} ", " ".repeat(self.width.saturating_sub(name.width())))
    }

    fn name(&self, task: &TaskView) -> String {
        match &task.name {
            None => params_of(task).map_or(task.id.to_string(), |params| name_of_member(&params)),
            Some(name) if self.owners.get(name) == Some(&Some(task.id)) => text::one_line(name).into_owned(),
            Some(name) => format!("{}#{}", text::one_line(name), task.id),
        }
    }
}

pub fn name_of_member(params: &str) -> String {
    text::one_line(&text::first_chars(params, LONGEST_PARAMS)).into_owned()
}

/// One task's output on its way into the merged lines.
pub struct Labelled {
    label: String,
    unfinished: Vec<u8>,
}

pub struct Writer<'a, W>(pub &'a mut Labelled, pub &'a mut W);

impl Labelled {
    pub fn new(label: String) -> Self {
        Self { label, unfinished: Vec::new() }
    }

    pub fn finish_line(&mut self, out: &mut impl Write) -> io::Result<()> {
        let line = std::mem::take(&mut self.unfinished);
        if line.is_empty() { Ok(()) } else { self.print(&line, out) }
    }

    /// A line that moves the cursor would overwrite its label, or another task's line.
    fn print(&self, line: &[u8], out: &mut impl Write) -> io::Result<()> {
        if !controls::redraws(line) {
            let line = line.strip_suffix(b"\r").unwrap_or(line);
            return [self.label.as_bytes(), line, b"\n"].into_iter().try_for_each(|part| out.write_all(part));
        }
        let shown = terminal::transcript(last_frames(line), Size::default());
        let mut lines = shown.lines().filter(|line| !line.is_empty());
        lines.try_for_each(|line| writeln!(out, "{}{line}", self.label))
    }
}

impl<W: Write> Write for Writer<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (Self(task, out), mut start) = (self, 0);
        for end in memchr::memchr_iter(b'\n', bytes) {
            if task.unfinished.is_empty() {
                task.print(&bytes[start..end], out)?;
            } else {
                task.unfinished.extend(&bytes[start..end]);
                task.finish_line(out)?;
            }
            start = end + 1;
        }
        task.unfinished.extend(&bytes[start..]);
        if bytes[start..].contains(&b'\r') {
            task.unfinished.drain(..task.unfinished.len() - last_frames(&task.unfinished).len());
        }
        if task.unfinished.len() >= LONGEST_LINE {
            task.finish_line(out)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.1.flush()
    }
}

fn last_frames(line: &[u8]) -> &[u8] {
    &line[controls::drawings(&line[..line.len().saturating_sub(LAST_FRAMES)]).next_back().unwrap_or(0)..]
}
