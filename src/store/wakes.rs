//! Wakes, and who holds each.

use super::{Store, json, number, to_json};
use crate::error::Result;
use crate::model::wake::{Wake, WakeId, WakeKind};
use crate::model::{Inbox, TaskId};

impl Store {
    pub fn add_wake(&self, inbox: &Inbox, wake: &Wake, holder: Option<&str>) -> Result<()> {
        let sql = "INSERT INTO wakes (inbox, task, is_exit, holder, body) VALUES (?, ?, ?, ?, ?)";
        self.execute(sql, (&inbox.0, wake.task, wake.kind == WakeKind::Exit, holder, to_json(wake))).map(drop)
    }

    /// Gives `holder` the oldest wakes that are free, or held under the name `also`.
    pub fn take_wakes(&self, inbox: &Inbox, holder: &str, also: &str, most: usize) -> Result<Vec<Wake>> {
        let sql = "SELECT id, deliveries, body FROM wakes WHERE inbox = ?1 AND holder IS NULL UNION ALL
                   SELECT id, deliveries, body FROM wakes WHERE inbox = ?1 AND holder = ?2 ORDER BY id LIMIT ?3";
        let wakes = self.rows(sql, (&inbox.0, also, most as i64), |row| {
            Ok(Wake { id: WakeId(number(row, 0)?), redelivered: number(row, 1)? > 0, ..json(row, 2)? })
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
        self.execute(
            "UPDATE wakes SET holder = ?, deliveries = deliveries + 1 WHERE id = ?",
            (holder, wake.0 as i64),
        )
        .map(drop)
    }

    /// Returns false for an id that was never given out.
    pub fn acknowledge(&self, wake: WakeId) -> Result<bool> {
        let was_given = "SELECT 1 FROM sqlite_sequence WHERE name = 'wakes' AND ? BETWEEN 1 AND seq";
        Ok(self.execute("DELETE FROM wakes WHERE id = ?", [wake.0 as i64])? > 0
            || self.row(was_given, [wake.0 as i64], |_| Ok(()))?.is_some())
    }

    /// The holder did not show it, so the next delivery is no repeat.
    pub fn return_wake(&self, wake: WakeId, holder: &str) -> Result<()> {
        let sql = "UPDATE wakes SET holder = NULL, deliveries = deliveries - 1 WHERE id = ? AND holder = ?";
        self.execute(sql, (wake.0 as i64, holder)).map(drop)
    }

    /// Frees what `holder` has, or only what it has not been sent. Returns whether there was any.
    pub fn free_wakes(&self, holder: &str, only_unsent: bool) -> Result<bool> {
        let held = self.rows(
            "SELECT id FROM wakes WHERE holder = ? AND (deliveries = 0 OR NOT ?)",
            (holder, only_unsent),
            |row| row.get::<_, i64>(0),
        )?;
        held.iter()
            .try_for_each(|id| self.execute("UPDATE wakes SET holder = NULL WHERE id = ?", [id]).map(drop))?;
        Ok(!held.is_empty())
    }

    pub fn wake_holders(&self) -> Result<Vec<String>> {
        self.rows("SELECT DISTINCT holder FROM wakes WHERE holder IS NOT NULL", [], |row| row.get(0))
    }

    pub fn rename_holder(&self, from: &str, to: &str) -> Result<()> {
        self.execute("UPDATE wakes SET holder = ? WHERE holder = ?", [to, from]).map(drop)
    }

    pub fn move_wakes(&self, from: &Inbox, to: &Inbox) -> Result<()> {
        self.execute("UPDATE wakes SET inbox = ? WHERE inbox = ?", [&to.0, &from.0])?;
        self.execute("UPDATE OR REPLACE shared_buckets SET inbox = ? WHERE inbox = ?", [&to.0, &from.0])
            .map(drop)
    }
}
