//! A keeper's life, as the daemon sees it. The machine is told what the keeper's file says whenever
//! that may have changed, so live running and recovery feed it the same events.

use std::time::Duration;

use super::TaskId;
use super::claim::{Claim, Record, Status};
use super::location::ZygoteId;
use super::machine;
use super::options::Limits;
use super::report::Report;

/// After a longer run, the time that a new unit takes no longer matters.
const BRIEF: Duration = Duration::from_secs(1);

/// What a keeper is started in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Profile {
    Process,
    Unit {
        gentle: bool,
        limits: Limits,
    },
    /// A child of this zygote. Where it is to have a unit, with that unit's `gentle` and `limits`.
    Zygote(ZygoteId, Option<(bool, Limits)>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    Launched(Profile),
    /// From an earlier daemon, and so perhaps of another version.
    Adopted,
    EarlierBoot,
}

/// Which task it may take next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reuse {
    Any,
    Batch(TaskId),
    Never,
}

/// One start of one task's command.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RunId {
    pub task: TaskId,
    pub number: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    /// It has not been heard from. A task may be parked until it is.
    Launching(Option<TaskId>),
    Idle,
    /// The task is placed with it, and its command is not known to have started.
    Assigned(RunId),
    /// The command counts as started. The claim is `None` while the file has none to show.
    Running(RunId, Option<Claim>),
    /// The run is over. Its end waits for [`Chore::Settle`].
    Ending(RunId, Option<Claim>, Option<Record>),
    /// The end is recorded, and the keeper holds its leftovers.
    Lingering(RunId, Claim),
    /// The keeper has died, and the leftovers are being ended.
    Orphaned(RunId),
    /// It has no task, and is about to be ready or to leave.
    Finishing,
    Dismissed,
    Gone,
}

#[derive(Clone, Debug)]
pub enum Event {
    /// It is a plain process, since its unit could not be had, for this reason.
    StandsIn(String),
    /// With the task's batch, if it has one.
    Assign(RunId, Option<TaskId>),
    Seen(Presence, Box<Status>),
    /// The last [`Chore::Settle`] is done. With the driver's report, if there is one.
    Settled(Option<Box<Report>>),
    Dismiss,
}

/// Unless it is busy, its file has no more to say of its run.
#[derive(Clone, Debug, PartialEq)]
pub enum Presence {
    Busy,
    Ready,
    /// With what is to blame, should it have gone before it started its task.
    Gone(Fault),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    /// A manager that is away, or a full disk. The task waits for as long as it takes.
    Passing(String),
    /// It counts as a false start.
    Lasting(String),
}

#[derive(Clone, Debug)]
pub enum Action {
    Apply(TaskId, machine::Event),
    /// What the task was parked for has come, or never will.
    Unpark(TaskId),
    /// Start nothing for a moment.
    HoldUp(String),
    /// Tell it that its record is committed.
    Acknowledge,
    Dismiss,
    /// Remove its file.
    Forget,
    Do(Chore),
}

/// Work that takes I/O.
#[derive(Clone, Debug, PartialEq)]
pub enum Chore {
    /// Read the task's output as it comes.
    Follow(TaskId),
    /// End what a dead keeper has left of this claim, and read the output up to `log_end`. So a task
    /// that still runs is never reported ended, and its output wakes come before its exit wake.
    Settle { task: TaskId, orphaned: Option<Claim>, log_end: u64 },
}

#[derive(Clone, Debug)]
pub struct Keeper {
    pub origin: Origin,
    pub reuse: Reuse,
    pub state: State,
    /// Why it lacks the unit of its profile.
    pub stands_in: Option<String>,
}

impl Profile {
    /// One that a spare can be started in, before its task is known.
    pub fn is_plain(self) -> bool {
        self == Self::Process || self == Self::plain_unit()
    }

    pub fn plain_unit() -> Self {
        Self::Unit { gentle: false, limits: Limits::default() }
    }
}

impl Fault {
    pub fn cause(&self) -> &str {
        let (Self::Passing(cause) | Self::Lasting(cause)) = self;
        cause
    }
}

impl RunId {
    pub fn of(claim: &Claim) -> Self {
        Self { task: TaskId(claim.task), number: claim.run }
    }

    /// A file may still speak of the keeper's last run.
    fn claim_in(self, status: &Status) -> Option<Claim> {
        status.claim.clone().filter(|claim| Self::of(claim) == self)
    }

    fn record_in(self, status: &Status) -> Option<Record> {
        status.record.clone().filter(|record| (record.task, record.run) == (self.task.0, self.number))
    }
}

impl Keeper {
    pub fn launched(profile: Profile, parked: Option<TaskId>) -> Self {
        Self {
            origin: Origin::Launched(profile),
            reuse: Reuse::Any,
            state: State::Launching(parked),
            stands_in: None,
        }
    }

    /// One that an earlier daemon placed a run with. `has_started` is what the database says.
    pub fn placed(origin: Origin, run: RunId, has_started: bool) -> Self {
        // A claim is not synced, so after a reboot the lack of one shows nothing.
        let counts_as_started = has_started || origin == Origin::EarlierBoot;
        let state = if counts_as_started { State::Running(run, None) } else { State::Assigned(run) };
        Self { origin, reuse: Reuse::Never, state, stands_in: None }
    }

    /// One that an earlier daemon has left with no run, but perhaps with its leftovers.
    pub fn unplaced(origin: Origin, status: &Status) -> Self {
        let state = match &status.claim {
            Some(claim) => {
                after(RunId::of(claim), Some(claim.clone()), RunId::of(claim).record_in(status).as_ref())
            }
            None => State::Finishing,
        };
        Self { origin, reuse: Reuse::Never, state, stands_in: None }
    }

    /// The task whose processes it has, or is about to have.
    pub fn task(&self) -> Option<TaskId> {
        use State::*;
        match &self.state {
            Assigned(run) | Running(run, _) | Ending(run, ..) | Lingering(run, _) | Orphaned(run) => {
                Some(run.task)
            }
            Launching(_) | Idle | Finishing | Dismissed | Gone => None,
        }
    }

    pub fn claim(&self) -> Option<&Claim> {
        use State::*;
        match &self.state {
            Running(_, claim) | Ending(_, claim, _) => claim.as_ref(),
            Lingering(_, claim) => Some(claim),
            Launching(_) | Idle | Assigned(_) | Orphaned(_) | Finishing | Dismissed | Gone => None,
        }
    }

    pub fn step(&mut self, event: &Event) -> Vec<Action> {
        let mut actions = Vec::new();
        // One sight of a file may be news of several steps: a start, an end, and the keeper's death.
        while let Some(next) = self.transition(event, &mut actions) {
            self.state = next;
        }
        actions
    }

    /// `None` if the event means nothing more in this state.
    fn transition(&mut self, event: &Event, actions: &mut Vec<Action>) -> Option<State> {
        use Event::{Assign, Seen, Settled};
        use Presence::{Busy, Ready};
        use State::*;

        Some(match (self.state.clone(), event) {
            (_, Event::StandsIn(cause)) => {
                self.stands_in = Some(cause.clone());
                return None;
            }

            (Launching(parked), Seen(Ready, _)) => {
                actions.extend(parked.map(Action::Unpark));
                Idle
            }
            (Launching(parked), Seen(Presence::Gone(fault), _)) => {
                actions.extend(parked.map(Action::Unpark));
                self.blame(fault, parked, actions);
                Finishing
            }
            (Launching(_), Seen(Busy, _) | Assign(..) | Settled(_) | Event::Dismiss) => return None,

            (Idle, Assign(run, batch)) => {
                self.reuse = match self.origin {
                    Origin::Launched(Profile::Process | Profile::Zygote(_, None)) => Reuse::Any,
                    Origin::Launched(
                        Profile::Unit { limits, .. } | Profile::Zygote(_, Some((_, limits))),
                    ) => batch.filter(|_| limits == Limits::default()).map_or(Reuse::Never, Reuse::Batch),
                    Origin::Adopted | Origin::EarlierBoot => Reuse::Never,
                };
                Assigned(*run)
            }
            (Idle, Event::Dismiss) => {
                actions.push(Action::Dismiss);
                Dismissed
            }

            (Assigned(run), Seen(presence, status)) => match (run.claim_in(status), run.record_in(status)) {
                // The claim is written again, with the pid, as soon as there is one.
                (None | Some(Claim { command: None, .. }), None) if *presence == Busy => return None,
                (None, None) if status.is_intact => {
                    actions.push(Action::Apply(run.task, machine::Event::Unplaced));
                    if let Presence::Gone(fault) = presence {
                        self.blame(fault, Some(run.task), actions);
                    }
                    Finishing
                }
                _ => Running(run, None),
            },

            (Running(run, known), Seen(presence, status)) => {
                match (run.claim_in(status), run.record_in(status)) {
                    (Some(claim), _) if known.as_ref() != Some(&claim) => {
                        if known.is_none() {
                            actions.push(Action::Apply(run.task, machine::Event::Claimed(claim.clone())));
                            actions.push(Action::Do(Chore::Follow(run.task)));
                        }
                        actions.extend(
                            claim.has_stalled.then_some(Action::Apply(run.task, machine::Event::Stalled)),
                        );
                        Running(run, Some(claim))
                    }
                    (_, None) if *presence == Busy => return None,
                    (_, record) => {
                        let is_orphaned = record.is_none() && self.origin != Origin::EarlierBoot;
                        let orphaned = known.clone().filter(|_| is_orphaned);
                        let log_end = record.as_ref().map_or(u64::MAX, |record| record.log_end);
                        actions.push(Action::Do(Chore::Settle { task: run.task, orphaned, log_end }));
                        Ending(run, known, record)
                    }
                }
            }
            (Assigned(_) | Running(..), Assign(..) | Settled(_) | Event::Dismiss) => return None,

            (Ending(run, claim, record), Settled(report)) => {
                if matches!(self.reuse, Reuse::Batch(_))
                    && !was_brief_and_clean(claim.as_ref(), record.as_ref())
                {
                    self.reuse = Reuse::Never;
                }
                let next = after(run, claim, record.as_ref());
                let (rebooted, report) = (self.origin == Origin::EarlierBoot, report.clone());
                let end = match record {
                    Some(record) => machine::Event::Recorded { record, rebooted, report },
                    None => machine::Event::Abandoned { rebooted, report },
                };
                actions.extend([Action::Apply(run.task, end), Action::Acknowledge]);
                next
            }
            (Ending(..) | Orphaned(_), Seen(..) | Assign(..) | Event::Dismiss) => return None,

            (Lingering(run, known), Seen(Busy, status)) => {
                Lingering(run, run.claim_in(status).filter(|claim| *claim != known)?)
            }
            // Without their keeper nothing could stop them, and nothing would log them.
            (Lingering(run, claim), Seen(Presence::Gone(_), _)) if self.origin != Origin::EarlierBoot => {
                actions.push(Action::Do(Chore::Settle { task: run.task, orphaned: Some(claim), log_end: 0 }));
                Orphaned(run)
            }
            (Lingering(run, _), Seen(Ready | Presence::Gone(_), _)) | (Orphaned(run), Settled(_)) => {
                actions.push(Action::Unpark(run.task));
                Finishing
            }
            (Lingering(..), Assign(..) | Settled(_) | Event::Dismiss) => return None,

            (Finishing, Seen(Ready, _)) if self.reuse == Reuse::Never => {
                actions.push(Action::Dismiss);
                Dismissed
            }
            (Finishing, Seen(Ready, _)) => Idle,
            (Idle | Finishing | Dismissed, Seen(Presence::Gone(_), _)) => {
                actions.push(Action::Forget);
                Gone
            }
            (Idle, Seen(Busy | Ready, _) | Settled(_))
            | (Finishing | Dismissed, Seen(Busy | Ready, _) | Assign(..) | Settled(_) | Event::Dismiss)
            | (Gone, _) => return None,
        })
    }

    /// An adopted keeper leaves without its task because its daemon has died, which is nobody's fault.
    fn blame(&self, fault: &Fault, task: Option<TaskId>, actions: &mut Vec<Action>) {
        if !matches!(self.origin, Origin::Launched(_)) {
            return;
        }
        actions.push(Action::HoldUp(fault.cause().to_owned()));
        if let (Fault::Lasting(cause), Some(task)) = (fault, task) {
            actions.push(Action::Apply(task, machine::Event::FalseStart(cause.clone())));
        }
    }
}

/// The state that follows a run's end.
fn after(run: RunId, claim: Option<Claim>, record: Option<&Record>) -> State {
    match claim {
        Some(claim) if record.is_some_and(|record| record.has_leftovers) => State::Lingering(run, claim),
        _ => State::Finishing,
    }
}

fn was_brief_and_clean(claim: Option<&Claim>, record: Option<&Record>) -> bool {
    let Some((claim, record)) = claim.zip(record) else { return false };
    let took = record.ended_at.duration_since(claim.started_at);
    record.cause.is_none() && !record.has_leftovers && took.is_ok_and(|took| took < BRIEF)
}
