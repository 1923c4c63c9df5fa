//! Acting on tasks: stop, pause, input and clear.

use std::collections::BTreeSet;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use tokio::task::{spawn_local, yield_now};

use super::caller::{Caller, join_notices};
use super::{leftovers, wait};
use crate::daemon::engine::{Engine, Transaction};
use crate::daemon::{clearing, lookup};
use crate::error::{Context, Error, Result};
use crate::model::TaskId;
use crate::model::change::Change;
use crate::model::machine::Event;
use crate::model::options::Stdin;
use crate::model::outcome::Phase;
use crate::model::task::State;
use crate::protocol::keeper::Order;
use crate::protocol::report;
use crate::protocol::requests::{
    Clear, Ends, Grace, PAGE, Pause, Reported, Resize, Selection, SendInput, Stop,
};
use crate::sys::process::Process;

enum Stopped {
    Wholly,
    /// As far as it can be from here, with a notice that says so.
    Here(String),
}

pub async fn stop(caller: &Caller, Stop { tasks: selection, grace, shows_ends }: Stop) -> Result<Ends> {
    let holder = if shows_ends { Some(caller.holder().await?) } else { None };
    let (ids, were_over, waiter, stopping) = caller
        .transact(|tx| {
            let ids = caller.pin(tx, &selection, |tx| stoppable(tx, caller, &selection))?;
            let were_over = tx.live(&ids)?.is_empty() && leftovers::among(tx, &ids)?.is_empty();
            let waiter = wait::add_waiter(tx, caller, &ids, None, holder);
            // Newest first, so that a task is stopped and not skipped for the one that it waits for.
            let mut newest_first = ids.clone();
            newest_first.sort_by(|one, other| other.cmp(one));
            let stopping = apply_to_all(tx, &caller.parts.engine, newest_first, Event::Stop { grace })?;
            Ok((ids, were_over, waiter, stopping))
        })
        .await?;
    stopping.await?;
    let mut notice = None;
    for page in ids.chunks(PAGE) {
        let mut left = page.iter().peekable();
        let check = |tx: &mut Transaction| {
            while let Some(&&id) = left.peek() {
                match how_stopped(tx, id, grace)? {
                    None => return Ok(None),
                    Some(Stopped::Wholly) => {}
                    Some(Stopped::Here(unreached)) => notice = Some(unreached),
                }
                left.next();
            }
            Ok(Some(()))
        };
        caller.until(page.iter().copied().map(Change::Task), check).await?;
    }
    let notice = leftovers::stop(caller, &ids, grace).await?.or(notice);
    caller.transact(|tx| Ok(Ends { notice, were_over, ..wait::ends(tx, caller, &waiter, ids)? })).await
}

/// The first page changes in this transaction, and the rest in later ones, between which other clients
/// get their turn. That goes on if the caller hangs up.
fn apply_to_all(
    tx: &mut Transaction,
    engine: &Rc<Engine>,
    mut ids: Vec<TaskId>,
    event: Event,
) -> Result<impl Future<Output = Result<()>> + use<>> {
    let (engine, rest) = (engine.clone(), ids.split_off(ids.len().min(PAGE)));
    ids.iter().try_for_each(|&id| tx.apply(id, event.clone()))?;
    if !matches!(event, Event::Resume) {
        rest.iter().for_each(|&id| tx.hold(id));
    }
    let later = spawn_local(async move {
        for page in rest.chunks(PAGE) {
            yield_now().await;
            engine.transact(|tx| page.iter().try_for_each(|&id| tx.apply(id, event.clone()))).await?;
        }
        Ok(())
    });
    Ok(async { later.await.context("cannot change the tasks")? })
}

/// Named tasks, or those of a group or inbox that are unfinished or have leftovers.
pub fn stoppable(tx: &Transaction, caller: &Caller, selection: &Selection) -> Result<Vec<TaskId>> {
    if !selection.tasks.is_empty() {
        return caller
            .select_fit(tx, selection, |id| Ok(tx.check_steerable(id).map_err(|refusal| refusal.message)));
    }
    let is_asked_for = |phase: &Phase| selection.states.is_empty() || selection.states.contains(phase);
    let states: Vec<_> = Phase::UNFINISHED.into_iter().filter(is_asked_for).collect();
    let mut ids = if states.is_empty() {
        Vec::new()
    } else {
        caller.select(tx, &Selection { states, ..selection.clone() })?
    };
    let filter = lookup::filter(tx, selection)?;
    let with_keepers: BTreeSet<_> =
        tx.pool().tasks().map(|id| tx.store().sweep_of(id).unwrap_or(id)).collect();
    for id in with_keepers.into_iter().filter(|id| !tx.queue().contains(*id)).chain(leftovers::tasks(tx)?) {
        if tx.store().matches(filter, id)? {
            ids.push(id);
        }
    }
    Ok(ids)
}

/// `None` while there is something to wait for.
fn how_stopped(tx: &mut Transaction, id: TaskId, grace: Duration) -> Result<Option<Stopped>> {
    let mut survivors = Vec::new();
    for &pid in
        tx.with_keepers(id).into_iter().flat_map(|id| tx.pool().claims(id)).flat_map(|claim| &claim.survivors)
    {
        survivors.extend(Process::read(pid)?.map(|process| format!("{pid} ({})", process.name)));
    }
    if !survivors.is_empty() {
        let named = survivors.join(", ");
        return Err(Error::failed(format!(
            "task {id} has processes that you may not signal: {named}; end them with sudo kill"
        )));
    }
    if tx.queue().contains(id) {
        // A report that cannot be read just now is no reason to stop waiting.
        let unreachable =
            report::read(Path::new("."), id).ok().flatten().and_then(|report| report.unreachable);
        return Ok(unreachable.map(|cause| {
            Stopped::Here(format!("task {id} will be stopped as soon as it can be reached: {cause}"))
        }));
    }
    // In case the order was lost with a link: nothing that is stored says that leftovers are to end.
    tx.stop_leftovers(id, grace);
    Ok(tx.with_keepers(id).is_empty().then_some(Stopped::Wholly))
}

pub async fn pause(caller: &Caller, Pause { tasks, paused }: Pause) -> Result<Option<String>> {
    let (ids, notice, pausing) = caller
        .transact(|tx| {
            let ids =
                caller.pin(tx, &tasks, |tx| caller.select_fit(tx, &tasks, |id| pausable(tx, id, paused)))?;
            let notice = notice_of_pause(tx, &ids, paused)?;
            let event = if paused { Event::Pause } else { Event::Resume };
            Ok((ids.clone(), notice, apply_to_all(tx, &caller.parts.engine, ids, event)?))
        })
        .await?;
    pausing.await?;
    let wait = caller.transact(|tx| if paused { Ok(None) } else { lookup::lasting_wait(tx, &ids) }).await?;
    for id in ids {
        let has_taken_effect = |tx: &mut Transaction| {
            for id in tx.with_keepers(id) {
                let life = tx.task(id)?.life;
                if life.place().is_some() && tx.pool().claims(id).all(|claim| claim.paused != life.paused) {
                    return Ok(None);
                }
            }
            Ok(Some(()))
        };
        caller.until([Change::Task(id)], has_taken_effect).await?;
    }
    Ok(join_notices([notice, wait]))
}

fn pausable(tx: &Transaction, id: TaskId, paused: bool) -> Result<Result<(), String>> {
    Ok(if !tx.is_unfinished(id)? {
        Err(format!("task {id} has ended; bgctl rerun {id} runs it again"))
    } else if let Err(refusal) = tx.check_steerable(id) {
        Err(refusal.message)
    } else if paused && tx.pool().has(id) && !tx.task(id)?.options.location.is_here() {
        Err(format!("task {id} runs on another machine, and cannot be paused from here"))
    } else {
        Ok(())
    })
}

fn has_paused_members(tx: &Transaction, id: TaskId) -> Result<bool> {
    Ok(tx.queue().seats(id).is_some() && tx.store().tally(id)?.counts.paused > 0)
}

/// If it would change nothing.
fn notice_of_pause(tx: &Transaction, ids: &[TaskId], paused: bool) -> Result<Option<String>> {
    for &id in ids {
        let life = tx.task(id)?.life;
        if if paused { !life.paused } else { life.phase() == Phase::Paused || has_paused_members(tx, id)? } {
            return Ok(None);
        }
    }
    Ok(Some(match (ids, paused) {
        ([], _) => "no unfinished task matches, so none was changed".into(),
        ([id], true) => format!("task {id} was paused already"),
        ([id], false) => format!("task {id} is not paused"),
        (_, true) => "they were all paused already".into(),
        (_, false) => "none of them is paused".into(),
    }))
}

pub async fn send(caller: &Caller, SendInput { task, bytes, close }: SendInput) -> Result<()> {
    let id = caller.transact(|tx| caller.resolve(tx, &task)).await?;
    let order = Order::Input { key: caller.key.clone(), bytes, close };
    let refused = |cause: &str| Error::failed(format!("cannot send to task {id}: {cause}"));
    let mut is_sent = false;
    let deliver = |tx: &mut Transaction| {
        let task = tx.task(id)?;
        match (&task.life.state, tx.take_answer(id, &caller.key)) {
            _ if task.options.stdin == Stdin::Null => {
                Err(refused("it has no input; start it with --stdin or --tty"))
            }
            (_, Some(Some(refusal))) => Err(refused(&refusal)),
            (_, Some(None)) => Ok(Some(())),
            // The keeper writes a repeat only once.
            (State::Running(_), None) => {
                tx.order(id, order.clone());
                is_sent = true;
                Ok(None)
            }
            _ if is_sent => Ok(Some(())),
            _ if tx.is_starting(&task) => Ok(None),
            _ => Err(refused(&format!("it is {}", task.life.phase()))),
        }
    };
    caller.until([Change::Task(id)], deliver).await
}

pub async fn resize(caller: &Caller, Resize { task, rows, columns }: Resize) -> Result<()> {
    let deliver = |tx: &mut Transaction| {
        tx.order(task, Order::Resize { rows, columns });
        Ok((tx.pool().has(task) || !tx.queue().contains(task)).then_some(()))
    };
    caller.until([Change::Task(task)], deliver).await
}

pub async fn clear(caller: &Caller, Clear(selection): Clear) -> Result<u64> {
    let ids = caller.transact(|tx| match selection.tasks[..] {
        [] => clearable(tx, caller, &selection),
        // A repeat must not fail on a named task that has gone meanwhile.
        _ => tx.once(&caller.key, |tx| clearable(tx, caller, &selection)),
    });
    let ids = ids.await?;
    clearing::remove(&caller.parts.engine, &ids).await?;
    Ok(ids.len() as u64)
}

pub fn clearable(tx: &Transaction, caller: &Caller, selection: &Selection) -> Result<Vec<TaskId>> {
    caller.select_fit(tx, selection, |id| {
        if let Some(sweep) = tx.store().sweep_of(id) {
            return Ok(Err(format!("task {id} is a member of sweep {sweep}, and is cleared only with it")));
        }
        let is_over = !tx.queue().contains(id) && lookup::leftovers(tx, id)?.is_none();
        Ok(is_over
            .then_some(())
            .ok_or_else(|| format!("task {id} has not ended, or has leftovers; bgctl stop {id} first")))
    })
}

pub async fn reported(caller: &Caller, Reported(task): Reported) -> Result<()> {
    caller.parts.engine.report_changed(task)
}

pub async fn grace(caller: &Caller, Grace(task): Grace) -> Result<Option<Duration>> {
    caller.transact(|tx| Ok(tx.task(task)?.life.stop)).await
}
