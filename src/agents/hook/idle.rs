//! Waking an agent whose turn is over, in the best way that each allows.

use std::fs;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use serde_json::json;

use super::Hook;
use crate::agents::news::{self, MOST_WAKES, News};
use crate::agents::plugin;
use crate::client::inbox;
use crate::config::paths;
use crate::error::{Context, Error, Result};
use crate::model::Inbox;
use crate::model::agent::profile::{HookEvent, Waking};
use crate::model::conversation::Join;
use crate::model::wake::Wake;
use crate::protocol::requests::{Listen, Release};

/// An agent's queue takes a message whether or not anyone will read it. So it gets only this, and the
/// prompt hook of the turn that it starts brings the wakes.
const NUDGE: &str = "[bgctl] A background task has news.";
/// The status with which an `asyncRewake` hook has its agent read its standard error.
const REWAKE: u8 = 2;

impl Hook {
    pub(super) fn wake(&mut self) -> Result<u8> {
        let waking = self.agent.waking();
        let may_wait = match waking {
            Some(&Waking::Queue { arguments }) if self.event == HookEvent::Idle => {
                self.nudge(&arguments(&self.input.session_id, NUDGE))?;
                return Ok(0);
            }
            Some(&Waking::Rewake { stays }) => host_command_line()
                .is_some_and(|line| stays(&line.split('\0').collect::<Vec<_>>(), inbox::variable)),
            Some(Waking::Queue { .. } | Waking::Never) => false,
            None => true,
        };
        if self.event == HookEvent::Idle && !may_wait {
            return Ok(0);
        }
        let join = Join { most_wakes: MOST_WAKES, ..self.joining()? };
        let joined = news::join(&mut self.client, join)?;
        let mut wakes = joined.wakes;
        if wakes.is_empty() && joined.has_unfinished && may_wait {
            wakes = self.listen(joined.inbox)?;
        }
        let mut news = News::default();
        news.add_wakes(&mut self.client, &wakes)?;
        match waking {
            Some(Waking::Queue { .. }) if wakes.is_empty() && joined.has_unfinished => {
                self.leave_listener()?
            }
            _ if wakes.is_empty() => {}
            Some(Waking::Rewake { .. }) => {
                // It reads them only with this status, so nothing may change it now. At worst they come again.
                self.watchdog.call_off();
                io::stderr().write_all(news.text.as_bytes())?;
                let _ = news.acknowledge(&mut self.client);
                return Ok(REWAKE);
            }
            Some(Waking::Queue { .. } | Waking::Never) => {
                plugin::write_line(&json!({ "decision": "block", "reason": news.text }))?;
                news.acknowledge(&mut self.client)?;
            }
            None => self.tell_plugin(news)?,
        }
        Ok(0)
    }

    fn listen(&mut self, inbox: Inbox) -> Result<Vec<Wake>> {
        self.watchdog.call_off();
        let listen = Listen { conversation: self.own_inbox(), inbox, most: MOST_WAKES };
        self.client.call(listen)
    }

    /// The agent waits for its hooks, so another process does the listening.
    fn leave_listener(&self) -> Result<()> {
        let mut listener = Command::new(paths::program("bgctl")?);
        listener.args(["agent", "hook", self.agent.name, &HookEvent::Idle.word()]).process_group(0);
        listener.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let input = listener.spawn().context("cannot start a listener")?.stdin;
        let session = json!({ "session_id": self.input.session_id }).to_string();
        Ok(input.map_or(Ok(()), |mut input| input.write_all(session.as_bytes()))?)
    }

    fn nudge(&mut self, arguments: &[String]) -> Result<()> {
        let wakes = self.listen(self.joining()?.inbox.unwrap_or_else(|| self.own_inbox()))?;
        if wakes.is_empty() {
            return Ok(());
        }
        self.client.call(Release(wakes.iter().map(|wake| wake.id).collect()))?;
        let command = format!("{} {}", self.agent, arguments[0]);
        match Command::new(self.agent.name)
            .args(arguments)
            .status()
            .context(format_args!("cannot run {command}"))?
        {
            status if status.success() => Ok(()),
            status => Err(Error::failed(format!("{command} ended with {status}"))),
        }
    }

    /// The news came some other way while the nudge was queued.
    pub(super) fn drop_stale_nudge(&self) -> Result<()> {
        let prompt = self.input.prompt.as_ref().map(|prompt| prompt.get().trim_matches('"'));
        if matches!(self.agent.waking(), Some(Waking::Queue { .. })) && prompt == Some(NUDGE) {
            plugin::write_line(&json!({ "decision": "block", "reason": "bgctl has already delivered it" }))?;
        }
        Ok(())
    }
}

/// Its words end in NUL.
fn host_command_line() -> Option<String> {
    let line = fs::read(format!("/proc/{}/cmdline", inbox::host()?.pid)).ok()?;
    Some(String::from_utf8_lossy(&line).into_owned())
}
