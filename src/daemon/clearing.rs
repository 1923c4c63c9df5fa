//! Dropping finished tasks and their logs, on request or when their time is up.

use std::fs;
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;

use super::engine::{Engine, Transaction};
use super::trouble::{self, retry};
use crate::error::Result;
use crate::model::TaskId;
use crate::model::change::Change;
use crate::protocol::{log, report};
use crate::sys::alarm::Alarm;
use crate::sys::files::unless_missing;

/// Small enough to keep other commands quick, and to fit the write-ahead log on a full disk.
const SLICE: usize = 100;
/// Their rows are small, and have no indexes.
const MEMBERS_SLICE: usize = 1000;
/// For the sweep of a table that a client has sent.
const TABLE_PATIENCE: Duration = Duration::from_secs(3600);
/// Tasks that expire close together go together. It also lets a `wait` see a task with `--keep 0`.
const EXPIRY_SLACK: Duration = Duration::from_millis(250);
/// After a log could not be removed.
const EXPIRY_RETRY: Duration = Duration::from_secs(60);

/// Files go first: that makes room for the commit, and a crash leaves no log without its task.
pub async fn remove(engine: &Engine, ids: &[TaskId]) -> Result<()> {
    for slice in ids.chunks(SLICE) {
        remove_files(slice).await?;
        // After a crash, only its dependency's row would tell that a task is still to be skipped.
        let remove = |tx: &mut Transaction| {
            tx.queue().next_doomed().is_none().then(|| tx.remove_tasks(slice)).transpose()
        };
        engine.until([Change::Anything], None, remove).await?;
    }
    remove_spent(engine).await
}

/// The members of cleared sweeps, and tables of values that nothing has. A crash only puts this off.
pub async fn remove_spent(engine: &Engine) -> Result<()> {
    while let Some((sweep, members)) = engine.transact(|tx| tx.store().spent_sweep(MEMBERS_SLICE)).await? {
        remove_files(&members).await?;
        engine.transact(|tx| tx.remove_spent(sweep, &members)).await?;
    }
    let abandoned = format!("{:016x}", (Timestamp::now() - TABLE_PATIENCE).as_microsecond());
    while engine.transact(|tx| tx.store().remove_spent_page(&abandoned)).await? {}
    Ok(())
}

async fn remove_files(ids: &[TaskId]) -> Result<()> {
    let unlink = async || {
        let files: Vec<_> = ids.iter().flat_map(|&id| [log::path(id.0), report::path(id)]).collect();
        tokio::task::spawn_blocking(move || {
            files.iter().try_for_each(|file| unless_missing(fs::remove_file(file)).map(drop))
        })
        .await?
    };
    retry(format_args!("remove a log in {}", log::FOLDER), unlink).await
}

pub async fn expire_forever(engine: Rc<Engine>, mut alarm: Alarm) -> Result<()> {
    let changes = engine.subscribe([Change::Expiry, Change::Settings]);
    remove_spent(&engine).await.unwrap_or_else(trouble::report);
    loop {
        // A broken file may have been about to say "forever".
        let keep = engine.refresh_settings().map(|settings| settings.keep).unwrap_or_default();
        let (with_keepers, expiring): (Vec<_>, Vec<_>) = engine
            .transact(|tx| {
                let expiring = tx.store().expiring(keep, (SLICE + tx.pool().tasks().count()) as u32)?;
                Ok(expiring.into_iter().partition(|(_, id)| !tx.with_keepers(*id).is_empty()))
            })
            .await?;
        let releases = engine.subscribe(with_keepers.iter().map(|(_, id)| Change::Task(*id)));
        let (now, next) =
            (Timestamp::now(), expiring.first().and_then(|(time, _)| time.checked_add(EXPIRY_SLACK).ok()));
        if next.is_some_and(|next| next <= now) {
            let due: Vec<_> = expiring.iter().filter(|(time, _)| *time <= now).map(|(_, id)| *id).collect();
            if let Err(error) = remove(&engine, &due).await {
                trouble::report(error);
                tokio::time::sleep(EXPIRY_RETRY).await;
            }
            continue;
        }
        tokio::select! {
            () = changes.changed() => tokio::time::sleep(EXPIRY_SLACK).await,
            () = releases.changed() => tokio::time::sleep(EXPIRY_SLACK).await,
            slept = alarm.sleep_until(next) => slept?,
        }
    }
}
