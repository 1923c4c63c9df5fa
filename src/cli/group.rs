//! `bgctl group`.

use super::output;
use super::table::{Cell, Table};
use crate::client::Client;
use crate::error::Result;
use crate::model::label;
use crate::model::view::GroupView;
use crate::protocol::requests::{ChangeGroup, ListGroups, RuleChange};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  bgctl group set gpu --slots 2
  bgctl run --group gpu -c 'CUDA_VISIBLE_DEVICES=$BGCTL_SLOT ./train'")]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the groups
    List,
    /// Make a group, or change its slots
    Set {
        #[arg(value_parser = label)]
        name: String,
        /// How many tasks of weight 1 run at once; 0 is no limit
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=100_000))]
        slots: u32,
    },
    /// Start no more of its tasks; those that run go on
    Pause { name: String },
    /// Start its tasks again
    Resume { name: String },
    /// Remove a group that has no unfinished tasks
    Remove { name: String },
}

pub fn run(args: Args, json: bool) -> Result<()> {
    let mut client = Client::from_env()?;
    let (name, change) = match args.action.unwrap_or(Action::List) {
        Action::List => return list(&client.call(ListGroups)?, json),
        Action::Set { name, slots } => (name, RuleChange::Slots(Some(slots).filter(|&slots| slots > 0))),
        Action::Pause { name } => (name, RuleChange::Paused(true)),
        Action::Resume { name } => (name, RuleChange::Paused(false)),
        Action::Remove { name } => (name, RuleChange::Remove),
    };
    client.call(ChangeGroup { name, change }).map(output::remark)
}

fn list(groups: &[GroupView], json: bool) -> Result<()> {
    if json {
        return output::print_json(&groups);
    }
    let mut table = Table::new(&["GROUP", "SLOTS", "RUNNING", "QUEUED", "STATE"]);
    for group in groups {
        let slots = group.slots.map_or("no limit".into(), |slots| slots.to_string());
        let state = Cell::optional(group.paused.then_some("paused"));
        table.add([
            Cell::new(&group.name),
            Cell::new(slots),
            Cell::new(group.running),
            Cell::new(group.queued),
            state,
        ]);
    }
    table.print()
}
