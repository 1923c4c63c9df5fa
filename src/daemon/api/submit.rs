//! `run`, `prompt` and `watch`.

use super::caller::Caller;
use super::worlds;
use crate::daemon::{admission, clearing};
use crate::error::Result;
use crate::protocol::requests::{AddTablePage, Submit, Submitted};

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
    let has_table = inspected.table().is_some();
    let ids = caller.transact(|tx| {
        tx.once(&caller.key, |tx| {
            inspected.judge(tx, &parts.backends, &caller.inbox)?;
            inspected.store(tx)
        })
    });
    let ids = ids.await;
    if ids.is_err() && has_table {
        clearing::remove_spent(&parts.engine).await?;
    }
    caller.submitted(ids?).await
}

pub async fn add_table_page(
    caller: &Caller,
    AddTablePage { key, first_row, rows }: AddTablePage,
) -> Result<()> {
    caller.transact(|tx| tx.store().add_table_page(&key, first_row, rows.get())).await
}
