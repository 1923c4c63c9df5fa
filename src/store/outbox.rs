//! Notifications.

use super::{Store, number, time};
use crate::error::Result;
use crate::model::notice::HudEntry;

impl Store {
    pub fn add_hud_entry(&self, entry: &HudEntry) -> Result<()> {
        let sql = "INSERT INTO hud (time, task, type, title, body) VALUES (?, ?, ?, ?, ?)";
        self.execute(
            sql,
            (entry.time.as_millisecond(), entry.task, &entry.entry_type, &entry.title, &entry.body),
        )
        .map(drop)
    }

    pub fn hud_entries(&self, since: Option<u64>, entry_type: Option<&str>) -> Result<Vec<HudEntry>> {
        let order = if since.is_some() { "ASC" } else { "DESC" };
        let sql = format!(
            "SELECT * FROM (SELECT * FROM hud WHERE seq > ?1 AND type = coalesce(?2, type) ORDER BY seq {order} LIMIT 100) ORDER BY seq"
        );
        self.rows(&sql, (since.unwrap_or(0) as i64, entry_type), |row| {
            Ok(HudEntry {
                seq: number(row, 0)?,
                time: time(row, 1)?,
                task: row.get(2)?,
                entry_type: row.get(3)?,
                title: row.get(4)?,
                body: row.get(5)?,
            })
        })
    }
}
