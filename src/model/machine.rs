//! A task's state machine. Live running and recovery feed it the same events, and news of a run that
//! comes twice changes nothing the second time.

use std::time::Duration;

use jiff::Timestamp;

use super::TaskId;
use super::amounts::{between, short_duration, short_size};
use super::claim::{Cause, Claim, Exit, Record};
use super::options::Options;
use super::outcome::{Outcome, Phase, Reason};
use super::report::Report;
use super::task::{Life, Place, Run, State};

/// They come half a second apart.
const MOST_FALSE_STARTS: u32 = 10;
const LONGEST_BACK_OFF: Duration = Duration::from_secs(300);

#[derive(Clone, Debug)]
pub enum Event {
    Placed(Place),
    /// Its keeper went away without claiming it.
    Unplaced,
    /// A keeper could not be started for it, or could not start it, for this reason.
    FalseStart(String),
    Claimed(Claim),
    /// Its command has been silent for as long as `--notify-idle` says.
    Stalled,
    Recorded {
        record: Record,
        rebooted: bool,
        report: Option<Box<Report>>,
    },
    /// Its keeper went away without a record, and its processes are gone.
    Abandoned {
        rebooted: bool,
        report: Option<Box<Report>>,
    },
    DependencyFailed(TaskId),
    /// It can never start, for this reason.
    Refused(String),
    Stop {
        grace: Duration,
    },
    Pause,
    Resume,
    /// It is to wait for no time.
    Hasten,
    /// A sweep has its turn.
    Open,
    /// The stop that follows is meant for this member alone.
    Withdraw,
    /// It is over, with no process here to wait for: a sweep whose members are, or a member whose sweep is.
    Settle(Outcome),
}

/// What the same transaction is to say or do about a step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Consequence {
    Started,
    Paused,
    Resumed,
    /// Back in the queue for another attempt.
    Requeued,
    Stalled,
    Ended,
    /// Tell the keeper what is wanted of it now.
    Instruct,
}

pub fn step(life: &mut Life, options: &Options, event: Event, now: Timestamp) -> Vec<Consequence> {
    use Event::*;
    use State::{Ended, Queued, Running, Starting, Suspended};

    match (life.state.clone(), event) {
        (Ended { .. }, _) => vec![],

        (_, Settle(outcome)) => end(life, now, outcome),
        (_, Withdraw) => {
            life.is_withdrawn = true;
            vec![]
        }
        (Queued { .. }, Open) => {
            life.runs.push(Run::new(life.attempt, now));
            life.state = State::Open;
            vec![Consequence::Started]
        }
        (Suspended { .. } | Starting(_) | Running(_) | State::Open, Open)
        | (State::Open, Unplaced | Claimed(_) | Stalled | Recorded { .. } | Abandoned { .. }) => vec![],

        (Queued { .. } | Suspended { .. }, Placed(place)) => {
            life.state = Starting(place);
            vec![]
        }
        (Queued { .. } | Suspended { .. }, DependencyFailed(other)) => {
            let outcome = Outcome::new(Phase::Skipped, Reason::Dependency);
            end(life, now, outcome.because(format!("task {other} did not complete")))
        }
        (Queued { .. } | Suspended { .. }, Refused(cause)) => {
            end(life, now, Outcome::new(Phase::Failed, Reason::Spawn).because(cause))
        }
        (Queued { .. } | Suspended { .. }, FalseStart(cause)) => {
            life.false_starts += 1;
            if life.false_starts < MOST_FALSE_STARTS {
                return vec![];
            }
            end(life, now, Outcome::new(Phase::Failed, Reason::Spawn).because(cause))
        }
        (Queued { .. } | Suspended { .. }, Stop { grace }) => {
            (life.stop, life.paused) = (Some(grace), false);
            requeue(life, options, now)
        }
        (Suspended { .. }, Resume) => {
            life.paused = false;
            requeue(life, options, now)
        }
        (Queued { not_before: Some(time) } | Suspended { until: time }, Hasten) if time > now => {
            requeue(life, options, now)
        }
        (
            Queued { .. } | Suspended { .. },
            Hasten | Unplaced | Claimed(_) | Stalled | Recorded { .. } | Abandoned { .. },
        ) => {
            vec![]
        }

        (Starting(_), Unplaced) => requeue(life, options, now),
        (Starting(place), Claimed(claim)) => start(life, place, Some(claim), now),
        // Its claim was lost in a reboot, or deleted.
        (Starting(place), end @ (Recorded { .. } | Abandoned { .. })) => {
            [start(life, place, None, now), step(life, options, end, now)].concat()
        }
        (Running(_), Stalled) if life.stalled_attempt < life.attempt => {
            life.stalled_attempt = life.attempt;
            vec![Consequence::Stalled]
        }
        (Starting(_), Stalled) | (Running(_), Unplaced | Claimed(_) | Stalled) => vec![],

        (Running(_), Recorded { record, rebooted, report }) => {
            let at = record.ended_at.try_into().unwrap_or(now);
            if let Some(run) = life.runs.last_mut() {
                // A keeper that systemd-oomd killed has measured nothing.
                let usage = Some(record.usage).filter(|usage| *usage != Default::default());
                (run.usage, run.dropped, run.duration) = (usage, record.dropped, between(run.started_at, at));
            }
            let by_itself = record.cause.is_none();
            conclude(life, options, at, outcome_of(record, options, rebooted), by_itself, report)
        }
        (Running(_), Abandoned { rebooted, report }) => {
            let reason = if rebooted { Reason::Reboot } else { Reason::Lost };
            conclude(life, options, now, Outcome::new(Phase::Interrupted, reason), false, report)
        }

        (
            Starting(_) | Running(_) | State::Open,
            Placed(_) | FalseStart(_) | DependencyFailed(_) | Refused(_) | Hasten,
        ) => {
            vec![]
        }
        (Starting(_) | Running(_) | State::Open, Stop { grace }) => {
            (life.stop, life.paused) = (Some(grace), false);
            vec![Consequence::Instruct]
        }
        (Queued { .. } | Suspended { .. } | Starting(_) | Running(_) | State::Open, Pause) => {
            set_paused(life, true)
        }
        (Queued { .. } | Starting(_) | Running(_) | State::Open, Resume) => set_paused(life, false),
    }
}

fn start(life: &mut Life, place: Place, claim: Option<Claim>, now: Timestamp) -> Vec<Consequence> {
    let consequence = if life.resumes() { Consequence::Resumed } else { Consequence::Started };
    let claim = claim.as_ref();
    life.runs.push(Run {
        pid: claim.and_then(|claim| claim.command).map(|command| command.pid),
        keeper_pid: claim.map_or(0, |claim| claim.keeper_pid),
        unit: place.unit.clone(),
        gpus: place.share.gpus.clone(),
        log_start: claim
            .map(|claim| claim.log_start)
            .or(life.runs.last().map(|run| run.log_start))
            .unwrap_or(0),
        ..Run::new(life.attempt, claim.and_then(|claim| claim.started_at.try_into().ok()).unwrap_or(now))
    });
    (life.state, life.false_starts) = (State::Running(place), 0);
    vec![consequence]
}

fn set_paused(life: &mut Life, paused: bool) -> Vec<Consequence> {
    if life.paused == paused || life.stop.is_some() {
        return vec![];
    }
    life.paused = paused;
    vec![if paused { Consequence::Paused } else { Consequence::Resumed }, Consequence::Instruct]
}

fn end(life: &mut Life, at: Timestamp, outcome: Outcome) -> Vec<Consequence> {
    (life.state, life.paused, life.stop) = (State::Ended { at, outcome }, false, None);
    vec![Consequence::Ended]
}

fn requeue(life: &mut Life, options: &Options, now: Timestamp) -> Vec<Consequence> {
    // What runs elsewhere is not stopped until a driver has gone and stopped it.
    if life.stop.is_some() && (options.location.is_here() || !life.resumes()) {
        return end(life, now, Outcome::new(Phase::Stopped, Reason::User));
    }
    life.state = State::Queued { not_before: None };
    vec![]
}

/// A run is over. That is the task's end, unless it is to be picked up again or retried.
fn conclude(
    life: &mut Life,
    options: &Options,
    at: Timestamp,
    of_process: Outcome,
    by_itself: bool,
    report: Option<Box<Report>>,
) -> Vec<Consequence> {
    let report = report.filter(|report| report.attempt == life.attempt);
    let believed = report.as_ref().filter(|_| by_itself || !options.location.is_here());
    let (reported, resume_at) =
        believed.map_or((None, None), |report| (report.outcome.clone(), report.resume_at));
    life.report = report;

    if let Some(until) = resume_at {
        if life.stop.is_some() {
            return requeue(life, options, at);
        }
        life.state = State::Suspended { until };
        return vec![Consequence::Paused];
    }
    let driver_was_cut_off = of_process.state == Phase::Interrupted || of_process.signal.is_some();
    if !options.location.is_here() && reported.is_none() && driver_was_cut_off {
        life.state = State::Queued { not_before: at.checked_add(Duration::from_secs(1)).ok() };
        return vec![];
    }
    let outcome = reported.unwrap_or(of_process);
    let is_failure = matches!(outcome.state, Phase::Failed | Phase::TimedOut);
    if is_failure && !options.is_sweep && life.attempt <= options.retries && life.stop.is_none() {
        let back_off = Duration::from_secs(1 << (life.attempt - 1).min(16)).min(LONGEST_BACK_OFF);
        life.attempt += 1;
        life.state = State::Queued { not_before: at.checked_add(back_off).ok() };
        return vec![Consequence::Requeued];
    }
    end(life, at, outcome)
}

fn outcome_of(record: Record, options: &Options, rebooted: bool) -> Outcome {
    let own = match record.exit {
        Exit::Code(code) => Outcome::exited(code),
        Exit::Signal(signal) => Outcome::killed(signal),
        Exit::NotStarted(cause) => Outcome::new(Phase::Failed, Reason::Spawn).because(cause),
    };
    let (state, reason) = match record.cause {
        None => return own,
        Some(Cause::Stop) => (Phase::Stopped, Reason::User),
        Some(Cause::Timeout) => (Phase::TimedOut, Reason::Timeout),
        Some(Cause::Idle) => {
            let silence = short_duration(options.idle_timeout.unwrap_or_default());
            return Outcome { state: Phase::TimedOut, reason: Reason::Timeout, ..own }
                .because(format!("it printed nothing for {silence}"));
        }
        Some(Cause::External) if rebooted => (Phase::Interrupted, Reason::Reboot),
        Some(Cause::External) => (Phase::Interrupted, Reason::External),
        Some(Cause::OutOfMemory) => {
            let limit = options.limits.memory.map(|bytes| format!(" at its limit of {}", short_size(bytes)));
            return Outcome { reason: Reason::Oom, ..own }
                .because(format!("out of memory{}", limit.unwrap_or_default()));
        }
    };
    Outcome { state, reason, ..own }
}
