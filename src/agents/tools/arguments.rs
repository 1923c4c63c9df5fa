//! A call's arguments, and the task that they ask for.

use std::path::Path;

use jiff::ZonedDateTime;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::client::Client;
use crate::error::{Context, Error, Result};
use crate::model::TaskRef;
use crate::model::environment::Environment;
use crate::model::options::{Asker, Interface, TaskOptions};
use crate::model::spec::{Job, Prompt, Submission};

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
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

/// All but the [`TaskOptions`]. The doc comments are what the model is told.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Arguments {
    /// What to do
    pub action: Action,
    /// spawn: a line for bash
    command: Option<String>,
    /// spawn: work for another model, in place of command
    prompt: Option<String>,
    /// spawn: the model to give prompt to
    model: Option<String>,
    /// spawn: how hard that model thinks, such as low or high
    effort: Option<String>,
    /// The task to act on: its id or title
    id: Option<String>,
    /// One of the task's processes, in place of id
    pid: u64,
    /// log: the byte to read from; default: the end of the log
    pub offset: Option<u64>,
    /// send: a line for its input
    #[schemars(length(min = 0))]
    pub text: Option<String>,
    /// send: then close its input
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

    /// `folder` is the agent's own.
    pub fn into_submission(
        self,
        options: TaskOptions,
        folder: &Path,
        environment: Environment,
        client: &Client,
    ) -> Result<Submission> {
        let Self { model, effort, .. } = self;
        let job = match (self.command, self.prompt) {
            (Some(line), None) if model.is_none() && effort.is_none() => Job::Line(line.into()),
            (Some(_), None) => return Err(Error::usage("model and effort go with prompt; leave them out")),
            (None, Some(text)) => Job::Prompt(Prompt { text, model, effort, ..Prompt::default() }),
            _ => return Err(Error::usage("spawn takes either command (a shell line) or prompt")),
        };
        let absolute = |given: Option<&Path>| {
            Ok(match given {
                Some(cwd) if cwd.starts_with("~") => client.paths.expand(cwd),
                Some(cwd) => folder.join(cwd).components().collect(),
                None => folder.to_owned(),
            })
        };
        let (options, environment) = options.resolve(Asker {
            interface: Interface::Tool,
            inbox: &client.inbox,
            environment,
            folder: &absolute,
            read_input: |_| Err(Error::usage("redirect the command's input in its line")),
            now: ZonedDateTime::now,
        })?;
        Ok(Submission { jobs: vec![job], options, environment })
    }
}
