//! `bgctl list`.

use std::io::Write;

use jiff::Timestamp;

use super::output;
use super::selection::Tasks;
use super::table::{Cell, Table};
use crate::client::Client;
use crate::error::Result;
use crate::model::amounts::{relative, short_duration};
use crate::model::listing::{HEADINGS, Row, style_of};
use crate::model::outcome::Phase;
use crate::model::view::Overview;
use crate::model::{Inbox, TaskId, TaskRef};
use crate::protocol::requests::{Find, GetListing, GetOverview, PAGE, Selection};

#[derive(clap::Args, Default)]
#[command(after_help = "Examples:
  bgctl list --state failed
  bgctl list 59-61
  bgctl list --sweep 12 --state failed
  bgctl list --group gpu --json")]
pub struct Args {
    #[command(flatten)]
    tasks: Tasks,
    /// Every task
    #[arg(long, short)]
    all: bool,
    /// Every task of this inbox
    #[arg(long)]
    inbox: Option<Inbox>,
    /// Every task of this schedule
    #[arg(long, value_name = "NAME")]
    schedule: Option<String>,
    /// The members of this sweep, by their parameters
    #[arg(long, value_name = "SWEEP", conflicts_with_all = ["tasks", "group", "inbox", "schedule"])]
    sweep: Option<TaskRef>,
}

pub fn run(Args { tasks, all, inbox, schedule, sweep }: Args, json: bool) -> Result<()> {
    let mut client = Client::from_env()?;
    if let Some(sweep) = sweep {
        return print_members(&mut client, sweep, &tasks.state, json);
    }
    let has_filter = !tasks.tasks.is_empty() || !tasks.state.is_empty() || tasks.group.is_some();
    let has_filter = has_filter || inbox.is_some() || schedule.is_some();
    if !all && !has_filter {
        return match json {
            true => output::print_json(&client.call(GetOverview)?.tasks),
            false => print_overview(client.call(GetListing)?),
        };
    }
    let ids = client.call(Find(Selection { inbox, schedule, ..tasks.into() }))?;
    match ids[..] {
        [] if has_filter => output::say("no task matches; see bgctl list --all"),
        [] if !json => output::print("No tasks.\n")?,
        _ => {}
    }
    print(&mut client, &ids, json)
}

pub fn print(client: &mut Client, ids: &[TaskId], json: bool) -> Result<()> {
    if json {
        return print_array(client, ids);
    }
    let (mut table, now) = (Table::new(&HEADINGS), Timestamp::now());
    for page in ids.chunks(PAGE) {
        let tasks = client.tasks(page)?;
        Row::all(&Vec::from_iter(&tasks), now).into_iter().for_each(|row| table.add(cells(row)));
    }
    if ids.is_empty() { Ok(()) } else { table.print() }
}

fn print_members(client: &mut Client, sweep: TaskRef, states: &[Phase], json: bool) -> Result<()> {
    let sweep = client.sweep(sweep)?;
    let ids = client.members(&sweep, states)?;
    if ids.is_empty() {
        output::say(&format!("no member matches; see bgctl status {}", sweep.id));
    }
    if json || ids.is_empty() {
        return print(client, &ids, json);
    }
    let (mut table, now) = (Table::new(&["ID", "STATE", "STARTED", "TIME", "PARAMETERS"]), Timestamp::now());
    client.each_member(&ids, |_, member| {
        let state = member.outcome.map_or(member.state.to_string(), |outcome| outcome.summary());
        table.add([
            Cell::new(member.id),
            Cell::styled(state, style_of(member.state)),
            Cell::optional(member.started_at.map(|at| relative(at, now))),
            Cell::optional(member.run_time.map(short_duration)),
            Cell::new(member.params.describe()),
        ]);
        Ok(())
    })?;
    table.print()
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

fn print_overview(Overview { tasks, more_unfinished, more_finished }: Overview<Row>) -> Result<()> {
    if tasks.is_empty() {
        return output::print("No tasks. Start one with: bgctl run -- COMMAND\n");
    }
    let mut table = Table::new(&HEADINGS);
    tasks.into_iter().for_each(|row| table.add(cells(row)));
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

fn cells(Row(phase, texts): Row) -> [Cell; HEADINGS.len()] {
    let mut cells = texts.each_ref().map(Cell::new);
    cells[1] = Cell::styled(&texts[1], style_of(phase));
    cells
}
