//! A coding agent as a runner, through its headless mode.

use std::process::Stdio;

use super::child;
use super::choice::Choice;
use super::transcript::Transcript;
use super::{End, Handle, log, with_context};
use crate::drivers::driver::Drive;
use crate::error::{Error, Result};
use crate::model::agent::dialect::{Dialect, Efforts, options};
use crate::model::outcome::Phase;
use crate::model::spec::Prompt;

const CARRY_ON: &str = "A usage limit or an overload interrupted you, and is over. Carry on with the task from \
    where you stopped, and end with the answer that it asked for.";

pub(super) fn ask(
    dialect: &'static Dialect,
    program: &str,
    args: &[String],
    choice: &Choice,
    prompt: &Prompt,
    handle: &mut Handle,
    drive: &mut Drive,
) -> Result<End> {
    if let (Efforts::PerModel(check), Some(effort)) = (dialect.efforts, &choice.effort) {
        // The run itself says what is wrong with a program that does not start.
        let query = |args: &[&str]| {
            let output = child::command(program, &[], &drive.brief).args(args).stdin(Stdio::null()).output();
            output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default()
        };
        check(&query, choice.model.as_deref(), effort)
            .map_err(|fault| Error::failed(format!("runner '{}' {fault}", choice.name)))?;
    }
    let args: Vec<_> = dialect.headless.iter().map(|&word| word.into()).chain(args.iter().cloned()).collect();
    loop {
        let resumed = handle.conversation.take();
        let mut command = child::command(program, &args, &drive.brief);
        command.args(options(&[("--model", choice.model.as_deref())]));
        command.args((dialect.last_arguments)(choice.effort.as_deref(), resumed.as_deref()));
        if let Some(variable) = dialect.effort_variable
            && choice.effort.is_some()
        {
            command.env_remove(variable);
        }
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
        drive.report.is_cut_off = transcript.is_cut_off;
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
