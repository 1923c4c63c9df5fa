//! Reading tasks' logs without holding up the daemon's thread or its descriptors.

use std::io;
use std::ops::ControlFlow;

use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::engine::{Engine, Transaction};
use super::trouble::retry;
use crate::error::Result;
use crate::model::TaskId;
use crate::model::change::Change;
use crate::model::task::Task;
use crate::protocol::keeper::Order;
use crate::protocol::log::LogReader;
use crate::protocol::requests::Growth;

/// Up to this much is read on the daemon's own thread, which is quicker than handing it over.
const SMALL: u64 = 8 << 10;

/// Each holds a descriptor and a buffer.
static READERS: Semaphore = Semaphore::const_new(4);

/// Opens the log for one piece of work that starts at `from`. `None` if there is no log.
pub async fn read<T: Send + 'static>(
    task: &Task,
    from: u64,
    work: impl Fn(&LogReader) -> io::Result<T> + Clone + Send + 'static,
) -> Result<Option<T>> {
    if let Ok(log) = LogReader::of(task) {
        let Some(log) = log else { return Ok(None) };
        if log.end().is_ok_and(|end| end.saturating_sub(from) <= SMALL)
            && let Ok(read) = work(&log)
        {
            return Ok(Some(read));
        }
    }
    read_elsewhere(task, None, work).await
}

/// The same on another thread, and again after an error. The log may be open already.
pub async fn read_elsewhere<T: Send + 'static>(
    task: &Task,
    mut log: Option<LogReader>,
    work: impl Fn(&LogReader) -> io::Result<T> + Clone + Send + 'static,
) -> Result<Option<T>> {
    let attempt = async || {
        let _turn = READERS.acquire().await;
        let log = if log.is_some() { log.take() } else { LogReader::of(task)? };
        let (Some(log), work) = (log, work.clone()) else { return Ok(None) };
        tokio::task::spawn_blocking(move || work(&log).map(Some)).await?
    };
    retry(format_args!("read the log of task {}", task.id), attempt).await
}

/// Waits until the output is longer than `beyond`, or can grow no more.
pub async fn await_growth(
    engine: &Engine,
    id: TaskId,
    beyond: u64,
    deadline: Option<Instant>,
) -> Result<Growth> {
    // A member that never has its turn ends with its sweep, so it waits again once that is known.
    let mut sweep = None;
    loop {
        let changes = [Change::Task(id), Change::Output(id)].into_iter().chain(sweep.map(Change::Ended));
        let check = |tx: &mut Transaction| {
            let task = tx.task(id)?;
            let has_ended = task.life.end().is_some();
            // If the log cannot be read just now, the keeper's word will do.
            if has_ended || LogReader::length_of(&task).is_ok_and(|length| length > beyond) {
                return Ok(Some(ControlFlow::Break(Growth { has_ended })));
            } else if task.life.runs.is_empty() && task.options.sweep() != sweep {
                return Ok(Some(ControlFlow::Continue(task.options.sweep())));
            }
            tx.order(id, Order::TellBeyond(beyond));
            Ok(None)
        };
        match engine.until(changes, deadline, check).await? {
            ControlFlow::Break(growth) => return Ok(growth),
            ControlFlow::Continue(its_sweep) => sweep = its_sweep,
        }
    }
}
