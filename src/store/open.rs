//! Creating and opening the database. One that is damaged or newer is left as it is.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use super::Store;
use crate::error::{Context, Error, Kind, Result};
use crate::protocol::log;
use crate::sys::files::unless_missing;

pub(super) const FILE: &str = "bgctl.db";
pub(super) const WAL: &str = "bgctl.db-wal";
pub const FILES: [&str; 2] = [FILE, WAL];
const DRAFT: &str = "bgctl.db.new";
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"bgct");
/// What each format after the first adds. A new database gets them too.
const MIGRATIONS: [&[&str]; 1] = [&[include_str!("sweeps.sql"), include_str!("peaks.sql")]];
const FORMAT: i32 = 1 + MIGRATIONS.len() as i32;
const SCHEMA: [&str; 4] = [
    include_str!("schema.sql"),
    include_str!("outbox.sql"),
    include_str!("schedules.sql"),
    include_str!("conversations.sql"),
];
/// The flag of a database in which all that was ever deleted was overwritten.
pub(super) const OVERWRITES: &str = "overwrites";
/// Small pages, since each commit writes whole pages of a dozen trees.
pub(super) const PAGE_SIZE: u32 = 1024;

impl Store {
    /// Opens the database of the current folder. `state` is that folder, for messages.
    pub fn open(state: &Path) -> Result<Self> {
        let shown = state.join(FILE);
        let shown = shown.display();
        if !fs::exists(FILE)? {
            create(fill_new).context(format_args!("cannot create {shown}"))?;
        }
        let damaged = |cause: &dyn std::fmt::Display| {
            Error::failed(format!(
                "{shown} is damaged ({cause}) and was left as it is; restore it from a backup, or move it away to start afresh"
            ))
        };
        // SQLite would take an empty file for a new database, and discard its write-ahead log.
        if fs::metadata(FILE)?.len() < u64::from(PAGE_SIZE) {
            return Err(damaged(&"it is cut short"));
        }
        let opened = connect().and_then(|connection| {
            let read = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
            Ok((read("application_id")?, read("user_version")?, connection))
        });
        match opened {
            Ok((APPLICATION_ID, format @ 1..=FORMAT, connection)) => {
                migrate(&connection, format)
                    .context(format_args!("cannot upgrade {shown}, which was left as it is"))?;
                let (changes, damage, sweeps, pages) = Default::default();
                Ok(Self { connection, inodes: inodes()?, changes, damage, sweeps, pages })
            }
            Ok((APPLICATION_ID, newer, _)) if newer > FORMAT => Err(Error::failed(format!(
                "{shown} was written by a newer bgctl (format {newer}; this one reads {FORMAT}) and was left as it is; upgrade bgctl"
            ))),
            Ok(_) => Err(damaged(&"it is not bgctl's")),
            Err(error) => match error.sqlite_error_code() {
                Some(rusqlite::ErrorCode::DatabaseCorrupt | rusqlite::ErrorCode::NotADatabase) => {
                    Err(damaged(&error))
                }
                _ => Err(error).context(format_args!("cannot open {shown}")),
            },
        }
    }

    /// What is committed to a deleted file is lost with the daemon.
    pub fn check_files(&self) -> Result<()> {
        match inodes().map(|now| now == self.inodes) {
            Ok(true) => Ok(()),
            Ok(false) => {
                Err(Error::new(Kind::Store, format!("{FILE} or its log has been deleted or replaced")))
            }
            Err(error) => Err(Error::new(Kind::Store, format!("cannot find {FILE}: {error}"))),
        }
    }

    /// Gives up what is not committed. If its files have been deleted, it writes the rest anew.
    pub fn rescue(&mut self) -> Result<()> {
        if self.has_uncommitted() {
            self.connection.execute_batch("ROLLBACK")?;
        }
        if self.check_files().is_ok() {
            return Ok(());
        }
        self.row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?;
        if fs::exists(FILE)? {
            return Ok(());
        }
        create(|| Ok(self.connection.execute("VACUUM INTO ?", [DRAFT]).map(drop)?))
    }
}

/// All of it or none.
fn migrate(connection: &Connection, from: i32) -> rusqlite::Result<()> {
    if from == FORMAT {
        return Ok(());
    }
    let steps = MIGRATIONS[from as usize - 1..].concat().join("\n");
    connection.execute_batch(&format!("BEGIN IMMEDIATE; {steps} PRAGMA user_version = {FORMAT}; COMMIT"))
}

fn inodes() -> io::Result<[Option<u64>; 2]> {
    let inode = |name| unless_missing(fs::metadata(name).map(|file| file.ino()));
    Ok([inode(FILE)?, inode(WAL)?])
}

fn connect() -> rusqlite::Result<Connection> {
    let connection = Connection::open_with_flags(
        FILE,
        OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX,
    )?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.set_prepared_statement_cache_capacity(128);
    connection
        .execute_batch("PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY; PRAGMA cache_size = -512")?;
    Ok(connection)
}

/// Built aside and renamed, so that a crash leaves no half-made database.
fn create(fill_draft: impl FnOnce() -> Result<()>) -> Result<()> {
    unless_missing(fs::remove_file(DRAFT))?;
    fill_draft()?;
    let connection = Connection::open(DRAFT)?;
    connection.execute_batch("PRAGMA journal_mode = WAL")?;
    connection.close().map_err(|(_, error)| error)?;
    File::open(DRAFT)?.sync_all()?;
    // It belongs to a database that was moved away, and would corrupt this one.
    if unless_missing(fs::metadata(WAL))?.is_some_and(|log| log.len() > 0) {
        fs::rename(WAL, format!("{WAL}.{}", jiff::Timestamp::now().as_second()))?;
    }
    fs::rename(DRAFT, FILE)?;
    Ok(File::open(".")?.sync_all()?)
}

fn fill_new() -> Result<()> {
    Ok(Connection::open(DRAFT)?.execute_batch(&format!(
        "PRAGMA page_size = {PAGE_SIZE}; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
         PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT};
         {}
         INSERT INTO flags VALUES ('{OVERWRITES}');
         INSERT INTO sqlite_sequence VALUES ('tasks', {})",
        [&SCHEMA[..], &MIGRATIONS.concat()].concat().join("\n"),
        highest_logged_id()?
    ))?)
}

/// The logs of a lost database keep their ids.
pub(super) fn highest_logged_id() -> Result<u64> {
    let names =
        fs::read_dir(log::FOLDER)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    Ok(names.iter().filter_map(|name| name.to_str()?.strip_suffix(".log")?.parse().ok()).max().unwrap_or(0))
}
