//! `bgctl daemon`.

use super::output;
use crate::client::Client;
use crate::error::Result;
use crate::model::name_of;
use crate::protocol::requests::{Anchor, DaemonStatus, GetDaemonStatus, StopDaemon};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the daemon's pid, version and backend, starting it if need be
    Status,
    /// Stop the daemon; tasks run on, and the next command starts it again
    Stop,
    /// Stay in this login until no work remains, which keeps the user manager alive
    #[command(hide = true)]
    Anchor,
}

pub fn run(args: Args, json: bool) -> Result<()> {
    let mut client = Client::from_env()?;
    match args.action.unwrap_or(Action::Status) {
        Action::Status => {
            let status = client.call(GetDaemonStatus)?;
            let DaemonStatus { pid, version, backend, state } = &status;
            let line =
                format!("bgctld {version}, pid {pid}, {} backend, state in {state}\n", name_of(backend));
            if json { output::print_json(&status) } else { output::print(&line) }
        }
        Action::Stop => {
            if client.connect_if_running()? {
                if let queued @ 1.. = client.call(StopDaemon)? {
                    output::say(&format!(
                        "queued tasks ({queued}) will wait until the next command starts the daemon"
                    ));
                }
                client.wait_for_hang_up();
            } else {
                output::say("the daemon is not running");
            }
            Ok(())
        }
        Action::Anchor => {
            crate::sys::signals::forget_inheritance();
            let _ = rustix::process::setsid();
            std::env::set_current_dir("/")?;
            rustix::stdio::dup2_stdout(std::fs::File::create("/dev/null")?).map_err(std::io::Error::from)?;
            client.call(Anchor)
        }
    }
}
