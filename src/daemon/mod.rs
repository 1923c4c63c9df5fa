//! `bgctld`: the one writer of the database, and the loop that joins the parts.
//!
//! It has one thread. Each part is an async task that borrows the [`Core`] between its awaits; see
//! [`handle`]. Nothing is said or done outside before the change behind it has been committed.

mod assignment;
mod clear;
mod connection;
mod control;
mod conversations;
mod core;
mod doctor;
mod early_ends;
mod flood;
mod follower;
mod handle;
mod inheritance;
mod instance;
mod journal;
mod journal_copy;
mod keepers;
pub mod launch;
mod logout;
mod lookup;
mod notifier;
mod queueing;
mod recovery;
mod rerun;
mod schedules;
mod serve;
mod settings;
mod sightings;
mod submit;
mod waiting;
mod wakes;

use std::ffi::OsString;
use std::process::ExitCode;

use self::core::Core;
use crate::config::paths::Paths;
use crate::error::{Error, Result};
use crate::sys::{alarm, raw};
use handle::{Daemon, Topic};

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
        (Some("launch"), []) => detached(async { launch::relaunch().await }),
        (Some("launch"), [state, config, home]) => {
            detached(launch::launch(Paths { state: state.into(), config: config.into(), home: home.into() }))
        }
        (Some("boot"), [state]) => detached(schedules::summons::boot(state.as_ref())),
        (Some("tick"), [state, name]) => detached(schedules::summons::tick(state.as_ref(), name)),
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
    raw::forget_inherited_signals_and_descriptors();
    let _ = rustix::process::setsid();
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o077));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = tokio::task::LocalSet::new().block_on(&runtime, work);
    runtime.shutdown_background();
    outcome
}
