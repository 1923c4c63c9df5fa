//! A driver's report, which it keeps beside its task's log.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::log;
use crate::model::TaskId;
use crate::model::report::Report;

/// Relative to the state folder.
pub fn path(task: TaskId) -> PathBuf {
    log::path(task.0).with_extension("report")
}

/// `None` if there is none, or a full disk has cut it short.
pub fn read(state: &Path, task: TaskId) -> io::Result<Option<Report>> {
    match fs::read(state.join(path(task))) {
        Ok(json) => Ok(serde_json::from_slice(&json).ok()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}
