//! Questions about tasks.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::caller::Caller;
use crate::daemon::engine::Transaction;
use crate::daemon::{logs, lookup, notifier, sweeps};
use crate::drivers::needs_driver;
use crate::error::{Kind, Result};
use crate::model::TaskId;
use crate::model::change::Change;
use crate::model::listing::Row;
use crate::model::outcome::Phase;
use crate::model::sweep::view::MemberView;
use crate::model::view::{Overview, TaskView};
use crate::model::wake::EventEntry;
use crate::protocol::requests::{
    AwaitOutput, Events, Find, FindMembers, FoundMembers, GetListing, GetOverview, Growth, Newest, PAGE,
    Revision, Selection, Show, ShowMembers, Status,
};
use crate::store::tasks::Filter;

const QUEUED_SHOWN: usize = 10;
const FINISHED_SHOWN: u32 = 20;
const EVENTS_SHOWN: u64 = 100;
/// A start takes a millisecond or so. A question waits it out, and so gets a pid with its answer.
const START_PATIENCE: Duration = Duration::from_millis(500);

pub async fn status(caller: &Caller, Status(task): Status) -> Result<TaskView> {
    let id = caller.transact(|tx| caller.resolve(tx, &task)).await?;
    after_starts(
        caller,
        Change::Task(id),
        |tx| Ok(tx.is_starting(&tx.task(id)?)),
        |tx| {
            let view = lookup::view(tx, tx.task(id)?)?;
            Ok(TaskView { notifications: notifier::deliveries(tx, id)?, ..view })
        },
    )
    .await
}

pub async fn show(caller: &Caller, Show(ids): Show) -> Result<Vec<TaskView>> {
    caller.transact(|tx| lookup::views(tx, &ids)).await
}

pub async fn find_members(caller: &Caller, request: FindMembers) -> Result<FoundMembers> {
    caller.transact(|tx| sweeps::find(tx, request)).await
}

pub async fn show_members(caller: &Caller, ShowMembers(ids): ShowMembers) -> Result<Vec<MemberView>> {
    caller.transact(|tx| sweeps::member_views(tx, &ids)).await
}

pub async fn newest(caller: &Caller, Newest { tasks, most }: Newest) -> Result<Vec<TaskId>> {
    caller.transact(|tx| tx.store().find_newest(lookup::filter(tx, &tasks)?, most.min(PAGE))).await
}

pub async fn find(caller: &Caller, Find(selection): Find) -> Result<Vec<TaskId>> {
    after_starts(caller, Change::Anything, has_starts, |tx| {
        let mut ids = caller.select(tx, &selection)?;
        // A job that waits on another machine shows as queued, while its driver runs here.
        let asks = |phase| selection.states.contains(&phase);
        if asks(Phase::Queued) != asks(Phase::Running) {
            let mut waiting = Vec::new();
            for id in caller.select(tx, &Selection { states: vec![Phase::Running], ..selection.clone() })? {
                let task = tx.task(id)?;
                if needs_driver(&task.job, &task.options) && lookup::view(tx, task)?.state == Phase::Queued {
                    waiting.push(id);
                }
            }
            waiting.sort();
            ids.retain(|id| waiting.binary_search(id).is_err());
            ids.extend(waiting.into_iter().filter(|_| asks(Phase::Queued)));
        }
        ids.sort();
        Ok(ids)
    })
    .await
}

pub async fn listing(caller: &Caller, _: GetListing) -> Result<Overview<Row>> {
    Ok(overview(caller, GetOverview).await?.on_one_screen(Timestamp::now()))
}

pub async fn overview(caller: &Caller, _: GetOverview) -> Result<Overview> {
    after_starts(caller, Change::Anything, has_starts, |tx| {
        let some = |phase, most| tx.store().find_some(Filter { states: &[phase], ..Filter::default() }, most);
        let mut ids = tx.queue().head(QUEUED_SHOWN);
        for id in some(Phase::Queued, QUEUED_SHOWN)? {
            if ids.len() < QUEUED_SHOWN && !ids.contains(&id) {
                ids.push(id);
            }
        }
        ids.extend(some(Phase::Paused, QUEUED_SHOWN)?.into_iter().chain(tx.queue().sweeps()));
        ids.extend(tx.pool().tasks().map(|id| tx.store().sweep_of(id).unwrap_or(id)));
        let finished = tx.store().recently_ended(FINISHED_SHOWN)?;
        ids.sort();
        ids.dedup();
        ids.retain(|id| finished.iter().all(|task| task.id != *id));
        let mut tasks = lookup::views(tx, &ids)?;
        for task in finished {
            tasks.push(lookup::view(tx, task)?);
        }
        tasks.sort_by_key(|task| task.id);
        let (unfinished, ended) =
            (tx.queue().unfinished() as u64, tasks.iter().filter(|task| task.state.is_end()).count() as u64);
        Ok(Overview {
            more_unfinished: unfinished.saturating_sub(tasks.len() as u64 - ended),
            more_finished: tx.store().task_count()?.saturating_sub(unfinished + ended),
            tasks,
        })
    })
    .await
}

pub async fn output(caller: &Caller, AwaitOutput { task, beyond }: AwaitOutput) -> Result<Growth> {
    logs::await_growth(&caller.parts.engine, task, beyond, caller.deadline).await
}

pub async fn events(caller: &Caller, Events { mut since, wait }: Events) -> Result<Vec<EventEntry>> {
    let page = |tx: &mut Transaction| {
        let since = *since.get_or_insert(tx.store().last_event()?.saturating_sub(EVENTS_SHOWN));
        Ok(Some(tx.store().events(since, PAGE as u32)?).filter(|events| !wait || !events.is_empty()))
    };
    caller.until([Change::Anything], page).await
}

pub async fn revision(caller: &Caller, Revision { seen }: Revision) -> Result<u64> {
    caller.until([Change::Anything], |tx| Ok(Some(tx.revision()).filter(|&now| Some(now) != seen))).await
}

/// Starts that are a queue's endless stream are not waited for.
fn has_starts(tx: &Transaction) -> Result<bool> {
    Ok(tx.pool().is_starting_a_task() && !tx.queue().has_backlog())
}

async fn after_starts<T>(
    caller: &Caller,
    change: Change,
    is_starting: impl Fn(&Transaction) -> Result<bool>,
    answer: impl Fn(&Transaction) -> Result<T>,
) -> Result<T> {
    let settled = |tx: &mut Transaction| if is_starting(tx)? { Ok(None) } else { answer(tx).map(Some) };
    match caller.parts.engine.until([change], Some(Instant::now() + START_PATIENCE), settled).await {
        Err(error) if error.kind == Kind::Timeout => caller.transact(|tx| answer(tx)).await,
        outcome => outcome,
    }
}
