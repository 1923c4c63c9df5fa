//! `--dry-run`. Each command's own code chooses the tasks, so what is foretold is what it would do.

use super::caller::Caller;
use super::{control, rerun};
use crate::error::Result;
use crate::model::TaskId;
use crate::protocol::requests::DryRun;

pub async fn dry_run(caller: &Caller, request: DryRun) -> Result<Vec<TaskId>> {
    match request {
        DryRun::Stop(selection) => {
            caller.transact(|tx| tx.live(&control::stoppable(tx, caller, &selection)?)).await
        }
        DryRun::Rerun(selection) => rerun::foretell(caller, &selection).await,
        DryRun::Clear(selection) => caller.transact(|tx| control::clearable(tx, caller, &selection)).await,
    }
}
