//! Groups, and a task's place in the queue.

use super::caller::Caller;
use crate::error::{Error, Result};
use crate::model::change::Change;
use crate::model::options::DEFAULT_GROUP;
use crate::model::queue::Group;
use crate::model::view::GroupView;
use crate::protocol::requests::{AwaitGroup, ChangeGroup, ListGroups, RuleChange, Set};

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

pub async fn change(caller: &Caller, ChangeGroup { name, change }: ChangeGroup) -> Result<()> {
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
                rules => tx.set_group(&name, rules),
            }
        })
    });
    changed.await
}

pub async fn move_task(caller: &Caller, Set { task, setting }: Set) -> Result<()> {
    let moved = caller.transact(|tx| {
        let task = tx.task(caller.resolve(tx, &task)?)?;
        let (id, life, options) = (task.id, &task.life, &task.options);
        if life.end().is_some() {
            return Err(Error::failed(format!(
                "task {id} has ended, so its place in the queue no longer counts"
            )));
        } else if let Some(damage) = task.damage() {
            return Err(Error::failed(format!("cannot change task {id}: {damage}")));
        } else if (!options.location.is_here() && life.resumes())
            || (setting.group.is_some() && life.place().is_some())
            || options.location.host().is_some()
        {
            return Err(Error::failed(format!("task {id} has left this machine's queue")));
        }
        let group = setting.group.or(options.group.clone());
        let top = tx.group(group.as_deref().unwrap_or(DEFAULT_GROUP))?.top_priority();
        let priority =
            if setting.first { top.saturating_add(1) } else { setting.priority.unwrap_or(options.priority) };
        tx.move_in_queue(task, group, priority)
    });
    moved.await
}

fn view(name: &str, group: &Group) -> GroupView {
    let (slots, paused, running) = (group.rules.slots, group.rules.paused, group.running);
    GroupView { name: name.to_owned(), slots, paused, running, queued: group.unfinished - running }
}
