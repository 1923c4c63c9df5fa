//! Lending wakes to readers.

use super::caller::Caller;
use crate::error::{Error, Result};
use crate::model::change::Change;
use crate::model::wake::Wake;
use crate::protocol::requests::{Ack, Release, TakeWakes};

pub async fn take(caller: &Caller, TakeWakes { inbox, wait, most }: TakeWakes) -> Result<Vec<Wake>> {
    let holder = caller.holder().await?;
    caller
        .until([Change::Inbox(inbox.clone()), Change::FreedWakes], |tx| {
            let wakes = holder.take_wakes(tx, &inbox, most)?;
            Ok((!wait || !wakes.is_empty()).then_some(wakes))
        })
        .await
}

/// An id that is unknown does not keep the others from being acknowledged.
pub async fn acknowledge(caller: &Caller, Ack(wakes): Ack) -> Result<()> {
    let acknowledged = caller.transact(|tx| {
        let mut outcome = Ok(());
        for wake in wakes {
            if !tx.store().acknowledge(wake)? {
                outcome = Err(Error::failed(format!("there is no wake {}; see bgctl wakes --peek", wake.0)));
            }
        }
        outcome
    });
    acknowledged.await
}

pub async fn release(caller: &Caller, Release(wakes): Release) -> Result<()> {
    let holder = caller.holder().await?;
    caller
        .transact(|tx| {
            wakes.iter().try_for_each(|&wake| tx.store().return_wake(wake, holder.name(), holder.process()))
        })
        .await
}
