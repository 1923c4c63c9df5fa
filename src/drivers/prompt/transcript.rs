//! What an agent's output amounts to: a readable log, an answer, and how it ended. No I/O.

use std::borrow::Cow;
use std::collections::HashMap;
use std::mem;
use std::sync::LazyLock;
use std::time::Duration;

use jiff::{Timestamp, ZonedDateTime};
use regex::{Captures, Regex};
use serde_json::Value;

use super::child::{Stream, Tail};
use super::{End, LONGEST_REASON, limit, readable};
use crate::model::agent::dialect::{Dialect, Event, LONGEST_STEP};
use crate::model::outcome::{Outcome, Phase};
use crate::model::report::Answer;
use crate::model::text;

const LONGEST_LINE: usize = 64 << 20;
const LONGEST_THROTTLE: Duration = Duration::from_secs(60);
const MOST_DENIALS: usize = 50;

/// What the agent has said of its own end.
enum Verdict {
    Done,
    Failed(String),
    /// No later word changes it.
    Aborted(String),
}

pub struct Transcript {
    dialect: &'static Dialect,
    /// Its result is set only at the end.
    pub answer: Answer,
    pub conversation: Option<String>,
    pub has_begun: bool,
    pub is_cut_off: bool,
    /// It has met a limit. If it stays silent this long, it is sleeping through it.
    pub patience: Option<Duration>,
    /// The unfinished line of each stream.
    partial: [Vec<u8>; 2],
    /// What it wrote besides its events.
    asides: Tail,
    calls: HashMap<String, String>,
    message: String,
    verdict: Option<Verdict>,
    reset: Option<Timestamp>,
    /// For the log, and not yet handed over.
    shown: String,
    is_mid_line: bool,
}

impl Transcript {
    pub fn new(dialect: &'static Dialect, answer: Answer) -> Self {
        Self {
            dialect,
            answer,
            conversation: None,
            has_begun: false,
            is_cut_off: false,
            patience: None,
            partial: Default::default(),
            asides: Tail::default(),
            calls: HashMap::new(),
            message: String::new(),
            verdict: None,
            reset: None,
            shown: String::new(),
            is_mid_line: false,
        }
    }

    /// Returns what to add to the log.
    pub fn hear(&mut self, stream: Stream, bytes: &[u8]) -> String {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let line = &mut self.partial[stream as usize];
            if line.len() < LONGEST_LINE {
                line.extend(piece);
            }
            if piece.ends_with(b"\n") {
                self.end_line(stream);
            }
        }
        mem::take(&mut self.shown)
    }

    /// Returns the rest of the log too.
    pub fn end(&mut self, runner: &str, process: Outcome) -> (String, End) {
        self.end_line(Stream::Out);
        self.end_line(Stream::Err);
        self.show("");
        let is_clean = process.state == Phase::Completed;
        let error = match self.verdict.take() {
            Some(Verdict::Done) if is_clean => {
                self.answer.result = Some(self.message.trim().into());
                return (mem::take(&mut self.shown), End::Over(process));
            }
            Some(Verdict::Failed(error) | Verdict::Aborted(error)) => error,
            _ if !is_clean => self.asides.last_lines(3),
            _ => match self.answer.denials.last() {
                Some(denial) => format!("{runner} ended without an answer after it was denied {denial}"),
                None => format!("{runner} ended without an answer"),
            },
        };
        let now = ZonedDateTime::now();
        let in_asides = || limit::reset(&self.asides.last_lines(usize::MAX), &now);
        let reset = self.reset.or_else(|| limit::reset(&error, &now)).or_else(in_asides);
        let reason = readable(&error);
        let limit = self.reset.map(|_| limit::Kind::Spent).or_else(|| limit::of(&error, reset.is_some()));
        let was_ended_by_us = process.signal.is_some() && self.patience.is_some();
        let was_killed = process.signal.is_some() && !was_ended_by_us;
        let end = match limit.and_then(|kind| End::of_limit(kind, reason.clone(), reset)) {
            Some(end) if !was_killed => end,
            _ if is_clean || was_ended_by_us => End::Over(Outcome::exited(1).because(reason)),
            _ => End::Over(Outcome { detail: Some(reason).filter(|reason| !reason.is_empty()), ..process }),
        };
        (mem::take(&mut self.shown), end)
    }

    fn end_line(&mut self, stream: Stream) {
        let bytes = mem::take(&mut self.partial[stream as usize]);
        let line = String::from_utf8_lossy(&bytes);
        let parsed =
            serde_json::from_str(&line).or_else(|_| serde_json::from_str(&without_lone_surrogates(&line)));
        let events = match parsed {
            Ok(event @ Value::Object(_)) if stream == Stream::Out => {
                self.patience = None;
                (self.dialect.read)(&event)
            }
            // An event that was cut short may hold what a tool printed, so it is no reason to post.
            _ if stream == Stream::Out && line.starts_with('{') => vec![Event::Note(line.into_owned())],
            // The frames of a stack trace say nothing about the task.
            _ if line.starts_with("    at ") => vec![],
            _ => (self.dialect.overhear)(&line).unwrap_or_else(|| {
                self.asides.push(&bytes);
                vec![Event::Note(line.into_owned())]
            }),
        };
        for event in events {
            self.take(event);
        }
    }

    fn take(&mut self, event: Event) {
        let answer = &mut self.answer;
        let filled = |text: String| Some(text).filter(|text| !text.is_empty());
        match event {
            // Later ones are those of its subagents.
            Event::Conversation(id) => self.conversation = self.conversation.take().or(filled(id)),
            Event::Model(model) => answer.model_used = filled(model).or(answer.model_used.take()),
            Event::Effort(effort) => answer.effort_used = filled(effort).or(answer.effort_used.take()),
            Event::Message(message) => {
                if message != self.message {
                    self.show(&message);
                }
                self.has_begun |= !message.is_empty();
                self.message = message;
            }
            Event::Fragment(more) if more.is_empty() => {}
            Event::Fragment(more) => {
                self.shown.push_str(&text::plain(more.as_bytes()));
                (self.is_mid_line, self.has_begun) = (!more.ends_with('\n'), true);
                self.message.push_str(&more);
            }
            Event::Call { id, summary } => {
                if !self.calls.contains_key(&id) || id.is_empty() {
                    self.show(&format!("→ {summary}"));
                    self.message.clear();
                }
                self.has_begun = true;
                self.calls.insert(id, summary);
            }
            Event::Output(output) => self.show(&format!("  {}", text::squeezed(&output, LONGEST_STEP))),
            Event::Denied(id) => {
                let call = self.calls.get(&id).cloned().unwrap_or_else(|| "a tool call".into());
                if answer.denials.len() < MOST_DENIALS && !answer.denials.contains(&call) {
                    answer.denials.push(call.clone());
                }
                self.show(&format!("denied: {call}"));
            }
            Event::Note(note) => self.show(&note),
            Event::Tokens(input, output) => {
                answer.input_tokens = Some(input.saturating_add(answer.input_tokens.unwrap_or(0)));
                answer.output_tokens = Some(output.saturating_add(answer.output_tokens.unwrap_or(0)));
            }
            Event::Cost(dollars) => answer.cost_usd = Some(dollars + answer.cost_usd.unwrap_or(0.0)),
            Event::TotalTokens(input, output) => {
                answer.input_tokens = answer.input_tokens.max(Some(input));
                answer.output_tokens = answer.output_tokens.max(Some(output));
            }
            Event::TotalCost(dollars) => answer.cost_usd = Some(dollars.max(answer.cost_usd.unwrap_or(0.0))),
            Event::Reset(time) => self.reset = Some(time),
            Event::Done | Event::CutOff | Event::Stopped(_) | Event::Failed(_)
                if matches!(self.verdict, Some(Verdict::Aborted(_))) => {}
            Event::Done => (self.verdict, self.is_cut_off) = (Some(Verdict::Done), false),
            Event::CutOff => (self.verdict, self.is_cut_off) = (Some(Verdict::Done), true),
            Event::Stopped(_) if !self.message.trim().is_empty() => self.take(Event::Done),
            Event::Stopped(why) => self.take(Event::Failed(why.into())),
            Event::Aborted(error) => {
                self.take(Event::Failed(error.clone()));
                self.verdict = Some(Verdict::Aborted(error));
            }
            Event::Failed(error) => {
                if !matches!(&self.verdict, Some(Verdict::Failed(earlier)) if *earlier == error) {
                    self.show(&format!("error: {}", text::squeezed(&readable(&error), LONGEST_REASON)));
                }
                self.verdict = Some(Verdict::Failed(error));
            }
            Event::Stuck(error) => {
                // It does so even where no reset will come.
                match limit::of(&error, true) {
                    Some(limit::Kind::Spent | limit::Kind::Lasting) => self.patience = Some(Duration::ZERO),
                    Some(limit::Kind::Throttled | limit::Kind::Overloaded) => {
                        self.patience = Some(LONGEST_THROTTLE)
                    }
                    None => {}
                }
                self.take(Event::Failed(error));
            }
        }
    }

    /// On lines of its own.
    fn show(&mut self, lines: &str) {
        if mem::take(&mut self.is_mid_line) {
            self.shown.push('\n');
        }
        if !lines.trim().is_empty() {
            self.shown.push_str(&text::plain(lines.trim_end().as_bytes()));
            self.shown.push('\n');
        }
    }
}

/// JavaScript writes half a pair where it has cut a string, which JSON parsers for Rust refuse.
fn without_lone_surrogates(json: &str) -> Cow<'_, str> {
    static ESCAPES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..").expect("the pattern is fixed")
    });
    ESCAPES.replace_all(json, |found: &Captures| {
        found.get(1).map_or("\u{fffd}", |whole| whole.as_str()).to_owned()
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;
    use crate::model::agent::{AGENTS, Agent, named};

    fn play<'a>(agent: Agent, pieces: impl Iterator<Item = &'a [u8]>) -> (String, Option<String>) {
        let mut transcript = Transcript::new(&agent.dialect, Answer::default());
        let mut log: String = pieces.map(|piece| transcript.hear(Stream::Out, piece)).collect();
        log += &transcript.end("agent", Outcome::exited(0)).0;
        (log, transcript.answer.result)
    }

    #[test]
    fn a_throttled_opencode_is_given_time_to_recover() {
        let error = b"timestamp=1 message=\"stream error\" small=false error.error=\"Rate limit exceeded\"\n";
        let mut transcript = Transcript::new(&named("opencode").unwrap().dialect, Answer::default());
        transcript.hear(Stream::Err, error);
        assert!(transcript.patience > Some(Duration::ZERO));
        transcript.hear(Stream::Out, b"{\"type\":\"step_start\"}\n");
        assert_eq!(transcript.patience, None);
        transcript.hear(Stream::Err, error);
        assert!(matches!(transcript.end("opencode", Outcome::killed(libc::SIGTERM)).1, End::Limited { .. }));
    }

    /// JSON in the agents' own words, in shapes that they never give.
    fn garbled() -> impl Strategy<Value = Value> {
        let word = "assistant|user|result|message|message_end|text|tool_use|item\\.completed|step_finish|error|\\PC{0,3}";
        let key = "type|role|message|content|text|item|part|usage|error|result|tokens|input";
        let leaf = prop_oneof![word.prop_map(Value::from), any::<u64>().prop_map(Value::from)];
        let tree = leaf.prop_recursive(3, 24, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                prop::collection::vec((key, inner), 0..5).prop_map(Value::from_iter),
            ]
        });
        (word, key, tree).prop_map(|(kind, key, tree)| json!({key: tree, "type": kind}))
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 16, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_result_survives_any_split_of_the_output(answer in "\\PC{1,40}", size in 1..30usize) {
            let events = format!(
                "{}\n{}",
                json!({"type": "item.completed", "item": {"type": "agent_message", "text": answer}}),
                json!({"type": "turn.completed"}),
            );
            prop_assert_eq!(play(named("codex").unwrap(), events.as_bytes().chunks(size)).1, Some(answer.trim().into()));
        }

        #[test]
        fn any_output_gives_a_log_of_plain_text(
            events in prop::collection::vec(garbled(), 0..20),
            noise in any::<Vec<u8>>(),
        ) {
            let lines: String = events.iter().map(|event| format!("{event}\n")).collect();
            for &agent in AGENTS {
                let (log, _) = play(agent, [lines.as_bytes(), &noise].into_iter());
                prop_assert!(!log.contains(|c: char| c.is_control() && !matches!(c, '\n' | '\t')));
            }
        }
    }
}
