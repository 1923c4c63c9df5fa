//! New tasks in place of finished ones. Those that waited for each other do so again.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::caller::{Caller, join_notices};
use super::worlds;
use crate::config::Settings;
use crate::daemon::admission::{self, Inspected};
use crate::daemon::engine::Transaction;
use crate::daemon::lookup;
use crate::drivers;
use crate::error::{Context, Error, Result};
use crate::model::environment::Environment;
use crate::model::options::{Dependency, Options};
use crate::model::outcome::Phase;
use crate::model::schedule::Schedule;
use crate::model::spec::{Job, Submission};
use crate::model::sweep::plan::Remainder;
use crate::model::sweep::template;
use crate::model::task::Task;
use crate::model::{TaskId, TaskRef};
use crate::protocol::requests::{PAGE, Rerun, Selection, Submitted};
use crate::store::tasks::{EnvironmentId, Filter};

const MEMBERS_PAGE: u64 = 20_000;

/// What a finished task was, as far as a new one needs it.
struct Original {
    id: TaskId,
    job: Job,
    options: Options,
    environment: Arc<Environment>,
}

/// One that has been judged fit, with the task that it replaces.
type Judged = (TaskId, Submission, EnvironmentId);

pub async fn rerun(caller: &Caller, Rerun(selection): Rerun) -> Result<Submitted> {
    let prepared = prepare(caller, &selection).await;
    let mut tasks = prepared.iter().flatten();
    if let Some(foreign) = tasks.find_map(|(_, inspected)| inspected.submission.options.foreign.as_ref()) {
        worlds::secure_zygote(caller, foreign).await?;
    }
    let made = caller.transact(|tx| {
        tx.once(&caller.key, |tx| {
            let judged = judge(tx, caller, &selection, prepared?)?;
            replace(tx, judged)
        })
    });
    let submitted = caller.submitted(made.await?).await?;
    let left_out = caller.transact(|tx| left_out(tx, &selection)).await?;
    Ok(Submitted { notice: join_notices([left_out, submitted.notice]), ..submitted })
}

pub async fn foretell(caller: &Caller, selection: &Selection) -> Result<Vec<TaskId>> {
    let prepared = prepare(caller, selection).await?;
    let judged = caller.transact(|tx| judge(tx, caller, selection, prepared)).await?;
    Ok(judged.into_iter().map(|(id, ..)| id).collect())
}

fn choose(tx: &Transaction, caller: &Caller, selection: &Selection) -> Result<Vec<TaskId>> {
    if selection.tasks.is_empty() {
        return tx.store().find(Filter { not_rerun: true, ..lookup::filter(tx, selection)? });
    }
    caller.select_fit(tx, selection, |id| Ok(if tx.is_unfinished(id)? { Err(not_ended(id)) } else { Ok(()) }))
}

fn not_ended(id: TaskId) -> String {
    format!("task {id} has not ended; wait for it or stop it first")
}

/// A later run of its schedule has taken its place, or the schedule has been removed, paused or changed.
fn is_outdated(tx: &Transaction, task: &Task) -> Result<bool> {
    let mut first = task.clone();
    while let Some(earlier) = first.options.rerun_of.map(|id| tx.store().task(id)).transpose()?.flatten() {
        first = earlier;
    }
    let Some(name) = &first.options.schedule else { return Ok(false) };
    let is_latest = |schedule: Schedule| {
        !schedule.paused && schedule.record.last.is_some_and(|(last, _)| last == first.id)
    };
    Ok(!tx.store().schedule(name)?.is_some_and(is_latest)
        || tx.store().schedule_submission(name)?.is_none_or(|submission| submission.jobs != [first.job]))
}

/// What the filter would have taken without its inbox.
fn left_out(tx: &Transaction, selection: &Selection) -> Result<Option<String>> {
    let Some(inbox) = &selection.inbox else { return Ok(None) };
    let filter = Filter { not_rerun: true, ..lookup::filter(tx, selection)? };
    let others = tx.store().find(Filter { inbox: None, ..filter })?.len() - tx.store().find(filter)?.len();
    Ok((others > 0).then(|| format!("left out: {others} outside the inbox '{inbox}', which --all takes in")))
}

/// A page at a time, so that other clients get their turn.
async fn prepare(caller: &Caller, selection: &Selection) -> Result<Vec<(TaskId, Inspected)>> {
    let ids = caller.transact(|tx| choose(tx, caller, selection)).await?;
    let mut prepared = Vec::new();
    for page in ids.chunks(PAGE) {
        let settings = caller.parts.engine.refresh_settings()?;
        let mut originals = Vec::new();
        for mut original in caller.transact(|tx| read(tx, caller, page, selection)).await? {
            if let Job::Sweep(sweep) = &mut original.job {
                sweep.remainder = Some(remainder(caller, original.id).await?);
            }
            if !matches!(&original.job, Job::Sweep(sweep) if sweep.total() == 0) {
                originals.push(original);
            }
        }
        let inspect_all = move || {
            originals.into_iter().map(|original| Ok((original.id, inspect(original, &settings)?))).collect()
        };
        let inspected: Result<Vec<_>> =
            tokio::task::spawn_blocking(inspect_all).await.context("cannot check the tasks")?;
        prepared.extend(inspected?);
    }
    Ok(prepared)
}

/// The rows of a sweep that did not complete, but for members that were stopped one by one.
async fn remainder(caller: &Caller, sweep: TaskId) -> Result<Remainder> {
    let (plan, mut remainder) = (caller.transact(|tx| tx.store().plan(sweep)).await?, Remainder::new(sweep));
    for first in plan.members().step_by(MEMBERS_PAGE as usize) {
        let page = first..=(first + MEMBERS_PAGE - 1).min(*plan.members().end());
        let add_page = |tx: &mut Transaction| {
            let mut stored =
                tx.store().member_states(TaskId(first)..=TaskId(*page.end()))?.into_iter().peekable();
            for id in page.clone().map(TaskId) {
                match stored.next_if(|(next, _)| *next == id) {
                    Some((_, Phase::Completed)) => {}
                    Some((_, Phase::Stopped)) if tx.store().member_life(sweep, id)?.is_withdrawn => {}
                    _ => remainder.push(plan.row(id)),
                }
            }
            Ok(())
        };
        caller.transact(add_page).await?;
        tokio::task::yield_now().await;
    }
    Ok(remainder)
}

fn read(tx: &Transaction, caller: &Caller, ids: &[TaskId], selection: &Selection) -> Result<Vec<Original>> {
    let (mut originals, mut environments) = (Vec::new(), HashMap::new());
    for &id in ids {
        let task = tx.task(id)?;
        if task.life.end().is_none() {
            return Err(Error::failed(not_ended(id)));
        } else if selection.tasks.is_empty() && is_outdated(tx, &task)? {
            continue;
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
        let mut options = task.options.for_rerun();
        if task.options.member.is_some() {
            // It is a task of its own now, and nobody else tells of its end.
            options = Options { no_exit_wake: false, batch: None, ..options };
        }
        if let Some(earlier) = options.foreign.take() {
            options.foreign = worlds::foreign_again(caller, id, &earlier)?;
        }
        originals.push(Original { id, options, job: task.job, environment });
    }
    Ok(originals)
}

/// It may block. The environment is left out of the result, since there may be a great many.
fn inspect(Original { id, job, options, environment }: Original, settings: &Settings) -> Result<Inspected> {
    let options = Options { rerun_of: Some(id), ..options };
    let job = match job {
        Job::Watch(target) => Job::Watch(drivers::watch::target::renewed(target)?),
        other => other,
    };
    let mut submission = Submission { jobs: vec![job], options, environment: (*environment).clone() };
    let findings = admission::find_faults(&mut submission, settings);
    Ok(Inspected { submission: Submission { environment: Environment::default(), ..submission }, findings })
}

fn judge(
    tx: &Transaction,
    caller: &Caller,
    selection: &Selection,
    prepared: Vec<(TaskId, Inspected)>,
) -> Result<Vec<Judged>> {
    let together: HashSet<_> = prepared.iter().map(|(id, _)| *id).collect();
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
    Ok(judged)
}

/// Returns the new ids in the order of the old.
fn replace(tx: &mut Transaction, mut judged: Vec<Judged>) -> Result<Vec<TaskId>> {
    let order: Vec<_> = judged.iter().map(|(id, ..)| *id).collect();
    judged.sort_by_key(|(id, ..)| *id);
    let mut replacements = HashMap::new();
    for (id, Submission { jobs, mut options, .. }, environment) in judged {
        for dependency in &mut options.after {
            if let TaskRef::Id(other) = &mut dependency.task {
                *other = replacements.get(other).copied().unwrap_or(*other);
            }
        }
        let environment = environment_of_member(tx, id)?.unwrap_or(environment);
        for new in tx.add_tasks(jobs, options, environment)? {
            tx.mark_rerun(id, new)?;
            replacements.insert(id, new);
        }
    }
    Ok(order.iter().filter_map(|id| replacements.get(id).copied()).collect())
}

/// Its sweep's, with its own values filled in. `None` for any other task.
fn environment_of_member(tx: &Transaction, id: TaskId) -> Result<Option<EnvironmentId>> {
    let Some(sweep) = tx.store().sweep_of(id) else { return Ok(None) };
    let (plan, mut environment) = (tx.store().plan(sweep)?, tx.store().environment(id)?.unwrap_or_default());
    template::environment(&plan.sweep, &mut environment, &tx.store().params(&plan, plan.row(id))?);
    tx.store().add_environment(&environment).map(Some)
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
