//! New tasks in place of finished ones. Those that waited for each other do so again.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::caller::Caller;
use crate::config::Settings;
use crate::daemon::admission::{self, Inspected};
use crate::daemon::engine::Transaction;
use crate::daemon::lookup;
use crate::drivers;
use crate::error::{Context, Error, Result};
use crate::model::environment::Environment;
use crate::model::options::{Dependency, Options};
use crate::model::outcome::Phase;
use crate::model::spec::{Job, Submission};
use crate::model::{TaskId, TaskRef};
use crate::protocol::requests::{PAGE, Rerun, Selection, Submitted};
use crate::store::tasks::Filter;

/// What a finished task was, as far as a new one needs it.
struct Original {
    job: Job,
    options: Options,
    environment: Arc<Environment>,
}

pub async fn rerun(caller: &Caller, Rerun(selection): Rerun) -> Result<Submitted> {
    let prepared = prepare(caller, &selection).await;
    let ids =
        caller.transact(|tx| tx.once(&caller.key, |tx| replace(tx, caller, &selection, prepared?))).await?;
    caller.parts.logout.protect(&caller.parts.engine, ids).await
}

/// A page at a time, so that other clients get their turn.
async fn prepare(caller: &Caller, selection: &Selection) -> Result<Vec<(TaskId, Inspected)>> {
    let ids = caller
        .transact(|tx| match selection.tasks[..] {
            [] => tx.store().find(Filter { not_rerun: true, ..lookup::filter(tx, selection)? }),
            _ => caller.select(tx, selection),
        })
        .await?;
    let mut prepared = Vec::new();
    for page in ids.chunks(PAGE) {
        let settings = caller.parts.engine.refresh_settings()?;
        let originals = caller.transact(|tx| read(tx, page)).await?;
        let inspect_all =
            move || originals.into_iter().map(|original| inspect(original, &settings)).collect();
        let inspected: Result<Vec<_>> =
            tokio::task::spawn_blocking(inspect_all).await.context("cannot check the tasks")?;
        prepared.extend(page.iter().copied().zip(inspected?));
    }
    Ok(prepared)
}

fn read(tx: &Transaction, ids: &[TaskId]) -> Result<Vec<Original>> {
    let (mut originals, mut environments) = (Vec::new(), HashMap::new());
    for &id in ids {
        let task = tx.task(id)?;
        if task.life.end().is_none() {
            return Err(Error::failed(format!("task {id} has not ended; wait for it or stop it first")));
        }
        let stored = tx.store().environment_id(id)?;
        if let Entry::Vacant(unread) = environments.entry(stored) {
            unread.insert(tx.store().environment(id)?.map(Arc::new));
        }
        let (Some(environment), None) = (environments[&stored].clone(), task.damage) else {
            return Err(Error::failed(format!(
                "the database cannot read all of task {id}; start it anew, or clear it"
            )));
        };
        originals.push(Original { options: task.options.for_rerun(), job: task.job, environment });
    }
    Ok(originals)
}

/// It may block. The environment is left out of the result, since there may be a great many.
fn inspect(Original { job, options, environment }: Original, settings: &Settings) -> Result<Inspected> {
    let job = match job {
        Job::Watch(target) => Job::Watch(drivers::watch::target::renewed(target)?),
        other => other,
    };
    let mut submission = Submission { jobs: vec![job], options, environment: (*environment).clone() };
    let findings = admission::find_faults(&mut submission, settings);
    Ok(Inspected { submission: Submission { environment: Environment::default(), ..submission }, findings })
}

fn replace(
    tx: &mut Transaction,
    caller: &Caller,
    selection: &Selection,
    prepared: Vec<(TaskId, Inspected)>,
) -> Result<Vec<TaskId>> {
    let (order, together): (Vec<_>, HashSet<_>) = prepared.iter().map(|(id, _)| (*id, *id)).unzip();
    let mut judged = Vec::new();
    for (id, mut inspected) in prepared {
        // Another client may have rerun or cleared it meanwhile.
        let is_rerun = selection.tasks.is_empty() && tx.store().replacement(id)?.is_some();
        let Some(environment) = tx.store().environment_id(id)?.filter(|_| !is_rerun) else { continue };
        let after = &mut inspected.submission.options.after;
        *after = after
            .iter()
            .filter_map(|dependency| renewed(tx, id, dependency, &together).transpose())
            .collect::<Result<_>>()?;
        if !after.is_empty() {
            inspected.will_wait();
        }
        inspected.judge(tx, &caller.parts.backends, &caller.inbox)?;
        judged.push((id, inspected.submission, environment));
    }
    judged.sort_by_key(|(id, ..)| *id);
    let mut replacements = HashMap::new();
    for (id, Submission { jobs, mut options, .. }, environment) in judged {
        for dependency in &mut options.after {
            if let TaskRef::Id(other) = &mut dependency.task {
                *other = replacements.get(other).copied().unwrap_or(*other);
            }
        }
        for new in tx.add_tasks(jobs, options, environment)? {
            tx.mark_rerun(id, new)?;
            replacements.insert(id, new);
        }
    }
    Ok(order.iter().filter_map(|id| replacements.get(id).copied()).collect())
}

/// The dependency on the latest rerun of what `id` waited for, or `None` if that is settled.
fn renewed(
    tx: &Transaction,
    id: TaskId,
    dependency: &Dependency,
    together: &HashSet<TaskId>,
) -> Result<Option<Dependency>> {
    let TaskRef::Id(mut other) = dependency.task else { return Ok(None) };
    while !together.contains(&other)
        && let Some(replacement) = tx.store().replacement(other)?
    {
        other = replacement;
    }
    match tx.store().phase(other)? {
        Some(phase) if together.contains(&other) || !phase.is_end() => {
            Ok(Some(Dependency { task: TaskRef::Id(other), ..*dependency }))
        }
        Some(phase) if phase != Phase::Completed && !dependency.any_end => Err(Error::failed(format!(
            "task {id} waits for task {other}, which did not complete; rerun that too, or clear it"
        ))),
        _ => Ok(None),
    }
}
