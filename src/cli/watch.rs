//! `bgctl watch`.
#![allow(unused)]

use crate::error::{Error, Result};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(args: Args, json: bool) -> Result<()> {
    Err(Error::failed("not built yet"))
}
