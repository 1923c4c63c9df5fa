//! How far each task's output has been read, and what each transition bucket last said.

use super::{Store, number, to_json};
use crate::error::Result;
use crate::model::TaskId;
use crate::model::change::Change;
use crate::model::output::{Bucket, Progress};
use crate::model::task::Task;

impl Store {
    pub fn output_progress(&self, task: TaskId) -> Result<Progress> {
        let sql = "SELECT progress FROM output_progress WHERE task = ?";
        Ok(self.value(format_args!("how far task {task} was searched"), sql, [task])?.unwrap_or_default())
    }

    pub fn save_output_progress(&self, task: TaskId, progress: &Progress) -> Result<()> {
        let sql = "INSERT INTO output_progress (task, progress) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET progress = ?2";
        self.write(Change::Bookkeeping, sql, (task, to_json(progress))).map(drop)
    }

    pub fn journal_offset(&self, task: TaskId) -> Result<u64> {
        Ok(self
            .row("SELECT offset FROM journal_progress WHERE task = ?", [task], |row| number(row, 0))?
            .unwrap_or(0))
    }

    pub fn save_journal_offset(&self, task: TaskId, offset: u64) -> Result<()> {
        self.write(Change::Bookkeeping, "REPLACE INTO journal_progress VALUES (?, ?)", (task, offset as i64))
            .map(drop)
    }

    pub fn bucket(&self, task: &Task) -> Result<Bucket> {
        let what = format_args!("the last output wake of task {}", task.id);
        let found = match dedupe_key(task) {
            Some(key) => self.value(
                what,
                "SELECT bucket FROM shared_buckets WHERE inbox = ? AND dedupe_key = ?",
                (&task.options.inbox.0, key),
            ),
            None => self.value(
                what,
                "SELECT bucket FROM output_progress WHERE task = ? AND bucket IS NOT NULL",
                [task.id],
            ),
        };
        Ok(found?.unwrap_or_default())
    }

    /// The task's progress must have been saved.
    pub fn save_bucket(&self, task: &Task, bucket: &Bucket) -> Result<()> {
        match dedupe_key(task) {
            Some(key) => self.write(
                Change::Bookkeeping,
                "REPLACE INTO shared_buckets VALUES (?, ?, ?)",
                (&task.options.inbox.0, key, to_json(bucket)),
            ),
            None => self.write(
                Change::Bookkeeping,
                "UPDATE output_progress SET bucket = ? WHERE task = ?",
                (to_json(bucket), task.id),
            ),
        }
        .map(drop)
    }
}

fn dedupe_key(task: &Task) -> Option<&str> {
    task.options.output.as_ref()?.dedupe_key.as_deref()
}
