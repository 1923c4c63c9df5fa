//! Acting on tasks through their keepers: stop, pause and input.

use std::time::Duration;

use super::connection::Caller;
use super::{Core, Daemon, Topic};
use crate::error::{Error, Result};
use crate::model::bytes::Bytes;
use crate::model::machine::Event;
use crate::model::spec::Stdin;
use crate::model::task::{Phase, State};
use crate::model::{Inbox, TaskId, TaskRef};
use crate::protocol::keeper::Order;
use crate::protocol::report;
use crate::protocol::requests::{Ends, Selection};
use crate::sys::process::Process;

pub async fn stop(
    daemon: &Daemon,
    caller: &Caller,
    selection: &Selection,
    grace: Duration,
    shows_ends: bool,
) -> Result<Ends> {
    let (ids, waiter) = daemon.with(|core| {
        let ids = core.pin(caller, &selection.tasks, |core| core.stoppable(selection, &caller.inbox))?;
        let waiter = core.add_waiter(caller, &ids, None, shows_ends);
        // Newest first, so that a task is stopped and not skipped for the one that it waits for.
        ids.iter().rev().try_for_each(|&id| core.stop(id, grace))?;
        Ok((ids, waiter))
    })?;
    let mut notice = None;
    for &id in &ids {
        notice = daemon.until(Topic::Task(id), |core| core.is_stopped(id, grace)).await?.or(notice);
    }
    daemon.with(|core| Ok(Ends { notice, ..core.ends(caller, &waiter, ids)? }))
}

pub async fn pause(daemon: &Daemon, caller: &Caller, tasks: Vec<TaskRef>, paused: bool) -> Result<()> {
    let ids = daemon.with(|core| {
        let ids = core.select(&Selection::of(tasks), &caller.inbox)?;
        for &id in &ids {
            let task = core.task(id)?;
            if task.life.end().is_some() {
                return Err(Error::failed(format!("task {id} has ended; bgctl rerun {id} runs it again")));
            } else if paused && !task.options.location.is_here() && task.life.place().is_some() {
                return Err(Error::failed(format!(
                    "task {id} runs on another machine, and cannot be paused from here"
                )));
            }
        }
        ids.iter().try_for_each(|&id| core.apply(id, if paused { Event::Pause } else { Event::Resume }))?;
        Ok(ids)
    })?;
    for id in ids {
        let has_taken_effect = |core: &mut Core| {
            let life = core.task(id)?.life;
            let claim =
                life.place().map(|place| core.duty(&place.keeper).and_then(|duty| duty.claim.as_ref()));
            Ok(claim.is_none_or(|claim| claim.is_some_and(|claim| claim.paused == life.paused)).then_some(()))
        };
        daemon.until(Topic::Task(id), has_taken_effect).await?;
    }
    Ok(())
}

pub async fn send(
    daemon: &Daemon,
    caller: &Caller,
    reference: &TaskRef,
    bytes: Bytes,
    close: bool,
) -> Result<()> {
    let id = daemon.with(|core| core.resolve(reference, &caller.inbox))?;
    let order = Order::Input { key: caller.key.clone(), bytes, close };
    let refused = |cause: &str| Error::failed(format!("cannot send to task {id}: {cause}"));
    let mut is_sent = false;
    let deliver = |core: &mut Core| {
        let task = core.task(id)?;
        match &task.life.state {
            _ if task.options.stdin == Stdin::Null => {
                Err(refused("it has no input; start it with --stdin or --tty"))
            }
            State::Starting(_) => Ok(None),
            State::Running(place) => {
                let Some(keeper) = core.keepers.get(&place.keeper) else { return Ok(None) };
                is_sent = is_sent || keeper.order(&order);
                keeper
                    .took
                    .remove(&caller.key)
                    .map(|refusal| refusal.map_or(Ok(()), |cause| Err(refused(&cause))))
                    .transpose()
            }
            _ if is_sent => Ok(Some(())),
            _ => Err(refused(&format!("it is {}", task.life.phase()))),
        }
    };
    daemon.until(Topic::Task(id), deliver).await
}

pub async fn resize(daemon: &Daemon, id: TaskId, rows: u16, columns: u16) -> Result<()> {
    let deliver = |core: &mut Core| {
        let is_sent = |keeper: &super::keepers::Keeper| {
            keeper.duty.as_ref().is_some_and(|duty| duty.is_sent)
                && keeper.order(&Order::Resize { rows, columns })
        };
        Ok((!core.queue.contains(id) || core.keepers.of_task(id).any(is_sent)).then_some(()))
    };
    daemon.until(Topic::Task(id), deliver).await
}

impl Core {
    pub fn stop(&mut self, id: TaskId, grace: Duration) -> Result<()> {
        if self.queue.contains(id) { self.apply(id, Event::Stop { grace }) } else { Ok(()) }
    }

    /// Named tasks, or those of a group or inbox that are unfinished or have leftovers.
    fn stoppable(&self, selection: &Selection, own_inbox: &Inbox) -> Result<Vec<TaskId>> {
        if !selection.tasks.is_empty() {
            return self.select(selection, own_inbox);
        }
        let mut ids =
            self.select(&Selection { states: Phase::UNFINISHED.into(), ..selection.clone() }, own_inbox)?;
        let with_keepers: Vec<_> =
            self.keepers.tasks().filter(|id| !self.queue.contains(*id)).map(TaskRef::Id).collect();
        if !with_keepers.is_empty() {
            ids.extend(
                self.select(&Selection { tasks: with_keepers, ..selection.clone() }, own_inbox)
                    .unwrap_or_default(),
            );
        }
        Ok(ids)
    }

    /// Answers once nothing of the task is left, or with a notice if that has to wait for a host.
    fn is_stopped(&self, id: TaskId, grace: Duration) -> Result<Option<Option<String>>> {
        let survivors = self
            .keepers
            .of_task(id)
            .filter_map(|keeper| keeper.duty.as_ref()?.claim.as_ref())
            .flat_map(|claim| &claim.survivors);
        let named: Vec<_> =
            survivors.filter_map(|&pid| Some(format!("{pid} ({})", Process::read(pid)?.name))).collect();
        if !named.is_empty() {
            return Err(Error::failed(format!(
                "task {id} has processes that you may not signal: {}; end them with sudo kill",
                named.join(", ")
            )));
        }
        if self.queue.contains(id) {
            let unreachable =
                report::read(".".as_ref(), id).ok().flatten().and_then(|report| report.unreachable);
            return Ok(unreachable.map(|cause| {
                Some(format!("task {id} will be stopped as soon as it can be reached: {cause}"))
            }));
        }
        // Leftovers belong to no state, so the order to end them is given here.
        let keepers = self.keepers.of_task(id).inspect(|keeper| _ = keeper.order(&Order::Stop { grace }));
        Ok((keepers.count() == 0).then_some(None))
    }
}
