//! Schedules, and which of their timers have yet to follow a change.

use super::erasure::erasable;
use super::{Store, number, to_json};
use crate::error::Result;
use crate::model::TaskId;
use crate::model::change::Change;
use crate::model::schedule::Schedule;
use crate::model::spec::Submission;

impl Store {
    /// By name.
    pub fn schedules(&self) -> Result<Vec<(String, Schedule)>> {
        let read = self.rows("SELECT name, schedule FROM schedules ORDER BY name", [], |row| {
            let name: String = row.get(0)?;
            Ok(self.json(row, 1, format_args!("schedule {name}")).map(|schedule| (name, schedule)))
        })?;
        Ok(read.into_iter().flatten().collect())
    }

    pub fn schedule(&self, name: &str) -> Result<Option<Schedule>> {
        self.value(format_args!("schedule {name}"), "SELECT schedule FROM schedules WHERE name = ?", [name])
    }

    pub fn schedule_count(&self) -> Result<u64> {
        Ok(self.row("SELECT count(*) FROM schedules", [], |row| number(row, 0))?.unwrap_or(0))
    }

    pub fn has_active_schedules(&self) -> Result<bool> {
        let sql = "SELECT 1 FROM schedules WHERE json_valid(schedule) AND NOT schedule ->> 'paused'";
        Ok(self.row(sql, [], |_| Ok(()))?.is_some())
    }

    pub fn save_schedule(&self, name: &str, schedule: &Schedule) -> Result<()> {
        let sql = "INSERT INTO schedules VALUES (?1, ?2) ON CONFLICT DO UPDATE SET schedule = ?2";
        self.write(Change::Anything, sql, (name, to_json(schedule))).map(drop)
    }

    pub fn schedule_submission(&self, name: &str) -> Result<Option<Submission>> {
        let sql = "SELECT submission FROM schedule_submissions WHERE name = ?";
        self.value(format_args!("the job of schedule {name}"), sql, [name])
    }

    pub fn save_schedule_submission(&self, name: &str, submission: &Submission) -> Result<()> {
        // REPLACE would not set off the trigger that has the earlier one erased.
        self.remove_schedule_submission(name)?;
        let sql = "INSERT INTO schedule_submissions VALUES (?, ?)";
        self.write(Change::Bookkeeping, sql, (name, erasable(submission))).map(drop)
    }

    fn remove_schedule_submission(&self, name: &str) -> Result<()> {
        self.write(Change::Bookkeeping, "DELETE FROM schedule_submissions WHERE name = ?", [name]).map(drop)
    }

    /// Returns whether there was one.
    pub fn remove_schedule(&self, name: &str) -> Result<bool> {
        self.remove_schedule_submission(name)?;
        Ok(self.write(Change::Anything, "DELETE FROM schedules WHERE name = ?", [name])? > 0)
    }

    /// Oldest first, and as quick however many have ended.
    pub fn unfinished_of_schedule(&self, name: &str) -> Result<Vec<TaskId>> {
        let sql =
            "SELECT id FROM tasks WHERE schedule = ? AND is_superseded = 0 AND ended_at IS NULL ORDER BY id";
        self.rows(sql, [name], |row| row.get(0))
    }

    pub fn stale_timers(&self) -> Result<Vec<String>> {
        self.rows("SELECT name FROM stale_timers", [], |row| row.get(0))
    }

    pub fn mark_timer_stale(&self, name: &str) -> Result<()> {
        self.write(Change::Bookkeeping, "INSERT OR IGNORE INTO stale_timers VALUES (?)", [name]).map(drop)
    }

    pub fn mark_timer_current(&self, name: &str) -> Result<()> {
        self.write(Change::Anything, "DELETE FROM stale_timers WHERE name = ?", [name]).map(drop)
    }
}
