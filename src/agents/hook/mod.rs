//! `bgctl agent hook AGENT EVENT`, which an agent runs at each step of a conversation.
//!
//! A hook that fails says nothing to its agent and exits with 0; `doctor` shows the failure.

mod divert;
pub mod failures;
mod idle;

use std::io::{self, Read};
use std::path::PathBuf;

use clap::ValueEnum;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::news::{self, MOST_WAKES, News};
use super::plugin;
use crate::client::{Client, inbox};
use crate::config::paths::Paths;
use crate::error::{Context, Result};
use crate::model::Inbox;
use crate::model::agent::profile::HookEvent;
use crate::model::agent::{self, AGENTS, Agent};
use crate::model::conversation::{Join, session_inbox};
use crate::protocol::log;
use crate::protocol::requests::EndConversation;
use failures::Watchdog;

/// What the agent says on standard input.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    session_id: String,
    cwd: PathBuf,
    /// Only in a subagent.
    agent_id: Option<String>,
    /// Raw, as is `tool_input`: JavaScript's strings need not be Unicode.
    prompt: Option<Box<RawValue>>,
    tool_name: String,
    tool_input: Option<Box<RawValue>>,
    /// From a plugin: the agent's shell has neither prompts nor a sandbox.
    is_plain_shell: bool,
}

struct Hook {
    agent: Agent,
    event: HookEvent,
    input: Input,
    client: Client,
    watchdog: Watchdog,
}

/// Returns the exit status. Words that a later version has installed are passed over.
pub fn run(agent: &str, event: &str) -> u8 {
    let (Some(agent), Ok(event), Ok(paths)) =
        (agent::named(agent), HookEvent::from_str(event, false), Paths::from_env())
    else {
        return 0;
    };
    let record = failures::Record::of(&paths, agent, event);
    record.keep_any_panic();
    let watchdog = Watchdog::start(record.clone());
    let outcome = read_input(agent).and_then(|input| {
        Hook { agent, event, input, client: Client::new(paths, Inbox::default()), watchdog }.run()
    });
    record.keep(outcome.as_ref().err());
    outcome.unwrap_or(0)
}

fn read_input(agent: Agent) -> Result<Input> {
    let mut bytes = Vec::new();
    if agent.is_plugin() {
        bytes = plugin::read_line()?;
    } else {
        io::stdin().read_to_end(&mut bytes)?;
    }
    // serde's own message could quote the conversation.
    let input = serde_json::from_slice::<Input>(&bytes).ok().filter(|input| !input.session_id.is_empty());
    input.ok_or("it is not JSON with a session_id").context("cannot read what the agent sent")
}

impl Hook {
    fn run(mut self) -> Result<u8> {
        let has_state = || self.client.paths.state.join(log::FOLDER).exists();
        match self.event {
            HookEvent::BeforeTool => self.before_tool().map(|()| 0),
            // Whoever has never made a task gets neither a daemon nor a state folder.
            _ if !has_state() => Ok(0),
            HookEvent::End => {
                let request = EndConversation(self.own_inbox());
                self.client.call(request).map(|()| 0)
            }
            HookEvent::Start | HookEvent::Prompt | HookEvent::AfterTool => self.add_context().map(|()| 0),
            HookEvent::Stop | HookEvent::Idle => self.wake(),
        }
    }

    fn add_context(&mut self) -> Result<()> {
        let is_start = self.event == HookEvent::Start;
        // A session may be closed before its first prompt, and a subagent passes nothing on.
        let takes_wakes = (!is_start || self.agent.is_plugin()) && self.input.agent_id.is_none();
        let join = Join {
            wants_briefing: is_start,
            // A shell that is told no session has had to guess, too.
            claims_guesses: self.calls_our_tool()
                || self.calls_shell() && self.agent.variables.session.is_empty(),
            most_wakes: if takes_wakes { MOST_WAKES } else { 0 },
            ..self.joining()?
        };
        let joined = news::join(&mut self.client, join)?;
        let mut news = News::default();
        news.add_briefing(&joined);
        news.add_wakes(&mut self.client, &joined.wakes)?;
        if news.text.is_empty() {
            return self.drop_stale_nudge();
        } else if self.agent.is_plugin() {
            return self.tell_plugin(news);
        }
        self.answer(json!({ "additionalContext": news.text }))?;
        news.acknowledge(&mut self.client)
    }

    fn answer(&self, mut answer: Value) -> Result<()> {
        let setting = self.agent.hooks().iter().find(|setting| setting.event == self.event);
        answer["hookEventName"] = setting.map(|setting| setting.name).into();
        plugin::write_line(&json!({ "hookSpecificOutput": answer }))
    }

    fn tell_plugin(&mut self, news: News) -> Result<()> {
        self.watchdog.call_off();
        plugin::write_line(&json!({ "text": news.text }))?;
        if !news.wakes.is_empty() && plugin::is_confirmed()? {
            news.acknowledge(&mut self.client)?;
        }
        Ok(())
    }

    fn own_inbox(&self) -> Inbox {
        session_inbox(self.agent.name, &self.input.session_id)
    }

    fn joining(&self) -> Result<Join> {
        let project = self.agent.variables.project.and_then(std::env::var_os);
        let folder = project.map_or_else(|| self.input.cwd.clone(), PathBuf::from);
        news::joining(self.agent.name, self.own_inbox(), inbox::host(), &folder)
    }

    fn calls_our_tool(&self) -> bool {
        super::tools::TOOLS.iter().any(|tool| self.input.tool_name.ends_with(tool.name))
    }

    /// Agents take over each other's names for it.
    fn calls_shell(&self) -> bool {
        AGENTS.iter().any(|agent| agent.shell_tool == self.input.tool_name)
    }
}
