//! `bgctl results`.

mod formats;
mod printed;

use super::output;
use crate::client::Client;
use crate::error::{Context, Error, Result};
use crate::model::TaskRef;
use crate::model::pattern::Pattern;
use crate::model::sweep::results::{MOST_COLUMNS, Results};
use crate::protocol::requests::WhichMembers;

#[derive(clap::Args)]
#[command(
    after_help = "Each member has a row: its id, parameters, state, exit code and seconds, and values from the log of
its last attempt. Without --capture those are the fields of its last line, if that is a JSON object.

Examples:
  bgctl results 12
  bgctl results 12 --capture 'accuracy: (?<acc>[0-9.]+)' --sort -acc
  bgctl results 12 --csv >results.csv"
)]
pub struct Args {
    sweep: TaskRef,
    /// A regex, or /regex/flags. The named groups of its last match become columns; may be repeated
    #[arg(long, value_name = "PATTERN", allow_hyphen_values = true, value_parser = Pattern::parse_with_groups)]
    capture: Vec<Pattern>,
    /// Lowest first; -COLUMN puts the highest first
    #[arg(long, value_name = "COLUMN", allow_hyphen_values = true)]
    sort: Option<String>,
    /// Print CSV, for a spreadsheet
    #[arg(long)]
    csv: bool,
}

pub fn run(Args { sweep, capture, sort, csv }: Args, json: bool) -> Result<()> {
    if csv && json {
        return Err(Error::usage("give --csv or --json, not both"));
    }
    let mut client = Client::from_env()?;
    let sweep = client.sweep(sweep)?;
    let ids = client.find_members(sweep.id, WhichMembers::OfEveryRow)?;
    let mut results = Results::default();
    client.each_member(&ids, |client, member| {
        let printed = printed::values(client, &member, &capture)
            .context(format_args!("cannot read the log of task {}", member.id))?;
        results.add(member, printed);
        Ok(())
    })?;
    results.drop_repeated_parameters();
    if let Some(order) = sort {
        results.sort(&order).map_err(Error::usage)?;
    }
    if results.is_cut {
        output::say(&format!("only the first {MOST_COLUMNS} columns are shown"));
    }
    match (json, csv) {
        (true, _) => formats::print_json(&results),
        (_, true) => formats::print_csv(&results),
        _ => formats::print_table(&results),
    }
}
