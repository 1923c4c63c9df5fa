//! The wording of notifications.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::split::Limit;
use super::{DEFAULT_ENTRY_TYPE, sentinel};
use crate::model::amounts::{between, short_duration};
use crate::model::outcome::{Outcome, Phase};
use crate::model::spec::Kind;
use crate::model::task::{State, Task};
use crate::model::{TaskId, text};

const JOB_CHARS: usize = 80;
const REASON_CHARS: usize = 300;
/// What is read to make a quote, which may lose sentinels and escapes.
pub const QUOTE_SOURCE_CHARS: usize = 1000;

/// Its text is free of control characters. It is stored, so a new field needs a default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Message {
    /// A state's name, `output_matched`, `notice` or `test`.
    pub event: String,
    pub entry_type: String,
    /// One line.
    pub title: String,
    pub body: String,
    /// The body is written for its reader, and needs no title above it.
    pub stands_alone: bool,
    pub task: TaskId,
    pub time: Timestamp,
}

impl Message {
    pub fn new(task: &Task, event: &str, title: &str, body: &str, time: Timestamp) -> Self {
        Self {
            event: event.into(),
            entry_type: task.options.post.hud_entry_type.as_deref().unwrap_or(DEFAULT_ENTRY_TYPE).into(),
            title: text::one_line(title).into_owned(),
            body: text::plain(body.as_bytes()).trim_start_matches('\n').trim_end().into(),
            stands_alone: false,
            task: task.id,
            time,
        }
    }

    /// `output` is the end of the task's log.
    pub fn ended(task: &Task, outcome: &Outcome, output: &str, time: Timestamp) -> Self {
        let (event, is_prompt) = (outcome.state.to_string(), task.job.kind() == Kind::Prompt);
        let output = shown(task, output);
        let output = text::last_chars(output.trim_end(), REASON_CHARS);
        if outcome.state != Phase::Completed {
            let reason = match &outcome.detail {
                Some(detail) => quote(task, detail, REASON_CHARS),
                // A prompt's log holds what its tools printed, which may be secrets.
                None if is_prompt => String::new(),
                None => output.into(),
            };
            return Self::of_trouble(task, &event, &outcome.summary(), &reason, time);
        }
        let mut title = format!("{} completed", subject(task));
        if !is_prompt {
            let took = task.life.runs.first().map(|run| short_duration(between(run.started_at, time)));
            title.extend(took.map(|took| format!(" in {took}")));
            return Self::new(task, &event, &title, output, time);
        }
        let result = task.life.report.as_ref().and_then(|report| report.answer.result.as_deref());
        Self {
            stands_alone: true,
            ..Self::new(task, &event, &title, &shown(task, result.unwrap_or_default()), time)
        }
    }

    /// `report` tells of its members.
    pub fn sweep_ended(task: &Task, outcome: &Outcome, report: &str, time: Timestamp) -> Self {
        let title = format!("{} {}", subject(task), outcome.state);
        let cause = outcome.detail.as_ref().map(|detail| quote(task, detail, REASON_CHARS) + "\n");
        Self::new(task, &outcome.state.to_string(), &title, &(cause.unwrap_or_default() + report), time)
    }

    pub fn paused(task: &Task, zone: TimeZone, time: Timestamp) -> Self {
        let (what, outlook) = match task.life.state {
            State::Suspended { until } if !task.life.paused => {
                let until = until.to_zoned_datetime(zone);
                (
                    "paused (usage limit)",
                    format!("It resumes by itself at {}.", until.strftime("%Y-%m-%d %H:%M %Z")),
                )
            }
            _ => ("paused", format!("bgctl resume {} lets it go on.", task.id)),
        };
        Self::of_trouble(task, "paused", what, &outlook, time)
    }

    pub fn matched(task: &Task, lines: &str, time: Timestamp) -> Self {
        let title = format!("{} printed a match", subject(task));
        Self::new(task, "output_matched", &title, &shown(task, lines), time)
    }

    pub fn test(channel: &str, time: Timestamp) -> Self {
        Self {
            event: "test".into(),
            entry_type: DEFAULT_ENTRY_TYPE.into(),
            title: "A test from bgctl".into(),
            body: format!("The channel {channel} works."),
            time,
            ..Self::default()
        }
    }

    fn of_trouble(task: &Task, event: &str, what: &str, reason: &str, time: Timestamp) -> Self {
        let subject = if task.options.name.is_some() { subject(task) } else { format!("Task {}", task.id) };
        let label = if task.job.kind() == Kind::Prompt { "Prompt" } else { "Command" };
        let body = format!("{label}: {}\n{reason}", job_quote(task));
        Self::new(task, event, &format!("{subject} {what}"), &body, time)
    }

    /// All of it, for a channel that has no titles.
    pub fn text(&self) -> String {
        match self {
            Self { title, body, .. } if body.is_empty() => title.clone(),
            Self { body, stands_alone: true, .. } => body.clone(),
            Self { title, body, .. } => format!("{title}\n{body}"),
        }
    }

    /// With the host's name before whatever its reader sees first.
    pub fn signed(mut self, host: &str, has_titles: bool) -> Self {
        let is_body_first = self.stands_alone && !self.body.is_empty() && !has_titles;
        let first = if is_body_first { &mut self.body } else { &mut self.title };
        first.insert_str(0, &format!("[{host}] "));
        self
    }

    /// At least one part, each with a body that fits. The body is all that a channel without titles shows.
    pub fn parts(mut self, limit: Limit, has_titles: bool) -> Vec<Self> {
        let whole = if has_titles && !self.body.is_empty() { self.body } else { self.text() };
        self.body = String::new();
        // Services refuse a blank message.
        let pieces = limit.split(&whole).filter(|piece| !piece.trim().is_empty());
        pieces.map(|piece| Self { body: piece.into(), ..self.clone() }).collect()
    }
}

fn subject(task: &Task) -> String {
    let name = task.options.name.as_deref().map(|name| one_line_quote(task, name));
    format!("Task {} ({})", task.id, name.unwrap_or_else(|| job_quote(task)))
}

fn job_quote(task: &Task) -> String {
    one_line_quote(task, &task.job.describe())
}

fn one_line_quote(task: &Task, source: &str) -> String {
    quote(task, source, JOB_CHARS).replace(['\n', '\t'], " ")
}

/// The first `chars` characters, and `…` if there are more.
fn quote(task: &Task, source: &str, chars: usize) -> String {
    let whole = text::plain(shown(task, &text::first_chars(source, QUOTE_SOURCE_CHARS)).as_bytes());
    let mut rest = whole.trim().chars();
    let quoted: String = rest.by_ref().take(chars).collect();
    quoted + rest.next().map_or("", |_| "…")
}

fn shown(task: &Task, source: &str) -> String {
    if sentinel::are_read(task) { sentinel::cut(source) } else { source.into() }
}
