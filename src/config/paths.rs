//! Where an instance keeps its state and settings, and where the other two programs are.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, path};

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::error::{Context, Error, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Paths {
    pub state: PathBuf,
    pub config: PathBuf,
    /// The caller's home folder, for `~` in the settings.
    pub home: PathBuf,
}

impl Paths {
    pub fn from_env() -> Result<Self> {
        let var = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let home = var("HOME");
        // The XDG specification has relative paths ignored.
        let base = |name, fallback| {
            let chosen =
                var(name).filter(|path| path.is_absolute()).or_else(|| Some(home.as_ref()?.join(fallback)));
            chosen.ok_or_else(|| Error::failed("HOME is not set; set it, or BGCTL_HOME"))
        };
        let (state, config) = match var("BGCTL_HOME") {
            Some(folder) => {
                let folder = path::absolute(folder).context("cannot resolve BGCTL_HOME")?;
                (folder.clone(), folder)
            }
            None => (
                base("XDG_STATE_HOME", ".local/state")?.join("bgctl"),
                base("XDG_CONFIG_HOME", ".config")?.join("bgctl"),
            ),
        };
        let state = state.components().collect();
        Ok(Self {
            state: for_this_host(state),
            config: config.join("config.toml"),
            home: home.unwrap_or_else(|| "/".into()),
        })
    }

    /// Tells this instance's units from those of the user's others.
    pub fn tag(&self) -> String {
        format!("{:08x}", XxHash3_64::oneshot(self.state.as_os_str().as_bytes()) as u32)
    }

    /// A program and its arguments from the settings, with their paths expanded.
    pub fn command(&self, program: &str, arguments: &[String]) -> std::process::Command {
        let word = |word: &str, is_path| if is_path { self.expand(word.as_ref()) } else { word.into() };
        let mut command = std::process::Command::new(word(program, program.contains('/')));
        command.args(arguments.iter().map(|argument| word(argument, argument.starts_with("~/"))));
        command
    }

    /// A path from the settings: `~` is the home folder, and a relative one starts at the file.
    pub fn expand(&self, path: &Path) -> PathBuf {
        match path.strip_prefix("~") {
            Ok(rest) => self.home.join(rest),
            Err(_) => self.config.with_file_name("").join(path),
        }
    }
}

/// On a shared file system each host has a folder of its own: pids, locks and SQLite's shared
/// memory mean nothing on another.
fn for_this_host(state: PathBuf) -> PathBuf {
    if crate::sys::files::is_shared(&state) {
        return state.join(format!("host-{}", host_name()));
    }
    state
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// One of the three programs. They are installed side by side.
pub fn program(name: &str) -> Result<PathBuf> {
    let own = env::current_exe().context("cannot find this program's own path")?;
    let path = own.with_file_name(name);
    if !path.is_file() {
        return Err(Error::failed(format!(
            "{} is missing; install all three of bgctl's programs",
            path.display()
        )));
    }
    Ok(path)
}
