//! A hook's failure is kept for `doctor` until the same hook next succeeds.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use clap::ValueEnum;
use jiff::Timestamp;

use crate::config::paths::Paths;
use crate::error::{Error, Kind};
use crate::model::agent::Agent;
use crate::model::agent::profile::HookEvent;
use crate::model::amounts::relative;
use crate::model::text;
use crate::model::view::Check;

const FOLDER: &str = "hook-failures";
const PATIENCE: Duration = Duration::from_secs(3);
/// For a hook that failed last time, so that a stuck daemon does not slow every step of a turn.
const SHORT_PATIENCE: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Record(PathBuf);

/// Ends a hook that takes too long, whatever holds it up.
pub struct Watchdog(Arc<AtomicBool>);

impl Record {
    pub fn of(paths: &Paths, agent: Agent, event: HookEvent) -> Self {
        Self(paths.state.join(FOLDER).join(format!("{agent}-{}", event.word())))
    }

    pub fn keep(&self, failure: Option<&Error>) {
        // An agent that has gone away is no fault of its hook.
        let _ = match failure.filter(|error| error.kind != Kind::ClosedPipe) {
            Some(error) => DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(self.0.with_file_name(""))
                .and_then(|()| fs::write(&self.0, &error.message)),
            None => fs::remove_file(&self.0),
        };
    }

    /// A panic, too, is to show in `doctor` and not in the agent.
    pub fn keep_any_panic(&self) {
        let record = self.clone();
        std::panic::set_hook(Box::new(move |panic| {
            let place = panic.location().map(ToString::to_string).unwrap_or_default();
            record.keep(Some(&Error::failed(format!("it panicked at {place}"))));
            std::process::exit(0);
        }));
    }

    fn read(&self) -> Option<(Timestamp, String)> {
        let time = fs::metadata(&self.0).ok()?.modified().ok()?.try_into().ok()?;
        Some((time, fs::read_to_string(&self.0).ok()?))
    }
}

impl Watchdog {
    pub fn start(record: Record) -> Self {
        let is_called_off = Arc::new(AtomicBool::new(false));
        let watchdog = Self(is_called_off.clone());
        // Without a thread there is still the agent's own timeout.
        let _ = thread::Builder::new().spawn(move || {
            thread::sleep(SHORT_PATIENCE);
            if !record.0.exists() {
                thread::sleep(PATIENCE - SHORT_PATIENCE);
            }
            if !is_called_off.load(Ordering::Relaxed) {
                record.keep(Some(&Error::failed("it got no answer in time")));
                std::process::exit(0);
            }
        });
        watchdog
    }

    /// Before a wait that holds up nobody.
    pub fn call_off(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// The latest failure of an agent's hooks.
pub fn check(paths: &Paths, agent: Agent) -> Option<Check> {
    let failure = |&event: &HookEvent| Some((Record::of(paths, agent, event).read()?, event.word()));
    let ((time, message), event) = HookEvent::value_variants().iter().filter_map(failure).max()?;
    Some(Check::broken(
        &format!("{agent} hooks"),
        format!("the {event} hook failed {}: {}", relative(time, Timestamp::now()), text::one_line(&message)),
        format!(
            "mend that; no wake is lost. This clears when the hook next works, or with bgctl agent install {agent}"
        ),
    ))
}

pub fn forget(paths: &Paths, agent: Agent) {
    for &event in HookEvent::value_variants() {
        Record::of(paths, agent, event).keep(None);
    }
}
