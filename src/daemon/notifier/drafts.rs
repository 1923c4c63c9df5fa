//! Finishing the drafts of ends whose sentinels could not be judged at once.

use std::rc::Rc;

use crate::daemon::engine::posting::{self, Draft};
use crate::daemon::engine::{Engine, Transaction};
use crate::daemon::{logs, trouble};
use crate::error::Result;
use crate::model::change::Change;
use crate::protocol::log::LogReader;
use crate::store::outbox::Pending;

pub async fn finish(engine: Rc<Engine>, id: u64) -> Result<()> {
    // The log is opened at once, so that clearing the task loses nothing.
    let open = |tx: &mut Transaction| {
        let Some(row) = tx.store().draft::<Draft>(id)? else { return Ok(None) };
        let task = tx.store().task(row.origin.task)?;
        Ok(Some((row, task.as_ref().and_then(|task| LogReader::of(task).transpose()), task)))
    };
    let Some((Pending { origin, content, .. }, log, task)) = engine.transact(open).await? else {
        return Ok(());
    };
    let Some(mut draft) = content else { return engine.transact(|tx| tx.store().remove_pending(id)).await };
    if let Some(output) = draft.unread.take() {
        if let (Some(log), Some(task)) = (log, task) {
            let found =
                logs::read_elsewhere(&task, log.ok(), move |log| posting::search(log, output.clone())).await;
            draft.found =
                found.inspect_err(|error| trouble::report(error)).ok().flatten().unwrap_or_default();
        }
        engine.transact(|tx| tx.store().rewrite_pending(id, &draft)).await?;
    }
    let send = |tx: &mut Transaction| {
        if !tx.can_judge(&draft) {
            return Ok(None);
        }
        tx.judge(&draft, origin)?;
        tx.store().remove_pending(id).map(Some)
    };
    engine.until([Change::Settings], None, send).await
}
