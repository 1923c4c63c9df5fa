//! `bgctl log`.

mod grep;
mod journal;
mod labels;
mod reader;
mod screen;
mod several;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::num::NonZeroUsize;
use std::os::fd::AsFd;

use super::output;
use super::selection::Tasks;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::model::TaskRef;
use crate::model::pattern::Pattern;
use crate::model::view::TaskView;
use crate::protocol::requests::{Find, Selection, Status};
use reader::{Reader, Stage};

#[derive(clap::Args)]
#[command(
    mut_group("which", |which| which.required(true)),
    after_help = "One task's log is printed byte for byte. Those of several are merged by whole lines, each behind
its task's name.

Examples:
  bgctl log 12 -n 20
  bgctl log -f web worker
  bgctl log --group gpu --state failed --grep '/error|warning/i' -C 2
  bgctl log repl --screen"
)]
pub struct Args {
    #[command(flatten)]
    tasks: Tasks,
    #[command(flatten)]
    part: Part,
    /// What journald has of the task and from it, instead of its log
    #[arg(long, conflicts_with_all = ["grep", "attempt", "screen"])]
    journal: bool,
}

// What is to be printed of each log.
#[derive(clap::Args)]
struct Part {
    /// Only the last lines, or the last matches, of each task
    #[arg(short = 'n', long, value_name = "LINES")]
    lines: Option<u64>,
    /// Go on printing until the tasks have ended
    #[arg(short, long)]
    follow: bool,
    /// Only lines that match: a substring in any letter case, or /regex/flags
    #[arg(long, value_name = "PATTERN", allow_hyphen_values = true, value_parser = Pattern::parse)]
    grep: Option<Pattern>,
    /// Also this many lines before and after each match
    #[arg(short = 'C', long, value_name = "LINES", requires = "grep")]
    context: Option<usize>,
    /// What a terminal would show now, as plain text
    #[arg(long)]
    screen: bool,
    /// Only the output of this attempt, counted from 1
    #[arg(long, value_name = "N", conflicts_with = "follow")]
    attempt: Option<NonZeroUsize>,
}

pub fn run(Args { tasks, part, journal }: Args, json: bool) -> Result<()> {
    if json && !journal {
        return Err(Error::usage("a log is the task's own bytes, so --json goes only with --journal"));
    }
    let (mut client, selection) = (Client::from_env()?, Selection::from(tasks));
    // The descriptor itself, since Rust's stdout would search every byte for line ends.
    let mut out = BufWriter::with_capacity(32 << 10, File::from(io::stdout().as_fd().try_clone_to_owned()?));
    let tasks = find(&mut client, &selection)?;
    let is_one = selection.tasks.len() == 1 && tasks.len() == 1;
    match &tasks[..] {
        [] => output::say("no task matches, so there is no log to show"),
        _ if journal => {
            let format = match (json, is_one) {
                (true, _) => journal::Format::Json,
                (false, true) => journal::Format::Lines,
                (false, false) => journal::Format::Labelled(labels::Labels::new(&tasks)),
            };
            journal::print(&mut client, tasks, &part, format, &mut out)?
        }
        [task] if is_one => print_one(&mut client, task.clone(), &part, &mut out)?,
        _ => several::print(&mut client, &selection, tasks, &part, &mut out)?,
    }
    Ok(out.flush()?)
}

fn find(client: &mut Client, selection: &Selection) -> Result<Vec<TaskView>> {
    if let ([task @ TaskRef::Id(_)], None, []) =
        (&selection.tasks[..], &selection.group, &selection.states[..])
    {
        return Ok(vec![client.call(Status(task.clone()))?]);
    }
    let ids = client.call(Find(selection.clone()))?;
    client.tasks(&ids)
}

fn print_one(client: &mut Client, task: TaskView, part: &Part, out: &mut impl Write) -> Result<()> {
    let mut reader = Reader::new(client, task, part)?;
    let mut stage = if part.follow { Stage::Growing } else { Stage::Last };
    loop {
        let seen = reader.advance(client, stage, out)?;
        out.flush()?;
        if stage == Stage::Last {
            return Ok(());
        } else if client.await_output(&reader.task, seen, None)?.is_some_and(|growth| growth.has_ended) {
            stage = Stage::Last;
        }
    }
}
