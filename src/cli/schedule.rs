//! `bgctl schedule`.

mod add;
mod import;
mod report;

use super::output;
use super::submit::print_ids;
use crate::client::{Client, caller};
use crate::error::Result;
use crate::protocol::requests::{FireSchedule, ListSchedules, PauseSchedule, RemoveSchedule};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  bgctl schedule add backup --cron '30 2 * * *' run -- restic backup /home
  bgctl schedule add mail --every 5m prompt --model haiku 'Check my mail'
  bgctl schedule fire backup
  crontab -l | bgctl schedule import -")]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a schedule, with the current folder and environment, and print its next times
    Add(Box<add::Args>),
    /// Show each schedule's next run and last result
    #[command(visible_alias = "ls")]
    List,
    /// Show all about one schedule
    Show { name: String },
    /// Run it now, as its timer would, and print the task's id
    Fire { name: String },
    /// Make no more tasks until it is resumed; one that runs goes on
    Pause { name: String },
    /// Let it fire again, without catching up, or mend a timer that was changed by hand
    Resume { name: String },
    /// Remove it and its timer; its tasks stay
    #[command(alias = "rm")]
    Remove { name: String },
    /// Make a schedule of each job in a crontab
    Import(import::Args),
}

pub fn run(args: Args, json: bool) -> Result<()> {
    let client = &mut Client::from_env()?;
    match args.action.unwrap_or(Action::List) {
        Action::Add(args) => add::run(client, *args, json),
        Action::List => report::list(&client.call(ListSchedules)?, json),
        Action::Show { name } => report::show(client, name, json),
        Action::Fire { name } => fire(client, name, json),
        Action::Pause { name } => client.call(PauseSchedule { name, paused: true }).map(output::remark),
        Action::Resume { name } => client.call(PauseSchedule { name, paused: false }).map(output::remark),
        Action::Remove { name } => client.call(RemoveSchedule(name)),
        Action::Import(args) => import::run(client, args, json),
    }
}

fn fire(client: &mut Client, name: String, json: bool) -> Result<()> {
    let submitted = client.call(FireSchedule(name.clone()))?;
    caller::anchor_login(&submitted);
    if submitted.ids.is_empty() {
        output::say(&format!("skipped, since an earlier run has not ended; see bgctl schedule show {name}"));
    }
    print_ids(&submitted, json)
}
