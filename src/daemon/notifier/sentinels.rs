//! Posting an end as the task's sentinels ask. Most are judged at once; a long log or a broken
//! settings file leaves a draft in the outbox until they can be.

use std::io;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use crate::client::fresh_key;
use crate::daemon::{Core, Daemon, Topic, journal};
use crate::error::{Error, Result};
use crate::model::notice::Delivery;
use crate::model::notice::message::Message;
use crate::model::notice::sentinel::{self, Sentinels};
use crate::model::spec::Kind;
use crate::model::task::Task;
use crate::model::{label, text};
use crate::protocol::lines::Lines;
use crate::protocol::log::LogReader;
use crate::store::outbox::{Origin, Pending};

/// The most of a log that the daemon's own thread reads.
const SHORT_LOG: u64 = 64 << 10;

static READERS: Semaphore = Semaphore::const_new(2);

#[derive(Serialize, Deserialize)]
struct Draft {
    message: Message,
    /// Unless a sentinel picks another.
    channels: Vec<String>,
    found: Sentinels,
    may_pick: bool,
    /// The part of the log that is still to be searched.
    unread: Option<Range<u64>>,
}

pub fn post(core: &mut Core, task: &Task, message: Message) -> Result<()> {
    let (mut found, mut unread) = (Sentinels::default(), None);
    if task.job.kind() == Kind::Prompt {
        let result = task.life.report.as_ref().and_then(|report| report.answer.result.as_deref());
        found.read(result.unwrap_or_default().as_bytes());
    } else if let Some(run) = task.life.runs.iter().find(|run| run.attempt == task.life.attempt) {
        match run.log_start..core.log_end(task) {
            output if output.end > output.start + SHORT_LOG => unread = Some(output),
            output => found = search(core.open_log(task), output),
        }
    }
    let may_pick = sentinel::may_pick(task, found.post_to.as_deref().unwrap_or_default());
    let draft = Draft { message, channels: task.options.post.to.clone(), found, may_pick, unread };
    let origin = core.store.origin(task.id)?;
    if draft.can_be_judged(core) {
        return draft.send(core, origin);
    }
    let key = fresh_key();
    let id = core.store.add_pending(None, origin, &key, &draft)?;
    take_up(core, Pending { id, origin, key, content: draft })
}

pub fn resume(core: &mut Core) -> Result<()> {
    core.store.drafts()?.into_iter().try_for_each(|row| take_up(core, row))
}

fn take_up(core: &mut Core, row: Pending<Draft>) -> Result<()> {
    // Opened now, so that clearing the task loses nothing.
    let task = core.store.task(row.origin.task)?.filter(|_| row.content.unread.is_some());
    let log = task.and_then(|task| core.open_log(&task));
    core.notifier.drafts += 1;
    core.spawn(|daemon| finish(daemon, row, log));
    Ok(())
}

async fn finish(daemon: Daemon, row: Pending<Draft>, log: Option<LogReader>) -> Result<()> {
    let mut draft = row.content;
    if let Some(output) = draft.unread.take() {
        let _turn = READERS.acquire().await;
        draft.found = tokio::task::spawn_blocking(|| search(log, output)).await.map_err(Error::failed)?;
        daemon.with(|core| core.store.rewrite_pending(row.id, &draft))?;
    }
    daemon.until(Topic::Settings, |core| Ok(draft.can_be_judged(core).then_some(()))).await?;
    daemon.with(|core| {
        core.notifier.drafts -= 1;
        core.touch(&Topic::Anything);
        draft.send(core, row.origin)?;
        core.store.remove_pending(row.id)
    })
}

/// What cannot be read has none.
fn search(log: Option<LogReader>, output: Range<u64>) -> Sentinels {
    let (mut found, mut lines) = (Sentinels::default(), Lines::from(output.start));
    let _ = log.map(|log| -> io::Result<()> {
        while let Some(text) = lines.next(&log, output.end)? {
            found.read(text);
        }
        found.read(lines.unfinished());
        Ok(())
    });
    found
}

impl Draft {
    fn can_be_judged(&self, core: &Core) -> bool {
        let is_known = |name: &String| core.settings.last_good().channels.resolve(name).is_ok();
        self.unread.is_none()
            && (core.settings.current().is_ok() || !self.may_pick || self.found.post_to.iter().all(is_known))
    }

    fn send(mut self, core: &mut Core, origin: Origin) -> Result<()> {
        match self.found.entry_type.as_deref().map(label) {
            Some(Ok(entry_type)) => self.message.entry_type = entry_type,
            Some(Err(fault)) => journal::note(
                origin.task,
                format!("warning: its hud_entry_type sentinel was ignored: {fault}"),
            ),
            None => {}
        }
        if let Some(name) = &self.found.post_to {
            let mut channel = text::first_chars(name, 80).into_owned();
            let error = match core.settings.last_good().channels.resolve(name) {
                Ok(known) if self.may_pick => {
                    (channel, self.channels) = (known.into(), vec![known.into()]);
                    None
                }
                Ok(_) => Some("a sentinel may pick only a channel that the prompt or context names, or any with --sentinels".into()),
                Err(unknown) => Some(unknown.message),
            };
            if let Some(why) = &error {
                journal::note(
                    origin.task,
                    format!("warning: its sentinel for '{channel}' was ignored: {why}"),
                );
            }
            let state = if error.is_some() { "ignored" } else { "picked" }.into();
            core.store.add_receipt(
                origin.task,
                &fresh_key(),
                &Delivery { channel, recipient: None, state, error },
            )?;
        }
        super::send(core, &self.channels, &self.message, Some(origin))
    }
}
