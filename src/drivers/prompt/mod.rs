//! Prompts: giving one to its runner, keeping what comes of it, and pausing at a usage limit.

mod agent;
mod child;
mod choice;
mod command;
mod limit;
mod server;
mod transcript;

use std::io::{self, Write};
use std::path::Path;
use std::thread;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::choice::Choice;
use super::driver::{Drive, Driver};
use crate::client::caller;
use crate::config::Settings;
use crate::config::runners::Kind;
use crate::error::{Error, Result};
use crate::model::agent::reasoning;
use crate::model::options::Options;
use crate::model::outcome::{Outcome, Phase};
use crate::model::report::{Answer, Report};
use crate::model::spec::{Job, Prompt, Submission};
use crate::model::{amounts, text};
use crate::programs;

const LARGEST_RESULT: usize = 8 << 20;
const LONGEST_REASON: usize = 1000;

/// How one run of a runner ended.
enum End {
    Over(Outcome),
    Limited { reason: String, reset: Option<Timestamp> },
    Overloaded { reason: String, reset: Option<Timestamp> },
}

impl End {
    /// For an error that waiting may mend.
    fn of_limit(kind: limit::Kind, reason: String, reset: Option<Timestamp>) -> Option<Self> {
        match kind {
            limit::Kind::Spent | limit::Kind::Throttled => Some(Self::Limited { reason, reset }),
            limit::Kind::Overloaded => Some(Self::Overloaded { reason, reset }),
            limit::Kind::Lasting => None,
        }
    }
}

/// What a run leaves for the one after a usage limit.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Handle {
    /// As they were at the start, so that an edit of the settings does not change a conversation.
    runner: Option<String>,
    model: Option<String>,
    effort: Option<String>,
    conversation: Option<String>,
    /// The model has said or done something.
    has_begun: bool,
    /// Usage limits met since it last did.
    limits_in_a_row: u32,
}

pub fn offer<'a>(job: &'a Job, _: &Options) -> Option<&'a dyn Driver> {
    if let Job::Prompt(prompt) = job { Some(prompt) } else { None }
}

impl Driver for Prompt {
    fn check(&self, _: &Job, submission: &Submission, settings: &Settings) -> Result<()> {
        if self.text.trim().is_empty() {
            return Err(Error::usage("the prompt is empty"));
        }
        let (environment, cwd) = (&submission.environment, submission.options.cwd.as_path());
        let choice = Choice::new(self, settings, environment, cwd)?;
        // An earlier task may be about to install it, and only the driver knows where other paths start,
        // or what a foreign world holds.
        let program = choice.program().filter(|program| {
            submission.options.after.is_empty()
                && submission.options.foreign.is_none()
                && (!program.contains('/') || Path::new(program).is_absolute())
        });
        match program.filter(|program| programs::find(program.as_ref(), environment, cwd).is_none()) {
            Some(program) => Err(Error::failed(format!(
                "there is no program '{program}' for runner '{}'; install it, or check PATH",
                choice.name
            ))),
            None => Ok(()),
        }
    }

    fn drive(&self, drive: &mut Drive) -> Result<Option<Outcome>> {
        let earlier = drive.report.handle.take().and_then(|handle| serde_json::from_value(handle).ok());
        let mut handle: Handle = earlier.unwrap_or_default();
        let prompt = Prompt {
            runner: handle.runner.take().or_else(|| self.runner.clone()),
            model: handle.model.take().or_else(|| self.model.clone()),
            effort: handle.effort.take().or_else(|| self.effort.clone()),
            context: self.context.clone().filter(|context| !context.trim().is_empty()),
            text: self.text.clone(),
        };
        let cwd = drive.brief.options.cwd.as_path();
        let choice = Choice::new(&prompt, &drive.settings, &caller::environment(), cwd)?;
        (handle.runner, handle.model, handle.effort) =
            (Some(choice.name.clone()), choice.model.clone(), choice.effort.clone());
        drive.report.answer = Answer {
            runner_used: handle.runner.clone(),
            model_used: handle.model.clone(),
            effort_used: handle.effort.clone(),
            ..std::mem::take(&mut drive.report.answer)
        };
        // A full disk is no reason not to ask.
        let _ = drive.publish();

        let mut overloads = 0;
        loop {
            let end = match &choice.kind {
                Kind::Agent { agent, program, args } => {
                    agent::ask(&agent.dialect, program, args, &choice, &prompt, &mut handle, drive)
                }
                Kind::Command(words) => command::ask(words, &choice, &prompt, drive),
                Kind::Server { url, token } => server::ask(url, token.as_ref(), &choice, &prompt, drive),
            }?;
            let outcome = match end {
                End::Over(outcome) => Some(outcome),
                End::Limited { reason, reset } => pause(&reason, reset, handle, drive),
                End::Overloaded { reason, reset } => match limit::rest(reset, overloads, Timestamp::now()) {
                    Some(rest) => {
                        let wait = amounts::short_duration(rest);
                        log(&format!("bgctl: the service is overloaded; trying again in {wait}\n"));
                        thread::sleep(rest);
                        overloads += 1;
                        continue;
                    }
                    None => {
                        Some(Outcome::exited(1).because(format!("the service stays overloaded: {reason}")))
                    }
                },
            };
            return Ok(outcome.map(|outcome| conclude(outcome, &mut drive.report)));
        }
    }
}

/// Returns an outcome if it is time to give up instead.
fn pause(reason: &str, reset: Option<Timestamp>, mut handle: Handle, drive: &mut Drive) -> Option<Outcome> {
    let now = Timestamp::now();
    drive.report.answer.result = None;
    let Some(time) = limit::next_try(reset, handle.limits_in_a_row, now) else {
        return Some(Outcome::exited(1).because(format!("the usage limit does not reset: {reason}")));
    };
    log(&format!("bgctl: paused at a usage limit; resumes {}\n", amounts::relative(time, now)));
    handle.limits_in_a_row += 1;
    (drive.report.resume_at, drive.report.handle) = (Some(time), serde_json::to_value(handle).ok());
    None
}

/// Makes a result of what the runner said.
fn conclude(mut outcome: Outcome, report: &mut Report) -> Outcome {
    let whole = report.answer.result.take();
    let is_too_long = whole.as_ref().is_some_and(|whole| whole.len() > LARGEST_RESULT);
    let said = whole.as_deref().map(|whole| text::first_bytes(whole, LARGEST_RESULT));
    report.answer.result = said.as_deref().and_then(reasoning::answer).map(String::from);
    if outcome.state == Phase::Completed {
        outcome = match (report.answer.result.as_deref(), report.is_cut_off) {
            (None | Some(""), true) => {
                Outcome::exited(1).because("no answer came before the model's token limit")
            }
            (None, false) => Outcome::exited(1).because("the model's reasoning ended without an answer"),
            (Some(_), true) => outcome.because("the answer was cut off at the model's token limit"),
            (Some(_), false) if is_too_long => {
                outcome.because("the result was cut at 8 MiB; the log has all of it")
            }
            (Some(_), false) => outcome,
        };
    }
    outcome.detail = outcome.detail.as_deref().map(|detail| text::squeezed(detail, LONGEST_REASON));
    outcome
}

/// For a runner that takes only one text.
fn with_context(prompt: &Prompt) -> String {
    match &prompt.context {
        Some(context) => format!("Project context:\n{context}\n\n{}", prompt.text),
        None => prompt.text.clone(),
    }
}

/// An error in words, from a text that may be an API's whole JSON answer.
fn readable(error: &str) -> String {
    let start = error.find('{').unwrap_or(error.len());
    // Google wraps it in a list.
    let (before, json) =
        match (error[..start].trim_end().strip_suffix('['), error[start..].trim_end().strip_suffix(']')) {
            (Some(before), Some(json)) => (before, json),
            _ => error.split_at(start),
        };
    let body: serde_json::Value = serde_json::from_str(json).unwrap_or_default();
    let places = [&body["error"]["message"], &body["error"], &body["message"], &body["detail"]];
    let message = places.into_iter().find_map(|message| message.as_str());
    message.map_or(error.into(), |message| format!("{before}{message}"))
}

/// Adds to the task's log at once.
fn log(bytes: &(impl AsRef<[u8]> + ?Sized)) {
    let mut stdout = io::stdout().lock();
    let _ = stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush());
}
