//! `bgctl wait`.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use super::control::show_ends;
use super::output;
use crate::client::{Client, inbox};
use crate::error::{Error, Kind, Result};
use crate::model::TaskRef;
use crate::model::amounts::{parse_duration, short_duration};
use crate::model::outcome::Phase;
use crate::model::pattern::Pattern;
use crate::model::view::TaskView;
use crate::protocol::requests::{AwaitGroup, Ends, Find, Selection, Wait};

/// Each takes a thread and a connection.
const MOST_SEARCHED: usize = 250;

#[derive(clap::Args)]
#[command(
    after_help = "It exits as the task did, or as the first that did not complete: with its code, 128 + its signal,
124 if it timed out, or 125 if it had no status of its own. It exits with 75 at --timeout.

Examples:
  bgctl wait 12 && deploy
  bgctl wait web --for 'listening on' --timeout 30s
  bgctl wait --group gpu"
)]
pub struct Args {
    #[arg(value_name = "TASK", required_unless_present_any = ["group", "all"])]
    tasks: Vec<TaskRef>,
    /// Until this group is empty; a task that was neither cleared nor rerun decides the status
    #[arg(long, short, conflicts_with = "tasks")]
    group: Option<String>,
    /// Every task that is unfinished now
    #[arg(long, short, conflicts_with_all = ["tasks", "group"])]
    all: bool,
    /// Until the first of them has ended
    #[arg(long)]
    any: bool,
    /// Until the task has printed this, now or earlier; exits with 1 if it ends without
    #[arg(long = "for", value_name = "PATTERN", allow_hyphen_values = true, value_parser = Pattern::parse)]
    pattern: Option<Pattern>,
    /// Give up after this long; 0 is no limit
    #[arg(long, short, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
}

pub fn run(args: Args, json: bool) -> Result<u8> {
    let mut client = Client::from_env()?;
    let deadline = args.timeout.filter(|timeout| !timeout.is_zero()).map(|timeout| Instant::now() + timeout);
    let states = if args.tasks.is_empty() { Phase::UNFINISHED.into() } else { Vec::new() };
    let selection = Selection { tasks: args.tasks, group: args.group, states, ..Selection::default() };
    if let Some(pattern) = &args.pattern {
        return wait_for_match(&mut client, selection, pattern, args.any, deadline, json);
    }
    if let Some(group) = selection.group.as_ref().filter(|_| !args.any && io::stderr().is_terminal()) {
        show_progress(&mut client, group, deadline)?;
    }
    let shows_ends = inbox::of_caller()?.is_agent;
    let request = Wait { tasks: selection, any: args.any, shows_ends };
    let ends: Ends = client
        .call_before(request, deadline)?
        .ok_or_else(|| Error::new(Kind::Timeout, "still going at --timeout"))?;
    let status = ends.tasks.first().and_then(TaskView::outcome).map_or(0, |outcome| outcome.wait_status());
    show_ends(&mut client, ends, json, shows_ends || args.any)?;
    Ok(status)
}

/// Each task is followed by a thread of its own.
fn wait_for_match(
    client: &mut Client,
    selection: Selection,
    pattern: &Pattern,
    any: bool,
    deadline: Option<Instant>,
    json: bool,
) -> Result<u8> {
    let ids = client.call(Find(selection))?;
    if ids.len() > MOST_SEARCHED {
        return Err(Error::usage(format!(
            "--for follows at most {MOST_SEARCHED} tasks, and these are {}; name the ones that matter",
            ids.len()
        )));
    }
    let (sender, results) = std::sync::mpsc::channel();
    let original = client.another();
    client.each_task(&ids, |task| {
        let (mut client, pattern, sender) = (original.another(), pattern.clone(), sender.clone());
        std::thread::spawn(move || {
            sender.send(client.await_match(&task, &pattern, deadline).map(|line| (task.id, line)))
        });
        Ok(())
    })?;
    drop(sender);
    let mut unmatched = Error::failed("no task is left to print a match");
    for result in results {
        match result? {
            (task, Some(line)) if json => {
                output::print_json(&serde_json::json!({ "task": task, "line": line }))?
            }
            (_, Some(line)) => output::print(&format!("{line}\n"))?,
            (task, None) => {
                unmatched = Error::failed(format!(
                    "task {task} ended without printing a match; see bgctl log {task}"
                ));
                if any { continue } else { return Err(unmatched) }
            }
        }
        if any {
            return Ok(0);
        }
    }
    if any || ids.is_empty() { Err(unmatched) } else { Ok(0) }
}

fn show_progress(client: &mut Client, group: &str, deadline: Option<Instant>) -> Result<()> {
    const WIDTH: usize = 24;
    const FRAME: Duration = Duration::from_millis(50);
    let began = Instant::now();
    let (mut left, mut done) = (None, 0);
    while left != Some(0) {
        let request = AwaitGroup { group: group.to_owned(), unfinished: left };
        let Some(view) = client.call_before(request, deadline)? else { break };
        let now_left = view.running + view.queued;
        done += left.replace(now_left).unwrap_or(0).saturating_sub(now_left);
        if now_left > 0 {
            let (filled, total) = (WIDTH * done / (done + now_left), done + now_left);
            let estimate = (done > 0).then(|| {
                format!(
                    ", about {} to go",
                    short_duration(began.elapsed().mul_f64(now_left as f64 / done as f64))
                )
            });
            let bar = format!("{}{}", "█".repeat(filled), "░".repeat(WIDTH - filled));
            write!(io::stderr(), "\r\x1b[K{bar} {done}/{total} ended{}", estimate.unwrap_or_default())?;
            // A flood of short tasks is not to be slowed by its own progress bar.
            std::thread::sleep(FRAME);
        }
    }
    Ok(write!(io::stderr(), "\r\x1b[K")?)
}
