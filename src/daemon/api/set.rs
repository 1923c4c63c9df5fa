//! Changing tasks that have not ended.

use super::caller::{Caller, join_notices};
use crate::daemon::engine::Transaction;
use crate::daemon::{admission, lookup};
use crate::error::Result;
use crate::model::TaskId;
use crate::model::machine::Event;
use crate::model::options::{DEFAULT_GROUP, Options};
use crate::model::spec::Job;
use crate::model::task::{State, Task};
use crate::protocol::requests::{PAGE, Set, Setting};

pub async fn set(caller: &Caller, Set { tasks, setting }: Set) -> Result<Option<String>> {
    let ids = caller.transact(|tx| {
        setting.group.as_deref().map(|group| tx.group(group)).transpose()?;
        caller.pin(tx, &tasks, |tx| caller.select_fit(tx, &tasks, |id| changeable(tx, id, &setting)))
    });
    let mut ids = ids.await?;
    // Each goes before the last, and they are to keep their order.
    if setting.first {
        ids.reverse();
    }
    let mut changed = 0;
    for page in ids.chunks(PAGE) {
        let change_page = |tx: &mut Transaction| {
            for &id in page {
                // It may have started or ended since.
                if changeable(tx, id, &setting)?.is_ok() {
                    changed += usize::from(change(tx, id, &setting)?);
                }
            }
            Ok(())
        };
        caller.transact(change_page).await?;
    }
    let notice = match ids[..] {
        [] => Some("no task matches that can be changed in this way".into()),
        _ => (changed == 0).then(|| "nothing was changed".into()),
    };
    let moves = setting.priority.is_some() || setting.first || setting.group.is_some() || setting.now;
    let wait = caller.transact(|tx| if moves { lookup::lasting_wait(tx, &ids) } else { Ok(None) }).await?;
    Ok(join_notices([notice, wait]))
}

fn changeable(tx: &Transaction, id: TaskId, setting: &Setting) -> Result<Result<(), String>> {
    if !tx.is_unfinished(id)? {
        return Ok(Err(format!("task {id} has ended, and can no longer be changed")));
    }
    let task = tx.task(id)?;
    let (life, options) = (&task.life, &task.options);
    Ok(if let Some(damage) = task.damage() {
        Err(format!("cannot change task {id}: {damage}"))
    } else if let Some(sweep) =
        options.sweep().filter(|_| *setting != Setting { now: true, ..Setting::default() })
    {
        Err(format!("task {id} has the options of its sweep; set those of task {sweep}"))
    } else if setting.jobs.is_some() && !options.is_sweep {
        Err(format!("task {id} is no sweep; a group's slots are changed with bgctl group set"))
    } else if (!options.location.is_here() && (life.resumes() || life.place().is_some()))
        || (setting.group.is_some() && (life.place().is_some() || life.state == State::Open))
        || (options.location.host().is_some() && (setting.group.is_some() || setting.first))
    {
        Err(format!("task {id} has left this machine's queue"))
    } else if let Some(group) = &setting.group {
        admission::check_weight(tx, group, options.weight()).map_err(|refusal| refusal.message)
    } else {
        Ok(())
    })
}

/// Returns whether that made a difference.
fn change(tx: &mut Transaction, id: TaskId, setting: &Setting) -> Result<bool> {
    let Setting { priority, first, group, timeout, now, jobs } = setting;
    let task = tx.task(id)?;
    let group = group.clone().or(task.options.group.clone());
    let priority = match first {
        true => tx.group(group.as_deref().unwrap_or(DEFAULT_GROUP))?.top_priority().saturating_add(1),
        false => priority.unwrap_or(task.options.priority),
    };
    let timeout = timeout.or(task.options.timeout).filter(|timeout| !timeout.is_zero());
    let options = Options { group, priority, timeout, ..(*task.options).clone() };
    let mut job = task.job.clone();
    if let Job::Sweep(sweep) = &mut job {
        sweep.jobs = jobs.or(sweep.jobs);
    }
    let differs = (options.group(), priority, timeout, &job)
        != (task.options.group(), task.options.priority, task.options.timeout, &task.job);
    if differs {
        tx.change(&Task { job, options: options.into(), ..task.clone() }, task.options.group())?;
    }
    let life = tx.task(id)?.life;
    if *now {
        tx.apply(id, Event::Hasten)?;
    }
    Ok(differs || tx.task(id)?.life != life)
}
