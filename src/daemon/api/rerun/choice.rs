//! Which tasks, and which of a sweep's rows, are to run again.

use std::collections::HashSet;

use crate::daemon::api::caller::Caller;
use crate::daemon::engine::Transaction;
use crate::daemon::lookup;
use crate::error::Result;
use crate::model::TaskId;
use crate::model::outcome::Phase;
use crate::model::schedule::Schedule;
use crate::model::spec::Job;
use crate::model::spec::remainder::Remainder;
use crate::model::task::Task;
use crate::protocol::requests::Selection;
use crate::store::tasks::Filter;

const MEMBERS_PAGE: u64 = 20_000;

pub struct Choice {
    pub ids: Vec<TaskId>,
    /// These run again whatever has happened since. The rest came with a range or a filter.
    pub named: HashSet<TaskId>,
}

pub fn choose(tx: &Transaction, caller: &Caller, selection: &Selection) -> Result<Choice> {
    if selection.tasks.is_empty() {
        let ids = tx.store().find(Filter { not_rerun: true, ..lookup::filter(tx, selection)? })?;
        return Ok(Choice { ids, named: HashSet::new() });
    }
    let has_ended = |id| Ok(if tx.is_unfinished(id)? { Err(not_ended(id)) } else { Ok(()) });
    let ids = caller.select_fit(tx, selection, has_ended)?;
    Ok(Choice {
        ids,
        named: selection.tasks.iter().filter_map(|task| caller.resolve(tx, task).ok()).collect(),
    })
}

pub fn not_ended(id: TaskId) -> String {
    format!("task {id} has not ended; wait for it or stop it first")
}

/// A later run of its schedule has taken its place, or the schedule has been removed, paused or changed.
pub fn is_outdated(tx: &Transaction, task: &Task) -> Result<bool> {
    let mut first = task.clone();
    while let Some(earlier) = first.options.rerun_of.map(|id| tx.store().task(id)).transpose()?.flatten() {
        first = earlier;
    }
    let Some(name) = &first.options.schedule else { return Ok(false) };
    let is_latest = |schedule: Schedule| {
        !schedule.paused && schedule.record.last.is_some_and(|(last, _)| last == first.id)
    };
    let is_the_same = |job: &Job| match (job, &first.job) {
        (Job::Sweep(now), Job::Sweep(then)) => (&now.template, &now.axes) == (&then.template, &then.axes),
        (now, then) => now == then,
    };
    Ok(!tx.store().schedule(name)?.is_some_and(is_latest)
        || !tx
            .store()
            .schedule_submission(name)?
            .is_some_and(|submission| submission.jobs.iter().all(is_the_same)))
}

/// What the filter would have taken without its inbox.
pub fn left_out(tx: &Transaction, selection: &Selection) -> Result<Option<String>> {
    let Some(inbox) = &selection.inbox else { return Ok(None) };
    let filter = Filter { not_rerun: true, ..lookup::filter(tx, selection)? };
    let others = tx.store().find(Filter { inbox: None, ..filter })?.len() - tx.store().find(filter)?.len();
    Ok((others > 0).then(|| format!("left out: {others} outside the inbox '{inbox}', which --all takes in")))
}

/// The rows of a sweep that did not complete, but for members that were stopped or made up one by one.
pub async fn remainder(caller: &Caller, sweep: TaskId) -> Result<Remainder> {
    let (plan, mut remainder) = (caller.transact(|tx| tx.store().plan(sweep)).await?, Remainder::new(sweep));
    for first in plan.members().step_by(MEMBERS_PAGE as usize) {
        let last = (first + MEMBERS_PAGE - 1).min(*plan.members().end());
        let add_page = |tx: &mut Transaction| {
            let mut done: HashSet<_> =
                tx.store().members_done(TaskId(first)..=TaskId(last))?.into_iter().collect();
            for member in tx.store().members_rerun(TaskId(first)..=TaskId(last))? {
                let phase = tx.store().phase(latest_rerun(tx, member, |_| false)?)?;
                done.extend(
                    phase.is_some_and(|phase| !Phase::UNSUCCESSFUL.contains(&phase)).then_some(member),
                );
            }
            (first..=last)
                .map(TaskId)
                .filter(|id| !done.contains(id))
                .for_each(|id| remainder.push(plan.row(id)));
            Ok(())
        };
        caller.transact(add_page).await?;
        tokio::task::yield_now().await;
    }
    Ok(remainder)
}

/// Follows a task's reruns to the last, or to the first that is `wanted`.
pub fn latest_rerun(tx: &Transaction, mut task: TaskId, wanted: impl Fn(TaskId) -> bool) -> Result<TaskId> {
    while !wanted(task)
        && let Some(replacement) = tx.store().replacement(task)?
    {
        task = replacement;
    }
    Ok(task)
}
