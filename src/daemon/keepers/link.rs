//! Hearing from a keeper, and noticing its death.

use std::os::fd::{AsFd, OwnedFd};

use rustix::process::{PidfdFlags, WaitId, WaitIdOptions, pidfd_open, waitid};
use tokio::io::AsyncBufReadExt;

use super::{Link, Orders};
use crate::daemon::{Core, Daemon, Topic, alarm};
use crate::error::Result;
use crate::protocol::claim;
use crate::protocol::keeper::Notice;

impl Core {
    /// Finds the keeper by its lock, and notices its death from now on. `None` if it has gone.
    pub(super) fn watch_keeper(&mut self, name: &str) -> Result<Option<OwnedFd>> {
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
            daemon.with(|core| {
                // It is this process's child if the daemon was upgraded in place.
                if core.keepers.get(&name).is_some_and(|keeper| keeper.is_adopted()) {
                    let _ =
                        waitid(WaitId::PidFd(watched.as_fd()), WaitIdOptions::EXITED | WaitIdOptions::NOHANG);
                }
                core.keeper_went(&name)
            })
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
            Notice::Syncing => {
                keeper.duty.iter_mut().for_each(|duty| duty.is_syncing = true);
                self.look(name)
            }
            Notice::Synced => {
                keeper.duty.iter_mut().for_each(|duty| duty.is_syncing = false);
                task.into_iter().for_each(|task| self.record_is_synced(task));
                Ok(())
            }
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
pub async fn tend(daemon: Daemon, name: String, (mut notices, orders): Link) -> Result<()> {
    let orders = Orders::over(orders);
    let lifeline = orders.lifeline();
    daemon.with(|core| {
        let Some(keeper) = core.keepers.get(&name).filter(|keeper| !keeper.is_gone) else { return Ok(()) };
        keeper.orders = Some(orders);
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
        let read = notices.read_until(b'\n', &mut line).await;
        // It is gone or dismissed, and its name may be another's by now.
        if lifeline.strong_count() == 0 {
            return Ok(());
        } else if !matches!(read, Ok(1..)) {
            break;
        }
        if let Ok(notice) = serde_json::from_slice(&line) {
            daemon.with(|core| core.hear(&name, notice))?;
        }
        line.clear();
    }
    // Until its pid is known, the end of its link is the only sign of a keeper's or a unit's end.
    daemon.with(|core| match core.keepers.get(&name) {
        Some(keeper) if keeper.pid.is_none() => core.keeper_went(&name),
        _ => Ok(()),
    })
}
