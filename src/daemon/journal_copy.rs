//! `--journal`: copying a task's output to journald. That is slow, so the task's end does not wait for it.

use std::cell::RefCell;
use std::collections::HashSet;
use std::io;
use std::rc::Rc;

use super::engine::Engine;
use super::{journal, logs, trouble};
use crate::error::Result;
use crate::model::TaskId;
use crate::model::task::Task;
use crate::protocol::lines::Lines;
use crate::protocol::log::LogReader;

/// The tasks whose output is being copied. One copy lasts through all of a task's attempts.
#[derive(Default)]
pub struct Copies(Rc<RefCell<HashSet<TaskId>>>);

impl Copies {
    pub fn start(&self, engine: &Rc<Engine>, task: &Task) {
        if !task.options.journal || !self.0.borrow_mut().insert(task.id) {
            return;
        }
        let (copies, engine, task) = (self.0.clone(), engine.clone(), task.clone());
        tokio::task::spawn_local(async move {
            if let Err(error) = copy(&engine, &task).await
                && !engine.is_ending()
            {
                trouble::report(format!("the journal lacks some output of task {}: {error}", task.id));
            }
            copies.borrow_mut().remove(&task.id);
        });
    }
}

async fn copy(engine: &Engine, task: &Task) -> Result<()> {
    let id = task.id;
    let mut offset = engine.transact(|tx| tx.store().journal_offset(id)).await?;
    let mut seen = offset;
    loop {
        let has_ended = logs::await_growth(engine, id, seen, None).await?.has_ended;
        let slice =
            logs::read_elsewhere(task, None, move |log| copy_slice(id, log, offset, has_ended)).await?;
        let Some((next, caught_up_to)) = slice else { return Ok(()) };
        (offset, seen) = (next, caught_up_to.unwrap_or(next.saturating_sub(1)));
        if !has_ended {
            engine.transact(|tx| tx.store().save_journal_offset(id, offset)).await?;
        } else if caught_up_to.is_some() {
            return Ok(());
        }
    }
}

/// Returns where to go on, and how far it has read if no whole line was left.
fn copy_slice(task: TaskId, log: &LogReader, from: u64, has_ended: bool) -> io::Result<(u64, Option<u64>)> {
    let mut lines = Lines::from(from);
    if let Some(text) = lines.next(log, log.end()?)? {
        journal::copy_output(task, text);
        return Ok((lines.offset, None));
    }
    if has_ended {
        journal::copy_output(task, lines.unfinished());
    }
    Ok((lines.offset, Some(lines.seen)))
}
