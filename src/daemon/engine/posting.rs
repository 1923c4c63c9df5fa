//! The one path by which people are told. The HUD has a message at once; for any other channel it
//! waits in the outbox.
//!
//! An end may be redirected by the task's sentinels. Most are judged at once, but a long log or a
//! broken settings file leaves a [`Draft`] in the outbox until they can be.

use std::io;
use std::ops::Range;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::transaction::{Effect, Transaction};
use crate::client::fresh_key;
use crate::error::Result;
use crate::model::agent::reasoning;
use crate::model::notice::message::Message;
use crate::model::notice::sentinel::{self, Sentinels};
use crate::model::notice::{Delivery, HUD, NONE};
use crate::model::spec::Kind;
use crate::model::task::Task;
use crate::model::{label, text};
use crate::protocol::lines::Lines;
use crate::protocol::log::LogReader;
use crate::store::outbox::{Lane, Origin};

/// The most of a log that is searched for sentinels inside a transaction.
const SHORT_LOG: u64 = 64 << 10;
const NOT_NAMED: &str = "a sentinel may pick only a channel that the prompt or context names, as in \
    post_to=CHANNEL, or any with --sentinels";

#[derive(Serialize, Deserialize)]
pub struct Draft {
    message: Message,
    /// Unless a sentinel picks another.
    channels: Vec<String>,
    pub found: Sentinels,
    may_pick: bool,
    /// Reasoning that has no opening tag and is cut off before its closing one reads as an answer.
    #[serde(default)]
    is_cut_off: bool,
    /// The part of the log that is still to be searched.
    pub unread: Option<Range<u64>>,
}

impl Transaction {
    pub(super) fn post(&mut self, task: &Task, message: &Message) -> Result<()> {
        self.send(&task.options.post.to, message, self.store.origin(task.id)?)
    }

    /// A message of the caller's own, to a task's channels.
    pub fn post_notice(&mut self, task: &Task, title: &str, body: &str) -> Result<()> {
        self.post(task, &Message::new(task, "notice", title, body, Timestamp::now()))
    }

    pub(super) fn post_end(&mut self, task: &Task, message: Message) -> Result<()> {
        if !sentinel::are_read(task) {
            return self.post(task, &message);
        }
        let (found, unread) = first_search(task);
        let may_pick = sentinel::may_pick(task, found.post_to.as_deref().unwrap_or_default());
        let is_cut_off = task.life.report.as_ref().is_some_and(|report| report.is_cut_off);
        let draft =
            Draft { message, channels: task.options.post.to.clone(), found, may_pick, is_cut_off, unread };
        let origin = self.store.origin(task.id)?;
        if self.can_judge(&draft) {
            return self.judge(&draft, origin);
        }
        let row = self.store.add_pending(None, origin, &fresh_key(), &draft)?;
        self.effects.push(Effect::Judge(row));
        Ok(())
    }

    pub fn can_judge(&self, draft: &Draft) -> bool {
        let is_known = |name: &String| self.settings.last_good().channels.resolve(name).is_ok();
        draft.unread.is_none()
            && (self.settings.current().is_ok()
                || !draft.may_pick
                || draft.found.post_to.iter().all(is_known))
    }

    /// Sends the draft's message as its sentinels ask.
    pub fn judge(&mut self, draft: &Draft, origin: Origin) -> Result<()> {
        let (mut message, mut channels) = (draft.message.clone(), draft.channels.clone());
        match draft.found.entry_type.as_deref().map(label) {
            Some(Ok(entry_type)) => message.entry_type = entry_type,
            Some(Err(fault)) => {
                self.note(origin.task, format!("warning: its hud_entry_type sentinel was ignored: {fault}"))
            }
            None => {}
        }
        if let Some(name) = &draft.found.post_to {
            let picked = match self.settings.last_good().channels.resolve(name) {
                Ok(NONE) if draft.is_cut_off => {
                    Err("an answer that was cut off cannot silence its task".into())
                }
                Ok(known) if draft.may_pick => Ok(known.to_owned()),
                Ok(_) => Err(NOT_NAMED.into()),
                Err(unknown) => Err(unknown.message),
            };
            let (channel, state, error) = match picked {
                Ok(channel) => {
                    channels = vec![channel.clone()];
                    (channel, "picked", None)
                }
                Err(why) => {
                    let channel = text::first_chars(name, 80).into_owned();
                    self.note(
                        origin.task,
                        format!("warning: its sentinel for '{channel}' was ignored: {why}"),
                    );
                    (channel, "ignored", Some(why))
                }
            };
            let receipt = Delivery { channel, recipient: None, state: state.into(), error };
            self.store.add_receipt(origin.task, &fresh_key(), &receipt)?;
        }
        self.send(&channels, &message, origin)
    }

    pub fn add_to_lane(&mut self, lane: Lane, origin: Origin, key: &str, message: &Message) -> Result<()> {
        self.store.add_pending(Some(&lane), origin, key, message)?;
        self.effects.push(Effect::Send(lane));
        Ok(())
    }

    pub fn move_lane(&mut self, from: &Lane, to: Lane) -> Result<()> {
        self.store.move_pending(from, &to)?;
        self.effects.push(Effect::Send(to));
        Ok(())
    }

    fn send(&mut self, channels: &[String], message: &Message, origin: Origin) -> Result<()> {
        for channel in channels.iter().filter(|channel| *channel != NONE) {
            if channel == HUD {
                self.store.add_hud_entry(message)?;
                // Settings that cannot be read may forward it.
                if self.settings.current().is_ok_and(|settings| settings.channels.get(HUD).is_none()) {
                    continue;
                }
            }
            self.add_to_lane(
                Lane { channel: channel.clone(), recipient: None },
                origin,
                &fresh_key(),
                message,
            )?;
        }
        Ok(())
    }
}

/// What can be found at once, and what is left for the notifier: a long log, or one that fails to be read.
fn first_search(task: &Task) -> (Sentinels, Option<Range<u64>>) {
    let mut found = Sentinels::default();
    if task.job.kind() == Kind::Prompt {
        let result = task.life.report.as_ref().and_then(|report| report.answer.result.as_deref());
        found.read(reasoning::after_all(result.unwrap_or_default()).as_bytes());
        return (found, None);
    } else if !task.life.resumes() {
        return (found, None);
    }
    let start = task.attempt_start();
    let search_if_short = || match LogReader::of(task)? {
        Some(log) if log.end()? > start + SHORT_LOG => Ok(None),
        Some(log) => search(&log, start..u64::MAX).map(Some),
        None => Ok(Some(Sentinels::default())),
    };
    match search_if_short() {
        Ok(Some(found)) => (found, None),
        Ok(None) | Err(_) => (found, Some(start..u64::MAX)),
    }
}

pub fn search(log: &LogReader, output: Range<u64>) -> io::Result<Sentinels> {
    let (mut found, mut lines, end) =
        (Sentinels::default(), Lines::from(output.start), output.end.min(log.end()?));
    while let Some(text) = lines.next(log, end)? {
        found.read(text);
    }
    found.read(lines.unfinished());
    Ok(found)
}
