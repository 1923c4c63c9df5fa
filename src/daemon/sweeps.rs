//! Finding and showing a sweep's members.

use std::ops::{Range, RangeInclusive};

use jiff::Timestamp;

use super::engine::Transaction;
use crate::error::{Error, Result};
use crate::model::outcome::Phase;
use crate::model::spec::Job;
use crate::model::sweep::outlook::{self, End};
use crate::model::sweep::plan::Plan;
use crate::model::sweep::view::{LongestRunning, MemberView, SweepView};
use crate::model::task::Task;
use crate::model::{TaskId, text};
use crate::protocol::requests::{FindMembers, FoundMembers, LARGEST_BATCH, WhichMembers};
use crate::store::tasks::Filter;

/// How many members one request looks through, while all other clients wait.
const SEARCHED_AT_ONCE: u32 = 20_000;
/// How many members that run, and how many that have ended, an outlook rests on.
const SAMPLE: u32 = 200;

/// `None` if it is no sweep.
pub fn view(tx: &Transaction, task: &Task) -> Result<Option<SweepView>> {
    let Job::Sweep(sweep) = &task.job else { return Ok(None) };
    let tally = tx.store().tally(task.id)?;
    let completed = tally.counts.completed;
    let mut view = SweepView {
        counts: tally.counts,
        jobs: sweep.jobs,
        mean_seconds: (completed > 0).then(|| tally.run_time.as_secs_f64() / f64::from(completed)),
        expected_end: None,
        longest_running: None,
        failures: tx.store().failures(task.id)?,
    };
    if task.life.phase() == Phase::Running {
        add_outlook(tx, task, &mut view)?;
    }
    Ok(Some(view))
}

fn add_outlook(tx: &Transaction, sweep: &Task, view: &mut SweepView) -> Result<()> {
    let ended = tx.store().ended_members(sweep.id, SAMPLE)?;
    let ends: Vec<_> = ended.iter().filter_map(|(_, life)| End::of(life)).collect();
    let Some(too_long) = outlook::too_long(&ends) else { return Ok(()) };
    let running = tx.store().running_members(sweep.id, SAMPLE)?;
    let (starts, ids): (Vec<_>, Vec<_>) =
        running.iter().filter_map(|(id, life)| Some((life.runs.last()?.started_at, *id))).unzip();
    if sweep.life.stop.is_none() && tx.queue().paused_group(sweep.id).is_none() {
        view.expected_end = outlook::expected_end(view.counts, &ends, &starts, Timestamp::now());
    }
    if let Some((started_at, id)) = starts.into_iter().zip(ids).min() {
        let params = tx.task(id)?.options.member.as_ref().map(|member| member.params.describe());
        view.longest_running = Some(LongestRunning {
            id,
            params: text::first_chars(&params.unwrap_or_default(), 200).into_owned(),
            started_at,
            overdue_at: started_at.checked_add(too_long).unwrap_or(Timestamp::MAX),
        });
    }
    Ok(())
}

pub fn member_views(tx: &Transaction, ids: &[TaskId]) -> Result<Vec<MemberView>> {
    let (store, now) = (tx.store(), Timestamp::now());
    let view = |&id: &TaskId| {
        let sweep = store.sweep_of(id).ok_or_else(|| Error::failed(format!("task {id} has been cleared")))?;
        let plan = store.plan(sweep)?;
        let (params, life) = (store.params(&plan, plan.row(id))?, store.member_life(sweep, id)?);
        Ok(MemberView::new(id, params, life, plan.options.log_max, now))
    };
    ids.iter().map(view).collect()
}

pub fn find(tx: &Transaction, FindMembers { sweep, which, from }: FindMembers) -> Result<FoundMembers> {
    let plan = tx.store().plan(sweep)?;
    let total = match which {
        WhichMembers::InStates(_) | WhichMembers::Stored => plan.sweep.total(),
        WhichMembers::OfEveryRow => plan.sweep.rows() as u32,
    };
    let part = from..from.saturating_add(SEARCHED_AT_ONCE).min(total);
    let next = Some(part.end).filter(|&next| next < total);
    let ids = match which {
        WhichMembers::InStates(states) => in_states(tx, sweep, part, &states)?,
        WhichMembers::Stored => {
            let stored = tx.store().member_states(ids_at(sweep, part))?;
            stored.into_iter().map(|(id, _)| id).collect()
        }
        WhichMembers::OfEveryRow => of_rows(tx, &plan, part)?,
    };
    Ok(FoundMembers { ids, next })
}

/// In these states, or in any if none is given.
fn in_states(
    tx: &Transaction,
    sweep: TaskId,
    positions: Range<u32>,
    states: &[Phase],
) -> Result<Vec<TaskId>> {
    let span = ids_at(sweep, positions);
    let ids = span.start().0..=span.end().0;
    if states.is_empty() {
        return Ok(ids.map(TaskId).collect());
    }
    let without_row = state_without_row(tx, sweep)?;
    let mut stored = tx.store().member_states(span)?.into_iter().peekable();
    let mut phase =
        |id: &TaskId| stored.next_if(|(next, _)| next == id).map_or(without_row, |(_, phase)| phase);
    Ok(ids.map(TaskId).filter(|id| states.contains(&phase(id))).collect())
}

fn ids_at(sweep: TaskId, positions: Range<u32>) -> RangeInclusive<TaskId> {
    TaskId(sweep.0 + 1 + u64::from(positions.start))..=TaskId(sweep.0 + u64::from(positions.end))
}

fn state_without_row(tx: &Transaction, sweep: TaskId) -> Result<Phase> {
    Ok(tx.store().tally(sweep)?.end.map_or(Phase::Queued, |(_, outcome)| outcome.state))
}

/// It goes back one sweep at a time, so that each plan is read once.
fn of_rows(tx: &Transaction, plan: &Plan, rows: Range<u32>) -> Result<Vec<TaskId>> {
    let mut found: Vec<_> = rows.clone().map(|row| plan.member_of_row(row)).collect();
    while let Some(earlier) = found.iter().find_map(|member| member.err()) {
        let plan = tx.store().plan(earlier)?;
        for (member, row) in found.iter_mut().zip(rows.clone()).filter(|(member, _)| member.is_err()) {
            *member = plan.member_of_row(row);
        }
    }
    Ok(found.into_iter().flatten().collect())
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
