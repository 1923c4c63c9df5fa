//! A call's arguments, and the task that they ask for.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;

use crate::client::Client;
use crate::error::{Context, Error, Result};
use crate::model::bytes::Bytes;
use crate::model::location::{Backend, Location};
use crate::model::spec::{Job, Mode, Options, OutputRule, Posting, Prompt, Stdin};
use crate::model::{TaskRef, label};

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Spawn,
    #[default]
    List,
    Log,
    Stop,
    Clear,
    Wait,
    Send,
}

/// They have passed [`super::schema::Tool::check`].
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Arguments {
    pub action: Action,
    command: Option<String>,
    prompt: Option<String>,
    cwd: Option<PathBuf>,
    title: Option<String>,
    id: Option<String>,
    pid: u64,
    notify_on_exit: Option<bool>,
    notify_on_output: bool,
    pub notify_pattern: Option<String>,
    notify_mode: Option<Mode>,
    dedupe_key: Option<String>,
    timeout_seconds: f64,
    model: Option<String>,
    effort: Option<String>,
    post_to: Vec<String>,
    stdin: bool,
    tty: bool,
    backend: Backend,
    slurm: Vec<String>,
    on: Option<String>,
    pub offset: Option<u64>,
    pub text: Option<String>,
    pub eof: bool,
}

impl Arguments {
    pub fn named_task(&self) -> Result<Option<TaskRef>> {
        match (&self.id, self.pid) {
            (Some(id), _) => id.trim().parse().map(Some).context("id names no task"),
            (None, 0) => Ok(None),
            (None, pid) => pid.try_into().map(TaskRef::Pid).map(Some).context("pid names no process"),
        }
    }

    pub fn task(&self) -> Result<TaskRef> {
        self.named_task()?
            .ok_or_else(|| Error::usage("say which task, with id or pid; the list action shows them"))
    }

    pub fn timeout(&self) -> Option<Duration> {
        Some(Duration::from_secs_f64(self.timeout_seconds)).filter(|timeout| !timeout.is_zero())
    }

    /// `folder` is the agent's own.
    pub fn into_task(self, folder: &Path, client: &Client) -> Result<(Job, Options)> {
        let timeout = self.timeout();
        let Self { model, effort, .. } = self;
        let job = match (self.command, self.prompt) {
            (Some(line), None) if model.is_none() && effort.is_none() => Job::Line(Bytes(line.into())),
            (Some(_), None) => return Err(Error::usage("model and effort go with prompt; leave them out")),
            (None, Some(text)) => Job::Prompt(Prompt { text, model, effort, ..Prompt::default() }),
            _ => return Err(Error::usage("spawn takes either command (a shell line) or prompt")),
        };
        let backend = match self.backend {
            backend if self.slurm.is_empty() => backend,
            Backend::Auto | Backend::Slurm => Backend::Slurm,
            Backend::Systemd | Backend::Process => return Err(Error::usage("slurm goes with backend slurm")),
        };
        let cwd = match self.cwd {
            cwd if self.on.is_some() => cwd.unwrap_or_default(),
            Some(cwd) if cwd.starts_with("~") => client.paths.expand(&cwd),
            Some(cwd) => folder.join(cwd).components().collect(),
            None => folder.to_owned(),
        };
        let short = |name: &str, value: Option<String>| {
            value.as_deref().map(label).transpose().context(format_args!("{name} is not valid"))
        };
        let dedupe_key = short("dedupeKey", self.dedupe_key)?;
        let options = Options {
            name: short("title", self.title)?,
            cwd: cwd.into(),
            inbox: client.inbox.clone(),
            no_exit_wake: self.notify_on_exit == Some(false),
            output: OutputRule::new(self.notify_on_output, self.notify_pattern, self.notify_mode, dedupe_key),
            post: Posting { given: !self.post_to.is_empty(), to: self.post_to, ..Posting::default() },
            timeout,
            stdin: match (self.tty, self.stdin) {
                (true, _) => Stdin::Terminal,
                (_, true) => Stdin::Pipe,
                _ => Stdin::Null,
            },
            location: Location::new(backend, self.slurm, short("on", self.on)?),
            ..Options::default()
        };
        Ok((job, options))
    }
}
