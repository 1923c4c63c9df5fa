//! Watches: tasks that follow a unit, a file or a process, and never act on it.

mod file;
mod journal;
pub mod target;
mod unit;
mod unit_state;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;

use super::driver::{Drive, Driver};
use crate::error::{Context, Result};
use crate::model::options::Options;
use crate::model::outcome::{Outcome, Phase, Reason};
use crate::model::spec::{Job, Target};
use crate::sys::process::{Identity, boot_id};

pub fn offer<'a>(job: &'a Job, _: &Options) -> Option<&'a dyn Driver> {
    if let Job::Watch(target) = job { Some(target) } else { None }
}

impl Driver for Target {
    fn drive(&self, drive: &mut Drive) -> Result<Option<Outcome>> {
        let outcome = match self {
            Target::Unit { name, system } => {
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
                runtime.block_on(unit::follow(name, *system, drive.brief.created_at))
            }
            Target::File { path, inode, length } => match file::follow(path.as_path(), *inode, *length)? {},
            Target::Process { pid, start_ticks, boot } => {
                await_process(Identity { pid: *pid, start_ticks: *start_ticks }, boot)
            }
        };
        outcome.map(Some)
    }
}

fn await_process(process: Identity, boot: &str) -> Result<Outcome> {
    if boot != boot_id()? {
        return Ok(Outcome::new(Phase::Interrupted, Reason::Reboot));
    }
    if let Some(pidfd) = process.open().context("cannot find the process")? {
        retry_on_intr(|| poll(&mut [PollFd::new(&pidfd, PollFlags::IN)], None))
            .context("cannot wait for the process")?;
    }
    let detail = format!("process {} has ended; only its parent can know its exit status", process.pid);
    Ok(Outcome::new(Phase::Completed, Reason::Exit).because(detail))
}
