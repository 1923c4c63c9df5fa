//! Sweeps. One is a task whose members are given to the queue as its seats come free, so the queue and
//! the database hold only those that have had their turn.

use jiff::Timestamp;

use super::tail::log_tail;
use super::transaction::Transaction;
use crate::error::{Error, Result};
use crate::model::machine::Event;
use crate::model::outcome::{Outcome, Phase, Reason};
use crate::model::spec::{Job, Kind};
use crate::model::sweep::tally::{self, EXAMPLES, Failure};
use crate::model::task::{State, Task};
use crate::model::wake::WakeKind;
use crate::model::{TaskId, cause, text};

/// The end of a failed member's log that is searched for its cause.
const CAUSE_SOURCE_CHARS: usize = 8000;
/// Beyond these, members are grouped only by how they ended.
const MOST_KINDS_OF_FAILURE: u64 = 100;

impl Transaction {
    /// Seats the next members of a sweep that has changed, and ends it once none is left.
    pub(super) fn advance_sweep(&mut self, id: TaskId) -> Result<()> {
        let Some(seats) =
            self.queue.seats(id).filter(|seats| seats.free_seat().is_some() || seats.members.is_empty())
        else {
            return Ok(());
        };
        let (is_empty, retrying) = (seats.members.is_empty(), seats.retrying.len() as u32);
        let (plan, mut tally) = match self.store.plan(id) {
            Ok(plan) => (plan, self.store.tally(id)?),
            Err(error) if is_empty => {
                return self.apply(
                    id,
                    Event::Settle(Outcome::new(Phase::Failed, Reason::Spawn).because(error.message)),
                );
            }
            Err(_) => return Ok(()),
        };
        // Those that are being retried may yet be the failures that end it.
        let holds_back = plan.sweep.max_fails.is_some_and(|most| tally.counts.failures() + retrying >= most);
        let (last, cursor) = (if holds_back { 0 } else { tally.counts.total }, tally.cursor);
        while let Some(seats) = self.queue.seats(id)
            && let Some(seat) = seats.free_seat()
        {
            let next = (tally.cursor < last).then_some(TaskId(id.0 + 1 + u64::from(tally.cursor)));
            match (seats.standing.first().copied(), next) {
                (Some(standing), _) if next.is_none_or(|next| standing < next) => {
                    self.queue.seat(id, standing, seat)
                }
                (_, Some(next)) => {
                    self.enlist(next)?;
                    tally.cursor += 1;
                }
                (_, None) => break,
            }
        }
        if tally.cursor != cursor {
            self.store.save_tally(id, &tally)?;
        }
        self.queue.set_has_more(id, tally.cursor < last);
        if self.queue.seats(id).is_some_and(|seats| seats.members.is_empty()) {
            let life = self.task(id)?.life;
            match (life.state, life.stop) {
                (State::Open, Some(_)) => {
                    self.apply(id, Event::Settle(Outcome::new(Phase::Stopped, Reason::User)))?
                }
                (State::Open, None) if tally.cursor >= last || tally.counts.unfinished() == 0 => {
                    self.apply(id, Event::Settle(tally.counts.outcome()))?
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Gives a member a row and an entry in the queue, unless it has them or has ended. It does nothing to
    /// any other task.
    pub(super) fn enlist(&mut self, id: TaskId) -> Result<()> {
        if self.queue.contains(id) || self.store.sweep_of(id).is_none() {
            return Ok(());
        }
        let task = self.task(id)?;
        if task.life.end().is_none() && task.options.location.is_here() {
            self.store.save_life(&task, task.life.phase())?;
            self.queue.update(&task, Timestamp::now());
            self.is_dispatch_due = true;
        }
        Ok(())
    }

    /// Refuses to steer a member that only another machine can.
    pub fn check_steerable(&self, id: TaskId) -> Result<()> {
        match self.store.sweep_of(id) {
            Some(sweep) if self.is_unfinished(id)? && !self.store.plan(sweep)?.options.location.is_here() => {
                Err(Error::failed(format!(
                    "task {id} is a member of sweep {sweep}, which runs elsewhere; name the sweep"
                )))
            }
            _ => Ok(()),
        }
    }

    /// To each member that the queue knows. The others follow from the sweep.
    pub(super) fn pass_to_members(&mut self, sweep: TaskId, event: &Event) -> Result<()> {
        for member in self.known_members(sweep) {
            self.step(&mut self.task(member)?, event.clone())?;
        }
        Ok(())
    }

    pub(super) fn known_members(&self, sweep: TaskId) -> Vec<TaskId> {
        self.queue.seats(sweep).map_or(Vec::new(), |seats| seats.members.iter().copied().collect())
    }

    /// For a sweep whose end is about to be stored.
    pub(super) fn close_sweep(&mut self, sweep: TaskId, at: Timestamp, outcome: &Outcome) -> Result<()> {
        let unstarted = tally::outcome_of_unstarted(outcome.state);
        let mut tally = self.store.tally(sweep)?;
        tally.end = Some((at, unstarted.clone()));
        self.store.save_tally(sweep, &tally)?;
        for member in self.store.unfinished_members(sweep)? {
            let mut member = self.task(member)?;
            let is_lost = !member.life.runs.is_empty() && outcome.state != Phase::Stopped;
            let end =
                if is_lost { Outcome::new(Phase::Interrupted, Reason::Lost) } else { unstarted.clone() };
            self.step(&mut member, Event::Settle(end))?;
        }
        let mut tally = self.store.tally(sweep)?;
        tally.counts.shift(tally.counts.queued, Phase::Queued, unstarted.state);
        self.store.save_tally(sweep, &tally)
    }

    /// In place of the wake and the notification that a member does not make.
    pub(super) fn note_member_end(&mut self, sweep: TaskId, member: &Task, outcome: &Outcome) -> Result<()> {
        if !matches!(outcome.state, Phase::Failed | Phase::TimedOut | Phase::Interrupted) {
            return Ok(());
        }
        self.count_failure(sweep, member, outcome)?;
        let tally = self.store.tally(sweep)?;
        if outcome.state == Phase::Interrupted || tally.end.is_some() {
            return Ok(());
        }
        let task = self.task(sweep)?;
        let has_given_up =
            matches!(&task.job, Job::Sweep(plan) if plan.max_fails == Some(tally.counts.failures()));
        if has_given_up {
            self.skip_unstarted(sweep)?;
        }
        let goes_on = if has_given_up {
            !self.known_members(sweep).is_empty() || tally.counts.running > 0
        } else {
            tally.counts.unfinished() > 0
        };
        if tally.counts.failures() == 1 && goes_on && task.life.stop.is_none() && !task.options.no_exit_wake {
            self.add_wake(WakeKind::Failure, &task, self.sweep_report(sweep)?)?;
        }
        Ok(())
    }

    pub(super) fn sweep_report(&self, sweep: TaskId) -> Result<String> {
        Ok(tally::report(self.store.tally(sweep)?.counts, &self.store.failures(sweep)?))
    }

    fn skip_unstarted(&mut self, sweep: TaskId) -> Result<()> {
        for member in self.known_members(sweep) {
            let mut member = self.task(member)?;
            if member.life.runs.is_empty() && member.life.place().is_none() {
                self.step(&mut member, Event::Settle(tally::outcome_of_unstarted(Phase::Failed)))?;
            }
        }
        Ok(())
    }

    fn count_failure(&mut self, sweep: TaskId, member: &Task, outcome: &Outcome) -> Result<()> {
        let params = member.options.member.as_ref().map(|member| member.params.clone()).unwrap_or_default();
        let cause = match (&outcome.detail, outcome.reason) {
            (Some(detail), _) => Some(detail.clone()),
            // A prompt's log holds what its tools printed, which may be secrets.
            (None, Reason::Exit | Reason::Signal) if member.job.kind() != Kind::Prompt => {
                // A signal comes at any point, so the last line says nothing of it.
                let is_telling = |line: &&str| outcome.reason == Reason::Exit || cause::tells_of_error(line);
                cause::find(&log_tail(member, CAUSE_SOURCE_CHARS)).filter(is_telling).map(String::from)
            }
            (None, _) => None,
        };
        let mut cause = cause.map(|cause| text::one_line(&text::first_chars(&cause, 300)).into_owned());
        let values = params.values.iter().filter_map(|(_, value)| str::from_utf8(&value.0).ok());
        let mut kind =
            outcome.summary() + &cause.as_ref().map(|cause| cause::kind(cause, values)).unwrap_or_default();
        if self.store.failure(sweep, &kind)?.is_none()
            && self.store.kinds_of_failure(sweep)? >= MOST_KINDS_OF_FAILURE
        {
            (kind, cause) = (format!("{} otherwise", outcome.summary()), Some("of many other causes".into()));
        }
        let first = Failure { count: 0, outcome: outcome.summary(), cause, members: Vec::new() };
        let mut failure = self.store.failure(sweep, &kind)?.unwrap_or(first);
        failure.count += 1;
        if failure.members.len() < EXAMPLES {
            failure
                .members
                .push((member.id, text::one_line(&text::first_chars(&params.describe(), 200)).into_owned()));
        }
        self.store.save_failure(sweep, &kind, &failure)
    }
}
