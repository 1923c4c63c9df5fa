//! Tasks on another host.
#![allow(unused)]

pub mod relay;

use super::Drive;
use crate::client::wire::Submission;
use crate::config::Settings;
use crate::error::{Error, Result};
use crate::model::spec::*;
use crate::model::task::Outcome;

pub fn check(job: &Job, submission: &Submission) -> Result<()> {
    Err(Error::failed("not built yet"))
}
pub fn drive(drive: &mut Drive) -> Result<Outcome> {
    Err(Error::failed("not built yet"))
}
