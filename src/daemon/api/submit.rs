//! `run`, `prompt` and `watch`.

use super::caller::Caller;
use crate::daemon::admission;
use crate::error::Result;
use crate::protocol::requests::{Submit, Submitted};

pub async fn submit(caller: &Caller, Submit(submission): Submit) -> Result<Submitted> {
    let parts = &caller.parts;
    let mut inspected = admission::inspect(&parts.engine, *submission).await?;
    let ids = caller.transact(|tx| {
        tx.once(&caller.key, |tx| {
            inspected.judge(tx, &parts.backends, &caller.inbox)?;
            inspected.store(tx)
        })
    });
    caller.submitted(ids.await?).await
}
