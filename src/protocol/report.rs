//! A driver's report, which it keeps beside its task's log.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::log;
use crate::model::TaskId;
use crate::model::report::Report;
use crate::sys::files::unless_missing;

/// Relative to the state folder.
pub fn path(task: TaskId) -> PathBuf {
    log::path(task.0).with_extension("report")
}

/// `None` if there is none, or a full disk has cut it short.
pub fn read(state: &Path, task: TaskId) -> io::Result<Option<Report>> {
    let json = unless_missing(fs::read(state.join(path(task))))?;
    Ok(json.and_then(|json| serde_json::from_slice(&json).ok()))
}
