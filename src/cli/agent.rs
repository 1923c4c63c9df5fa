//! `bgctl agent` and `bgctl mcp`.

use super::output;
use super::table::{Cell, Table};
use crate::agents::install::{self, Effect, Goal};
use crate::agents::{self, plugin};
use crate::config::paths::Paths;
use crate::error::Result;
use crate::model::agent::Agent;
use crate::model::name_of;

pub use install::checks;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  bgctl agent install claude
  bgctl agent remove codex")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Add the bg_task and bg_status tools, and what wakes the agent, to its user settings
    #[command(after_help = "Example:\n  bgctl agent install pi")]
    Install { agent: Agent },
    /// Take them out again; tasks and their wakes stay
    #[command(alias = "uninstall", after_help = "Example:\n  bgctl agent remove pi")]
    Remove { agent: Agent },
    #[command(hide = true)]
    Tools,
    #[command(hide = true)]
    Call { agent: Agent },
}

#[derive(clap::Args)]
#[command(after_help = "Example, in an MCP client's settings:
  {\"mcpServers\": {\"bgctl\": {\"command\": \"bgctl\", \"args\": [\"mcp\"]}}}")]
pub struct McpArgs {
    /// The agent that this serves, so that its hooks find the same inbox
    #[arg(long)]
    agent: Option<Agent>,
}

pub fn run(Args { command }: Args, json: bool) -> Result<()> {
    match command {
        Command::Install { agent } => change(agent, Goal::Install, json),
        Command::Remove { agent } => change(agent, Goal::Remove, json),
        Command::Tools => plugin::describe_tools(),
        Command::Call { agent } => plugin::call(agent),
    }
}

pub fn mcp(McpArgs { agent }: McpArgs) -> Result<()> {
    agents::mcp::serve(agent)
}

/// Runs a hook, if that is what the arguments ask for. It comes before clap.
pub fn hook() -> Option<Result<u8>> {
    let mut words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    let mut next = || words.next().unwrap_or_default();
    (next() == "agent" && next() == "hook").then(|| Ok(agents::hook::run(&next(), &next())))
}

fn change(agent: Agent, goal: Goal, json: bool) -> Result<()> {
    let changes = install::apply(agent, goal, &Paths::from_env()?)?;
    if json {
        return output::print_json(&changes);
    }
    let has_changed = changes.iter().any(|change| change.effect != Effect::Unchanged);
    if goal == Goal::Remove && !has_changed {
        return output::print(&format!("Nothing to remove: {agent} does not have bgctl.\n"));
    }
    let mut table = Table::default();
    for change in &changes {
        table.add([
            Cell::new(name_of(&change.effect)),
            Cell::new(change.path.display()),
            Cell::new(change.holds),
        ]);
    }
    table.print_uncut()?;
    if goal == Goal::Install && has_changed {
        output::print(&format!("{}\n", agent.advice))?;
    }
    Ok(())
}
