//! `--journal`: copying a task's output to journald. That is slow, so the task's end does not wait for it.

use super::{Core, Daemon, journal, lookup};
use crate::error::{Context, Result};
use crate::model::TaskId;
use crate::model::task::Task;
use crate::protocol::lines::Lines;
use crate::protocol::log::LogReader;

impl Core {
    pub fn copy_to_journal(&mut self, task: &Task) {
        if task.options.journal && self.journal_copies.insert(task.id) {
            let task = task.clone();
            self.spawn(async move |daemon| {
                let outcome = copy(&daemon, &task).await;
                daemon.with(|core| Ok(core.journal_copies.remove(&task.id))).and(outcome)
            });
        }
    }
}

async fn copy(daemon: &Daemon, task: &Task) -> Result<()> {
    let (id, mut seen) = (task.id, daemon.with(|core| core.store.journal_offset(task.id))?);
    let mut offset = seen;
    loop {
        let has_ended = lookup::output(daemon, id, seen).await?.has_ended;
        let Some(log) = daemon.with(|core| Ok(core.open_log(task)))? else { return Ok(()) };
        let slice = tokio::task::spawn_blocking(move || copy_slice(id, &log, Lines::from(offset), has_ended));
        let (lines, is_caught_up) = slice.await.context("cannot read the log")??;
        (offset, seen) =
            (lines.offset, if is_caught_up { lines.seen } else { lines.offset.saturating_sub(1) });
        if has_ended && is_caught_up {
            return Ok(());
        } else if !has_ended {
            daemon.with(|core| core.store.save_journal_offset(id, offset))?;
        }
    }
}

/// Also says whether there was no whole line left.
fn copy_slice(task: TaskId, log: &LogReader, mut lines: Lines, has_ended: bool) -> Result<(Lines, bool)> {
    let is_caught_up = lines.next(log, log.end()?)?.map(|text| journal::copy_output(task, text)).is_none();
    if is_caught_up && has_ended {
        journal::copy_output(task, lines.unfinished());
    }
    Ok((lines, is_caught_up))
}
