//! `bgctld`. It has one thread, on which each part is an async task. The [`engine`] owns the state; the
//! others own theirs, send it inputs, and hear of what it has committed. [`serve`] joins them.

mod admission;
mod api;
mod clearing;
mod connection;
mod descriptors;
mod engine;
mod folder;
mod follower;
mod gauges;
mod inboxes;
mod inheritance;
mod instance;
mod journal;
mod journal_copy;
mod launch;
mod links;
mod logout;
mod logs;
mod lookup;
mod notifier;
mod schedules;
mod serve;
mod sweeps;
mod trigger;
mod trouble;

use std::ffi::OsString;
use std::process::ExitCode;

use crate::config::paths::Paths;
use crate::error::{Error, Result};
use crate::sys::signals;

pub fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    run(&arguments).unwrap_or_else(|error| {
        eprintln!("{error}");
        error.exit_code().into()
    })
}

fn run(arguments: &[OsString]) -> Result<ExitCode> {
    let verb = arguments.first().and_then(|verb| verb.to_str());
    match (verb, arguments.get(1..).unwrap_or_default()) {
        (Some("drive"), []) => return crate::drivers::main(),
        (Some("relay"), []) => detached(crate::drivers::ssh::relay::serve()),
        (Some("serve"), []) => detached(serve::serve()),
        (Some("launch"), []) => detached(launch::relaunch()),
        (Some("launch"), [state, config, home]) => {
            detached(launch::launch(Paths { state: state.into(), config: config.into(), home: home.into() }))
        }
        (Some("boot"), [state]) => detached(trigger::boot(state.as_ref())),
        (Some("tick"), [state, name]) => detached(trigger::tick(state.as_ref(), name)),
        (Some("--version"), []) => {
            println!("bgctld {}", crate::VERSION);
            Ok(())
        }
        _ => Err(Error::usage("bgctld is started by bgctl; see bgctl(1)")),
    }
    .map(|()| ExitCode::SUCCESS)
}

/// Runs free of the terminal, the descriptors, the signals and the umask of whoever started it.
fn detached(work: impl Future<Output = Result<()>>) -> Result<()> {
    signals::forget_inheritance();
    let _ = rustix::process::setsid();
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o077));
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build_local(Default::default())?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}
