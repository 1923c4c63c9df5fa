//! Finding the tasks that a user means, and showing them.

use std::collections::HashSet;
use std::path::Path;

use jiff::Timestamp;

use super::engine::Transaction;
use super::sweeps;
use crate::drivers::needs_driver;
use crate::error::{Context, Error, Result};
use crate::model::amounts::relative;
use crate::model::location::Backend;
use crate::model::outcome::Phase;
use crate::model::queue::Obstacle;
use crate::model::task::{State, Task};
use crate::model::view::TaskView;
use crate::model::{Inbox, TaskId, TaskRef, keeper};
use crate::protocol::requests::{PAGE, Selection};
use crate::protocol::{log, report};
use crate::store::tasks::Filter;
use crate::sys::process::{self, Process};

/// The newest task of the caller's inbox, unless a task has this name.
const LAST: &str = "last";

pub fn resolve(tx: &Transaction, reference: &TaskRef, own_inbox: &Inbox) -> Result<TaskId> {
    match reference {
        TaskRef::Id(id) if tx.queue().contains(*id) || tx.store().phase(*id)?.is_some() => Ok(*id),
        TaskRef::Id(id) => tx.task(*id).map(|task| task.id),
        TaskRef::Pid(pid) => of_process(tx, *pid)?
            .ok_or_else(|| Error::failed(format!("no task has the process {pid}; see bgctl list"))),
        TaskRef::Name(name) => named(tx, name, own_inbox)?
            .ok_or_else(|| Error::failed(format!("there is no task named '{name}'; see bgctl list --all"))),
    }
}

fn named(tx: &Transaction, name: &str, own_inbox: &Inbox) -> Result<Option<TaskId>> {
    for inbox in [Some(own_inbox), None] {
        let filter = Filter { name: Some(name), inbox, ..Filter::default() };
        let found = match tx.store().find_some(Filter { states: &Phase::UNFINISHED, ..filter }, 2)?[..] {
            [] => tx.store().find_newest(filter, 1)?.pop(),
            [only] => Some(only),
            [one, other, ..] => {
                let (one, other) = (one.min(other), one.max(other));
                return Err(Error::failed(format!(
                    "tasks {one} and {other} are both named '{name}'; give an id"
                )));
            }
        };
        if found.is_some() {
            return Ok(found);
        }
    }
    if name != LAST {
        return Ok(None);
    }
    Ok(tx.store().find_newest(Filter { inbox: Some(own_inbox), ..Filter::default() }, 1)?.pop())
}

/// The task that has this process now, or else a recent one that had it as its command.
fn of_process(tx: &Transaction, pid: i32) -> Result<Option<TaskId>> {
    let (mut ancestors, mut next) = (HashSet::new(), pid);
    while let Some(process) = Process::read(next)?
        && ancestors.insert(next)
    {
        next = process.parent;
    }
    if ancestors.is_empty() {
        let had_it = |task: &Task| task.life.runs.last().is_some_and(|run| run.pid == Some(pid));
        return Ok(tx.store().recently_ended(PAGE as u32)?.into_iter().find(had_it).map(|task| task.id));
    }
    Ok(tx
        .pool()
        .tasks()
        .find(|&task| tx.pool().claims(task).any(|claim| ancestors.contains(&claim.keeper_pid))))
}

pub fn filter<'a>(tx: &Transaction, selection: &'a Selection) -> Result<Filter<'a>> {
    let Selection { tasks: _, states, group, inbox, schedule } = selection;
    let group = group.as_deref();
    // A removed group lives on in its finished tasks.
    if let Some(Err(unknown)) = group.map(|group| tx.group(group))
        && tx.store().find_some(Filter { group, ..Filter::default() }, 1)?.is_empty()
    {
        return Err(unknown);
    }
    Ok(Filter { states, group, inbox: inbox.as_ref(), schedule: schedule.as_deref(), ..Filter::default() })
}

/// Named tasks in the order given, or all that match, oldest first.
pub fn select(tx: &Transaction, selection: &Selection, own_inbox: &Inbox) -> Result<Vec<TaskId>> {
    select_fit(tx, selection, own_inbox, |_| Ok(Ok(())))
}

/// The same, without those that `judge` finds unfit. If one of them was named by itself, that is the error.
pub fn select_fit(
    tx: &Transaction,
    selection: &Selection,
    own_inbox: &Inbox,
    mut judge: impl FnMut(TaskId) -> Result<Result<(), String>>,
) -> Result<Vec<TaskId>> {
    let (filter, mut ids, mut seen) = (filter(tx, selection)?, Vec::new(), HashSet::new());
    let matching = if selection.tasks.is_empty() { tx.store().find(filter)? } else { Vec::new() };
    for id in matching {
        ids.extend(judge(id)?.is_ok().then_some(id));
    }
    for reference in &selection.tasks {
        let referents = expand(tx, reference, own_inbox)?;
        for &id in &referents {
            if !seen.insert(id) || !(filter.is_empty() || sweeps::matches(tx, filter, id)?) {
                continue;
            }
            match judge(id)? {
                Ok(()) => ids.push(id),
                Err(refusal) if referents.len() == 1 => return Err(Error::failed(refusal)),
                Err(_) => {}
            }
        }
    }
    Ok(ids)
}

/// One task, or those of a range such as `59-61`, unless a task has that name.
pub fn expand(tx: &Transaction, reference: &TaskRef, own_inbox: &Inbox) -> Result<Vec<TaskId>> {
    if let TaskRef::Name(name) = reference
        && let Some((Ok(TaskRef::Id(first)), Ok(TaskRef::Id(last)))) =
            name.split_once('-').map(|(first, last)| (first.parse(), last.parse()))
        && named(tx, name, own_inbox)?.is_none()
    {
        let ids =
            [sweeps::members_between(tx, first, last)?, tx.store().find_between(first..=last)?].concat();
        if ids.is_empty() {
            return Err(Error::failed(format!(
                "there is no task from {first} to {last}; see bgctl list --all"
            )));
        }
        return Ok(ids);
    }
    Ok(vec![resolve(tx, reference, own_inbox)?])
}

/// Leaves out those that have been cleared.
pub fn views(tx: &Transaction, ids: &[TaskId]) -> Result<Vec<TaskView>> {
    ids.iter().filter_map(|&id| tx.store().task(id).transpose()).map(|task| view(tx, task?)).collect()
}

pub fn view(tx: &Transaction, mut task: Task) -> Result<TaskView> {
    if matches!(task.life.state, State::Running(_)) && needs_driver(&task.job, &task.options) {
        let report = report::read(Path::new("."), task.id)
            .context(format_args!("cannot read the report of task {}", task.id))?;
        task.life.report = report.filter(|report| report.attempt == task.life.attempt).map(Box::new);
    }
    let backend = if tx.host().scope.is_some() { Backend::Systemd } else { Backend::Process };
    let mut view = TaskView::new(&task, tx.log_path(task.id), backend);
    view.waiting_for = view.waiting_for.or(obstacle(tx, &task)?);
    view.reserved = tx.reservation_of(task.id);
    view.members = sweeps::view(tx, &task)?;
    if !task.life.runs.is_empty() {
        view.last_output_at = last_output(task.id);
    }
    if task.life.end().is_some() {
        view.rerun_as = tx.store().replacement(task.id)?;
        if let Some((keeper, count)) = leftovers(tx, task.id)? {
            (view.keeper_pid, view.leftovers) = (Some(keeper), count);
        }
    }
    Ok(view)
}

/// A log that cannot be read is for `log` to complain of.
fn last_output(task: TaskId) -> Option<Timestamp> {
    let log = std::fs::metadata(log::path(task.0)).ok().filter(|log| log.len() > 0)?;
    log.modified().ok()?.try_into().ok()
}

/// The pid of the keeper that holds some, and how many they are.
pub fn leftovers(tx: &Transaction, task: TaskId) -> Result<Option<(i32, usize)>> {
    for (_, keeper) in tx.with_keepers(task).into_iter().flat_map(|task| tx.pool().of_task(task)) {
        if let keeper::State::Lingering(_, claim) = &keeper.state
            && let count @ 1.. = process::below(claim.keeper_pid, None)?.len()
        {
            return Ok(Some((claim.keeper_pid, count)));
        }
    }
    Ok(None)
}

/// What the first of them waits for that a change of its place in the queue does not end.
pub fn lasting_wait(tx: &Transaction, ids: &[TaskId]) -> Result<Option<String>> {
    for &id in ids {
        let fix = match tx.queue().obstacle(id) {
            Some(Obstacle::Time(_)) => format!("; bgctl set {id} --now ends that"),
            Some(Obstacle::Resume | Obstacle::Task(_) | Obstacle::PausedGroup) => String::new(),
            Some(
                Obstacle::Slots { .. }
                | Obstacle::Seat { .. }
                | Obstacle::Barred(_)
                | Obstacle::Turn
                | Obstacle::Keeper,
            )
            | None => continue,
        };
        return Ok(obstacle(tx, &tx.task(id)?)?.map(|what| format!("task {id} still waits for {what}{fix}")));
    }
    Ok(None)
}

fn obstacle(tx: &Transaction, task: &Task) -> Result<Option<String>> {
    let group = task.options.group();
    let obstacle = match task.life.state {
        State::Starting(_) => return Ok(Some("its keeper to start".into())),
        State::Open => return obstacle_of_sweep(tx, task.id),
        State::Queued { .. } if !tx.queue().contains(task.id) => {
            task.options.sweep().map(|sweep| Obstacle::Seat { sweep })
        }
        _ => tx.queue().obstacle(task.id),
    };
    let Some(obstacle) = obstacle else { return Ok(None) };
    Ok(Some(match obstacle {
        Obstacle::Resume => format!("bgctl resume {}", task.id),
        Obstacle::Task(other) => format!("task {other}"),
        Obstacle::Time(time) => {
            let what = match task.life.state {
                State::Suspended { .. } => "the usage limit's reset",
                _ if task.life.attempt > 1 => "its next attempt",
                _ => "its start time",
            };
            format!("{what}, {} ({time:.0})", relative(time, Timestamp::now()))
        }
        Obstacle::PausedGroup => format!("group '{group}', which is paused"),
        Obstacle::Slots { in_use, of } => format!("a slot in group '{group}' ({in_use} of {of} in use)"),
        Obstacle::Seat { sweep } => format!("its turn in sweep {sweep}"),
        Obstacle::Barred(bar) => tx.why_barred(task, bar)?,
        Obstacle::Turn => tx.why_no_keeper(task.id).unwrap_or("its turn to start".into()),
        Obstacle::Keeper => tx.why_no_keeper(task.id).unwrap_or("its keeper to start".into()),
    }))
}

/// What keeps all of its members from running, if that is a want of GPUs or memory.
fn obstacle_of_sweep(tx: &Transaction, sweep: TaskId) -> Result<Option<String>> {
    let queue = tx.queue();
    let mut members = queue.seats(sweep).into_iter().flat_map(|seats| &seats.members).copied();
    if members.clone().any(|member| queue.is_placed(member)) {
        return Ok(None);
    }
    match members.find(|&member| matches!(queue.obstacle(member), Some(Obstacle::Barred(_)))) {
        Some(member) => obstacle(tx, &tx.task(member)?),
        None => Ok(None),
    }
}
