//! `bgctl stop`, `pause`, `resume` and `set`.

use std::time::Duration;

use super::output;
use crate::client::{Client, inbox};
use crate::error::{Error, Kind, Result};
use crate::model::amounts::parse_duration;
use crate::model::outcome::Phase;
use crate::model::{Inbox, TaskRef};
use crate::protocol::requests::{Ack, Ends, Pause, Selection, Set, Setting, Stop};

const ENDS_SHOWN: usize = 20;

#[derive(clap::Args)]
#[command(
    after_help = "It sends SIGTERM to every process of the task, SIGKILL after the grace, and returns when all are gone.
It exits with 75 if the task is on a machine that cannot be reached; the stop is passed on later.

Examples:
  bgctl stop 12 web
  bgctl stop --group gpu --grace 1m"
)]
pub struct StopArgs {
    #[arg(value_name = "TASK", required_unless_present_any = ["group", "inbox", "all"])]
    tasks: Vec<TaskRef>,
    /// Every task of this group, queued ones too
    #[arg(long, short, conflicts_with = "tasks")]
    group: Option<String>,
    /// Every task of this inbox
    #[arg(long, conflicts_with = "tasks")]
    inbox: Option<Inbox>,
    /// Every task, of every inbox
    #[arg(long, conflicts_with_all = ["tasks", "group", "inbox"])]
    all: bool,
    /// How long to wait before SIGKILL
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = parse_duration)]
    grace: Duration,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  bgctl pause 12 && sleep 60 && bgctl resume 12")]
pub struct Tasks {
    #[arg(value_name = "TASK", required = true)]
    tasks: Vec<TaskRef>,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  bgctl set 12 --priority 10\n  bgctl set last --first")]
pub struct SetArgs {
    task: TaskRef,
    #[command(flatten)]
    setting: Setting,
}

pub fn stop(StopArgs { tasks, group, inbox, grace, all: _ }: StopArgs, json: bool) -> Result<()> {
    let (mut client, shows_ends) = (Client::from_env()?, inbox::of_caller()?.is_agent);
    let mut ends = client.call(Stop {
        tasks: Selection { tasks, group, inbox, ..Selection::default() },
        grace,
        shows_ends,
    })?;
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

pub fn pause(Tasks { tasks }: Tasks, paused: bool) -> Result<()> {
    Client::from_env()?.call(Pause { tasks, paused })
}

pub fn set(SetArgs { task, setting }: SetArgs) -> Result<()> {
    Client::from_env()?.call(Set { task, setting })
}
