//! Processes that an ended task has left on its host. No driver follows it any more, so the last one
//! leaves a note of where they are, and the daemon reads that for a `stop`. Both run in the state folder.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::caller::{Caller, Setback};
use super::protocol::{Call, Reply, Sent};
use crate::error::{Context, Error, Result};
use crate::model::TaskId;
use crate::sys::files::{self, unless_missing};

const FOLDER: &str = "relays/leftovers";
/// Longer than a login may take.
const PATIENCE: Duration = Duration::from_secs(40);

#[derive(Serialize, Deserialize)]
struct Note {
    sent: Sent,
    /// Its id there.
    task: TaskId,
}

fn path(task: TaskId) -> PathBuf {
    Path::new(FOLDER).join(task.to_string())
}

pub(super) fn note(task: TaskId, sent: Sent, there: TaskId) -> io::Result<()> {
    fs::create_dir_all(FOLDER)?;
    files::replace(&path(task), &serde_json::to_vec(&Note { sent, task: there })?, 0o600)
}

pub fn forget(task: TaskId) -> io::Result<()> {
    unless_missing(fs::remove_file(path(task))).map(drop)
}

/// The tasks that had some when they ended, and have not been stopped since.
pub fn tasks() -> io::Result<Vec<TaskId>> {
    let mut tasks = Vec::new();
    for entry in unless_missing(fs::read_dir(FOLDER))?.into_iter().flatten() {
        tasks.extend(entry?.file_name().to_string_lossy().parse().map(TaskId));
    }
    Ok(tasks)
}

/// Blocks until they are gone. The error says why they may not be.
pub fn stop(task: TaskId, caller: &Caller, grace: Duration) -> Result<()> {
    let Some(note) = unless_missing(fs::read(path(task)))? else { return Ok(()) };
    let Note { sent, task: there } = serde_json::from_slice(&note).context("cannot read where they are")?;
    match caller.call_once(&Call::Stop { sent, task: there, grace }, grace.saturating_add(PATIENCE)) {
        Ok(Reply::Stopped | Reply::Gone) => Ok(forget(task)?),
        Err(Setback::Unreachable(cause) | Setback::Refused(cause)) => Err(Error::failed(cause)),
        Ok(_) | Err(Setback::Stop) => Err(Error::failed("cannot read the host's answer; upgrade both sides")),
    }
}
