//! What the driver of a sweep asks and tells about its members.

use super::caller::Caller;
use crate::daemon::engine::Transaction;
use crate::error::{Error, Result};
use crate::model::sweep::tally::Counts;
use crate::protocol::requests::{GetMembers, MemberEntry, Members, MirrorMembers, PAGE};

/// Of values. A page may become one of a table on another host.
const PAGE_BYTES: usize = 256 << 10;

pub async fn get(caller: &Caller, GetMembers { sweep, ids }: GetMembers) -> Result<Members> {
    let read = |tx: &mut Transaction| {
        let (store, mut page, mut bytes) = (tx.store(), Vec::new(), 0);
        let (plan, tally) = (store.plan(sweep)?, store.tally(sweep)?);
        for &id in ids.iter().take(PAGE) {
            if !plan.members().contains(&id.0) {
                return Err(Error::failed(format!("task {id} is no member of sweep {sweep}")));
            }
            let params = store.params(&plan, plan.row(id))?;
            bytes += params.values.iter().map(|(_, value)| value.0.len()).sum::<usize>();
            page.push(MemberEntry { id, params, life: store.member_life(sweep, id)? });
            if bytes >= PAGE_BYTES {
                break;
            }
        }
        Ok(Members { counts: tally.counts, reached: tally.cursor, page })
    };
    caller.transact(read).await
}

pub async fn mirror(caller: &Caller, MirrorMembers { sweep, lives }: MirrorMembers) -> Result<Counts> {
    caller.transact(|tx| tx.mirror_members(sweep, lives)).await
}
