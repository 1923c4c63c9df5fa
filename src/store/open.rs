//! Creating and opening the database. One that is damaged or newer is left as it is.

use std::fs::{self, File};
use std::path::Path;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use super::Store;
use crate::error::{Context, Error, Result};
use crate::protocol::log;

const FILE: &str = "bgctl.db";
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"bgct");
const FORMAT: i32 = 1;
const SCHEMA: [&str; 4] = [
    include_str!("schema.sql"),
    include_str!("outbox.sql"),
    include_str!("schedules.sql"),
    include_str!("conversations.sql"),
];
/// Small pages, since each commit writes whole pages of a dozen trees.
const PAGE_SIZE: u32 = 1024;

impl Store {
    /// Opens the database of the current folder. `state` is that folder, for messages.
    pub fn open(state: &Path) -> Result<Self> {
        let shown = state.join(FILE);
        let shown = shown.display();
        if !fs::exists(FILE)? {
            create().context(format_args!("cannot create {shown}"))?;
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
            Ok((APPLICATION_ID, FORMAT, connection)) => Ok(Self { connection, held: Default::default() }),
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
fn create() -> Result<()> {
    const DRAFT: &str = "bgctl.db.new";
    let _ = fs::remove_file(DRAFT);
    // It belongs to a database that was moved away, and would corrupt this one.
    let _ = fs::rename("bgctl.db-wal", format!("bgctl.db-wal.{}", jiff::Timestamp::now().as_second()));
    let connection = Connection::open(DRAFT)?;
    connection.execute_batch(&format!(
        "PRAGMA page_size = {PAGE_SIZE}; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
         PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT};
         {}
         INSERT INTO sqlite_sequence VALUES ('tasks', {});
         PRAGMA journal_mode = WAL",
        SCHEMA.join("\n"),
        highest_logged_id()?
    ))?;
    connection.close().map_err(|(_, error)| error)?;
    File::open(DRAFT)?.sync_all()?;
    fs::rename(DRAFT, FILE)?;
    Ok(File::open(".")?.sync_all()?)
}

/// The logs of a lost database keep their ids.
fn highest_logged_id() -> Result<u64> {
    let names = fs::read_dir(log::FOLDER)?.flatten().map(|entry| entry.file_name());
    Ok(names.filter_map(|name| name.to_str()?.strip_suffix(".log")?.parse().ok()).max().unwrap_or(0))
}
