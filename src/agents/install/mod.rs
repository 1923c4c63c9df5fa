//! Putting bgctl into an agent's settings, and taking it out. Every file is read and edited before
//! any is written, so one that cannot be parsed leaves all as they were.

mod json;
mod plan;
mod toml;

use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::hook::failures;
use crate::config::paths::Paths;
use crate::error::{Context, Error, Result};
use crate::model::agent::{AGENTS, Agent};
use crate::model::view::Check;
use plan::{Part, Target};

/// The name of the MCP server in an agent's settings.
const SERVER: &str = "bgctl";
const LARGEST_FILE: u64 = 64 << 20;
const BYTE_ORDER_MARK: &str = "\u{feff}";

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    Install,
    Remove,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Created,
    Updated,
    Deleted,
    Unchanged,
}

#[derive(Serialize)]
pub struct Change {
    pub effect: Effect,
    pub path: PathBuf,
    /// What of bgctl's the file holds.
    pub holds: &'static str,
    #[serde(skip)]
    text: String,
}

pub fn apply(agent: Agent, goal: Goal, paths: &Paths) -> Result<Vec<Change>> {
    let changes = changes(agent, goal)?;
    for Change { effect, path, text, .. } in &changes {
        match effect {
            Effect::Unchanged => Ok(()),
            Effect::Deleted => delete(path),
            Effect::Created | Effect::Updated => write(path, text),
        }
        .context(format_args!("cannot change {}", path.display()))?;
    }
    failures::forget(paths, agent);
    Ok(changes)
}

/// For `doctor`. An agent that bgctl was never put into gets no line.
pub fn checks(paths: &Paths) -> Vec<Check> {
    let installation = |agent: Agent| {
        let changes_nothing =
            |goal| Some(changes(agent, goal).ok()?.iter().all(|change| change.effect == Effect::Unchanged));
        let fix = format!("bgctl agent install {agent}");
        (!changes_nothing(Goal::Remove)?).then(|| match changes_nothing(Goal::Install) {
            Some(true) => Check::ok(agent.name, "has bg_task and bg_status"),
            _ => Check::note(agent.name, "was set up by another bgctl, or only in part", fix),
        })
    };
    AGENTS.iter().flat_map(|&agent| [installation(agent), failures::check(paths, agent)]).flatten().collect()
}

fn changes(agent: Agent, goal: Goal) -> Result<Vec<Change>> {
    plan::targets(agent)?.into_iter().map(|target| change(target, agent, goal)).collect()
}

fn change(Target { path, holds, part }: Target, agent: Agent, goal: Goal) -> Result<Change> {
    let refused = |cause: &dyn std::fmt::Display| {
        Error::failed(format!(
            "cannot edit {}: {cause}; nothing was changed, so mend it and try again",
            path.display()
        ))
    };
    let before = read(&path).map_err(|cause| refused(&cause))?;
    let whole = before.as_deref().unwrap_or_default();
    let (mark, source) = whole.split_at(whole.len() - whole.trim_start_matches(BYTE_ORDER_MARK).len());
    let edited = match &part {
        Part::Json { server, hooks } => json::edit(source, server.as_ref(), hooks, agent, goal),
        Part::Toml { server } => toml::edit(source, server, goal),
        Part::Script(script) => replace_script(source, script, goal),
    }
    .map_err(|cause| refused(&cause))?;
    // A file that is left with nothing is taken to be one that `install` made. A link is the user's.
    let is_spent = matches!(edited.trim(), "" | "{}") && !path.is_symlink();
    let effect = match before {
        _ if edited == source => Effect::Unchanged,
        None => Effect::Created,
        Some(_) if is_spent => Effect::Deleted,
        Some(_) => Effect::Updated,
    };
    Ok(Change { effect, text: format!("{mark}{edited}"), path, holds })
}

/// Ours begin with a line that says so.
fn replace_script(source: &str, script: &str, goal: Goal) -> Result<String, String> {
    let is_ours = source.is_empty() || source.lines().next() == script.lines().next();
    match goal {
        Goal::Install if is_ours => Ok(script.to_owned()),
        Goal::Install => Err("bgctl did not write it, and needs its name".into()),
        Goal::Remove => Ok(if is_ours { String::new() } else { source.to_owned() }),
    }
}

fn read(path: &Path) -> Result<Option<String>, String> {
    if fs::metadata(path).is_ok_and(|file| file.len() > LARGEST_FILE) {
        return Err("it is larger than the limit of 64 MiB".into());
    }
    match fs::read_to_string(path) {
        Ok(text) => Ok(Some(text)),
        Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => Ok(None),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => Err("it is not UTF-8".into()),
        Err(error) => Err(error.to_string()),
    }
}

/// All at once, through any link, and with the file's own mode.
fn write(path: &Path, text: &str) -> io::Result<()> {
    let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    fs::create_dir_all(real.with_file_name(""))?;
    let mode = fs::metadata(&real).map_or(0o600, |file| file.permissions().mode());
    crate::sys::files::replace(&real, text.as_bytes(), mode)
}

fn delete(path: &Path) -> io::Result<()> {
    fs::remove_file(path)?;
    let own_folder = path.parent().filter(|folder| folder.ends_with(SERVER));
    // It stays if the user has put something there.
    let _ = own_folder.map(fs::remove_dir);
    Ok(())
}
