//! Keeping monitor loops out of an agent's foreground shell.
//!
//! A line that was rewritten to `bgctl run` would be judged by the permission rules for `bgctl`, and
//! run outside the sandbox. So it is rewritten only where there is neither, and refused elsewhere.

use serde_json::{Map, Value, json};

use super::Hook;
use crate::agents::monitor::{self, Monitor};
use crate::agents::plugin::write_line;
use crate::agents::tools::ASIDE;
use crate::config::{Settings, paths};
use crate::error::{Context, Result};
use crate::model::agent::AGENTS;
use crate::model::agent::profile::{Integration, Subagents};

/// A longer line is not repeated to the model that has just written it.
const LONGEST_REPEATED: usize = 2000;

impl Hook {
    pub(super) fn before_tool(&self) -> Result<()> {
        let raw = self.input.tool_input.as_ref().map_or("", |raw| raw.get());
        let Ok(mut arguments) = serde_json::from_str::<Map<String, Value>>(raw) else { return Ok(()) };
        if matches!(self.agent.subagents, Subagents::InHook)
            && self.input.agent_id.is_some()
            && self.calls_our_tool()
        {
            arguments.insert(ASIDE.into(), true.into());
            return self.answer(json!({ "updatedInput": arguments }));
        }
        let is_background = AGENTS
            .iter()
            .filter_map(|agent| agent.background_flag)
            .any(|flag| arguments.get(flag) == Some(&true.into()));
        let line =
            arguments.get("command").and_then(Value::as_str).filter(|_| self.calls_shell() && !is_background);
        let Some((line, monitor)) = line.and_then(|line| Some((line, monitor::find(line)?))) else {
            return Ok(());
        };
        // With broken settings no task could be made in its place.
        if !Settings::load(&self.client.paths.config).is_ok_and(|settings| settings.agents.divert) {
            return Ok(());
        }
        write_line(&match self.agent.integration {
            Integration::Plugin if self.input.is_plain_shell => json!({ "command": as_task(line, monitor)? }),
            Integration::Plugin => json!({ "text": refusal(line, monitor) }),
            Integration::Hooks { denial, .. } => denial(refusal(line, monitor)),
        })
    }
}

fn refusal(line: &str, monitor: Monitor) -> String {
    let command = if line.len() > LONGEST_REPEATED { "(the same command)" } else { line };
    let mut call = json!({ "action": "spawn", "command": command });
    if monitor == Monitor::Endless {
        call["notifyOnOutput"] = true.into();
    }
    format!(
        "[bgctl] Not run: this command would keep your turn waiting. Run it as a background task, \
         which tells you when there is news. Call bg_task with {call}"
    )
}

fn as_task(line: &str, monitor: Monitor) -> Result<String> {
    let program = paths::program("bgctl")?;
    let program = program.to_string_lossy();
    let words = [&*program, "run", "-c", line]
        .into_iter()
        .chain((monitor == Monitor::Endless).then_some("--notify-output"));
    let run = shlex::try_join(words).context("cannot quote the command")?;
    Ok(format!(
        "task=$({run}) && echo \"[bgctl] This command would keep your turn waiting, so it runs as background task \
         $task. You will be told when there is news; do not poll. Stop it with bg_task when it has served.\""
    ))
}
