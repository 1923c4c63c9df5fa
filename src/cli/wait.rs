//! `bgctl wait`.

mod bar;

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use super::control::show_ends;
use super::output;
use super::selection::Tasks;
use crate::client::{Client, inbox};
use crate::error::{Error, Kind, Result};
use crate::model::amounts::parse_duration;
use crate::model::outcome::Phase;
use crate::model::pattern::Pattern;
use crate::model::view::TaskView;
use crate::model::{TaskRef, text};
use crate::protocol::requests::{Ends, Find, Selection, Wait};

/// Each takes a thread and a connection.
const MOST_SEARCHED: usize = 250;

#[derive(clap::Args)]
#[command(
    mut_group("which", |which| which.arg("all").required(true)),
    after_help = "It exits as the task did, or as the first that did not complete: with its code, 128 + its signal,
124 if it timed out, or 125 if it had no status of its own. It exits with 75 at --timeout.

For a sweep it shows the progress at a terminal, and ends with the counts and the failures by cause.

With --group alone it waits until the group is empty, and a task that was neither cleared nor rerun
decides the status. With --state it waits for the tasks that are in that state now.

Examples:
  bgctl wait 12 && deploy
  bgctl wait web --for 'listening on' --timeout 30s
  bgctl wait --group gpu"
)]
pub struct Args {
    #[command(flatten)]
    tasks: Tasks,
    /// Every task that is unfinished now
    #[arg(long, short, conflicts_with_all = ["tasks", "group", "state"])]
    all: bool,
    /// Until the first of them has ended
    #[arg(long)]
    any: bool,
    /// Until the task's current attempt has printed this, now or earlier; exits with 1 if it ends without
    #[arg(long = "for", value_name = "PATTERN", allow_hyphen_values = true, value_parser = Pattern::parse)]
    pattern: Option<Pattern>,
    /// Give up after this long; 0 is no limit
    #[arg(long, short, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
}

pub fn run(args: Args, json: bool) -> Result<u8> {
    let mut client = Client::from_env()?;
    let deadline = args.timeout.filter(|timeout| !timeout.is_zero()).map(|timeout| Instant::now() + timeout);
    let mut selection = Selection::from(args.tasks);
    if !selection.states.is_empty() {
        // They are about to leave that state.
        selection = Selection::of(client.call(Find(selection))?.into_iter().map(TaskRef::Id).collect());
        if selection.tasks.is_empty() {
            const NOTHING: &str = "no task matches, so there is nothing to wait for";
            if args.pattern.is_some() {
                return Err(Error::failed(NOTHING));
            }
            output::say(NOTHING);
            return show_ends(&mut client, Ends::default(), json, false).map(|()| 0);
        }
    } else if selection.tasks.is_empty() {
        selection.states = Phase::UNFINISHED.into();
    }
    if let Some(pattern) = &args.pattern {
        return wait_for_match(&mut client, selection, pattern, args.any, deadline, json);
    }
    let shows_ends = inbox::of_caller()?.is_agent;
    let has_bar = !args.any && io::stderr().is_terminal();
    if let Some(group) = selection.group.as_ref().filter(|_| has_bar && selection.tasks.is_empty()) {
        bar::show(&mut client, group, deadline)?;
    }
    let sweep = if has_bar { client.named_sweep(&selection)? } else { None };
    let ends = match sweep {
        Some(sweep) => bar::show_sweep(&mut client, sweep.id, shows_ends, deadline)?,
        None => client.call_before(Wait { tasks: selection, any: args.any, shows_ends }, deadline)?,
    };
    let ends = ends.ok_or_else(|| Error::new(Kind::Timeout, "still going at --timeout"))?;
    if !json {
        report_sweeps(&ends, shows_ends || has_bar)?;
    }
    let status = ends.tasks.first().and_then(TaskView::outcome).map_or(0, |outcome| outcome.wait_status());
    show_ends(&mut client, ends, json, shows_ends || args.any)?;
    Ok(status)
}

/// The counts, and the failures by cause: of all, or only of those that did not complete.
fn report_sweeps(ends: &Ends, all: bool) -> io::Result<()> {
    let shown = ends.tasks.iter().filter(|task| all || task.state != Phase::Completed);
    for (id, members) in shown.filter_map(|task| Some((task.id, task.members.as_ref()?))) {
        let heading = if ends.tasks.len() > 1 { format!("Sweep {id}. ") } else { String::new() };
        writeln!(io::stderr(), "{heading}{}", text::plain(members.report().as_bytes()))?;
    }
    Ok(())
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
