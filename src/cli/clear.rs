//! `bgctl clear`.

use super::selection::{Bulk, none_matches};
use super::{dry_run, output};
use crate::client::Client;
use crate::error::Result;
use crate::protocol::requests::{Clear, DryRun};

#[derive(clap::Args)]
#[command(after_help = "Without tasks, a group or --all, it keeps to the caller's inbox.

Examples:
  bgctl clear
  bgctl clear --group gpu --state completed")]
pub struct Args {
    #[command(flatten)]
    which: Bulk,
    /// Only list the tasks that would be dropped
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: Args, json: bool) -> Result<()> {
    let mut client = Client::from_env()?;
    let selection = args.which.selection(&client.inbox);
    if args.dry_run {
        return dry_run::run(&mut client, DryRun::Clear(selection), json);
    }
    let count = client.call(Clear(selection.clone()))?;
    if count == 0 {
        output::say(&none_matches(&selection, "finished"));
    }
    if json {
        return output::print_json(&serde_json::json!({ "cleared": count }));
    }
    output::print(&format!("Cleared {count} task{}.\n", if count == 1 { "" } else { "s" }))
}
