//! Schedules, and resuming after a boot.

mod boot;
mod changes;
mod firing;
mod inspection;
pub mod summons;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use super::connection::{Caller, Reply, reply};
use super::{Core, Daemon, logout};
use crate::error::{Error, Result};
use crate::model::schedule::Schedule;
use crate::protocol::requests::*;
use crate::protocol::wire::ScheduleCall as Request;
use crate::schedule::units::Units;
pub use boot::on_new_work;
pub use firing::on_end;
pub use inspection::checks;

#[derive(Default)]
pub struct State {
    /// As in the database.
    all: BTreeMap<String, Schedule>,
    /// `None` without systemd.
    units: Option<Rc<Units>>,
    /// Held from a change of a schedule until its timer has followed.
    turn: Arc<tokio::sync::Mutex<()>>,
    next_runs: inspection::NextRuns,
    has_had_work: bool,
}

pub fn start(core: &mut Core) -> Result<()> {
    core.schedules.all = core.store.schedules()?.into_iter().collect();
    if let Ok(manager) = &core.backends.manager {
        let units = Rc::new(Units::new(manager.clone(), &core.paths));
        core.schedules.units = Some(units.clone());
        core.spawn(|daemon| changes::finish_interrupted(daemon, units.clone()));
        core.spawn(|daemon| boot::tend_service(daemon, units));
    }
    Ok(())
}

pub async fn serve(daemon: &Daemon, caller: &Caller, request: Request) -> Result<Reply> {
    match request {
        Request::List => inspection::list(daemon).await.map(reply),
        Request::Show(ShowSchedule(name)) => inspection::show(daemon, &name).await.map(reply),
        Request::Add(addition) => changes::add(daemon, caller, addition).await.map(reply),
        Request::Fire(FireSchedule(name)) => {
            logout::making_tasks(daemon, caller, |core| firing::fire(core, &name)).await.map(reply)
        }
        Request::Tick(Tick(name)) => firing::tick(daemon, caller, &name).await.map(reply),
        Request::Pause(PauseSchedule { name, paused: true }) => {
            changes::pause(daemon, &name).await.map(reply)
        }
        Request::Pause(PauseSchedule { name, paused: false }) => {
            changes::resume(daemon, &name).await.map(reply)
        }
        Request::Remove(RemoveSchedule(name)) => changes::remove(daemon, caller, &name).await.map(reply),
    }
}

impl Core {
    fn schedule(&self, name: &str) -> Result<&Schedule> {
        let found = self.schedules.all.get(name);
        found.ok_or_else(|| Error::failed(format!("there is no schedule '{name}'; see bgctl schedule list")))
    }

    fn save_schedule(&mut self, name: &str, schedule: Schedule) -> Result<()> {
        self.store.save_schedule(name, &schedule)?;
        self.schedules.all.insert(name.to_owned(), schedule);
        self.touch(&super::Topic::Anything);
        Ok(())
    }

    fn change_schedule<T>(&mut self, name: &str, change: impl FnOnce(&mut Schedule) -> T) -> Result<T> {
        let mut schedule = self.schedule(name)?.clone();
        let answer = change(&mut schedule);
        self.save_schedule(name, schedule).map(|()| answer)
    }

    fn lasting_units(&self) -> Result<Rc<Units>> {
        self.schedules.units.clone().ok_or_else(|| {
            let reason = self.backends.manager.as_ref().err().map_or("", String::as_str);
            Error::failed(format!("schedules need systemd, and {reason}; see bgctl doctor"))
        })
    }
}
