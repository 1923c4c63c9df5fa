//! `bgctl top`.

use std::io::{self, IsTerminal};

use crate::client::Client;
use crate::error::{Error, Result};

#[derive(clap::Args)]
#[command(after_help = "Press ? for the keys, and q to leave.

Examples:
  bgctl top
  bgctl top --group gpu")]
pub struct Args {
    /// Start with every task of this group
    #[arg(long, short)]
    group: Option<String>,
}

pub fn run(Args { group }: Args) -> Result<()> {
    if !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
        return Err(Error::usage("top needs a terminal; a script can use bgctl list or bgctl events -f"));
    }
    crate::top::run(Client::from_env()?, group)
}
