//! Starting up: choosing the backend, and finding out from the disk what happened meanwhile.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs;
use std::rc::Rc;

use jiff::Timestamp;
use rustix::fs::inotify;

use super::instance::Instance;
use super::keepers::probe;
use super::serve::Ending;
use super::{Core, Daemon, Topic, alarm, clear, journal, notifier, schedules};
use crate::backend::manager::{Manager, own_unit};
use crate::backend::{Backends, Failure};
use crate::config::paths;
use crate::error::{Error, Kind, Result};
use crate::model::task::Phase;
use crate::protocol::claim;
use crate::store::Store;
use crate::store::tasks::Filter;
use crate::sys::process;

pub async fn start(instance: &Instance) -> Result<Daemon> {
    let paths = instance.paths();
    let _ = journal::INSTANCE.set(paths.tag());
    let store = Store::open(&paths.state)?;
    let manager = instance.scope.clone().map(|scope| Rc::new(Manager::new(scope)));
    let mut backends = Backends {
        keeper: paths::program("bgctl-keeper")?,
        state: paths.state.clone(),
        tag: paths.tag(),
        manager,
    };
    let spare = match probe(&backends).await {
        Ok(spare) => spare,
        // A manager that has just started this daemon is only briefly away.
        Err(Failure::Away(_)) if own_unit().is_some() => None,
        Err(failure) => {
            backends.manager = Err(Error::from(failure).message);
            None
        }
    };
    let boot = process::boot_id()?;
    let daemon = Daemon(Rc::new_cyclic(|itself| {
        RefCell::new(Core {
            itself: itself.clone(),
            paths,
            boot,
            store,
            settings: Default::default(),
            queue: Default::default(),
            backends: Rc::new(backends),
            keepers: Default::default(),
            agenda: Default::default(),
            waiters: Default::default(),
            early_ends: Default::default(),
            journal_copies: Default::default(),
            logout: Default::default(),
            notifier: Default::default(),
            schedules: Default::default(),
            revision: Timestamp::now().as_microsecond() as u64,
            ending: None,
        })
    }));
    daemon
        .with(|core| {
            core.refresh_settings();
            let placed = core.load_queue()?;
            if let Some(spare) = spare {
                core.keep_probed(spare);
            }
            core.adopt_keepers(placed)?;
            core.adopt_wake_holders()?;
            core.spawn(Daemon::commit_forever);
            core.spawn(start_due_tasks);
            core.spawn(clear::expire_forever);
            core.spawn(end_with_the_state_folder);
            notifier::start(core)?;
            schedules::start(core)
        })
        .map_err(|error| match error.kind {
            Kind::Store => Error::failed(format!(
                "{error}; it may be damaged, and was left as it is in {}",
                instance.paths().state.display()
            )),
            _ => error,
        })?;
    Ok(daemon)
}

impl Core {
    /// Returns the task and run that each keeper was given.
    fn load_queue(&mut self) -> Result<HashMap<String, Option<(crate::model::TaskId, u32)>>> {
        for (name, rules) in self.store.groups()? {
            self.queue.set_group(&name, rules);
        }
        let mut keepers = HashMap::new();
        for entry in fs::read_dir(claim::FOLDER)? {
            let entry = entry?;
            keepers.extend(
                entry
                    .file_name()
                    .into_string()
                    .ok()
                    .filter(|name| is_keepers(name, &entry))
                    .map(|name| (name, None)),
            );
        }
        let now = Timestamp::now();
        for id in self.store.find(Filter { states: &Phase::UNFINISHED, ..Filter::default() })? {
            let task = self.task(id)?;
            self.queue.update(&task, now);
            keepers.extend(
                task.life.place().map(|place| (place.keeper.clone(), Some((id, task.life.run_number())))),
            );
        }
        self.agenda.should_dispatch = true;
        Ok(keepers)
    }
}

/// `BGCTL_HOME` may be a folder that had a `run` of its own, whose files must be left alone.
fn is_keepers(name: &str, entry: &fs::DirEntry) -> bool {
    name.starts_with(claim::PREFIX)
        && entry.metadata().is_ok_and(|file| file.is_file() && file.len() <= claim::SIZE)
}

async fn start_due_tasks(daemon: Daemon) -> Result<()> {
    loop {
        let (time, change) =
            daemon.with(|core| Ok((core.queue.next_time(), core.subscribe(&[Topic::Timers]))))?;
        tokio::select! {
            () = change => {}
            slept = alarm::sleep_until(time) => {
                slept?;
                daemon.with(|core| {
                    core.queue.advance(Timestamp::now());
                    core.agenda.should_dispatch = true;
                    Ok(())
                })?;
            }
        }
    }
}

/// Without its folder no client can reach this daemon, and nothing that it writes is kept.
async fn end_with_the_state_folder(daemon: Daemon) -> Result<()> {
    let flags = inotify::WatchFlags::ATTRIB | inotify::WatchFlags::DELETE_SELF;
    while fs::exists("lock")? {
        let changes = inotify::init(inotify::CreateFlags::CLOEXEC).map_err(std::io::Error::from)?;
        inotify::add_watch(&changes, "lock", flags).map_err(std::io::Error::from)?;
        alarm::readable(changes).await?;
    }
    daemon.with(|core| {
        core.end(Ending::Stop);
        Ok(())
    })
}
