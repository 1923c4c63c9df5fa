//! `wait`, and the ends that it and `stop` report.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::caller::Caller;
use crate::daemon::engine::Transaction;
use crate::daemon::engine::waiters::Waiter;
use crate::daemon::inboxes::Holder;
use crate::daemon::lookup;
use crate::error::Result;
use crate::model::TaskId;
use crate::model::change::Change;
use crate::model::outcome::Phase;
use crate::protocol::requests::{Ends, PAGE, Wait};
use crate::store::tasks::Filter;

pub async fn wait(caller: &Caller, Wait { tasks: selection, any, shows_ends }: Wait) -> Result<Ends> {
    let whole_group = selection.group.as_deref().filter(|_| selection.tasks.is_empty());
    let holder = if shows_ends { Some(caller.holder().await?) } else { None };
    let (ids, sweeps, waiter) = caller
        .transact(|tx| {
            let ids = match whole_group {
                // Only `--any` and an agent need to know beforehand which tasks these are.
                Some(_) if !any && !shows_ends => lookup::filter(tx, &selection).map(|_| Vec::new())?,
                _ => caller.pin(tx, &selection, |tx| caller.select(tx, &selection))?,
            };
            let waiter = add_waiter(tx, caller, &ids, whole_group, holder);
            // A member that never had its turn ends with its sweep.
            let sweeps: BTreeSet<_> = ids.iter().filter_map(|&id| tx.store().sweep_of(id)).collect();
            Ok((ids, sweeps, waiter))
        })
        .await?;
    let report = |tx: &mut Transaction, ended: Option<Vec<TaskId>>| {
        ended.map(|ids| ends(tx, caller, &waiter, ids)).transpose()
    };
    let each_end = ids.iter().copied().chain(sweeps).map(Change::Ended);
    match whole_group {
        _ if any && !ids.is_empty() => {
            let first = |tx: &Transaction| -> Result<_> {
                for &id in &ids {
                    if !tx.is_unfinished(id)? {
                        return Ok(Some(vec![id]));
                    }
                }
                Ok(None)
            };
            caller.until(each_end, |tx| report(tx, first(tx)?)).await
        }
        Some(group) => {
            caller
                .until([Change::Group(group.to_owned())], |tx| {
                    report(tx, failures_once_empty(tx, group, &waiter)?)
                })
                .await
        }
        None => {
            let mut unfinished = ids.iter().peekable();
            let mut all = |tx: &Transaction| -> Result<_> {
                while let Some(&&id) = unfinished.peek() {
                    if tx.is_unfinished(id)? {
                        return Ok(None);
                    }
                    unfinished.next();
                }
                Ok(Some(ids.clone()))
            };
            caller.until(each_end, |tx| report(tx, all(tx)?)).await
        }
    }
}

fn failures_once_empty(tx: &Transaction, group: &str, waiter: &Waiter) -> Result<Option<Vec<TaskId>>> {
    if tx.queue().group(group).is_some_and(|group| group.unfinished > 0) {
        return Ok(None);
    }
    let filter =
        Filter { states: &Phase::UNSUCCESSFUL, group: Some(group), not_rerun: true, ..Filter::default() };
    let mut failures = tx.store().find(filter)?;
    failures.extend(waiter.cleared.borrow().keys());
    failures.sort();
    Ok(Some(failures))
}

/// With a holder, the caller is to be shown the ends in place of their wakes.
pub fn add_waiter(
    tx: &mut Transaction,
    caller: &Caller,
    tasks: &[TaskId],
    group: Option<&str>,
    holder: Option<&Holder>,
) -> Rc<Waiter> {
    let waiter = Rc::new(Waiter {
        tasks: tasks.iter().copied().collect(),
        group: group.map(String::from),
        shows: holder.map(|holder| (caller.inbox.clone(), holder.name().to_owned())),
        ..Waiter::default()
    });
    tx.add_waiter(&waiter);
    waiter
}

/// The first that did not complete comes first, since it decides the exit status.
pub fn ends(tx: &Transaction, caller: &Caller, waiter: &Waiter, mut ids: Vec<TaskId>) -> Result<Ends> {
    let mut cleared = waiter.cleared.take();
    for (index, id) in ids.iter().enumerate() {
        if cleared.contains_key(id) || tx.store().phase(*id)?.is_some_and(|phase| phase != Phase::Completed) {
            ids[..=index].rotate_right(1);
            break;
        }
    }
    let mut ends = Ends::default();
    for &id in ids.iter().take(PAGE) {
        if let Some(task) = tx.store().task(id)?.or_else(|| cleared.remove(&id)) {
            ends.tasks.push(lookup::view(tx, task)?);
        }
        if let Some(holder) = caller.known_holder().filter(|_| waiter.shows.is_some()) {
            ends.wakes.extend(tx.store().take_exit_wake(
                &caller.inbox,
                id,
                holder.name(),
                holder.process(),
            )?);
        }
    }
    Ok(ends)
}
