//! `bgctl remote`, which `--on` runs on the other host.

use crate::error::Result;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(Args {}: Args) -> Result<()> {
    crate::drivers::ssh::remote::serve()
}
