//! `bgctl rerun`.

use super::selection::{self, Bulk, none_matches};
use super::submit::print_ids;
use super::{dry_run, output};
use crate::client::{Client, caller};
use crate::error::Result;
use crate::model::outcome::Phase;
use crate::protocol::requests::{DryRun, Rerun};

#[derive(clap::Args)]
#[command(
    group = selection::required(),
    after_help = "Without tasks, it takes those of the caller's inbox that did not complete and have not been rerun.
Of a schedule it takes only the latest run, and none if the schedule is paused, changed or removed.

Examples:
  bgctl rerun 12
  bgctl rerun --group gpu --state failed --dry-run"
)]
pub struct Args {
    #[command(flatten)]
    which: Bulk,
    /// Only list the tasks that would be run again
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: Args, json: bool) -> Result<()> {
    let mut client = Client::from_env()?;
    let mut selection = args.which.own_selection(&client.inbox);
    if selection.states.is_empty() && selection.tasks.is_empty() {
        selection.states = Phase::UNSUCCESSFUL.into();
    }
    if args.dry_run {
        return dry_run::run(&mut client, DryRun::Rerun(selection), json);
    }
    let submitted = client.call(Rerun(selection.clone()))?;
    caller::anchor_login(&submitted);
    if submitted.ids.is_empty() {
        output::say(&format!("{}, so none was rerun", none_matches(&selection, "finished")));
    }
    print_ids(&submitted, json)
}
