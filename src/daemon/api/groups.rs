//! Groups.

use super::caller::Caller;
use crate::daemon::engine::Transaction;
use crate::error::{Error, Result};
use crate::model::TaskId;
use crate::model::change::Change;
use crate::model::options::DEFAULT_GROUP;
use crate::model::queue::Group;
use crate::model::sweep::tally::Counts;
use crate::model::view::GroupView;
use crate::protocol::requests::{AwaitGroup, ChangeGroup, CountMembers, ListGroups, RuleChange};

pub async fn list(caller: &Caller, _: ListGroups) -> Result<Vec<GroupView>> {
    caller.transact(|tx| tx.queue().groups().map(|(name, group)| view(tx, name, group)).collect()).await
}

pub async fn count_members(
    caller: &Caller,
    CountMembers { group, from }: CountMembers,
) -> Result<Vec<(TaskId, Counts)>> {
    let counted = caller.transact(|tx| {
        let sweeps = tx.store().sweeps_of_group(&group, from)?.into_iter();
        sweeps.map(|id| Ok((id, tx.store().tally(id)?.counts))).collect()
    });
    counted.await
}

pub async fn await_change(
    caller: &Caller,
    AwaitGroup { group: name, unfinished }: AwaitGroup,
) -> Result<GroupView> {
    caller
        .until([Change::Group(name.clone())], |tx| {
            let group = view(tx, &name, tx.group(&name)?)?;
            Ok((Some(group.running + group.queued) != unfinished).then_some(group))
        })
        .await
}

pub async fn change(caller: &Caller, ChangeGroup { name, change }: ChangeGroup) -> Result<Option<String>> {
    let changed = caller.transact(|tx| {
        tx.once(&caller.key, |tx| {
            let (rules, unfinished) = match tx.group(&name) {
                Ok(group) => (group.rules, group.unfinished),
                Err(_) if matches!(change, RuleChange::Slots(_)) => Default::default(),
                Err(unknown) => return Err(unknown),
            };
            match change.applied_to(rules) {
                None if name == DEFAULT_GROUP => Err(Error::failed("the default group cannot be removed")),
                None if unfinished > 0 => Err(Error::failed(format!(
                    "group '{name}' has unfinished tasks; wait for them or stop them first"
                ))),
                Some(new) if new == rules && tx.group(&name).is_ok() => {
                    Ok(Some(format!("group '{name}' is like that already")))
                }
                rules => tx.set_group(&name, rules).map(|()| None),
            }
        })
    });
    changed.await
}

/// A sweep counts as its members, of which the queue knows only those whose turn has come.
fn view(tx: &Transaction, name: &str, group: &Group) -> Result<GroupView> {
    let (mut unfinished, mut running) = (group.unfinished, group.running);
    for id in tx.queue().sweeps().filter(|&id| tx.queue().group_of(id) == Some(name)) {
        let counts = tx.store().tally(id)?.counts;
        let known = tx.queue().seats(id).map_or(0, |seats| seats.members.len());
        unfinished = (unfinished + counts.unfinished() as usize).saturating_sub(known + 1);
        // Of one that runs elsewhere, the queue has only the driver.
        if known == 0 && tx.task(id)?.life.place().is_some() {
            running = (running + counts.running as usize).saturating_sub(1);
        }
    }
    let (slots, paused) = (group.rules.slots, group.rules.paused);
    Ok(GroupView {
        name: name.to_owned(),
        slots,
        paused,
        running,
        queued: unfinished.saturating_sub(running),
    })
}
