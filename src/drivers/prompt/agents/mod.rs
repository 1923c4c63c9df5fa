//! Coding agents as runners, through their headless modes. Each has a dialect: its command line, and
//! what its JSON lines mean.

mod claude;
mod codex;
mod gemini;
mod opencode;
mod pi;
mod transcript;

use std::process::Command;

use serde_json::Value;

use self::transcript::{Event, Transcript};
use super::child;
use super::choice::{Choice, Efforts};
use super::{End, Handle, log, with_context};
use crate::drivers::Drive;
use crate::error::Result;
use crate::model::conversation::Agent;
use crate::model::spec::Prompt;
use crate::model::task::Phase;

const CARRY_ON: &str = "A usage limit interrupted you, and has now reset. Carry on with the task from where \
    you stopped, and end with the answer that it asked for.";

pub struct Dialect {
    pub efforts: Efforts,
    /// Comes before the arguments of the settings.
    headless: &'static [&'static str],
    /// Comes after them and the model. It takes the effort and the conversation to resume.
    finish: fn(&mut Command, Option<&str>, Option<&str>),
    /// One JSON line of its stdout.
    read: fn(&Value) -> Vec<Event>,
    /// Any other line, if it means more than its words.
    overhear: fn(&str) -> Option<Vec<Event>>,
}

pub fn dialect(agent: Agent) -> &'static Dialect {
    match agent {
        Agent::Claude => &claude::DIALECT,
        Agent::Codex => &codex::DIALECT,
        Agent::Gemini => &gemini::DIALECT,
        Agent::Opencode => &opencode::DIALECT,
        Agent::Pi => &pi::DIALECT,
    }
}

pub(super) fn ask(
    agent: Agent,
    program: &str,
    args: &[String],
    choice: &Choice,
    prompt: &Prompt,
    handle: &mut Handle,
    drive: &mut Drive,
) -> Result<End> {
    let dialect = dialect(agent);
    if agent == Agent::Opencode {
        opencode::check_effort(|| child::command(program, &[], &drive.brief), choice)?;
    }
    let args: Vec<_> = dialect.headless.iter().map(|&word| word.into()).chain(args.iter().cloned()).collect();
    loop {
        let resumed = handle.conversation.take();
        let mut command = child::command(program, &args, &drive.brief);
        command.args(option("--model", choice.model.as_deref()));
        (dialect.finish)(&mut command, choice.effort.as_deref(), resumed.as_deref());
        // An agent may not have kept a prompt that got no answer.
        let input =
            if resumed.is_some() && handle.has_begun { CARRY_ON.into() } else { with_context(prompt) };

        let mut transcript = Transcript::new(dialect, drive.report.answer.clone());
        let outcome = child::run(command, input, |stream, bytes| {
            log(&transcript.hear(stream, bytes));
            if drive.report.answer != transcript.answer {
                drive.report.answer = transcript.answer.clone();
                let _ = drive.publish();
            }
            transcript.patience
        })?;
        let (last_words, end) = transcript.end(&choice.name, outcome);
        log(&last_words);
        drive.report.answer = transcript.answer;
        if transcript.has_begun {
            (handle.has_begun, handle.limits_in_a_row) = (true, 0);
        }
        // Nor may it have kept the conversation, which then held nothing worth resuming.
        let has_failed = matches!(&end, End::Over(outcome) if outcome.state != Phase::Completed);
        if has_failed && resumed.is_some() && !handle.has_begun {
            log("bgctl: starting a new conversation, since nothing had been done in that one\n");
            continue;
        }
        handle.conversation = transcript.conversation.or(resumed);
        return Ok(end);
    }
}

fn option<'a>(name: &'a str, value: Option<&'a str>) -> impl Iterator<Item = &'a str> {
    value.into_iter().flat_map(move |value| [name, value])
}

fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The words of a message, which is a string or a list of blocks.
fn words(content: &Value) -> String {
    let blocks = list(content).iter().filter_map(|block| block["text"].as_str());
    content.as_str().into_iter().chain(blocks).collect::<Vec<_>>().join("\n")
}

/// The sum of those of the counts that are there.
fn sum<'a>(counts: impl IntoIterator<Item = &'a Value>) -> u64 {
    counts.into_iter().filter_map(Value::as_u64).fold(0, u64::saturating_add)
}
