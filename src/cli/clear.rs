//! `bgctl clear`.

use super::output;
use crate::client::Client;
use crate::error::Result;
use crate::model::outcome::Phase;
use crate::model::{Inbox, TaskRef};
use crate::protocol::requests::{Clear, Selection};

#[derive(clap::Args)]
#[command(after_help = "Without tasks, a group or --all, it keeps to the caller's inbox.

Examples:
  bgctl clear
  bgctl clear --group gpu --state completed")]
pub struct Args {
    #[arg(value_name = "TASK")]
    tasks: Vec<TaskRef>,
    /// The finished tasks of this group
    #[arg(long, short)]
    group: Option<String>,
    /// Only those in this state; may be repeated
    #[arg(long, short, value_delimiter = ',')]
    state: Vec<Phase>,
    /// The finished tasks of this inbox
    #[arg(long)]
    inbox: Option<Inbox>,
    /// Those of every inbox
    #[arg(long, short, conflicts_with_all = ["inbox", "tasks"])]
    all: bool,
}

pub fn run(Args { tasks, group, state, inbox, all }: Args, json: bool) -> Result<()> {
    let mut client = Client::from_env()?;
    let inbox = inbox.or_else(|| (tasks.is_empty() && group.is_none() && !all).then(|| client.inbox.clone()));
    let count = client.call(Clear(Selection { tasks, states: state, group, inbox, schedule: None }))?;
    if json {
        return output::print_json(&serde_json::json!({ "cleared": count }));
    }
    output::print(&format!("Cleared {count} task{}.\n", if count == 1 { "" } else { "s" }))
}
