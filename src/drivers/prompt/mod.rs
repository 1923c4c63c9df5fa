//! Prompts.
#![allow(unused)]

mod child;

use std::io::Write;

use super::Drive;
use crate::client::wire::Submission;
use crate::config::Settings;
use crate::config::runners::Kind;
use crate::error::{Error, Result};
use crate::model::spec::Prompt;
use crate::model::task::Outcome;

pub fn check(prompt: &Prompt, submission: &Submission, settings: &Settings) -> Result<()> {
    argv(prompt, settings).map(drop)
}

fn argv(prompt: &Prompt, settings: &Settings) -> Result<Vec<String>> {
    let name = prompt.runner.as_ref().or(settings.prompts.runner.as_ref());
    let runner = name.and_then(|name| settings.runners.get(name)).ok_or(Error::failed("no such runner"))?;
    let Kind::Command(words) = runner.kind else { return Err(Error::failed("not built yet")) };
    let model = prompt.model.clone().or(runner.model).unwrap_or_default();
    let effort = prompt.effort.clone().or(runner.effort).unwrap_or_default();
    Ok(words.iter().map(|word| word.replace("{model}", &model).replace("{effort}", &effort)).collect())
}

pub fn drive(prompt: &Prompt, drive: &mut Drive) -> Result<Option<Outcome>> {
    let argv = argv(prompt, &drive.settings)?;
    let mut command = std::process::Command::new(&argv[0]);
    command.args(&argv[1..]);
    let mut result = Vec::new();
    let outcome =
        child::run(command, &drive.brief.options.env_names, prompt.text.clone(), |stream, bytes| {
            let _ = std::io::stderr().write_all(bytes);
            if stream == child::Stream::Out {
                result.extend(bytes);
            }
            child::Next::Continue
        })?;
    drive.report.answer.result = Some(String::from_utf8_lossy(&result).trim_end().to_owned());
    Ok(Some(outcome))
}
