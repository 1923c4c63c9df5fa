//! Hearing from a keeper, and noticing its death.

use std::collections::HashMap;
use std::os::fd::OwnedFd;

use rustix::process::{PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt};
use tokio::sync::mpsc;

use super::{Keeper, Link};
use crate::daemon::sightings::Duty;
use crate::daemon::{Core, Daemon, Topic, alarm};
use crate::error::Result;
use crate::keeper::orders::Notice;
use crate::keeper::{self, claim, crash};
use crate::model::TaskId;

impl Core {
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

    pub(super) fn keeper_went(&mut self, name: &str) -> Result<()> {
        self.keepers.spares.retain(|spare| spare != name);
        let Some(keeper) = self.keepers.get(name) else { return Ok(()) };
        (keeper.is_gone, keeper.is_ready, keeper.orders) = (true, false, None);
        self.look(name)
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
            biased;
            order = orders.recv() => {
                // It is gone or dismissed, and its name may soon be another's.
                let Some(order) = order else { return Ok(()) };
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
