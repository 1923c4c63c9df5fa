//! `bgctl stop`, `pause`, `resume` and `set`.

use std::time::Duration;

use super::selection::{self, Bulk, Tasks, none_matches};
use super::{dry_run, output};
use crate::client::{Client, inbox};
use crate::error::{Error, Kind, Result};
use crate::model::TaskRef;
use crate::model::amounts::parse_duration;
use crate::model::outcome::Phase;
use crate::protocol::requests::{Ack, DryRun, Ends, Pause, Set, Setting, Stop};

const ENDS_SHOWN: usize = 20;

#[derive(clap::Args)]
#[command(
    group = selection::required(),
    after_help = "It sends SIGTERM to every process of the task, SIGKILL after the grace, and returns when all are gone.
It exits with 75 if the task is on a machine that cannot be reached; the stop is passed on later.
With --state alone, it keeps to the caller's inbox.

Examples:
  bgctl stop 12 web 59-61
  bgctl stop --group gpu --grace 1m"
)]
pub struct StopArgs {
    #[command(flatten)]
    which: Bulk,
    /// Only list the tasks that would be ended
    #[arg(long)]
    dry_run: bool,
    /// How long to wait before SIGKILL
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = parse_duration)]
    grace: Duration,
}

#[derive(clap::Args)]
#[command(
    group = selection::required(),
    after_help = "With --state alone, it keeps to the caller's inbox.

Examples:
  bgctl pause 12 && sleep 60 && bgctl resume 12
  bgctl pause --group gpu --state running"
)]
pub struct PauseArgs {
    #[command(flatten)]
    which: Bulk,
}

// Here --group is a setting, so the group to choose from has another name.
#[derive(clap::Args)]
#[command(after_help = "With --state alone, it keeps to the caller's inbox.

Examples:
  bgctl set last --first
  bgctl set 59-61 --timeout 2h
  bgctl set --in-group queue --state queued --group gpu")]
pub struct SetArgs {
    /// Ids, names, or ranges such as 59-61
    #[arg(value_name = "TASK", required_unless_present_any = ["in_group", "state"])]
    tasks: Vec<TaskRef>,
    /// The tasks of this group
    #[arg(long, value_name = "GROUP")]
    in_group: Option<String>,
    /// The tasks in this state; may be repeated
    #[arg(long, short, value_delimiter = ',')]
    state: Vec<Phase>,
    #[command(flatten)]
    setting: Setting,
}

pub fn stop(StopArgs { which, dry_run, grace }: StopArgs, json: bool) -> Result<()> {
    let (mut client, shows_ends) = (Client::from_env()?, inbox::of_caller()?.is_agent);
    let selection = which.selection(&client.inbox);
    if dry_run {
        return dry_run::run(&mut client, DryRun::Stop(selection), json);
    }
    let mut ends = client.call(Stop { tasks: selection.clone(), grace, shows_ends })?;
    if ends.were_over {
        output::say(&format!("{}, so none was stopped", none_matches(&selection, "unfinished")));
    }
    let unreached = ends.notice.take();
    show_ends(&mut client, ends, json, true)?;
    unreached.map_or(Ok(()), |notice| Err(Error::new(Kind::Timeout, notice)))
}

/// Says how tasks ended: all of them, or only those that did not complete.
pub fn show_ends(client: &mut Client, ends: Ends, json: bool, all: bool) -> Result<()> {
    if json {
        output::print_json(&ends.tasks)?;
    } else {
        let shown =
            ends.tasks.iter().filter(|task| task.state.is_end() && (all || task.state != Phase::Completed));
        // An agent's exit wakes are dropped below, so it must be shown each of them.
        for task in shown.take(if ends.wakes.is_empty() { ENDS_SHOWN } else { usize::MAX }) {
            let detail = task.detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default();
            output::say(&format!("task {} {}{detail}", task.id, task.state_summary()));
        }
    }

    if ends.wakes.is_empty() { Ok(()) } else { client.call(Ack(ends.wakes)) }
}

pub fn pause(PauseArgs { which }: PauseArgs, paused: bool) -> Result<()> {
    let mut client = Client::from_env()?;
    client.call(Pause { tasks: which.selection(&client.inbox), paused }).map(output::remark)
}

pub fn set(SetArgs { tasks, in_group, state, setting }: SetArgs) -> Result<()> {
    let mut client = Client::from_env()?;
    let tasks = Bulk::from(Tasks { tasks, group: in_group, state }).selection(&client.inbox);
    client.call(Set { tasks, setting }).map(output::remark)
}
