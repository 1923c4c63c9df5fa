//! `bgctl list`.

use std::io::Write;

use jiff::Timestamp;

use super::output;
use super::table::{Cell, Table};
use crate::client::Client;
use crate::client::wire::{Request, Selection};
use crate::error::Result;
use crate::model::amounts::{relative, short_duration};
use crate::model::spec::DEFAULT_GROUP;
use crate::model::task::Phase;
use crate::model::view::{Overview, TaskView};
use crate::model::{Inbox, TaskId, text};

const RUNNING_SHOWN: usize = 30;
const LONGEST_COMMAND: usize = 200;

#[derive(clap::Args, Default)]
#[command(after_help = "Examples:
  bgctl list --state failed
  bgctl list --group gpu --json")]
pub struct Args {
    /// Every task
    #[arg(long, short)]
    all: bool,
    /// Every task in this state; may be repeated
    #[arg(long, short, value_delimiter = ',')]
    state: Vec<Phase>,
    /// Every task of this group
    #[arg(long, short)]
    group: Option<String>,
    /// Every task of this inbox
    #[arg(long)]
    inbox: Option<Inbox>,
    /// Every task of this schedule
    #[arg(long, value_name = "NAME")]
    schedule: Option<String>,
}

pub fn run(Args { all, state, group, inbox, schedule }: Args, json: bool) -> Result<()> {
    let mut client = Client::from_env()?;
    if !all && state.is_empty() && group.is_none() && inbox.is_none() && schedule.is_none() {
        let overview: Overview = client.call(&Request::Overview)?;
        return if json { output::print_json(&overview.tasks) } else { print_overview(overview) };
    }
    let ids: Vec<TaskId> = client.call(&Request::Find(Selection {
        tasks: Vec::new(),
        states: state,
        group,
        inbox,
        schedule,
    }))?;
    if json {
        return print_array(&mut client, &ids);
    }
    let (mut table, now) = (table(), Timestamp::now());
    client.each_task(&ids, |task| {
        table.add(row(&task, now));
        Ok(())
    })?;
    if ids.is_empty() { output::print("No tasks.\n") } else { table.print() }
}

/// A page at a time, so that a million tasks need no more memory than a few.
fn print_array(client: &mut Client, ids: &[TaskId]) -> Result<()> {
    let (mut out, mut separator) = (output::stdout(), "");
    out.write_all(b"[")?;
    client.each_task(ids, |task| {
        out.write_all(std::mem::replace(&mut separator, ",").as_bytes())?;
        Ok(serde_json::to_writer(&mut out, &task).map_err(std::io::Error::from)?)
    })?;
    out.write_all(b"]\n")?;
    Ok(out.flush()?)
}

fn print_overview(Overview { tasks, mut more_unfinished, more_finished }: Overview) -> Result<()> {
    if tasks.is_empty() {
        return output::print("No tasks. Start one with: bgctl run -- COMMAND\n");
    }
    let (mut table, now, mut running) = (table(), Timestamp::now(), 0);
    for task in &tasks {
        running += usize::from(task.state == Phase::Running);
        if task.state == Phase::Running && running > RUNNING_SHOWN {
            more_unfinished += 1;
        } else {
            table.add(row(task, now));
        }
    }
    table.print()?;
    let counts = [(more_unfinished, "unfinished"), (more_finished, "finished")];
    let rest: Vec<_> = counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!("{count} more {what}"))
        .collect();
    if rest.is_empty() {
        Ok(())
    } else {
        output::print(&format!("{}; see bgctl list --all\n", rest.join(" and ")))
    }
}

fn table() -> Table {
    Table::new(&["ID", "STATE", "NAME", "GROUP", "HOST", "STARTED", "TIME", "COMMAND"])
}

fn row(task: &TaskView, now: Timestamp) -> [Cell; 8] {
    [
        Cell::new(task.id),
        Cell::styled(task.state_summary(), output::style_of(task.state)),
        Cell::optional(task.name.as_ref().or(task.schedule.as_ref())),
        Cell::optional(Some(&task.group).filter(|group| *group != DEFAULT_GROUP)),
        Cell::optional(task.host.as_ref()),
        Cell::optional(task.started_at.map(|at| relative(at, now))),
        Cell::optional(task.run_time(now).map(short_duration)),
        Cell::new(text::first_chars(&task.command, LONGEST_COMMAND)),
    ]
}
