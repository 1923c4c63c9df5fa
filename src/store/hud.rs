//! The HUD's entries.

use super::{Store, number, to_json};
use crate::error::Result;
use crate::model::change::Change;
use crate::model::notice::HudEntry;
use crate::model::notice::message::Message;

const ENTRIES_KEPT: u64 = 100_000;
const PAGE: u32 = 100;

impl Store {
    pub fn add_hud_entry(&self, message: &Message) -> Result<()> {
        let seq = self.insert(
            Change::Anything,
            "INSERT INTO hud (time, task, type, title, body) VALUES (?, ?, ?, ?, ?)",
            (to_json(&message.time), message.task, &message.entry_type, &message.title, &message.body),
        )?;
        if seq > ENTRIES_KEPT && seq % 256 == 0 {
            self.write(Change::Bookkeeping, "DELETE FROM hud WHERE seq <= ?", [(seq - ENTRIES_KEPT) as i64])?;
        }
        Ok(())
    }

    pub fn last_hud_entry(&self) -> Result<u64> {
        Ok(self.row("SELECT seq FROM hud ORDER BY seq DESC LIMIT 1", [], |row| number(row, 0))?.unwrap_or(0))
    }

    /// A page, oldest first: the first after `since`, or else the last.
    pub fn hud_entries(&self, since: Option<u64>, entry_type: Option<&str>) -> Result<Vec<HudEntry>> {
        let order = if since.is_some() { "ASC" } else { "DESC" };
        let sql = format!(
            "SELECT seq, time, task, type, title, body FROM hud
             WHERE seq > ? AND type = coalesce(?, type) ORDER BY seq {order} LIMIT {PAGE}"
        );
        let mut entries =
            self.rows(&sql, (since.unwrap_or(0).min(i64::MAX as u64) as i64, entry_type), |row| {
                Ok(HudEntry {
                    seq: number(row, 0)?,
                    time: self.json(row, 1, "the time of a HUD entry").unwrap_or_default(),
                    task: row.get(2)?,
                    entry_type: row.get(3)?,
                    title: row.get(4)?,
                    body: row.get(5)?,
                })
            })?;
        entries.sort_by_key(|entry| entry.seq);
        Ok(entries)
    }
}
