//! Waking an agent whose turn is over, in the best way that each allows.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::{env, fs};

use serde_json::json;

use super::{Event, Hook};
use crate::agents::news::{self, MOST_WAKES, News};
use crate::agents::plugin;
use crate::client::inbox;
use crate::config::paths;
use crate::error::{Context, Error, Result};
use crate::model::Inbox;
use crate::model::conversation::{Agent, Join};
use crate::model::wake::Wake;
use crate::protocol::requests::{Listen, Release};

/// Codex's queue takes a message whether or not anyone will read it. So it gets only this, and the
/// prompt hook of the turn that it starts brings the wakes.
const NUDGE: &str = "[bgctl] A background task has news.";
/// The status with which an `asyncRewake` hook has Claude read its standard error.
const REWAKE: u8 = 2;

impl Hook {
    pub(super) fn wake(&mut self) -> Result<u8> {
        let may_wait = match self.agent {
            Agent::Codex if self.event == Event::Idle => return self.nudge_codex().map(|()| 0),
            Agent::Claude => claude_stays(),
            Agent::Codex | Agent::Gemini => false,
            Agent::Opencode | Agent::Pi => true,
        };
        if self.event == Event::Idle && !may_wait {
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
        match self.agent {
            Agent::Codex if wakes.is_empty() && joined.has_unfinished => self.leave_listener()?,
            _ if wakes.is_empty() => {}
            Agent::Claude => {
                // Claude reads them only with this status, so nothing may change it now. At worst they come again.
                self.watchdog.call_off();
                io::stderr().write_all(news.text.as_bytes())?;
                let _ = news.acknowledge(&mut self.client);
                return Ok(REWAKE);
            }
            Agent::Codex | Agent::Gemini => {
                plugin::write_line(&json!({ "decision": "block", "reason": news.text }))?;
                news.acknowledge(&mut self.client)?;
            }
            Agent::Opencode | Agent::Pi => self.tell_plugin(news)?,
        }
        Ok(0)
    }

    fn listen(&mut self, inbox: Inbox) -> Result<Vec<Wake>> {
        self.watchdog.call_off();
        let listen = Listen { conversation: self.own_inbox(), inbox, most: MOST_WAKES };
        self.client.call(listen)
    }

    /// Codex waits for its hooks, so another process does the listening.
    fn leave_listener(&self) -> Result<()> {
        let mut listener = Command::new(paths::program("bgctl")?);
        listener.args(["agent", "hook", self.agent.name(), &Event::Idle.word()]).process_group(0);
        listener.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let input = listener.spawn().context("cannot start a listener")?.stdin;
        let session = json!({ "session_id": self.input.session_id }).to_string();
        Ok(input.map_or(Ok(()), |mut input| input.write_all(session.as_bytes()))?)
    }

    fn nudge_codex(&mut self) -> Result<()> {
        let wakes = self.listen(self.joining()?.inbox.unwrap_or_else(|| self.own_inbox()))?;
        if wakes.is_empty() {
            return Ok(());
        }
        self.client.call(Release(wakes.iter().map(|wake| wake.id).collect()))?;
        let (thread, message) = (format!("--thread={}", self.input.session_id), format!("--message={NUDGE}"));
        let status = Command::new("codex").args(["queue", &thread, &message]).status();
        match status.context("cannot run codex queue")? {
            status if status.success() => Ok(()),
            status => Err(Error::failed(format!("codex queue ended with {status}"))),
        }
    }

    /// The news came some other way while the nudge was queued.
    pub(super) fn drop_stale_nudge(&self) -> Result<()> {
        let prompt = self.input.prompt.as_ref().map(|prompt| prompt.get().trim_matches('"'));
        if self.agent == Agent::Codex && prompt == Some(NUDGE) {
            plugin::write_line(&json!({ "decision": "block", "reason": "bgctl has already delivered it" }))?;
        }
        Ok(())
    }
}

/// A Claude that ends after one answer waits even for its background hooks.
fn claude_stays() -> bool {
    let Some(line) = inbox::host().and_then(|host| fs::read(format!("/proc/{}/cmdline", host.pid)).ok())
    else {
        return false;
    };
    let words: Vec<_> = line.split(|&byte| byte == 0).map(String::from_utf8_lossy).collect();
    let has = |word: &str| words.iter().any(|given| given == word);
    let takes_more_prompts = has("--input-format=stream-json")
        || words.windows(2).any(|pair| pair == ["--input-format", "stream-json"]);
    let is_headless = env::var("CLAUDE_CODE_ENTRYPOINT").is_ok_and(|entry| entry.starts_with("sdk"));
    takes_more_prompts || !(is_headless || has("-p") || has("--print"))
}
