//! `log --journal`: the daemon's entries about tasks, and what the tasks sent themselves.

mod senders;

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;

use super::Part;
use super::labels::Labels;
use crate::client::Client;
use crate::error::{Context, Error, Result};
use crate::model::text;
use crate::model::view::TaskView;
use senders::{Certainty, Senders};

pub enum Format {
    Json,
    Lines,
    Labelled(Labels),
}

struct Entry(Value);

pub fn print(
    client: &mut Client,
    tasks: Vec<TaskView>,
    part: &Part,
    format: Format,
    out: &mut impl Write,
) -> Result<()> {
    let since = tasks.iter().map(|task| task.created_at).min().unwrap_or_default();
    let mut senders = Senders::new(client, tasks)?;
    // Entries with no known sender can be found only by reading all of the user's, so the span is kept short.
    let mut until = senders.last_end().filter(|_| !part.follow);
    if let Some(until) = &mut until {
        read(journalctl().arg("--lines=1").args(senders.certain_matches()), |entry| {
            *until = entry.stored_at().max(*until);
            Ok(())
        })?;
    }
    let (mut cursor, mut last) = (None, VecDeque::new());
    let mut past = journalctl();
    past.arg(bound("since", since)).args(until.map(|until| bound("until", until))).args(senders.matches());
    read(&mut past, |entry| {
        cursor = Some(entry.text("__CURSOR"));
        let Some((task, certainty)) = senders.of(&entry) else { return Ok(()) };
        last.push_back(format.show(&entry, task, certainty));
        match part.lines {
            Some(most) => drop(last.drain(..last.len().saturating_sub(most as usize))),
            None => last.drain(..).try_for_each(|lines| out.write_all(lines.as_bytes()))?,
        }
        Ok(())
    })?;
    last.iter().try_for_each(|lines| out.write_all(lines.as_bytes()))?;
    out.flush()?;
    if !part.follow {
        return Ok(());
    }
    // Not --after-cursor, which skips an entry in older versions.
    let start = cursor.as_ref().map_or(bound("since", since), |cursor| format!("--cursor={cursor}"));
    read(journalctl().args(["--follow", "--no-tail", &start]).args(senders.matches()), |entry| {
        senders.refresh(client, &entry)?;
        if let Some((task, certainty)) = senders.of(&entry).filter(|_| Some(entry.text("__CURSOR")) != cursor)
        {
            out.write_all(format.show(&entry, task, certainty).as_bytes())?;
        }
        Ok(out.flush()?)
    })
}

/// Without `--user`, which shows nothing where the journal is volatile.
fn journalctl() -> Command {
    let mut command = Command::new("journalctl");
    command.args(["--no-pager", "--quiet", "--all", "--output=json"]).stdin(Stdio::null());
    command
}

fn bound(option: &str, time: Timestamp) -> String {
    format!("--{option}=@{}.{:06}", time.as_second(), time.subsec_microsecond())
}

fn read(journalctl: &mut Command, mut visit: impl FnMut(Entry) -> Result<()>) -> Result<()> {
    let mut child = journalctl.stdout(Stdio::piped()).spawn().context("cannot run journalctl")?;
    for line in child.stdout.take().into_iter().flat_map(|entries| BufReader::new(entries).lines()) {
        visit(Entry(serde_json::from_str(&line?).context("cannot read what journalctl says")?))?;
    }
    match child.wait()? {
        status if status.success() => Ok(()),
        status => Err(Error::failed(format!("journalctl ended with {status}"))),
    }
}

impl Entry {
    /// Empty if it has no such field.
    fn text(&self, field: &str) -> String {
        match &self.0[field] {
            Value::String(text) => text.clone(),
            // What is no text comes as a list of its bytes.
            Value::Array(bytes) => {
                let bytes: Vec<_> = bytes.iter().filter_map(|byte| Some(byte.as_u64()? as u8)).collect();
                String::from_utf8_lossy(&bytes).into_owned()
            }
            _ => String::new(),
        }
    }

    fn number(&self, field: &str) -> Option<i64> {
        self.0[field].as_str()?.parse().ok()
    }

    fn time(&self, field: &str) -> Option<Timestamp> {
        Timestamp::from_microsecond(self.number(field)?).ok()
    }

    fn stored_at(&self) -> Timestamp {
        self.time("__REALTIME_TIMESTAMP").unwrap_or_default()
    }

    /// A line of a stream has only the later time at which journald read it.
    fn sent_at(&self) -> Timestamp {
        self.time("_SOURCE_REALTIME_TIMESTAMP").unwrap_or_else(|| self.stored_at())
    }

    fn tag(&self) -> String {
        self.text(if self.0["SYSLOG_IDENTIFIER"].is_null() { "_COMM" } else { "SYSLOG_IDENTIFIER" })
    }
}

impl Format {
    /// As journalctl would, with a `?` after a sender that is only likely to be the task's.
    fn show(&self, entry: &Entry, task: &TaskView, certainty: Certainty) -> String {
        let label = match self {
            Self::Json => {
                let mut fields = entry.0.clone();
                let name =
                    if certainty == Certainty::Certain { "BGCTL_TASK_ID" } else { "BGCTL_LIKELY_TASK_ID" };
                fields[name] = task.id.to_string().into();
                return format!("{fields}\n");
            }
            Self::Lines => String::new(),
            Self::Labelled(labels) => labels.of(task),
        };
        let time =
            entry.sent_at().to_zoned_datetime(TimeZone::system()).strftime("%b %d %H:%M:%S").to_string();
        let doubt = if certainty == Certainty::Certain { "" } else { "?" };
        let sender =
            format!("{time} {} {}[{}]{doubt}:", entry.text("_HOSTNAME"), entry.tag(), entry.text("_PID"));
        let message = text::plain(entry.text("MESSAGE").trim_end().as_bytes());
        message.split('\n').map(|line| format!("{label}{} {line}\n", text::one_line(&sender))).collect()
    }
}
