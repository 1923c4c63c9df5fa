//! The end of a task's log, read inside a transaction.

use crate::error::twice;
use crate::model::task::Task;
use crate::protocol::lines;
use crate::protocol::log::LogReader;

/// The end of the last attempt's output, as plain text. A log that cannot be read holds up no end.
pub(super) fn log_tail(task: &Task, chars: usize) -> String {
    let read = || match LogReader::of(task)? {
        Some(log) => lines::tail(&log, task.attempt_start(), log.end()?, chars),
        None => Ok(String::new()),
    };
    if task.life.runs.is_empty() {
        return String::new();
    }
    twice(read).unwrap_or_else(|error| format!("[bgctl cannot read the log: {error}]"))
}
