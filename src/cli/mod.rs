//! The `bgctl` command: one file for each command, or for a few that belong together.

mod agent;
mod attach;
mod channel;
mod clear;
mod control;
mod daemon;
mod doctor;
mod dry_run;
mod events;
mod group;
mod hud;
mod input;
mod lines;
mod list;
mod log;
pub mod output;
mod prompt;
mod remote;
mod rerun;
mod results;
mod run;
mod schedule;
mod selection;
mod send;
mod status;
mod submit;
mod sweep;
pub mod table;
mod top;
mod wait;
mod wakes;
mod watch;

use clap::{Parser, Subcommand};

use crate::error::{Kind, Result};

const EXAMPLES: &str = "Examples:
  id=$(bgctl run -- make test)       start a task, and get its id
  bgctl log -f $id                   follow its output
  bgctl wait $id                     exit as it did
  bgctl run -c 'make && make test'   a line for the shell
  bgctl wakes --wait                 be told, once, when a task ends

A TASK is an id, a name, pid:N, last, or a range such as 59-61.
More: bgctl COMMAND --help, man bgctl";

/// Run commands and prompts in the background, and be told exactly once when they end
#[derive(Parser)]
#[command(name = "bgctl", version, after_help = EXAMPLES, max_term_width = 100)]
pub struct Cli {
    /// Print JSON instead of text
    #[arg(long, global = true, display_order = 900)]
    json: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

// Deferred, so that a command pays only for parsing its own arguments.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Start a command, and print its id
    Run(run::Args),
    /// Give a prompt to a language model or a coding agent, and print the task's id
    Prompt(prompt::Args),
    /// Run a command once for each value, row or line of input, as one task, and print its id
    Sweep(Box<sweep::Args>),
    /// Make a task of a unit, a file or a process that bgctl did not start
    Watch(watch::Args),
    /// Show what runs, what waits and what has lately ended
    #[command(visible_alias = "ls")]
    List(list::Args),
    /// Show all about one task
    Status(status::Args),
    /// Print a task's output
    #[command(alias = "logs")]
    Log(log::Args),
    /// Show a table of a sweep's members, with values from their logs
    Results(results::Args),
    /// Wait for tasks to end or to print a pattern, and exit as they did
    Wait(wait::Args),
    /// End tasks, with every process that they started
    #[command(alias = "kill")]
    Stop(control::StopArgs),
    /// Freeze running tasks, or hold queued ones back
    Pause(control::PauseArgs),
    /// Let paused tasks go on
    Resume(control::PauseArgs),
    /// Change tasks' priority, group, timeout or start time
    Set(control::SetArgs),
    /// Write a line to a task that was started with --stdin or --tty
    Send(send::Args),
    /// Connect this terminal to a task that was started with --tty or --stdin
    Attach(attach::Args),
    /// Run finished tasks again, with their first environment, and print the new ids
    Rerun(rerun::Args),
    /// Drop finished tasks and their logs
    Clear(clear::Args),
    /// Print an inbox's unread wakes, and acknowledge them
    Wakes(wakes::Args),
    /// Acknowledge wakes that were read with --peek
    Ack(wakes::AckArgs),
    /// Print what has happened to tasks
    Events(events::Args),
    /// Print the notifications that were posted to the HUD
    Hud(hud::Args),
    /// List and test notification channels
    Channel(channel::Args),
    /// List and change the groups that tasks queue in
    Group(group::Args),
    /// Run commands and prompts at set times
    Schedule(schedule::Args),
    /// Watch and steer everything on one screen
    Top(top::Args),
    /// Serve the bg_task and bg_status tools over MCP, on standard input and output
    Mcp(agent::McpArgs),
    /// Give a coding agent background tasks that wake it, or take them away
    Agent(agent::Args),
    /// Say what works here, what does not, and how to mend it
    Doctor,
    /// Show or stop the daemon
    Daemon(daemon::Args),
    #[command(hide = true)]
    Remote(remote::Args),
}

pub fn main() -> u8 {
    // A hook must never fail as a usage error would, and must start as fast as can be.
    let outcome = agent::hook().unwrap_or_else(|| Cli::try_parse().map_err(usage).and_then(run));
    outcome.unwrap_or_else(|error| {
        if error.kind != Kind::ClosedPipe {
            output::say(&error.message);
        }
        error.exit_code()
    })
}

/// A bad value gets one line, like any other error. Help and the rest are left to clap.
fn usage(mut error: clap::Error) -> crate::error::Error {
    use clap::error::ContextKind;
    use clap::error::ErrorKind::{InvalidValue, UnknownArgument, ValueValidation};
    // Its tip is to put `--` first, which would make a program or a task's name of a mistyped option.
    if error.kind() == UnknownArgument {
        error.remove(ContextKind::Suggested);
    }
    if !matches!(error.kind(), InvalidValue | ValueValidation) {
        error.exit();
    }
    let text = error.to_string();
    let lines = text
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with("For more information"));
    crate::error::Error::usage(lines.collect::<Vec<_>>().join(" ").trim_start_matches("error: "))
}

/// Returns the exit status.
fn run(Cli { json, command }: Cli) -> Result<u8> {
    let done = |outcome: Result<()>| outcome.map(|()| 0);
    match command.unwrap_or_else(|| Command::List(list::Args::default())) {
        Command::Run(args) => done(run::run(args, json)),
        Command::Prompt(args) => done(prompt::run(args, json)),
        Command::Sweep(args) => done(sweep::run(*args, json)),
        Command::Watch(args) => done(watch::run(args, json)),
        Command::List(args) => done(list::run(args, json)),
        Command::Status(args) => done(status::run(args, json)),
        Command::Log(args) => done(log::run(args, json)),
        Command::Results(args) => done(results::run(args, json)),
        Command::Wait(args) => wait::run(args, json),
        Command::Stop(args) => done(control::stop(args, json)),
        Command::Pause(args) => done(control::pause(args, true)),
        Command::Resume(args) => done(control::pause(args, false)),
        Command::Set(args) => done(control::set(args)),
        Command::Send(args) => done(send::run(args)),
        Command::Attach(args) => attach::run(args),
        Command::Rerun(args) => done(rerun::run(args, json)),
        Command::Clear(args) => done(clear::run(args, json)),
        Command::Wakes(args) => done(wakes::run(args, json)),
        Command::Ack(args) => done(wakes::ack(args)),
        Command::Events(args) => done(events::run(args, json)),
        Command::Hud(args) => done(hud::run(args, json)),
        Command::Channel(args) => done(channel::run(args, json)),
        Command::Group(args) => done(group::run(args, json)),
        Command::Schedule(args) => done(schedule::run(args, json)),
        Command::Top(args) => done(top::run(args)),
        Command::Mcp(args) => done(agent::mcp(args)),
        Command::Agent(args) => done(agent::run(args, json)),
        Command::Doctor => doctor::run(json),
        Command::Daemon(args) => done(daemon::run(args, json)),
        Command::Remote(args) => done(remote::run(args)),
    }
}
