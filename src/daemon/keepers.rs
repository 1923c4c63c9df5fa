//! The keepers that this daemon knows: starting them, keeping one ready, and the link to each.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream as BlockingStream;
use std::time::Duration;

use rustix::process::{PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::mpsc;

use super::sightings::Duty;
use super::{Core, Daemon, Topic, alarm};
use crate::backend::{Backends, Failure, Shape};
use crate::error::Result;
use crate::keeper::orders::{Notice, Order, to_line};
use crate::keeper::{self, claim, crash};
use crate::model::TaskId;

/// Keepers that stand ready while tasks wait. Without a backlog one is enough.
const MOST_SPARES: usize = 3;
/// Starting the next spare waits this long, out of the way of the client and the task.
const SPARE_DELAY: Duration = Duration::from_millis(5);
const MANAGER_RETRY: Duration = Duration::from_millis(500);
const PROBE_TIMEOUT: Duration = Duration::from_secs(20);

pub type Link = BufReader<UnixStream>;

#[derive(Default)]
pub struct Keepers {
    all: HashMap<String, Keeper>,
    /// Without a task, oldest first.
    spares: Vec<String>,
    by_task: HashMap<TaskId, Vec<String>>,
    /// Why no task starts just now.
    pub hold_up: Option<String>,
    /// How many have a task that they have not been seen to claim.
    pub starting: usize,
}

#[derive(Default)]
pub struct Keeper {
    /// `None` for one that an earlier daemon started: it may be of another version.
    shape: Option<Shape>,
    orders: Option<mpsc::UnboundedSender<Vec<u8>>>,
    pub pid: Option<i32>,
    pub is_ready: bool,
    pub is_gone: bool,
    /// Why it could not take a task.
    pub fault: Option<String>,
    pub duty: Option<Duty>,
    /// Its answers to input, by key.
    pub took: HashMap<String, Option<String>>,
}

impl Keeper {
    pub fn has_leftovers(&self) -> bool {
        !self.is_gone && self.duty.as_ref().is_some_and(|duty| duty.has_leftovers)
    }

    pub fn is_adopted(&self) -> bool {
        self.shape.is_none()
    }

    /// Asks to hear of output past `offset`. If someone has cut the log short, the keeper's count is
    /// ahead of the file's, and asking for less than that would be answered at once, again and again.
    pub fn tell_beyond(&self, offset: u64) {
        self.order(&Order::TellBeyond(self.duty.as_ref().map_or(offset, |duty| duty.known_end.max(offset))));
    }

    /// False if there is no link just now.
    pub fn order(&self, order: &Order) -> bool {
        self.orders.as_ref().is_some_and(|orders| orders.send(to_line(order)).is_ok())
    }
}

impl Keepers {
    pub fn get(&mut self, name: &str) -> Option<&mut Keeper> {
        self.all.get_mut(name)
    }

    /// The one that runs the task, and any that still hold leftovers of it.
    pub fn of_task(&self, task: TaskId) -> impl Iterator<Item = &Keeper> {
        self.by_task.get(&task).into_iter().flatten().filter_map(|name| self.all.get(name))
    }

    pub fn tasks(&self) -> impl Iterator<Item = TaskId> {
        self.by_task.keys().copied()
    }

    /// A daemon without descriptors could not see its tasks end, so some are left for clients and logs.
    pub fn has_room(&self) -> bool {
        let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
        limit.is_none_or(|limit| 3 * self.all.len() as u64 + 64 < limit)
    }

    pub fn any_has_a_task(&self) -> bool {
        !self.by_task.is_empty()
    }

    pub fn give(&mut self, name: &str, duty: Duty) {
        self.by_task.entry(duty.task).or_default().push(name.to_owned());
        self.all.entry(name.to_owned()).or_default().duty = Some(duty);
    }

    pub fn say_farewell(&self) {
        self.all.values().for_each(|keeper| _ = keeper.order(&Order::Farewell));
    }

    fn dismiss(&mut self, name: &str) {
        self.spares.retain(|spare| spare != name);
        if let Some(keeper) = self.get(name) {
            keeper.order(&Order::Farewell);
            (keeper.orders, keeper.is_ready) = (None, false);
        }
    }

    fn spares_of(&self, shape: Shape) -> impl Iterator<Item = &String> {
        self.spares.iter().filter(move |name| self.all[*name].shape == Some(shape))
    }
}

/// The real probe: a keeper is started in a unit and heard from. It stays as the first spare.
pub async fn probe(backends: &Backends) -> Result<Option<(String, Link)>, Failure> {
    let Ok(manager) = &backends.manager else { return Ok(None) };
    manager.learn_cgroup().await?;
    let name = fresh_name();
    let mut link = launch(backends, &name, Shape::plain(true)).await?;
    match tokio::time::timeout(PROBE_TIMEOUT, link.fill_buf()).await {
        Ok(Ok([_, ..])) => Ok(Some((name, link))),
        Ok(_) => Err(Failure::Refused(format!("{} does not run in a unit", backends.keeper.display()))),
        Err(_) => Err(Failure::Away("systemd did not start a unit in time".into())),
    }
}

fn fresh_name() -> String {
    claim::PREFIX.chars().chain(std::iter::repeat_with(|| fastrand::digit(36)).take(10)).collect()
}

async fn launch(backends: &Backends, name: &str, shape: Shape) -> Result<Link, Failure> {
    let pair = BlockingStream::pair().and_then(|(ours, theirs)| {
        ours.set_nonblocking(true)?;
        Ok((UnixStream::from_std(ours)?, theirs))
    });
    let (ours, theirs) = pair.map_err(|error| Failure::Away(format!("cannot make a socket: {error}")))?;
    backends.launch(name, shape, theirs).await?;
    Ok(BufReader::with_capacity(256, ours))
}

impl Core {
    /// A spare if there is one, else a new keeper.
    pub fn take_keeper(&mut self, shape: Shape) -> String {
        let ready =
            self.keepers.spares_of(shape).min_by_key(|name| !self.keepers.all[*name].is_ready).cloned();
        self.keepers.spares.retain(|name| Some(name) != ready.as_ref());
        if shape == Shape::plain(shape.in_unit) {
            self.spawn(move |daemon| replenish(daemon, shape));
        }
        ready.unwrap_or_else(|| self.launch_keeper(shape))
    }

    fn launch_keeper(&mut self, shape: Shape) -> String {
        let (name, backends) = (fresh_name(), self.backends.clone());
        self.keepers.all.insert(name.clone(), Keeper { shape: Some(shape), ..Keeper::default() });
        let launched = name.clone();
        self.spawn(async move |daemon| match launch(&backends, &name, shape).await {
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

    pub fn keep_probed(&mut self, (name, link): (String, Link)) {
        self.keepers
            .all
            .insert(name.clone(), Keeper { shape: Some(Shape::plain(true)), ..Keeper::default() });
        self.keepers.spares.push(name.clone());
        self.spawn(|daemon| tend(daemon, name, link));
    }

    /// Takes over every keeper that has a file or was given a task, living or not.
    pub fn adopt_keepers(&mut self, keepers: HashMap<String, Option<(TaskId, u32)>>) -> Result<()> {
        for (name, placed) in keepers {
            if self.keepers.all.contains_key(&name) {
                continue;
            }
            self.keepers.all.insert(name.clone(), Keeper::default());
            let claimed = claim::look(&name)?.claim.map(|claim| (TaskId(claim.task), claim.attempt));
            if let Some((task, run)) = placed.or(claimed) {
                self.keepers.give(&name, Duty::adopted(task, run));
            }
            match self.watch_keeper(&name)? {
                Some(pidfd) => {
                    let _ = Signal::from_named_raw(keeper::RECONNECT as i32)
                        .map(|signal| pidfd_send_signal(pidfd, signal));
                    self.look(&name)?;
                }
                None => self.keeper_went(&name)?,
            }
        }
        Ok(())
    }

    /// Finds the keeper by its lock, and notices its death from now on. `None` if it has gone.
    fn watch_keeper(&mut self, name: &str) -> Result<Option<OwnedFd>> {
        let Some(pid) = claim::look(name)?.holder else { return Ok(None) };
        let pidfd = match pidfd_open(pid, PidfdFlags::empty()) {
            Err(rustix::io::Errno::SRCH) => return Ok(None),
            other => other.map_err(std::io::Error::from)?,
        };
        // Still the holder, so the pid was not recycled in between.
        if claim::look(name)?.holder != Some(pid) {
            return Ok(None);
        }
        self.keepers.all.entry(name.to_owned()).or_default().pid = Some(pid.as_raw_pid());
        let (name, watched) = (name.to_owned(), pidfd.try_clone()?);
        self.spawn(async move |daemon| {
            let watched = alarm::readable(watched).await?;
            // It is this process's child if the daemon was upgraded in place.
            let options = rustix::process::WaitIdOptions::EXITED | rustix::process::WaitIdOptions::NOHANG;
            let is_adopted =
                daemon.with(|core| Ok(core.keepers.get(&name).is_some_and(|keeper| keeper.is_adopted())))?;
            let _ = is_adopted.then(|| {
                rustix::process::waitid(
                    rustix::process::WaitId::PidFd(std::os::fd::AsFd::as_fd(&watched)),
                    options,
                )
            });
            daemon.with(|core| core.keeper_went(&name))
        });
        Ok(Some(pidfd))
    }

    fn keeper_went(&mut self, name: &str) -> Result<()> {
        self.keepers.spares.retain(|spare| spare != name);
        let Some(keeper) = self.keepers.get(name) else { return Ok(()) };
        (keeper.is_gone, keeper.is_ready, keeper.orders) = (true, false, None);
        self.look(name)
    }

    /// The keeper has no more to do with its task: it is forgotten, dismissed, or kept as a spare.
    pub fn release_keeper(&mut self, name: &str) -> Result<()> {
        let Some(keeper) = self.keepers.get(name) else { return Ok(()) };
        let (task, is_gone) = (keeper.duty.take().map(|duty| duty.task), keeper.is_gone);
        let is_reusable = keeper.shape == Some(Shape::plain(false));
        if is_gone {
            self.agenda.should_dispatch |= !self.keepers.has_room();
            self.keepers.all.remove(name);
            let name = name.to_owned();
            self.after_lazy_commit(move |_| {
                crash::point("daemon-before-claim-removal");
                let _ = claim::remove(&name);
                Ok(())
            });
        } else if is_reusable && self.keepers.spares_of(Shape::plain(false)).count() < MOST_SPARES {
            self.keepers.spares.insert(0, name.to_owned());
        } else {
            // Only now, so that its exit and the end of its unit do not compete with those who wait.
            let name = name.to_owned();
            self.after_commit(move |core| {
                core.keepers.dismiss(&name);
                Ok(())
            });
        }
        let Some(task) = task else { return Ok(()) };
        let others = self.keepers.by_task.entry(task).or_default();
        others.retain(|other| other != name);
        let others = others.clone();
        if others.is_empty() {
            self.keepers.by_task.remove(&task);
        }
        self.touch_task(task);
        self.touch(&Topic::Named(super::clear::KEEPER_RELEASED));
        others.iter().try_for_each(|other| self.send_assignment(other))
    }

    fn hear(&mut self, name: &str, notice: Notice) -> Result<()> {
        let Some(keeper) = self.keepers.get(name) else { return Ok(()) };
        let task = keeper.duty.as_ref().map(|duty| duty.task);
        match notice {
            Notice::Ready => {
                keeper.is_ready = true;
                if keeper.pid.is_none() && self.watch_keeper(name)?.is_none() {
                    return self.keeper_went(name);
                }
                self.look(name)
            }
            Notice::Look => self.look(name),
            Notice::Unfit(cause) => {
                keeper.fault = Some(cause);
                Ok(())
            }
            Notice::Grew(end) => {
                keeper.duty.iter_mut().for_each(|duty| duty.known_end = end);
                task.into_iter().for_each(|task| self.touch(&Topic::Output(task)));
                Ok(())
            }
            Notice::Took { key, refusal } => {
                keeper.took.insert(key, refusal);
                task.into_iter().for_each(|task| self.touch(&Topic::Task(task)));
                Ok(())
            }
        }
    }
}

async fn replenish(daemon: Daemon, shape: Shape) -> Result<()> {
    // A plain process comes back for its next task, so a backlog needs no new ones.
    if !(shape.in_unit && daemon.with(|core| Ok(core.queue.has_backlog()))?) {
        tokio::time::sleep(SPARE_DELAY).await;
    }
    daemon.with(|core| {
        let wanted = if shape.in_unit && core.queue.has_backlog() { MOST_SPARES } else { 1 };
        let surplus: Vec<_> = core
            .keepers
            .spares_of(shape)
            .skip(wanted)
            .filter(|name| shape.in_unit && core.keepers.all[*name].is_ready)
            .cloned()
            .collect();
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

/// Serves a keeper's link until either side is done with it.
pub async fn tend(daemon: Daemon, name: String, mut link: Link) -> Result<()> {
    let (sender, mut orders) = mpsc::unbounded_channel::<Vec<u8>>();
    daemon.with(|core| {
        let Some(keeper) = core.keepers.get(&name).filter(|keeper| !keeper.is_gone) else { return Ok(()) };
        keeper.orders = Some(sender);
        if !keeper.is_adopted() {
            return Ok(());
        }
        // An adopted keeper may have missed orders, and the daemon its notices.
        let task = keeper.duty.as_ref().map(|duty| duty.task);
        core.look(&name)?;
        task.into_iter().try_for_each(|task| core.instruct_keeper(task))
    })?;
    let mut line = Vec::new();
    loop {
        tokio::select! {
            order = orders.recv() => {
                let Some(order) = order else { break };
                // If it has died, its last notices are still to be read.
                let _ = link.write_all(&order).await;
                crash::point("daemon-after-order");
            }
            read = link.read_until(b'\n', &mut line) => {
                if !matches!(read, Ok(1..)) {
                    break;
                }
                if let Ok(notice) = serde_json::from_slice(&std::mem::take(&mut line)) {
                    daemon.with(|core| core.hear(&name, notice))?;
                }
            }
        }
    }
    // Until its pid is known, the end of its link is the only sign of a keeper's or a unit's end.
    daemon.with(|core| match core.keepers.get(&name) {
        Some(keeper) if keeper.pid.is_none() => core.keeper_went(&name),
        _ => Ok(()),
    })
}
