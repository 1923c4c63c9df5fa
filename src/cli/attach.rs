//! `bgctl attach`.
#![allow(unused)]

use crate::error::{Error, Result};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(args: Args) -> Result<u8> {
    Err(Error::failed("not built yet"))
}
