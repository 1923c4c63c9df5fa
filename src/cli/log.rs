//! `bgctl log`.

mod grep;
mod journal;
mod labels;
mod reader;
mod screen;
mod several;
mod sweep;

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
its task's name. A sweep's is that of each member, whole and in order; --state picks members.

Examples:
  bgctl log 12 -n 20
  bgctl log -f web worker
  bgctl log --group gpu --state failed --grep '/error|warning/i' -C 2
  bgctl log 12 --tag --state failed -n 3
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
    /// Put a member's parameters, or a task's name, before each line
    #[arg(long)]
    tag: bool,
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
    let mut tasks = find(&mut client, &selection)?;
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
        [task] if is_one && task.members.is_some() => {
            sweep::print(&mut client, task, &selection.states, &part, &mut out)?
        }
        [task] if is_one && !part.tag => {
            let stage = if part.follow { Stage::Growing } else { Stage::Last };
            Reader::new(&mut client, task.clone(), &part)?.print(&mut client, stage, &mut out)?
        }
        _ => {
            let sweeps: Vec<_> = tasks.extract_if(.., |task| task.members.is_some()).collect();
            let part = Part { tag: true, ..part };
            let merged = if tasks.is_empty() {
                Ok(())
            } else {
                several::print(&mut client, &selection, tasks, &part, &mut out)
            };
            for task in &sweeps {
                sweep::print(&mut client, task, &selection.states, &part, &mut out)?;
            }
            out.flush()?;
            merged?
        }
    }
    Ok(out.flush()?)
}

fn find(client: &mut Client, selection: &Selection) -> Result<Vec<TaskView>> {
    if let ([task @ TaskRef::Id(_)], None, []) =
        (&selection.tasks[..], &selection.group, &selection.states[..])
    {
        return Ok(vec![client.call(Status(task.clone()))?]);
    }
    // The states are then those of its members.
    if !selection.states.is_empty()
        && let Some(sweep) = client.named_sweep(selection)?
    {
        return Ok(vec![sweep]);
    }
    let ids = client.call(Find(selection.clone()))?;
    client.tasks(&ids)
}
