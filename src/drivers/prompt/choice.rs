//! Which runner, model and effort a prompt gets. What a runner could not take is refused.

use std::path::Path;

use crate::config::Settings;
use crate::config::runners::Kind;
use crate::error::{Error, Result};
use crate::model::agent::dialect::{Efforts, OPENAI_EFFORTS};
use crate::model::environment::Environment;
use crate::model::spec::Prompt;
use crate::model::{agent, text};
use crate::programs;

const LONGEST_NAME: usize = 256;

pub struct Choice {
    pub name: String,
    pub kind: Kind,
    pub model: Option<String>,
    pub effort: Option<String>,
}

impl Choice {
    pub fn new(prompt: &Prompt, settings: &Settings, environment: &Environment, cwd: &Path) -> Result<Self> {
        let name = match given("runner", &prompt.runner)?.or(given("runner", &settings.prompts.runner)?) {
            Some(name) => name,
            None => only_agent(settings, environment, cwd)?,
        };
        let runner = settings.runners.get(&name).ok_or_else(|| {
            let names = settings.runners.names().join(", ");
            Error::failed(format!("there is no runner '{name}'; the runners are {names}"))
        })?;
        let model = given("model", &prompt.model)?.or(given("model", &runner.model)?);
        let effort = given("effort", &prompt.effort)?.or(given("effort", &runner.effort)?);
        let mut choice = Self { name, kind: runner.kind, model, effort };
        let efforts = match &choice.kind {
            Kind::Agent { agent, .. } => agent.dialect.efforts,
            Kind::Command(words) => check_places(words, &choice).map(|()| Efforts::Any)?,
            Kind::Server { .. } => OPENAI_EFFORTS,
        };
        choice.effort = choice.effort.as_deref().map(|effort| choice.take(effort, efforts)).transpose()?;
        Ok(choice)
    }

    pub fn program(&self) -> Option<&str> {
        match &self.kind {
            Kind::Agent { program, .. } => Some(program),
            Kind::Command(words) => Some(&words[0]),
            Kind::Server { .. } => None,
        }
    }

    /// The effort as the runner spells it.
    fn take(&self, effort: &str, efforts: Efforts) -> Result<String> {
        let fault = match efforts {
            Efforts::Any | Efforts::PerModel(_) => return Ok(effort.into()),
            Efforts::None => "it has no such setting, so leave the effort out".into(),
            Efforts::OneOf(known) => match known.iter().find(|known| known.eq_ignore_ascii_case(effort)) {
                Some(&known) => return Ok(known.into()),
                None => format!("it takes {}", known.join(", ")),
            },
        };
        Err(Error::failed(format!("runner '{}' cannot take effort '{effort}'; {fault}", self.name)))
    }
}

/// A command takes a model and an effort only where it has a place for them.
fn check_places(words: &[String], choice: &Choice) -> Result<()> {
    let is_plain = |value: &str| value.chars().all(|c| c.is_alphanumeric() || "._-+/:@=,[]".contains(c));
    for (what, value) in [("model", &choice.model), ("effort", &choice.effort)] {
        let place = format!("{{{what}}}");
        let users: Vec<_> = words.iter().filter(|word| word.contains(&place)).collect();
        let fault = match value {
            None if !users.is_empty() => {
                format!("has no {what} for its {place}; give --{what}, or set {what} there")
            }
            Some(value) if users.is_empty() => {
                format!("cannot take {what} '{value}'; put {place} in its command, or leave the {what} out")
            }
            // The longer argument may be a line for a shell.
            Some(value) if !is_plain(value) && users.iter().any(|word| **word != place) => {
                format!("cannot take {what} '{value}' inside a longer argument; give {place} one of its own")
            }
            _ => continue,
        };
        return Err(Error::failed(format!("runner '{}' {fault}", choice.name)));
    }
    Ok(())
}

/// A blank value is none. No value may read as an option of the runner's program.
fn given(what: &str, value: &Option<String>) -> Result<Option<String>> {
    match value.as_deref().map(str::trim) {
        None | Some("") => Ok(None),
        Some(name)
            if name.starts_with('-') || name.contains(char::is_control) || name.len() > LONGEST_NAME =>
        {
            let shown = text::first_chars(name, 60);
            Err(Error::usage(format!("'{}' is not the name of any {what}", text::one_line(&shown))))
        }
        Some(name) => Ok(Some(name.into())),
    }
}

fn only_agent(settings: &Settings, environment: &Environment, cwd: &Path) -> Result<String> {
    let is_installed = |name: &String| match settings.runners.get(name).map(|runner| runner.kind) {
        Some(Kind::Agent { program, .. }) if !program.contains('/') => {
            programs::find(program.as_ref(), environment, cwd).is_some()
        }
        // The settings say where it is.
        _ => true,
    };
    let installed: Vec<_> = agent::names().into_iter().map(String::from).filter(is_installed).collect();
    let (fault, names) = match &installed[..] {
        [only] => return Ok(only.clone()),
        [] => ("no coding agent is on PATH", settings.runners.names()),
        _ => ("several coding agents are installed", installed),
    };
    Err(Error::failed(format!(
        "{fault}; give --runner, or set runner under [prompts] in config.toml, to one of {}",
        names.join(", ")
    )))
}
