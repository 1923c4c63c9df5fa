//! Pausing a task's processes and ending them, on an order or at its timeout. Wishes are noted first
//! and carried out by [`Control::enforce`], so one that fails for a moment is not lost.

use std::collections::HashSet;
use std::io;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use super::timers::Timers;
use crate::model::claim::{Cause, Claim};
use crate::model::spec::DEFAULT_GRACE;
use crate::sys::process::{self, Signalled};

/// A process may fork between being found and being killed.
const KILL_AGAIN: Duration = Duration::from_millis(100);
const MOST_SURVIVORS_NAMED: usize = 50;

pub struct Control {
    pub wants_pause: bool,
    /// The main process, a driver, is to cancel what it follows.
    pub wants_cancel: bool,
    /// Why it is being ended.
    pub cause: Option<Cause>,
    pub timers: Timers,
    ending: Ending,
}

#[derive(Clone, Copy)]
enum Ending {
    Unasked,
    Asked {
        kill_at: Instant,
    },
    Terminated {
        kill_at: Instant,
    },
    /// Only processes that may not be signalled are left.
    Resisted,
}

impl Control {
    pub fn new(timers: Timers) -> Self {
        Self { wants_pause: false, wants_cancel: false, cause: None, timers, ending: Ending::Unasked }
    }

    /// A second wish can only shorten the grace.
    pub fn end(&mut self, cause: Cause, grace: Duration) {
        self.cause.get_or_insert(cause);
        let wished = Instant::now() + grace.min(Duration::from_secs(u32::MAX.into()));
        match &mut self.ending {
            Ending::Unasked | Ending::Resisted => self.ending = Ending::Asked { kill_at: wished },
            Ending::Asked { kill_at } | Ending::Terminated { kill_at } => *kill_at = wished.min(*kill_at),
        }
    }

    /// When [`Self::enforce`] next has something to do.
    pub fn deadline(&self) -> Option<Instant> {
        match self.ending {
            Ending::Unasked => self.timers.deadline(),
            Ending::Terminated { kill_at } => Some(kill_at),
            Ending::Asked { .. } | Ending::Resisted => None,
        }
    }

    /// `command` is the main process, until it is reaped. What comes of it is noted in `claim`.
    pub fn enforce(&mut self, claim: &mut Claim, command: Option<i32>) -> io::Result<()> {
        if self.cause.is_none() {
            claim.has_stalled |= self.timers.take_stall();
            if let Some(cause) = self.timers.expired() {
                self.end(cause, DEFAULT_GRACE);
            }
        }
        if self.wants_cancel
            && let Some(driver) = claim.command
        {
            driver.signal(Signal::USR1)?;
            self.wants_cancel = false;
        }
        if let Ending::Asked { kill_at } = self.ending {
            terminate(claim.keeper_pid, command)?;
            (self.ending, claim.paused) = (Ending::Terminated { kill_at }, false);
        }
        if matches!(self.ending, Ending::Terminated { kill_at } if kill_at <= Instant::now()) {
            claim.survivors = kill(claim.keeper_pid, command)?;
            self.ending = match claim.survivors[..] {
                [] => Ending::Terminated { kill_at: Instant::now() + KILL_AGAIN },
                _ => Ending::Resisted,
            };
        }
        // Nobody could resume the leftovers of a task that has ended.
        let pause = self.wants_pause && self.cause.is_none() && command.is_some();
        if pause != claim.paused {
            if pause { freeze(claim.keeper_pid, command) } else { thaw(claim.keeper_pid, command) }?;
            claim.paused = pause;
            self.timers.set_paused(pause);
        }
        Ok(())
    }
}

/// Parents first, so that none sees a stopped child. A process may fork before it stops, so it looks
/// again until there are no new ones.
fn freeze(keeper: i32, command: Option<i32>) -> io::Result<()> {
    let mut seen = HashSet::new();
    loop {
        let mut has_new = false;
        for process in process::below(keeper, command)? {
            has_new |=
                seen.insert(process.identity) && process.identity.signal(Signal::STOP)? == Signalled::Sent;
        }
        if !has_new {
            return Ok(());
        }
    }
}

fn thaw(keeper: i32, command: Option<i32>) -> io::Result<()> {
    for process in process::below(keeper, command)?.iter().rev() {
        process.identity.signal(Signal::CONT)?;
    }
    Ok(())
}

/// They are listed first, so that what a handler starts in order to clean up is left alone.
fn terminate(keeper: i32, command: Option<i32>) -> io::Result<()> {
    let processes = process::below(keeper, command)?;
    for signal in [Signal::TERM, Signal::CONT] {
        // No fork escapes a signal to its group. That number is the command's pid, which is not
        // recycled before it is reaped.
        let group =
            command.and_then(Pid::from_raw).filter(|&group| kill_process_group(group, signal).is_ok());
        for process in processes.iter().filter(|process| Pid::from_raw(process.group) != group) {
            process.identity.signal(signal)?;
        }
    }
    Ok(())
}

/// Returns the pids of those that may not be signalled, once they are all that is left.
fn kill(keeper: i32, command: Option<i32>) -> io::Result<Vec<i32>> {
    let (processes, mut survivors) = (process::below(keeper, command)?, Vec::new());
    for process in &processes {
        if process.identity.signal(Signal::KILL)? == Signalled::Forbidden {
            survivors.push(process.identity.pid);
        }
    }
    survivors.truncate(if survivors.len() == processes.len() { MOST_SURVIVORS_NAMED } else { 0 });
    Ok(survivors)
}
