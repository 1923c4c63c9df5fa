//! Any program as a runner: the prompt on its stdin, the result on its stdout.

use jiff::ZonedDateTime;

use super::child::{self, Stream, Tail};
use super::choice::Choice;
use super::{End, LARGEST_RESULT, limit, log, with_context};
use crate::drivers::Drive;
use crate::error::{Error, Result};
use crate::model::spec::Prompt;
use crate::model::task::{Outcome, Phase};

pub fn check(words: &[String], choice: &Choice) -> Result<()> {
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

pub fn ask(words: &[String], choice: &Choice, prompt: &Prompt, drive: &mut Drive) -> Result<End> {
    let [model, effort] = [&choice.model, &choice.effort].map(|value| value.as_deref().unwrap_or_default());
    let fill = |word: &String| {
        word.split("{model}").map(|piece| piece.replace("{effort}", effort)).collect::<Vec<_>>().join(model)
    };
    let words: Vec<_> = words.iter().map(fill).collect();
    let (mut result, mut output, mut errors) = (Vec::new(), Tail::default(), Tail::default());
    let command = child::command(&words[0], &words[1..], &drive.brief);
    let outcome = child::run(command, with_context(prompt), |stream, bytes| {
        log(bytes);
        output.push(bytes);
        match stream {
            Stream::Out if result.len() <= LARGEST_RESULT => result.extend(bytes),
            Stream::Out => {}
            Stream::Err => errors.push(bytes),
        }
        None
    })?;
    let result = String::from_utf8_lossy(&result);
    let is_whole = result.len() <= LARGEST_RESULT;
    let result = if is_whole { result.trim_end() } else { &result };
    // Without one, a failure is shown by the end of its log.
    drive.report.answer.result =
        (outcome.state == Phase::Completed || !result.is_empty()).then(|| result.into());
    if outcome.state == Phase::Completed {
        return Ok(End::Over(outcome));
    }
    let (last_words, now) = (output.last_lines(3), ZonedDateTime::now());
    let reset = limit::reset(&last_words, &now);
    if outcome.signal.is_none() && limit::of(&last_words, reset.is_some()) == Some(limit::Kind::Spent) {
        return Ok(End::Limited { reason: last_words, reset });
    }
    let detail = [errors.last_lines(3), last_words].into_iter().find(|words| !words.is_empty());
    Ok(End::Over(Outcome { detail, ..outcome }))
}
