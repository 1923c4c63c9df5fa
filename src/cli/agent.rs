//! `bgctl agent`.
#![allow(unused)]

use crate::error::{Error, Result};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(args: Args, json: bool) -> Result<()> {
    Err(Error::failed("not built yet"))
}

#[derive(clap::Args)]
pub struct McpArgs {}

pub fn mcp(args: McpArgs) -> Result<()> {
    Err(Error::failed("not built yet"))
}

/// Runs a hook, if that is what the arguments ask for. It comes before clap.
pub fn hook() -> Option<Result<u8>> {
    None
}

pub fn checks(paths: &crate::config::paths::Paths) -> Vec<crate::model::view::Check> {
    Vec::new()
}
