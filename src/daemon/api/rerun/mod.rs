//! New tasks in place of finished ones. Those that waited for each other do so again.

mod choice;

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::caller::{Caller, join_notices};
use super::worlds;
use crate::config::Settings;
use crate::daemon::admission::{self, Inspected};
use crate::daemon::engine::Transaction;
use crate::drivers;
use crate::error::{Context, Error, Result};
use crate::model::environment::Environment;
use crate::model::options::{Dependency, Options};
use crate::model::outcome::Phase;
use crate::model::spec::{Job, Submission};
use crate::model::sweep::template;
use crate::model::{TaskId, TaskRef};
use crate::protocol::requests::{PAGE, Rerun, Selection, Submitted};
use crate::store::tasks::EnvironmentId;
use choice::Choice;

/// What a finished task was, as far as a new one needs it.
struct Original {
    id: TaskId,
    job: Job,
    options: Options,
    environment: Arc<Environment>,
}

struct Prepared {
    tasks: Vec<(TaskId, Inspected)>,
    named: HashSet<TaskId>,
    /// Sweeps with no row left to run.
    spent: Vec<TaskId>,
}

/// One that has been judged fit, with the task that it replaces.
type Judged = (TaskId, Submission, EnvironmentId);

pub async fn rerun(caller: &Caller, Rerun(selection): Rerun) -> Result<Submitted> {
    let prepared = prepare(caller, &selection).await;
    let mut tasks = prepared.iter().flat_map(|prepared| &prepared.tasks);
    if let Some(foreign) = tasks.find_map(|(_, inspected)| inspected.submission.options.foreign.as_ref()) {
        worlds::secure_zygote(caller, foreign).await?;
    }
    let spent = prepared.iter().find_map(|prepared| prepared.spent.first()).map(|sweep| {
        format!("each member of sweep {sweep} has completed, or was stopped or rerun by itself")
    });
    let made = caller.transact(|tx| {
        tx.once(&caller.key, |tx| {
            let judged = judge(tx, caller, prepared?)?;
            replace(tx, judged)
        })
    });
    let submitted = caller.submitted(made.await?).await?;
    let left_out = caller.transact(|tx| choice::left_out(tx, &selection)).await?;
    Ok(Submitted { notice: join_notices([spent, left_out, submitted.notice]), ..submitted })
}

pub async fn foretell(caller: &Caller, selection: &Selection) -> Result<Vec<TaskId>> {
    let prepared = prepare(caller, selection).await?;
    let judged = caller.transact(|tx| judge(tx, caller, prepared)).await?;
    Ok(judged.into_iter().map(|(id, ..)| id).collect())
}

/// A page at a time, so that other clients get their turn.
async fn prepare(caller: &Caller, selection: &Selection) -> Result<Prepared> {
    let Choice { ids, named } = caller.transact(|tx| choice::choose(tx, caller, selection)).await?;
    let mut prepared = Prepared { tasks: Vec::new(), named, spent: Vec::new() };
    for page in ids.chunks(PAGE) {
        let settings = caller.parts.engine.refresh_settings()?;
        let mut originals = Vec::new();
        for mut original in caller.transact(|tx| read(tx, caller, page, &prepared.named)).await? {
            if let Job::Sweep(sweep) = &mut original.job {
                sweep.remainder = Some(choice::remainder(caller, original.id).await?);
            }
            match &original.job {
                Job::Sweep(sweep) if sweep.total() == 0 => prepared.spent.push(original.id),
                _ => originals.push(original),
            }
        }
        let inspect_all = move || {
            originals.into_iter().map(|original| Ok((original.id, inspect(original, &settings)?))).collect()
        };
        let inspected: Result<Vec<_>> =
            tokio::task::spawn_blocking(inspect_all).await.context("cannot check the tasks")?;
        prepared.tasks.extend(inspected?);
    }
    Ok(prepared)
}

fn read(tx: &Transaction, caller: &Caller, ids: &[TaskId], named: &HashSet<TaskId>) -> Result<Vec<Original>> {
    let (mut originals, mut environments) = (Vec::new(), HashMap::new());
    for &id in ids {
        let task = tx.task(id)?;
        if task.life.end().is_none() {
            return Err(Error::failed(choice::not_ended(id)));
        } else if !named.contains(&id)
            && (tx.store().replacement(id)?.is_some() || choice::is_outdated(tx, &task)?)
        {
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
        options.foreign = worlds::foreign_again(caller, id, options.foreign.as_deref())?;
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
    Prepared { tasks, named, spent }: Prepared,
) -> Result<Vec<Judged>> {
    let together: HashSet<_> = tasks.iter().map(|(id, _)| *id).collect();
    let mut judged = Vec::new();
    for (id, mut inspected) in tasks {
        // Another client may have rerun or cleared it meanwhile.
        let is_rerun = !named.contains(&id) && tx.store().replacement(id)?.is_some();
        let Some(environment) = tx.store().environment_id(id)?.filter(|_| !is_rerun) else { continue };
        let after = &mut inspected.submission.options.after;
        after.retain(|dependency| !spent.iter().any(|&sweep| dependency.task == TaskRef::Id(sweep)));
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
    let TaskRef::Id(other) = dependency.task else { return Ok(None) };
    let other = choice::latest_rerun(tx, other, |task| together.contains(&task))?;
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
