//! Copying a unit's journal to the task's log, through `journalctl`.

use std::collections::HashMap;
use std::io::{self, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};

/// journald offers users no way to wait for what it has yet to store, so a quiet spell has to do.
const QUIET: Duration = Duration::from_millis(200);
/// A unit that has been started again never falls quiet.
const MOST_LAST_LOOKS: usize = 25;
const FIELDS: &str = "--output-fields=MESSAGE,_STREAM_ID,_SYSTEMD_CGROUP,_SYSTEMD_USER_UNIT,USER_UNIT";

/// Without `--user`, which shows nothing where the journal is volatile.
pub fn journalctl(system: bool) -> Command {
    let mut command = Command::new("journalctl");
    command.args(["--no-pager", "--quiet"]).args(system.then_some("--system")).stdin(Stdio::null());
    command
}

pub struct Journal {
    unit: String,
    system: bool,
    /// What the unit's output is tagged with.
    identifier: Option<String>,
    since: Timestamp,
    /// Of the last entry read.
    cursor: Option<String>,
    /// Whether each output stream is this unit's, where a line of it has told.
    streams: HashMap<String, bool>,
    is_unreadable: bool,
}

impl Journal {
    pub fn new(unit: &str, system: bool, identifier: Option<String>, since: Timestamp) -> Self {
        let (unit, streams) = (unit.to_owned(), HashMap::new());
        Self { unit, system, identifier, since, cursor: None, streams, is_unreadable: false }
    }

    /// Returns only if the journal cannot be read. It may be dropped at any time.
    pub async fn follow(&mut self) {
        if let Err(error) = self.copy(true).await {
            self.is_unreadable = true;
            eprintln!("bgctl: cannot read the journal of {}: {error}", self.unit);
        }
    }

    /// Copies the last lines of a unit that has ended.
    pub async fn finish(&mut self) {
        for _ in 0..MOST_LAST_LOOKS {
            let before = self.cursor.clone();
            tokio::time::sleep(QUIET).await;
            if self.is_unreadable || self.copy(false).await.is_err() || self.cursor == before {
                return;
            }
        }
    }

    async fn copy(&mut self, follow: bool) -> io::Result<()> {
        let mut command = tokio::process::Command::from(journalctl(self.system));
        command.args(["--output=json", "--all", "--no-tail", FIELDS]).args(follow.then_some("--follow"));
        // Not --after-cursor, which skips an entry in older versions.
        command.arg(match &self.cursor {
            Some(cursor) => format!("--cursor={cursor}"),
            None => format!("--since=@{}.{:06}", self.since.as_second(), self.since.subsec_microsecond()),
        });
        let mut child = command.args(self.matches()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let mut lines = BufReader::new(child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?).lines();
        while let Some(line) = lines.next_line().await? {
            let entry: Value = serde_json::from_str(&line)?;
            let cursor = entry["__CURSOR"].as_str().map(String::from);
            if std::mem::replace(&mut self.cursor, cursor) != self.cursor && self.is_own(&entry) {
                io::stdout().write_all(&[&message(&entry["MESSAGE"])[..], b"\n"].concat())?;
            }
        }
        match child.wait().await? {
            status if status.success() => Ok(()),
            status => Err(io::Error::other(format!("journalctl ended with {status}"))),
        }
    }

    fn matches(&self) -> Vec<String> {
        if self.system {
            return vec![format!("--unit={}", self.unit)];
        }
        let user = format!("_UID={}", rustix::process::geteuid().as_raw());
        let fields = [("_SYSTEMD_USER_UNIT", Some(&self.unit)), ("USER_UNIT", Some(&self.unit))];
        let fields = fields.into_iter().chain([("SYSLOG_IDENTIFIER", self.identifier.as_ref())]);
        let alternatives =
            fields.filter_map(|(field, value)| Some(vec![format!("{field}={}", value?), user.clone()]));
        alternatives.collect::<Vec<_>>().join(&"+".to_owned())
    }

    /// journald cannot tell the user unit of a process that has ended by the time its line is read.
    /// Such a line has the unit's tag, and is taken unless its stream is known to be another's.
    fn is_own(&mut self, entry: &Value) -> bool {
        let is_named = ["_SYSTEMD_USER_UNIT", "USER_UNIT"].iter().any(|field| entry[field] == *self.unit);
        match entry["_STREAM_ID"].as_str() {
            _ if self.system => true,
            None => is_named,
            Some(stream) if entry["_SYSTEMD_CGROUP"].is_null() => self.streams.get(stream) != Some(&false),
            Some(stream) => {
                *self.streams.entry(stream.to_owned()).or_default() |= is_named;
                is_named
            }
        }
    }
}

/// A field is text, bytes as numbers, or several of those.
fn message(field: &Value) -> Vec<u8> {
    match field {
        Value::String(text) => text.clone().into_bytes(),
        Value::Number(byte) => byte.as_u64().map(|byte| byte as u8).into_iter().collect(),
        Value::Array(parts) => parts.iter().flat_map(message).collect(),
        Value::Null | Value::Bool(_) | Value::Object(_) => Vec::new(),
    }
}
