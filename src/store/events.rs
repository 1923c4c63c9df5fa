//! The stream of events.

use jiff::Timestamp;

use super::{Store, number, time};
use crate::error::Result;
use crate::model::TaskId;
use crate::model::change::Change;
use crate::model::wake::EventEntry;

const EVENTS_KEPT: u64 = 1_000_000;

impl Store {
    pub fn add_event(&self, task: TaskId, what: &str, now: Timestamp) -> Result<()> {
        let seq = self.insert(
            Change::Anything,
            "INSERT INTO events (time, task, type) VALUES (?, ?, ?)",
            (now.as_millisecond(), task, what),
        )?;
        if seq > EVENTS_KEPT && seq % 256 == 0 {
            self.write(
                Change::Bookkeeping,
                "DELETE FROM events WHERE seq <= ?",
                [(seq - EVENTS_KEPT) as i64],
            )?;
        }
        Ok(())
    }

    pub fn last_event(&self) -> Result<u64> {
        Ok(self
            .row("SELECT seq FROM events ORDER BY seq DESC LIMIT 1", [], |row| number(row, 0))?
            .unwrap_or(0))
    }

    pub fn events(&self, since: u64, most: u32) -> Result<Vec<EventEntry>> {
        let sql = "SELECT seq, time, task, 'bg_task.' || type FROM events WHERE seq > ? ORDER BY seq LIMIT ?";
        self.rows(sql, (since.min(i64::MAX as u64) as i64, most), |row| {
            Ok(EventEntry { seq: number(row, 0)?, time: time(row, 1)?, task: row.get(2)?, kind: row.get(3)? })
        })
    }
}
