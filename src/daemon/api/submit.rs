//! `run`, `prompt` and `watch`.

use super::caller::Caller;
use super::worlds;
use crate::daemon::admission;
use crate::error::Result;
use crate::protocol::requests::{Submit, Submitted};

pub async fn submit(caller: &Caller, Submit(mut submission): Submit) -> Result<Submitted> {
    let parts = &caller.parts;
    submission.options.foreign = worlds::foreign(caller)?;
    if let Some(foreign) = &submission.options.foreign {
        worlds::secure_zygote(caller, foreign).await?;
    }
    let mut inspected = admission::inspect(&parts.engine, *submission).await?;
    if let (Some(origin), Some(_)) = (&caller.origin, &inspected.submission.options.foreign) {
        inspected.take_findings(origin.findings.clone());
    }
    let ids = caller.transact(|tx| {
        tx.once(&caller.key, |tx| {
            inspected.judge(tx, &parts.backends, &caller.inbox)?;
            inspected.store(tx)
        })
    });
    caller.submitted(ids.await?).await
}
