//! The SQLite database, which only the daemon opens. Writes join one open transaction, which the
//! engine commits. Each write names what it changes, and so who is to be woken.
//!
//! Tasks and groups are written through `&mut Store`, which only the engine has.

pub mod conversations;
mod erasure;
mod events;
mod hud;
mod open;
pub mod outbox;
mod output;
mod peaks;
pub mod schedules;
mod sweep_tables;
mod sweeps;
pub mod tasks;
pub mod wakes;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::rc::Rc;

use rusqlite::{Connection, OptionalExtension, Params, Row};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Kind, Result};
use crate::model::TaskId;
use crate::model::change::Change;
use crate::model::outcome::Phase;
use crate::model::queue::GroupRules;
use crate::sys::files::{disk_is_full, free_disk};
pub use open::FILES;

const BALLAST: u32 = 2 << 20;
const MOST_DAMAGE_NAMED: usize = 20;
const KEYS_KEPT_MICROS: u64 = 86_400 * 1_000_000;

pub struct Store {
    connection: Connection,
    /// Of the database and its write-ahead log, as they were opened.
    inodes: [Option<u64>; 2],
    changes: RefCell<Vec<Change>>,
    damage: RefCell<BTreeSet<String>>,
    sweeps: RefCell<sweeps::Known>,
    /// The newest first.
    pages: RefCell<Vec<Rc<sweep_tables::Page>>>,
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error {
            rusqlite::Error::SqliteFailure(..) => {
                Self::new(Kind::Store, format!("the database failed: {error}"))
            }
            _ => Self::failed(format!("the database has a row that cannot be read: {error}")),
        }
    }
}

impl Store {
    pub fn has_uncommitted(&self) -> bool {
        !self.connection.is_autocommit()
    }

    pub fn commit(&mut self) -> Result<()> {
        if self.has_uncommitted() {
            self.write_tallies()?;
            let is_erasure_due = self.is_erasure_due()?;
            self.check_files()?;
            self.connection.prepare_cached("COMMIT")?.execute([])?;
            if is_erasure_due {
                self.erase();
            }
        }
        Ok(())
    }

    /// What has been written since the last call.
    pub fn take_changes(&mut self) -> Vec<Change> {
        self.changes.take()
    }

    /// Names some of the rows that could not be read since it was opened.
    pub fn damage(&self) -> Vec<String> {
        self.damage.borrow().iter().cloned().collect()
    }

    /// Moves the write-ahead log into the database file, so that a copy of that file is whole.
    pub fn checkpoint(&mut self) -> Result<()> {
        self.row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(())).map(drop)
    }

    /// Runs one statement in the open transaction, and returns how many rows it changed.
    fn write(&self, change: Change, sql: &str, parameters: impl Params) -> Result<usize> {
        self.begin()?;
        self.changed(change);
        Ok(self.connection.prepare_cached(sql)?.execute(parameters)?)
    }

    /// The same for an `INSERT`, returning the new row's id.
    fn insert(&self, change: Change, sql: &str, parameters: impl Params) -> Result<u64> {
        self.write(change, sql, parameters)?;
        Ok(self.connection.last_insert_rowid() as u64)
    }

    fn changed(&self, change: Change) {
        let mut changes = self.changes.borrow_mut();
        if change != Change::Bookkeeping && changes.last() != Some(&change) {
            changes.push(change);
        }
    }

    /// A column of JSON. Damage stays local: it is noted, and the caller does without the value.
    fn json<T: DeserializeOwned>(&self, row: &Row, column: usize, what: impl Display) -> Option<T> {
        let text = row.get_ref(column).ok().and_then(|value| value.as_bytes().ok());
        let value = text.and_then(|text| serde_json::from_slice(text).ok());
        let mut damage = self.damage.borrow_mut();
        if value.is_none() && damage.len() < MOST_DAMAGE_NAMED && damage.insert(what.to_string()) {
            tracing::error!("the database cannot read {what}");
        }
        value
    }

    /// The same for the first column of a query's one row.
    fn value<T: DeserializeOwned>(
        &self,
        what: impl Display,
        sql: &str,
        parameters: impl Params,
    ) -> Result<Option<T>> {
        Ok(self.row(sql, parameters, |row| Ok(self.json(row, 0, what)))?.flatten())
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
            if disk_is_full() && self.has_ballast()? {
                self.drop_ballast()?;
            }
        }
        Ok(())
    }

    /// Only with new tasks, which may be refused: the room that `clear` has just made may be gone by
    /// the commit. It also grows the write-ahead log past its working size, and that room is kept.
    fn restore_ballast(&self) -> Result<()> {
        if !self.has_ballast()? && has_room() {
            self.write(Change::Bookkeeping, "INSERT INTO ballast VALUES (zeroblob(?))", [BALLAST])?;
        }
        Ok(())
    }

    fn has_ballast(&self) -> Result<bool> {
        Ok(self.row("SELECT 1 FROM ballast", [], |_| Ok(()))?.is_some())
    }

    pub fn reply_to<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.value("a reply", "SELECT reply FROM replies WHERE key = ?", [key])
    }

    pub fn remember_reply(&self, key: &str, reply: &impl Serialize) -> Result<()> {
        // By the key's own time, so that a jump of the clock cannot drop a reply as it is stored.
        let time = key.get(..16).and_then(|time| u64::from_str_radix(time, 16).ok()).unwrap_or(0);
        self.write(
            Change::Bookkeeping,
            "DELETE FROM replies WHERE key < ?",
            [format!("{:016x}", time.saturating_sub(KEYS_KEPT_MICROS))],
        )?;
        self.write(Change::Bookkeeping, "REPLACE INTO replies VALUES (?, ?)", (key, to_json(reply))).map(drop)
    }

    /// True the first time only.
    pub fn raise_flag(&self, name: &str) -> Result<bool> {
        Ok(self.write(Change::Bookkeeping, "INSERT OR IGNORE INTO flags VALUES (?)", [name])? > 0)
    }

    pub fn groups(&self) -> Result<Vec<(String, GroupRules)>> {
        self.rows("SELECT name, slots, is_paused FROM groups", [], |row| {
            Ok((row.get(0)?, GroupRules { slots: row.get(1)?, paused: row.get(2)? }))
        })
    }

    pub fn save_group(&mut self, name: &str, rules: Option<GroupRules>) -> Result<()> {
        let change = Change::Group(name.to_owned());
        match rules {
            Some(rules) => {
                self.write(change, "REPLACE INTO groups VALUES (?, ?, ?)", (name, rules.slots, rules.paused))
            }
            None => self.write(change, "DELETE FROM groups WHERE name = ?", [name]),
        }
        .map(drop)
    }
}

/// For the ballast, and its way through the write-ahead log.
fn has_room() -> bool {
    free_disk() > 3 * u64::from(BALLAST)
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("what is stored is plain data")
}

fn number(row: &Row, column: usize) -> rusqlite::Result<u64> {
    row.get::<_, i64>(column).map(|number| number as u64)
}

fn phase(row: &Row, column: usize) -> Phase {
    let name = row.get::<_, String>(column).unwrap_or_default();
    clap::ValueEnum::from_str(&name, false).unwrap_or(Phase::Interrupted)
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
