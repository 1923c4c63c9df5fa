//! Environments hold secrets, so one that nothing needs any more must be in no file.
//!
//! SQLite overwrites what is deleted. That leaves the older copies in the write-ahead log, and what it
//! left behind when it moved a row between pages.

use std::fs::{self, File};
use std::time::Duration;

use rustix::fs::{FallocateFlags, fallocate};
use serde::Serialize;

use super::open::{FILE, OVERWRITES, PAGE_SIZE, WAL};
use super::{BALLAST, Store, has_room, to_json};
use crate::error::{Context, Result};
use crate::model::change::Change;
use crate::sys::crash;
use crate::sys::files::free_disk;

/// For a lock that another program holds, as rusqlite has it by default.
const LOCK_PATIENCE: Duration = Duration::from_secs(5);
/// The flag shares its commit with the deletion, so a crash only puts the erasure off.
const SET_UP: &str = "
    PRAGMA secure_delete = ON;
    CREATE TEMP TRIGGER environment_removed AFTER DELETE ON surroundings
        BEGIN INSERT OR IGNORE INTO flags VALUES ('erasure due'); END;
    CREATE TEMP TRIGGER submission_removed AFTER DELETE ON schedule_submissions
        BEGIN INSERT OR IGNORE INTO flags VALUES ('erasure due'); END";

/// JSON behind a page of spaces. Only the start of a row is kept with other rows, and moved about.
pub(super) fn erasable(value: &impl Serialize) -> String {
    " ".repeat(PAGE_SIZE as usize) + &to_json(value)
}

impl Store {
    pub fn set_up_erasure(&self) -> Result<()> {
        if !self.has_flag(OVERWRITES)? {
            report(self.rebuild());
        }
        self.connection.execute_batch(SET_UP)?;
        if self.is_erasure_due()? {
            self.erase();
        }
        Ok(())
    }

    /// Version 0.1.0 left removed schedules in the file. It waits for a disk with room for a copy.
    fn rebuild(&self) -> Result<()> {
        if has_room() && free_disk() / 2 > fs::metadata(FILE)?.len() {
            self.connection.execute_batch(&format!(
                "PRAGMA temp_store = FILE; VACUUM; PRAGMA temp_store = MEMORY;
                 INSERT OR IGNORE INTO flags VALUES ('{OVERWRITES}'), ('erasure due')"
            ))?;
        }
        Ok(())
    }

    pub(super) fn is_erasure_due(&self) -> Result<bool> {
        self.has_flag("erasure due")
    }

    /// Between transactions.
    pub(super) fn erase(&self) {
        report(self.empty_log());
    }

    /// It waits for a disk with room, since the log's own is needed on a full one.
    fn empty_log(&self) -> Result<()> {
        if !has_room() {
            return Ok(());
        }
        crash::point("daemon-before-erasure");
        let length = fs::metadata(WAL).context(format_args!("cannot find {WAL}"))?.len();
        // A backup may read for long, and the daemon's one thread must not wait for it.
        self.connection.busy_timeout(Duration::ZERO)?;
        let is_blocked = self.row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
        self.connection.busy_timeout(LOCK_PATIENCE)?;
        if is_blocked? == Some(true) {
            return Ok(());
        }
        self.connection.execute("DELETE FROM flags WHERE name = 'erasure due'", [])?;
        let log = File::options().write(true).open(WAL).context(format_args!("cannot open {WAL}"))?;
        match fallocate(log, FallocateFlags::empty(), 0, length.clamp(1, BALLAST.into())) {
            // A file system that cannot set room aside keeps none for the log in any case.
            Ok(()) | Err(rustix::io::Errno::OPNOTSUPP) => Ok(()),
            Err(error) => Err(error).context(format_args!("cannot set room aside for {WAL}")),
        }
    }

    /// Overwriting it would take the room that it is to give.
    pub(super) fn drop_ballast(&self) -> Result<()> {
        self.connection.pragma_update(None, "secure_delete", false)?;
        let dropped = self.write(Change::Bookkeeping, "DELETE FROM ballast", []);
        self.connection.pragma_update(None, "secure_delete", true)?;
        dropped.map(drop)
    }

    fn has_flag(&self, name: &str) -> Result<bool> {
        Ok(self.row("SELECT 1 FROM flags WHERE name = ?", [name], |_| Ok(()))?.is_some())
    }
}

/// Nothing stored depends on an erasure, and it is tried again.
fn report(erasure: Result<()>) {
    erasure.unwrap_or_else(|error| tracing::error!("cannot erase an environment: {error}"));
}
