//! Prompts.
#![allow(unused)]

use super::Drive;
use crate::client::wire::Submission;
use crate::config::Settings;
use crate::error::{Error, Result};
use crate::model::spec::*;
use crate::model::task::Outcome;

pub fn check(prompt: &Prompt, submission: &Submission, settings: &Settings) -> Result<()> {
    Err(Error::failed("not built yet"))
}
pub fn drive(prompt: &Prompt, drive: &mut Drive) -> Result<Option<Outcome>> {
    Err(Error::failed("not built yet"))
}
