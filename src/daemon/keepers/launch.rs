//! Starting keepers, and keeping spares ready.

use std::os::unix::net::UnixStream as BlockingStream;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::UnixStream;

use super::{FLOOD_SPARES, Keeper, Link, MOST_SPARES, tend};
use crate::backend::{Backends, Failure, Shape};
use crate::daemon::{Core, Daemon};
use crate::error::Result;
use crate::protocol::claim;

/// Starting the next spare waits this long, out of the way of the client and the task.
const SPARE_DELAY: Duration = Duration::from_millis(5);
const MANAGER_RETRY: Duration = Duration::from_millis(500);
const PROBE_TIMEOUT: Duration = Duration::from_secs(20);

impl Core {
    /// A spare if there is one, else a new keeper.
    pub fn take_keeper(&mut self, shape: Shape) -> String {
        let drawbacks =
            |name: &&String| (!self.keepers.all[*name].is_ready, self.keepers.all[*name].is_spent);
        let ready = self.keepers.spares_of(shape).min_by_key(drawbacks).cloned();
        self.keepers.spares.retain(|name| Some(name) != ready.as_ref());
        if shape == Shape::plain(shape.in_unit) {
            self.adjust_spares(shape);
        }
        ready.unwrap_or_else(|| self.launch_keeper(shape))
    }

    /// Starts or dismisses spares, in a moment, until there are as many as the queue calls for.
    pub fn adjust_spares(&mut self, shape: Shape) {
        if !self.keepers.replenishing.contains(&shape) {
            self.keepers.replenishing.push(shape);
            self.spawn(move |daemon| replenish(daemon, shape));
        }
    }

    fn launch_keeper(&mut self, shape: Shape) -> String {
        let (name, backends) =
            (self.keepers.free_files.pop().unwrap_or_else(fresh_name), self.backends.clone());
        let unit = shape.in_unit.then(|| backends.fresh_unit());
        self.keepers
            .all
            .insert(name.clone(), Keeper { shape: Some(shape), unit: unit.clone(), ..Keeper::default() });
        let launched = name.clone();
        self.spawn(async move |daemon| match launch(&backends, &name, unit.as_deref(), shape).await {
            Ok(link) => tend(daemon, name, link).await,
            Err(failure) => daemon.with(|core| core.launch_failed(&name, failure)),
        });
        launched
    }

    fn launch_failed(&mut self, name: &str, failure: Failure) -> Result<()> {
        match failure {
            Failure::Refused(cause) => {
                self.keepers.all.entry(name.to_owned()).or_default().fault = Some(cause)
            }
            Failure::Away(cause) => self.hold_up_starts(cause),
        }
        self.keeper_went(name)
    }

    /// No event says that a manager is back, or that a disk has room again.
    pub fn hold_up_starts(&mut self, cause: String) {
        if self.keepers.hold_up.replace(cause).is_none() {
            self.spawn(async |daemon| {
                tokio::time::sleep(MANAGER_RETRY).await;
                daemon.with(|core| {
                    (core.keepers.hold_up, core.agenda.should_dispatch) = (None, true);
                    Ok(())
                })
            });
        }
    }

    pub fn keep_probed(&mut self, Probed { name, unit, link }: Probed) {
        self.keepers.all.insert(
            name.clone(),
            Keeper { shape: Some(Shape::plain(true)), unit: Some(unit), ..Keeper::default() },
        );
        self.keepers.spares.push(name.clone());
        self.spawn(|daemon| tend(daemon, name, link));
    }
}

pub struct Probed {
    name: String,
    unit: String,
    link: Link,
}

/// The real probe: a keeper is started in a unit and heard from. It stays as the first spare.
pub async fn probe(backends: &Backends) -> Result<Option<Probed>, Failure> {
    let Ok(manager) = &backends.manager else { return Ok(None) };
    manager.learn_cgroup().await?;
    let (name, unit) = (fresh_name(), backends.fresh_unit());
    let mut link = launch(backends, &name, Some(&unit), Shape::plain(true)).await?;
    match tokio::time::timeout(PROBE_TIMEOUT, link.0.fill_buf()).await {
        Ok(Ok([_, ..])) => Ok(Some(Probed { name, unit, link })),
        Ok(_) => Err(Failure::Refused(format!("{} does not run in a unit", backends.keeper.display()))),
        Err(_) => Err(Failure::Away("systemd did not start a unit in time".into())),
    }
}

fn fresh_name() -> String {
    format!("{}{:012x}", claim::PREFIX, fastrand::u64(..1 << 48))
}

async fn launch(backends: &Backends, name: &str, unit: Option<&str>, shape: Shape) -> Result<Link, Failure> {
    let pair = BlockingStream::pair().and_then(|(ours, theirs)| {
        ours.set_nonblocking(true)?;
        Ok((UnixStream::from_std(ours)?, theirs))
    });
    let (ours, theirs) = pair.map_err(|error| Failure::Away(format!("cannot make a socket: {error}")))?;
    backends.launch(name, unit, shape, theirs).await?;
    let (notices, orders) = ours.into_split();
    Ok((BufReader::with_capacity(256, notices), orders))
}

async fn replenish(daemon: Daemon, shape: Shape) -> Result<()> {
    // A plain process comes back for its next task, so a backlog needs no new ones.
    if !(shape.in_unit && daemon.with(|core| Ok(core.queue.has_backlog()))?) {
        tokio::time::sleep(SPARE_DELAY).await;
    }
    daemon.with(|core| {
        core.keepers.replenishing.retain(|other| *other != shape);
        let (wanted, most) = match (shape.in_unit, core.queue.has_backlog()) {
            (true, true) => (MOST_SPARES, MOST_SPARES),
            (true, false) => (1, 1),
            // With room for those that are on their way back.
            (false, true) if core.keepers.is_flooded => (FLOOD_SPARES - MOST_SPARES, FLOOD_SPARES),
            (false, _) => (1, MOST_SPARES),
        };
        let is_ready = |name: &&String| core.keepers.all[*name].is_ready;
        let surplus: Vec<_> = core.keepers.spares_of(shape).skip(most).filter(is_ready).cloned().collect();
        surplus.iter().for_each(|name| core.keepers.dismiss(name));
        while core.keepers.spares_of(shape).count() < wanted
            && core.ending.is_none()
            && core.keepers.hold_up.is_none()
        {
            let name = core.launch_keeper(shape);
            core.keepers.spares.push(name);
        }
        Ok(())
    })
}
