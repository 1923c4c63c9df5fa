//! Wakes, and who holds each.

use super::{Store, number, to_json};
use crate::error::Result;
use crate::model::change::Change;
use crate::model::wake::{Wake, WakeId, WakeKind};
use crate::model::{Inbox, TaskId};

impl Store {
    pub fn add_wake(&self, inbox: &Inbox, wake: &Wake, holder: Option<&str>) -> Result<()> {
        let sql = "INSERT INTO wakes (inbox, task, is_exit, holder, body) VALUES (?, ?, ?, ?, ?)";
        self.write(
            Change::Inbox(inbox.clone()),
            sql,
            (&inbox.0, wake.task, wake.kind == WakeKind::Exit, holder, to_json(wake)),
        )
        .map(drop)
    }

    /// Gives `holder` the oldest wakes that are free, or held under the name `also`.
    pub fn take_wakes(&self, inbox: &Inbox, holder: &str, also: &str, most: usize) -> Result<Vec<Wake>> {
        let sql = "SELECT id, deliveries, body, task FROM wakes WHERE inbox = ?1 AND holder IS NULL UNION ALL
                   SELECT id, deliveries, body, task FROM wakes WHERE inbox = ?1 AND holder = ?2 ORDER BY id LIMIT ?3";
        let wakes = self.rows(sql, (&inbox.0, also, most as i64), |row| {
            let task = row.get(3)?;
            let wake = self
                .json(row, 2, format_args!("a wake of task {task}"))
                .unwrap_or_else(|| Wake::unreadable(task));
            Ok(Wake { id: WakeId(number(row, 0)?), redelivered: number(row, 1)? > 0, ..wake })
        })?;
        wakes.iter().try_for_each(|wake| self.hold_wake(wake.id, holder))?;
        Ok(wakes)
    }

    /// Gives `holder` a task's exit wake, unless another has it.
    pub fn take_exit_wake(
        &self,
        inbox: &Inbox,
        task: TaskId,
        holder: &str,
        also: &str,
    ) -> Result<Option<WakeId>> {
        let sql = "SELECT id FROM wakes INDEXED BY wakes_by_task
                   WHERE task = ? AND is_exit AND inbox = ? AND (holder IS NULL OR holder IN (?, ?))";
        let found = self.row(sql, (task, &inbox.0, holder, also), |row| number(row, 0).map(WakeId))?;
        found.map(|wake| self.hold_wake(wake, holder).map(|()| wake)).transpose()
    }

    fn hold_wake(&self, wake: WakeId, holder: &str) -> Result<()> {
        self.write(
            Change::Bookkeeping,
            "UPDATE wakes SET holder = ?, deliveries = deliveries + 1 WHERE id = ?",
            (holder, wake.0 as i64),
        )
        .map(drop)
    }

    /// Returns false for an id that was never given out.
    pub fn acknowledge(&self, wake: WakeId) -> Result<bool> {
        let was_given = "SELECT 1 FROM sqlite_sequence WHERE name = 'wakes' AND ? BETWEEN 1 AND seq";
        Ok(self.write(Change::Bookkeeping, "DELETE FROM wakes WHERE id = ?", [wake.0 as i64])? > 0
            || self.row(was_given, [wake.0 as i64], |_| Ok(()))?.is_some())
    }

    /// The holder did not show it, so the next delivery is no repeat.
    pub fn return_wake(&self, wake: WakeId, holder: &str, also: &str) -> Result<()> {
        let sql =
            "UPDATE wakes SET holder = NULL, deliveries = deliveries - 1 WHERE id = ? AND holder IN (?, ?)";
        self.write(Change::FreedWakes, sql, (wake.0 as i64, holder, also)).map(drop)
    }

    pub fn free_wakes(&self, holder: &str) -> Result<()> {
        self.free("SELECT id FROM wakes WHERE holder = ?", holder)
    }

    /// Only those that were kept for `holder`, and have not been sent to it.
    pub fn free_unsent_wakes(&self, holder: &str) -> Result<()> {
        self.free("SELECT id FROM wakes WHERE holder = ? AND deliveries = 0", holder)
    }

    /// Most holders have none, which is to cost no commit.
    fn free(&self, held: &str, holder: &str) -> Result<()> {
        for id in self.rows(held, [holder], |row| row.get::<_, i64>(0))? {
            self.write(Change::FreedWakes, "UPDATE wakes SET holder = NULL WHERE id = ?", [id])?;
        }
        Ok(())
    }

    pub fn wake_holders(&self) -> Result<Vec<String>> {
        self.rows("SELECT DISTINCT holder FROM wakes WHERE holder IS NOT NULL", [], |row| row.get(0))
    }

    pub fn rename_holder(&self, from: &str, to: &str) -> Result<()> {
        self.write(Change::Bookkeeping, "UPDATE wakes SET holder = ? WHERE holder = ?", [to, from]).map(drop)
    }

    pub fn move_wakes(&self, from: &Inbox, to: &Inbox) -> Result<()> {
        self.write(
            Change::Inbox(to.clone()),
            "UPDATE wakes SET inbox = ? WHERE inbox = ?",
            [&to.0, &from.0],
        )?;
        self.write(
            Change::Bookkeeping,
            "UPDATE OR REPLACE shared_buckets SET inbox = ? WHERE inbox = ?",
            [&to.0, &from.0],
        )
        .map(drop)
    }
}
