//! A prompt, a watch, a Slurm job or a task on another host is an ordinary task whose command is
//! `bgctld drive`. The driver follows the real thing, prints its output, and leaves a report.
//!
//! A driver runs with the task's environment and folder. SIGTERM ends it as it would any command.
//! One that follows work elsewhere leaves that work alone then, since it is run again after a
//! reboot; SIGUSR1, or [`Brief::stop`], tells it to cancel the work.

mod away;
mod driver;
mod mirror;
mod prompt;
mod slurm;
pub mod ssh;
pub mod watch;

use std::process::ExitCode;

use crate::config::Settings;
use crate::error::{Error, Result};
use crate::model::options::Options;
use crate::model::outcome::{Outcome, Phase, Reason};
use crate::model::spec::{Job, Submission};
pub use driver::Brief;
use driver::{Drive, Driver};

/// Gives its driver for the tasks that it takes.
type Offer = for<'a> fn(&'a Job, &Options) -> Option<&'a dyn Driver>;

/// The first to take a task drives it, so where it runs comes before what it is.
const DRIVERS: &[Offer] = &[ssh::offer, slurm::offer, prompt::offer, watch::offer];

fn driver_of<'a>(job: &'a Job, options: &Options) -> Option<&'a dyn Driver> {
    DRIVERS.iter().find_map(|offer| offer(job, options))
}

pub fn needs_driver(job: &Job, options: &Options) -> bool {
    driver_of(job, options).is_some()
}

/// Refuses what the task's driver could not do.
pub fn check(job: &Job, submission: &Submission, settings: &Settings) -> Result<()> {
    if !submission.options.location.is_here() {
        mirror::check(&submission.options)?;
    }
    driver_of(job, &submission.options).map_or(Ok(()), |driver| driver.check(job, submission, settings))
}

pub fn main() -> Result<ExitCode> {
    let mut drive = Drive::from_stdin()?;
    let job = drive.brief.job.clone();
    let outcome = match driver_of(&job, &drive.brief.options) {
        Some(driver) => driver.drive(&mut drive),
        None => Err(Error::failed("a command needs no driver")),
    };
    let outcome = outcome.unwrap_or_else(|error| {
        eprintln!("bgctl: {error}");
        Some(Outcome::new(Phase::Failed, Reason::Spawn).because(error.message))
    });
    Ok(drive.finish(outcome)?.into())
}
