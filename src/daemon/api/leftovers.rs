//! The part of `stop` that ends what a task has left behind on another host.

use std::time::Duration;

use futures_util::{StreamExt, stream};

use super::caller::Caller;
use crate::daemon::engine::Transaction;
use crate::drivers::ssh::{self, leftovers};
use crate::error::{Context, Error, Result, twice};
use crate::model::TaskId;

/// Each takes a thread and a descriptor.
const MOST_AT_ONCE: usize = 8;

/// The ended tasks that may have some.
pub fn tasks(tx: &Transaction) -> Result<Vec<TaskId>> {
    let mut tasks = Vec::new();
    for id in twice(leftovers::tasks).context("cannot list the leftovers on other hosts")? {
        if tx.store().phase(id)?.is_none() {
            leftovers::forget(id).context(format_args!("cannot forget the leftovers of task {id}"))?;
        } else if !tx.queue().contains(id) && !tx.pool().has(id) {
            tasks.push(id);
        }
    }
    Ok(tasks)
}

/// Those of them that are among `ids`, or members of a sweep that is.
pub fn among(tx: &Transaction, ids: &[TaskId]) -> Result<Vec<TaskId>> {
    let is_meant =
        |id: &TaskId| ids.contains(id) || tx.store().sweep_of(*id).is_some_and(|sweep| ids.contains(&sweep));
    Ok(tasks(tx)?.into_iter().filter(is_meant).collect())
}

/// Returns a notice if some may still run.
pub async fn stop(caller: &Caller, ids: &[TaskId], grace: Duration) -> Result<Option<String>> {
    let noted = caller.transact(|tx| among(tx, ids)).await?;
    let stop = async |id| {
        let error = stop_one(caller, id, grace).await.err()?;
        Some(format!("the leftovers of task {id} are not stopped: {error}"))
    };
    let notices = stream::iter(noted).map(stop).buffered(MOST_AT_ONCE);
    Ok(notices.collect::<Vec<_>>().await.into_iter().flatten().next())
}

async fn stop_one(caller: &Caller, id: TaskId, grace: Duration) -> Result<()> {
    let line_to_host = |tx: &mut Transaction| {
        let options = tx.task(id)?.options;
        // The daemon would run the task's ssh unconfined.
        if let Some(confinement) = options.foreign.as_ref().and_then(|foreign| foreign.confinement.as_ref()) {
            return Err(Error::failed(format!("it was submitted with {confinement}; stop it on its host")));
        }
        let mut environment =
            tx.store().environment(id)?.ok_or("it is damaged").context("cannot read its environment")?;
        environment.take(&options.env_names);
        let scope = caller.parts.backends.units().ok().map(|manager| manager.scope.clone());
        Ok(ssh::Caller::new(&options, environment, tx.host().paths.clone(), scope))
    };
    let host = caller.transact(line_to_host).await?;
    tokio::task::spawn_blocking(move || leftovers::stop(id, &host, grace))
        .await
        .context("cannot call its host")?
}
