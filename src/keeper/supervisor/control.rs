//! Pausing a task's processes and ending them, on an order or at its timeout.

use std::collections::HashSet;
use std::io;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use super::Supervisor;
use crate::model::claim::Cause;
use crate::model::spec::DEFAULT_GRACE;
use crate::sys::process::{Process, Table};

/// Most tasks are one process group and end at once, which spares a search of every process.
const GROUP_HEAD_START: Duration = Duration::from_millis(20);
/// A process may fork between being found and being killed.
const KILL_AGAIN: Duration = Duration::from_millis(100);

pub struct Deadlines {
    /// Of the timeout, while its clock stands still.
    time_left: Option<Duration>,
    timeout_at: Option<Instant>,
    /// When to send SIGTERM to all but this process group, which has had it.
    terminate_rest_at: Option<(Instant, Option<i32>)>,
    kill_at: Option<Instant>,
}

impl Deadlines {
    pub fn new(timeout: Option<Duration>) -> Self {
        Self { time_left: timeout, timeout_at: None, terminate_rest_at: None, kill_at: None }
    }

    pub fn next(&self) -> Option<Instant> {
        [self.timeout_at, self.terminate_rest_at.map(|(at, _)| at), self.kill_at].into_iter().flatten().min()
    }

    pub fn run_clock(&mut self, running: bool) {
        if running {
            self.timeout_at = self.time_left.take().and_then(|left| Instant::now().checked_add(left));
        } else {
            self.time_left = self.timeout_at.take().map(|at| at.saturating_duration_since(Instant::now()));
        }
    }
}

impl Supervisor<'_> {
    fn processes(&self) -> Vec<Process> {
        Table::read().below(self.claim.keeper_pid, self.command).into_iter().cloned().collect()
    }

    pub(super) fn pause(&mut self, paused: bool) -> io::Result<()> {
        let paused = paused && self.deadlines.kill_at.is_none();
        if paused == self.claim.paused {
            return Ok(());
        }
        let signal = if paused { Signal::STOP } else { Signal::CONT };
        let mut signalled = HashSet::new();
        // Parents stop first and resume last, so that none sees a stopped child. A process may fork
        // before it stops, so look again until there are no new ones.
        loop {
            let mut fresh = self.processes();
            fresh.retain(|process| signalled.insert(process.identity));
            if !paused {
                fresh.reverse();
            }
            let reached = fresh.iter().filter(|process| process.identity.signal(signal)).count();
            if !paused || reached == 0 {
                break;
            }
        }
        self.deadlines.run_clock(!paused);
        self.claim.paused = paused;
        self.publish_claim()
    }

    pub(super) fn terminate(&mut self, cause: Cause, grace: Duration) -> io::Result<()> {
        self.cause.get_or_insert(cause);
        let now = Instant::now();
        let kill_at = now + grace.min(Duration::from_secs(u32::MAX.into()));
        if let Some(planned) = &mut self.deadlines.kill_at {
            *planned = kill_at.min(*planned);
            return Ok(());
        }
        self.deadlines.kill_at = Some(kill_at);
        // The group's number is the command's pid, which cannot be recycled before it is reaped.
        let group = self.command.filter(|&pid| {
            Pid::from_raw(pid).is_some_and(|group| {
                kill_process_group(group, Signal::TERM)
                    .and_then(|()| kill_process_group(group, Signal::CONT))
                    .is_ok()
            })
        });
        self.deadlines.terminate_rest_at =
            Some((if group.is_some() { now + GROUP_HEAD_START } else { now }, group));
        self.pause(false)?;
        self.deadlines.timeout_at = None;
        Ok(())
    }

    pub(super) fn meet_deadlines(&mut self) -> io::Result<()> {
        let now = Instant::now();
        if self.deadlines.timeout_at.take_if(|at| *at <= now).is_some() {
            self.terminate(Cause::Timeout, DEFAULT_GRACE)?;
        }
        if let Some((_, group)) = self.deadlines.terminate_rest_at.take_if(|(at, _)| *at <= now) {
            for process in self.processes().iter().filter(|process| Some(process.group) != group) {
                process.identity.signal(Signal::TERM);
                process.identity.signal(Signal::CONT);
            }
        }
        if self.deadlines.kill_at.take_if(|at| *at <= now).is_some() {
            let (killed, immune): (Vec<_>, Vec<_>) =
                self.processes().into_iter().partition(|process| process.identity.signal(Signal::KILL));
            if killed.is_empty() && !immune.is_empty() {
                self.claim.survivors = immune.iter().take(50).map(|process| process.identity.pid).collect();
                self.publish_claim()?;
            } else {
                self.deadlines.kill_at = Some(now + KILL_AGAIN);
            }
        }
        Ok(())
    }
}
