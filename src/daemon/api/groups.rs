//! Groups.

use super::caller::Caller;
use crate::error::{Error, Result};
use crate::model::change::Change;
use crate::model::options::DEFAULT_GROUP;
use crate::model::queue::Group;
use crate::model::view::GroupView;
use crate::protocol::requests::{AwaitGroup, ChangeGroup, ListGroups, RuleChange};

pub async fn list(caller: &Caller, _: ListGroups) -> Result<Vec<GroupView>> {
    caller.transact(|tx| Ok(tx.queue().groups().map(|(name, group)| view(name, group)).collect())).await
}

pub async fn await_change(
    caller: &Caller,
    AwaitGroup { group: name, unfinished }: AwaitGroup,
) -> Result<GroupView> {
    caller
        .until([Change::Group(name.clone())], |tx| {
            let group = tx.group(&name)?;
            Ok((Some(group.unfinished) != unfinished).then(|| view(&name, group)))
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

fn view(name: &str, group: &Group) -> GroupView {
    let (slots, paused, running) = (group.rules.slots, group.rules.paused, group.running);
    GroupView { name: name.to_owned(), slots, paused, running, queued: group.unfinished - running }
}
