//! What a task takes over from the process that asks for it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, path};

use rustix::fs::Mode;
use rustix::process::umask;

use crate::config::paths;
use crate::error::{Context, Result};
use crate::model::environment::Environment;
use crate::protocol::requests::Submitted;
use crate::sys::limits;

/// These describe the caller's own unit or task, and would mislead another.
const NOT_INHERITED: [&str; 9] = [
    "INVOCATION_ID",
    "JOURNAL_STREAM",
    "NOTIFY_SOCKET",
    "LISTEN_FDS",
    "LISTEN_PID",
    "LISTEN_FDNAMES",
    "BGCTL_TASK_ID",
    "BGCTL_SLOT",
    "BGCTL_SLOTS",
];

pub fn environment() -> Environment {
    let mask = umask(Mode::from_raw_mode(0o077));
    umask(mask);
    let inherited =
        env::vars_os().filter(|(name, _)| !NOT_INHERITED.iter().any(|dropped| name == OsStr::new(dropped)));
    Environment {
        env: inherited.map(|(name, value)| (name.into(), value.into())).collect(),
        umask: mask.as_raw_mode(),
        ulimits: limits::ulimits(),
        input: None,
    }
}

/// The folder for a task: the one given, made absolute, or the current one.
pub fn folder(given: Option<&Path>) -> Result<PathBuf> {
    given
        .map_or_else(env::current_dir, path::absolute)
        .context("cannot tell the current folder; give a full path with --cwd")
}

/// Without lingering, one process left in the login keeps the user manager, and so the tasks, alive.
pub fn anchor_login(submitted: &Submitted) {
    let in_login =
        || fs::read_to_string("/proc/self/cgroup").is_ok_and(|groups| groups.contains("/session-"));
    if submitted.wants_anchor
        && in_login()
        && let Ok(program) = paths::program("bgctl")
    {
        let mut anchor = Command::new(program);
        anchor.args(["daemon", "anchor"]).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        // It closes its output once the terminal's hang-up can no longer reach it.
        if let Ok(mut anchor) = anchor.spawn() {
            let _ = anchor.stdout.take().map(|mut ready| std::io::copy(&mut ready, &mut std::io::sink()));
            std::thread::spawn(move || anchor.wait());
        }
    }
}
