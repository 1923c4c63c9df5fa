//! The SQLite database, which only the daemon opens. Writes join one open transaction, and the
//! daemon decides when to commit it.

pub mod conversations;
mod events;
mod hud;
mod open;
pub mod outbox;
mod output;
pub mod schedules;
pub mod tasks;
pub mod wakes;

use std::cell::RefCell;
use std::collections::HashMap;

use rusqlite::{Connection, OptionalExtension, Params, Row};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Kind, Result};
use crate::model::TaskId;
use crate::model::queue::GroupRules;
use crate::model::task::Task;

/// Below this much free disk no task is taken, and the ballast's pages are given to the rest.
const LOW_DISK: u64 = 1 << 20;
const BALLAST: u32 = 2 << 20;
const KEYS_KEPT_MICROS: u64 = 86_400 * 1_000_000;

pub struct Store {
    connection: Connection,
    /// Copies of the tasks that have a keeper, which are read many times over.
    held: RefCell<HashMap<TaskId, Task>>,
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::new(Kind::Store, format!("the database failed: {error}"))
    }
}

impl Store {
    pub fn has_uncommitted(&self) -> bool {
        !self.connection.is_autocommit()
    }

    pub fn commit(&self) -> Result<()> {
        if self.has_uncommitted() {
            self.connection.prepare_cached("COMMIT")?.execute([])?;
        }
        Ok(())
    }

    /// Moves the write-ahead log into the database file, so that a copy of that file is whole.
    pub fn checkpoint(&self) -> Result<()> {
        self.row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(())).map(drop)
    }

    pub fn disk_is_full(&self) -> bool {
        free_disk() < LOW_DISK
    }

    /// Runs one statement in the open transaction, and returns how many rows it changed.
    fn execute(&self, sql: &str, parameters: impl Params) -> Result<usize> {
        self.begin()?;
        Ok(self.connection.prepare_cached(sql)?.execute(parameters)?)
    }

    /// The same for an `INSERT`, returning the new row's id.
    fn insert(&self, sql: &str, parameters: impl Params) -> Result<u64> {
        self.execute(sql, parameters)?;
        Ok(self.connection.last_insert_rowid() as u64)
    }

    fn row<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        read: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.connection.prepare_cached(sql)?.query_row(parameters, read).optional()?)
    }

    fn rows<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.connection.prepare_cached(sql)?.query_map(parameters, read)?.collect::<Result<_, _>>()?)
    }

    /// Free pages inside the database are room that no other program can take.
    fn begin(&self) -> Result<()> {
        if !self.has_uncommitted() {
            self.connection.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
            if self.disk_is_full() && self.has_ballast()? {
                self.execute("DELETE FROM ballast", [])?;
            }
        }
        Ok(())
    }

    /// Only with new tasks, which may be refused: the room that `clear` has just made may be gone by
    /// the commit. It also grows the write-ahead log past its working size, and that never shrinks.
    fn restore_ballast(&self) -> Result<()> {
        if !self.has_ballast()? && free_disk() > 3 * u64::from(BALLAST) {
            self.execute("INSERT INTO ballast VALUES (zeroblob(?))", [BALLAST])?;
        }
        Ok(())
    }

    fn has_ballast(&self) -> Result<bool> {
        Ok(self.row("SELECT 1 FROM ballast", [], |_| Ok(()))?.is_some())
    }

    pub fn reply_to<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.row("SELECT reply FROM replies WHERE key = ?", [key], |row| json(row, 0))
    }

    pub fn remember_reply(&self, key: &str, reply: &impl Serialize) -> Result<()> {
        // By the key's own time, so that a jump of the clock cannot drop a reply as it is stored.
        let time = key.get(..16).and_then(|time| u64::from_str_radix(time, 16).ok()).unwrap_or(0);
        self.execute(
            "DELETE FROM replies WHERE key < ?",
            [format!("{:016x}", time.saturating_sub(KEYS_KEPT_MICROS))],
        )?;
        self.execute("INSERT INTO replies VALUES (?, ?)", (key, to_json(reply))).map(drop)
    }

    /// True the first time only.
    pub fn raise_flag(&self, name: &str) -> Result<bool> {
        Ok(self.execute("INSERT OR IGNORE INTO flags VALUES (?)", [name])? > 0)
    }

    pub fn groups(&self) -> Result<Vec<(String, GroupRules)>> {
        self.rows("SELECT name, slots, is_paused FROM groups", [], |row| {
            Ok((row.get(0)?, GroupRules { slots: row.get(1)?, paused: row.get(2)? }))
        })
    }

    pub fn save_group(&self, name: &str, rules: Option<GroupRules>) -> Result<()> {
        match rules {
            Some(rules) => {
                self.execute("REPLACE INTO groups VALUES (?, ?, ?)", (name, rules.slots, rules.paused))
            }
            None => self.execute("DELETE FROM groups WHERE name = ?", [name]),
        }
        .map(drop)
    }
}

/// Some file systems report no size at all.
fn free_disk() -> u64 {
    let disk = rustix::fs::statvfs(".").ok().filter(|disk| disk.f_blocks > 0);
    disk.map_or(u64::MAX, |disk| disk.f_bavail * disk.f_frsize)
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("what is stored is plain data")
}

fn json<T: DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str()?).map_err(|_| {
        rusqlite::Error::InvalidColumnType(column, "damaged JSON".into(), rusqlite::types::Type::Text)
    })
}

fn number(row: &Row, column: usize) -> rusqlite::Result<u64> {
    row.get::<_, i64>(column).map(|number| number as u64)
}

fn time(row: &Row, column: usize) -> rusqlite::Result<jiff::Timestamp> {
    let millis = row.get(column)?;
    jiff::Timestamp::from_millisecond(millis)
        .map_err(|_| rusqlite::Error::IntegralValueOutOfRange(column, millis))
}

impl rusqlite::ToSql for TaskId {
    fn to_sql(&self, assign: rusqlite::types::Assign) -> rusqlite::Result<()> {
        (self.0 as i64).to_sql(assign)
    }
}

impl rusqlite::types::FromSql for TaskId {
    fn column_result(value: rusqlite::types::ValueRef) -> rusqlite::types::FromSqlResult<Self> {
        value.as_i64().map(|id| Self(id as u64))
    }
}
