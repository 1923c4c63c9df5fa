//! Any program as a runner: the prompt on its stdin, the result on its stdout.

use jiff::ZonedDateTime;

use super::child::{self, Stream, Tail};
use super::choice::Choice;
use super::{End, LARGEST_RESULT, limit, log, with_context};
use crate::drivers::driver::Drive;
use crate::error::Result;
use crate::model::outcome::{Outcome, Phase};
use crate::model::spec::Prompt;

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
