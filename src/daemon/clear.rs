//! Dropping finished tasks and their logs, on request or when their time is up.

use jiff::Timestamp;

use super::connection::Caller;
use super::{Core, Daemon, Topic, alarm};
use crate::error::{Context, Error, Result};
use crate::model::TaskId;
use crate::protocol::requests::Selection;
use crate::protocol::{log, report};

/// Small enough to keep other commands quick, and to fit the write-ahead log on a full disk.
const SLICE: usize = 100;
/// Tasks that expire close together go together. It also lets a `wait` see a task with `--keep 0`.
const EXPIRY_SLACK: std::time::Duration = std::time::Duration::from_millis(250);
pub const KEEPER_RELEASED: &str = "keeper released";

pub async fn clear(daemon: &Daemon, caller: &Caller, selection: &Selection) -> Result<u64> {
    // A repeat must not fail on a named task that has gone meanwhile.
    let ids = daemon.with(|core| match selection.tasks.is_empty() {
        true => clearable(core, caller, selection),
        false => core.once(caller, |core| clearable(core, caller, selection)),
    })?;
    remove(daemon, &ids).await?;
    Ok(ids.len() as u64)
}

fn clearable(core: &Core, caller: &Caller, selection: &Selection) -> Result<Vec<TaskId>> {
    let mut ids = core.select(selection, &caller.inbox)?;
    let with_keepers: Vec<_> = core.keepers.tasks().filter(|id| !core.queue.contains(*id)).collect();
    let with_leftovers: Vec<_> = core
        .views(&with_keepers)?
        .into_iter()
        .filter(|task| task.leftovers > 0)
        .map(|task| task.id)
        .collect();
    let is_in_use = |id: &TaskId| core.queue.contains(*id) || with_leftovers.contains(id);
    if let Some(id) = ids.iter().find(|id| is_in_use(id) && !selection.tasks.is_empty()) {
        return Err(Error::failed(format!(
            "task {id} has not ended, or has leftovers; bgctl stop {id} first"
        )));
    }
    ids.retain(|id| !is_in_use(id));
    Ok(ids)
}

/// Files go first: that makes room for the commit, and a crash leaves no log without its task.
async fn remove(daemon: &Daemon, ids: &[TaskId]) -> Result<()> {
    for slice in ids.chunks(SLICE) {
        let files: Vec<_> = slice.iter().flat_map(|&id| [log::path(id.0), report::path(id)]).collect();
        let unlinking =
            tokio::task::spawn_blocking(|| files.into_iter().for_each(|file| _ = std::fs::remove_file(file)));
        unlinking.await.context("cannot remove the logs")?;
        daemon.with(|core| {
            core.touch(&Topic::Anything);
            core.tell_waiters_of_removal(slice)?;
            core.store.remove_tasks(slice)
        })?;
        daemon.committed().await?;
    }
    Ok(())
}

pub async fn expire_forever(daemon: Daemon) -> Result<()> {
    loop {
        let (expiring, change) = daemon.with(|core| {
            core.refresh_settings();
            // A broken file may have been about to say "forever".
            let keep = core.settings.current().map(|settings| settings.keep).unwrap_or_default();
            let mut expiring = core.store.expiring(keep, (SLICE + core.keepers.tasks().count()) as u32)?;
            let before = expiring.len();
            expiring.retain(|(_, id)| core.keepers.of_task(*id).next().is_none());
            let topics = [Topic::Expiry, Topic::Settings, Topic::Named(KEEPER_RELEASED)];
            let change = core.subscribe(&topics[..if expiring.len() < before { 3 } else { 2 }]);
            Ok((expiring, change))
        })?;
        let next = expiring.first().and_then(|(time, _)| time.checked_add(EXPIRY_SLACK).ok());
        let now = Timestamp::now();
        if next.is_some_and(|next| next <= now) {
            let due: Vec<_> = expiring.iter().filter(|(time, _)| *time <= now).map(|(_, id)| *id).collect();
            remove(&daemon, &due).await?;
            continue;
        }
        tokio::select! {
            () = change => tokio::time::sleep(EXPIRY_SLACK).await,
            slept = alarm::sleep_until(next) => slept?,
        }
    }
}
