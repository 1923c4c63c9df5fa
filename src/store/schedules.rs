//! Schedules, and which of their timers have yet to follow a change.

use super::{Store, json, to_json};
use crate::error::{Error, Kind, Result};
use crate::model::TaskId;
use crate::model::schedule::Schedule;
use crate::model::spec::Submission;

impl Store {
    pub fn schedules(&self) -> Result<Vec<(String, Schedule)>> {
        self.rows("SELECT name, schedule FROM schedules", [], |row| Ok((row.get(0)?, json(row, 1)?)))
    }

    pub fn save_schedule(&self, name: &str, schedule: &Schedule) -> Result<()> {
        let sql = "INSERT INTO schedules VALUES (?1, ?2) ON CONFLICT DO UPDATE SET schedule = ?2";
        self.execute(sql, (name, to_json(schedule))).map(drop)
    }

    pub fn schedule_submission(&self, name: &str) -> Result<Submission> {
        let sql = "SELECT submission FROM schedule_submissions WHERE name = ?";
        self.row(sql, [name], |row| json(row, 0))?.ok_or_else(|| {
            Error::new(Kind::Store, format!("the database has lost the job of schedule {name}"))
        })
    }

    pub fn save_schedule_submission(&self, name: &str, submission: &Submission) -> Result<()> {
        self.execute("REPLACE INTO schedule_submissions VALUES (?, ?)", (name, to_json(submission))).map(drop)
    }

    pub fn remove_schedule(&self, name: &str) -> Result<()> {
        self.execute("DELETE FROM schedules WHERE name = ?", [name])?;
        self.execute("DELETE FROM schedule_submissions WHERE name = ?", [name]).map(drop)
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

    pub fn mark_timer(&self, name: &str, is_stale: bool) -> Result<()> {
        match is_stale {
            true => self.execute("INSERT OR IGNORE INTO stale_timers VALUES (?)", [name]),
            false => self.execute("DELETE FROM stale_timers WHERE name = ?", [name]),
        }
        .map(drop)
    }
}
