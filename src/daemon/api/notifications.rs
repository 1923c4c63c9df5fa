//! The HUD and the channels.

use super::caller::Caller;
use crate::daemon::notifier;
use crate::error::Result;
use crate::model::change::Change;
use crate::model::notice::{ChannelView, HudEntry, Trial};
use crate::protocol::requests::{Hud, ListChannels, TestChannel};

pub async fn hud(caller: &Caller, Hud { mut since, entry_type, wait }: Hud) -> Result<Vec<HudEntry>> {
    caller
        .until([Change::Anything], |tx| {
            let entries = tx.store().hud_entries(since, entry_type.as_deref())?;
            // Entries of other types are passed over only once.
            since = since.max(Some(tx.store().last_hud_entry()?));
            Ok(Some(entries).filter(|entries| !wait || !entries.is_empty()))
        })
        .await
}

pub async fn channels(caller: &Caller, _: ListChannels) -> Result<Vec<ChannelView>> {
    caller.transact(|tx| notifier::views(tx)).await
}

pub async fn test(caller: &Caller, TestChannel { channel, environment }: TestChannel) -> Result<Vec<Trial>> {
    caller.parts.notifier.test(&channel, environment).await
}
