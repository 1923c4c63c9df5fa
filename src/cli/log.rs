//! `bgctl log`.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::output;
use crate::client::Client;
use crate::error::{Context, Error, Result};
use crate::model::TaskRef;
use crate::model::pattern::Pattern;
use crate::model::view::TaskView;
use crate::protocol::lines::Lines;
use crate::protocol::requests::Status;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  bgctl log 12 -n 20
  bgctl log -f web
  bgctl log 12 --grep '/error|warning/i'")]
pub struct Args {
    task: TaskRef,
    /// Only the last lines
    #[arg(short = 'n', long, value_name = "LINES")]
    lines: Option<u64>,
    /// Go on printing until the task ends
    #[arg(short, long)]
    follow: bool,
    /// Only lines that match: a substring in any letter case, or /regex/flags
    #[arg(long, value_name = "PATTERN", allow_hyphen_values = true, value_parser = Pattern::parse)]
    grep: Option<Pattern>,
    /// Only the output of this attempt, counted from 1
    #[arg(long, value_name = "N", conflicts_with = "follow")]
    attempt: Option<std::num::NonZeroUsize>,
    /// What journald has for the task, instead of its log
    #[arg(long, conflicts_with_all = ["grep", "attempt"])]
    journal: bool,
}

pub fn run(args: Args, json: bool) -> Result<()> {
    let mut client = Client::from_env()?;
    let task = client.call(Status(args.task.clone()))?;
    if args.journal {
        return journal(&client, &task, &args, json);
    } else if json {
        return Err(Error::usage("a log is the task's own bytes, so --json goes only with --journal"));
    }
    client.check_log(&task)?;
    let (from, to) = match args.attempt.map(|attempt| attempt.get()) {
        None => (0, u64::MAX),
        Some(attempt) => match task.attempt_offsets.get(attempt - 1..) {
            Some([start, rest @ ..]) => (*start, rest.first().copied().unwrap_or(u64::MAX)),
            _ => {
                return Err(Error::failed(format!(
                    "task {} has made {} attempts",
                    task.id,
                    task.attempt_offsets.len()
                )));
            }
        },
    };
    if let Some(pattern) = &args.grep {
        return grep(&mut client, &task, pattern, &args, from, to);
    }
    // The descriptor itself, since Rust's stdout would search every byte for line ends.
    let mut out = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let mut offset = from;
    if let Some(log) = client.open_log(&task)? {
        let end = log.end()?.min(to);
        let start = args.lines.map_or(Ok(from), |lines| log.start_of_last_lines(lines, from, end))?;
        offset = log.copy(start, end, &mut out)?;
    }
    if args.follow { client.follow_log(&task, offset, &mut out) } else { Ok(()) }
}

fn grep(
    client: &mut Client,
    task: &TaskView,
    pattern: &Pattern,
    args: &Args,
    from: u64,
    to: u64,
) -> Result<()> {
    let mut out = output::stdout();
    let mut lines = Lines::from(from);
    // With -n, past matches are held back until it is known which are the last.
    let mut last = args.lines.map(|count| (count as usize, VecDeque::<Vec<u8>>::new()));
    let mut is_final = !args.follow;
    loop {
        let mut show = |text: &[u8]| {
            pattern.lines(text).try_for_each(|line| match &mut last {
                Some((count, held)) => {
                    held.push_back(line.to_vec());
                    held.drain(..held.len().saturating_sub(*count));
                    Ok(())
                }
                None => out.write_all(line),
            })
        };
        if let Some(log) = client.open_log(task)? {
            let end = log.end()?.min(to);
            while let Some(text) = lines.next(&log, end)? {
                show(text)?;
            }
        }
        if is_final {
            show(lines.unfinished())?;
        }
        last.take().into_iter().flat_map(|(_, held)| held).try_for_each(|line| out.write_all(&line))?;
        out.flush()?;
        if is_final {
            return Ok(());
        }
        is_final = client.await_output(task, lines.seen, None)?.is_some_and(|growth| growth.has_ended);
    }
}

/// Without `--user`, which shows nothing where the journal is volatile.
fn journal(client: &Client, task: &TaskView, args: &Args, json: bool) -> Result<()> {
    let mut journalctl = Command::new("journalctl");
    journalctl.args(["--no-pager", "--quiet", if json { "--output=json" } else { "--output=short" }]);
    journalctl
        .arg(args.lines.map_or("--no-tail".into(), |lines| format!("--lines={lines}")))
        .args(args.follow.then_some("--follow"));
    journalctl.arg(format!("_UID={}", rustix::process::geteuid().as_raw()));
    journalctl.args([format!("BGCTL_INSTANCE={}", client.paths.tag()), format!("BGCTL_TASK_ID={}", task.id)]);
    Err(journalctl.exec()).context("cannot run journalctl")
}
