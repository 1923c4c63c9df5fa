//! Finding and showing a sweep's members.

use super::engine::Transaction;
use crate::error::{Error, Result};
use crate::model::TaskId;
use crate::model::outcome::Phase;
use crate::model::spec::Job;
use crate::model::sweep::view::SweepView;
use crate::model::task::Task;
use crate::protocol::requests::LARGEST_BATCH;
use crate::store::tasks::Filter;

/// `None` if it is no sweep.
pub fn view(tx: &Transaction, task: &Task) -> Result<Option<SweepView>> {
    let Job::Sweep(sweep) = &task.job else { return Ok(None) };
    let tally = tx.store().tally(task.id)?;
    let completed = tally.counts.completed;
    let mean_seconds = (completed > 0).then(|| tally.run_time.as_secs_f64() / f64::from(completed));
    Ok(Some(SweepView { counts: tally.counts, jobs: sweep.jobs, mean_seconds, failures: Vec::new() }))
}

/// In these states, or in any if none is given.
pub fn members(tx: &Transaction, sweep: TaskId, states: &[Phase]) -> Result<Vec<TaskId>> {
    let all = tx.store().plan(sweep)?.members().map(TaskId);
    if states.is_empty() {
        return Ok(all.collect());
    }
    let without_row = tx.store().tally(sweep)?.end.map_or(Phase::Queued, |(_, outcome)| outcome.state);
    if states.iter().all(|state| !state.is_end() && *state != without_row) {
        let unfinished = tx.store().unfinished_members(sweep)?.into_iter();
        let is_asked_for =
            |id| Ok(tx.store().phase(id)?.is_some_and(|phase| states.contains(&phase)).then_some(id));
        return unfinished.filter_map(|id| is_asked_for(id).transpose()).collect();
    }
    let mut stored = tx.store().member_states(tx.store().span(sweep))?.into_iter().peekable();
    let mut phase =
        |id: &TaskId| stored.next_if(|(next, _)| next == id).map_or(without_row, |(_, phase)| phase);
    Ok(all.filter(|id| states.contains(&phase(id))).collect())
}

/// A range has members only of the sweep that it starts in. Any other sweep is in it as one task.
pub fn members_between(tx: &Transaction, first: TaskId, last: TaskId) -> Result<Vec<TaskId>> {
    let Some(sweep) = tx.store().sweep_of(first) else { return Ok(Vec::new()) };
    let ids = first.0..=last.min(*tx.store().span(sweep).end()).0;
    if ids.end().saturating_sub(first.0) >= LARGEST_BATCH as u64 {
        return Err(Error::usage(format!(
            "a range may have at most {LARGEST_BATCH} members; name sweep {sweep} itself"
        )));
    }
    Ok(ids.map(TaskId).collect())
}

/// A member has a state of its own, and all else is its sweep's.
pub fn matches(tx: &Transaction, filter: Filter, id: TaskId) -> Result<bool> {
    let Some(sweep) = tx.store().sweep_of(id) else { return tx.store().matches(filter, id) };
    let is_in_state =
        tx.store().phase(id)?.is_some_and(|phase| filter.states.is_empty() || filter.states.contains(&phase));
    Ok(is_in_state && tx.store().matches(Filter { states: &[], ..filter }, sweep)?)
}
