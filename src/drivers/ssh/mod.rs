//! Tasks on another host, whose own bgctl runs and queues them.
//!
//! ```text
//! driver ─┐                                  ┌─ call ─┐
//! driver ─┼─▶ relay ─▶ ssh ─▶ bgctl remote ──┼─ call ─┼─▶ the daemon there
//! driver ─┘                                  └─ call ─┘
//! ```
//!
//! Every call can be repeated, so any link of this chain may break at any time.

mod caller;
pub mod leftovers;
mod link;
mod protocol;
pub mod relay;
pub mod remote;
mod sweep;

use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::away::{Away, SLOW, stopped};
use super::driver::{Drive, Driver};
use crate::client::{Client, fresh_key};
use crate::config::Settings;
use crate::error::{Error, Result};
use crate::model::TaskId;
use crate::model::location::Location;
use crate::model::options::Options;
use crate::model::outcome::{Outcome, Phase, Reason};
use crate::model::spec::{DEFAULT_GRACE, Job, Submission, Target};
use crate::programs;
use crate::protocol::requests::Grace;
use crate::sys::crash;
pub use caller::Caller;
use caller::Setback;
use protocol::{Call, Reply, Sent};
use sweep::SweepFollower;

const RETRY: Duration = Duration::from_secs(1);

struct Ssh;

pub fn offer<'a>(_: &'a Job, options: &Options) -> Option<&'a dyn Driver> {
    matches!(options.location, Location::Ssh(..)).then_some(&Ssh)
}

impl Driver for Ssh {
    fn check(&self, job: &Job, submission: &Submission, _: &Settings) -> Result<()> {
        let Submission { options, environment, .. } = submission;
        let host = options.location.host().unwrap_or_default();
        let is_name = |c: char| c.is_alphanumeric() || "@._-+:/[]%".contains(c);
        if host.is_empty() || host.starts_with('-') || !host.chars().all(is_name) {
            return Err(Error::usage(
                "--on takes a host as ssh does, such as big or user@big; put ports and options in ~/.ssh/config",
            ));
        }
        if matches!(job, Job::Watch(Target::File { .. } | Target::Process { .. })) {
            return Err(Error::usage("a file or a process is watched on its own machine; leave out --on"));
        }
        let mut here = environment.clone();
        here.take(&options.env_names);
        match programs::find("ssh".as_ref(), &here, Path::new("/")) {
            Some(_) => Ok(()),
            None => Err(Error::failed("--on needs ssh, which is not on PATH; install OpenSSH's client")),
        }
    }

    fn drive(&self, drive: &mut Drive) -> Result<Option<Outcome>> {
        let caller = Caller::of_driver(&drive.brief)?;
        let sweep = SweepFollower::new(&drive.brief);
        let mut follower = Follower { away: Away::resume(drive)?, caller, sweep, is_in_touch: false };
        loop {
            let cause = match follower.step() {
                Ok(Some(outcome)) => return Ok(Some(outcome)),
                Ok(None) | Err(Setback::Stop) => continue,
                Err(Setback::Refused(cause)) if follower.away.handle.is_none() => {
                    return Err(Error::failed(cause));
                }
                Err(Setback::Refused(cause) | Setback::Unreachable(cause)) => cause,
            };
            follower.is_in_touch = false;
            follower.away.set_unreachable(Some(cause));
            follower.away.rest(RETRY)?;
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Handle {
    sent: Sent,
    /// Unknown until the host has answered.
    task: Option<TaskId>,
    /// What `run` would have said there.
    notice: Option<String>,
}

struct Follower<'a> {
    away: Away<'a, Handle>,
    caller: Caller,
    sweep: Option<SweepFollower>,
    is_in_touch: bool,
}

impl Follower<'_> {
    fn step(&mut self) -> Result<Option<Outcome>, Setback> {
        let Some(Handle { sent, task, notice }) = self.away.handle.clone() else { return self.begin() };
        if !self.is_in_touch || self.away.owes_stop {
            // Other calls may rightly take for ever. This one shows whether the host is there.
            let (found, _) =
                self.caller.call(&mut self.away, &Call::Find { sent: sent.clone() }, Some(SLOW))?;
            self.is_in_touch = true;
            if task.is_none() && self.away.owes_stop && found == Reply::Gone {
                return Ok(Some(stopped()));
            }
            // With a stop to pass on, only its success shows that the task is within reach.
            if !self.away.owes_stop {
                self.away.set_unreachable(None);
            }
        }
        let Some(task) = task else { return self.start(sent) };
        let waiting_for = self.away.drive.report.waiting_for.clone();
        let call = match self.away.owes_stop {
            true => Call::Stop { sent: sent.clone(), task, grace: self.grace() },
            false => Call::Follow { sent: sent.clone(), task, offset: self.away.copied, waiting_for },
        };
        let answer = match self.sweep.as_mut().filter(|_| !self.away.owes_stop) {
            Some(sweep) => (sweep.follow(&mut self.caller, &mut self.away, &sent, task)?, Vec::new()),
            None => self.caller.call(&mut self.away, &call, None)?,
        };
        match answer {
            (Reply::Stopped, _) => {
                self.away.owes_stop = false;
                Ok(None)
            }
            (Reply::News(news), output) => {
                self.away.copy(news.start, &output)?;
                let report = &mut self.away.drive.report;
                (report.waiting_for, report.usage, report.answer) =
                    (news.waiting_for, news.usage, news.answer);
                let Some(mut outcome) = news.outcome else {
                    self.away.publish();
                    return Ok(None);
                };
                if news.leftovers > 0 && self.will_retry(&outcome) {
                    // They would share the next attempt's ports and files.
                    self.away.owes_stop = true;
                    return Ok(None);
                }
                if news.leftovers > 0
                    && let Err(error) = leftovers::note(self.away.drive.brief.task, sent, task)
                {
                    outcome.detail.get_or_insert(format!("its leftovers can be stopped only there: {error}"));
                }
                // It may have warned that tasks end at logout.
                let notice = notice.filter(|_| outcome.state == Phase::Interrupted);
                outcome.detail =
                    outcome.detail.or(notice.map(|said| format!("bgctl there had said: {said}")));
                Ok(Some(outcome))
            }
            (Reply::Gone, _) => {
                let detail = format!("{} no longer has it as task {task}", self.caller.host());
                Ok(Some(Outcome::new(Phase::Interrupted, Reason::Lost).because(detail)))
            }
            _ => Err(self.caller.misunderstood()),
        }
    }

    /// Until the host has answered, nothing is sent: a failure is final, and a stop is immediate.
    fn begin(&mut self) -> Result<Option<Outcome>, Setback> {
        if self.away.owes_stop {
            return Ok(Some(stopped()));
        }
        let hello = if self.sweep.is_some() { Call::HelloForSweep } else { Call::Hello };
        let (Reply::Hello { machine }, _) = self.caller.call(&mut self.away, &hello, None)? else {
            return Err(self.caller.misunderstood());
        };
        self.away.handle =
            Some(Handle { sent: Sent { key: fresh_key(), machine }, task: None, notice: None });
        if let Err(error) = self.away.save() {
            self.away.handle = None;
            return Err(Setback::Refused(error.message));
        }
        self.away.drive.report.unreachable = None;
        self.is_in_touch = true;
        Ok(None)
    }

    fn start(&mut self, sent: Sent) -> Result<Option<Outcome>, Setback> {
        let job = match &mut self.sweep {
            Some(sweep) => sweep.send_values(&mut self.caller, &mut self.away, &sent)?,
            None => self.away.drive.brief.job.clone(),
        };
        let brief = &self.away.drive.brief;
        let call = Call::Start {
            sent: sent.clone(),
            job,
            options: Box::new(brief.options.for_other_host()),
            env: brief.env.clone(),
        };
        crash::point("driver-before-submit");
        let (reply, _) = self.caller.call(&mut self.away, &call, Some(SLOW))?;
        crash::point("driver-after-submit");
        match reply {
            Reply::Started { task, notice, waiting_for } => {
                self.away.handle = Some(Handle { sent, task: Some(task), notice });
                let report = &mut self.away.drive.report;
                (report.remote_id, report.waiting_for) = (Some(task.to_string()), waiting_for);
                self.away.set_unreachable(None);
                Ok(None)
            }
            Reply::Rejected(cause) => {
                let detail = format!("{} refused it: {cause}", self.caller.host());
                Ok(Some(Outcome::new(Phase::Failed, Reason::Spawn).because(detail)))
            }
            _ => Err(self.caller.misunderstood()),
        }
    }

    fn will_retry(&self, outcome: &Outcome) -> bool {
        let brief = &self.away.drive.brief;
        self.sweep.is_none()
            && matches!(outcome.state, Phase::Failed | Phase::TimedOut)
            && brief.attempt <= brief.options.retries
    }

    fn grace(&self) -> Duration {
        let brief = &self.away.drive.brief;
        let asked = Client::new(brief.paths.clone(), Default::default()).call(Grace(brief.task));
        asked.ok().flatten().or(brief.stop).unwrap_or(DEFAULT_GRACE)
    }
}
