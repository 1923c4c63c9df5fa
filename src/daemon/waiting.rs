//! `wait`, and the ends that it and `stop` report.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::rc::{Rc, Weak};

use super::connection::{Caller, Reply, reply};
use super::{Core, Daemon, Topic, early_ends};
use crate::error::Result;
use crate::model::task::Phase;
use crate::model::view::TaskView;
use crate::model::{Inbox, TaskId, TaskRef};
use crate::protocol::requests::{Ends, PAGE, Selection};
use crate::store::tasks::Filter;

/// A `wait` or `stop` that is under way. It lasts until it is dropped.
pub struct Waiter {
    tasks: HashSet<TaskId>,
    group: Option<String>,
    /// It will show its caller their ends. Their exit wakes in this inbox are held under this name
    /// from the start, or a waiting reader would wake the agent first.
    shows: Option<(Inbox, String)>,
    /// Those that were cleared meanwhile, and had not completed.
    cleared: RefCell<BTreeMap<TaskId, TaskView>>,
}

#[derive(Default)]
pub struct Waiters(Vec<Weak<Waiter>>);

impl Waiters {
    fn all(&self) -> impl Iterator<Item = Rc<Waiter>> {
        self.0.iter().filter_map(Weak::upgrade)
    }

    pub fn holder_of_exit_wake(&self, task: TaskId, inbox: &Inbox) -> Option<String> {
        let mut showing = self.all().filter(|waiter| waiter.tasks.contains(&task));
        showing
            .find_map(|waiter| waiter.shows.clone().filter(|(own, _)| own == inbox))
            .map(|(_, holder)| holder)
    }
}

impl Core {
    /// A repeat after a daemon's death must mean the same tasks, whatever has begun or ended since.
    pub fn pin(
        &mut self,
        caller: &Caller,
        tasks: &[TaskRef],
        select: impl FnOnce(&mut Self) -> Result<Vec<TaskId>>,
    ) -> Result<Vec<TaskId>> {
        let are_ids = !tasks.is_empty() && tasks.iter().all(|task| matches!(task, TaskRef::Id(_)));
        if are_ids { select(self) } else { self.once(caller, select) }
    }

    pub fn add_waiter(
        &mut self,
        caller: &Caller,
        tasks: &[TaskId],
        group: Option<&str>,
        shows_ends: bool,
    ) -> Rc<Waiter> {
        let waiter = Rc::new(Waiter {
            tasks: tasks.iter().copied().collect(),
            group: group.map(String::from),
            shows: shows_ends.then(|| (caller.inbox.clone(), caller.holder().to_owned())),
            cleared: RefCell::default(),
        });
        self.waiters.0.retain(|earlier| earlier.strong_count() > 0);
        self.waiters.0.push(Rc::downgrade(&waiter));
        waiter
    }

    /// A failure must not turn into a success by being cleared.
    pub fn tell_waiters_of_removal(&self, tasks: &[TaskId]) -> Result<()> {
        if self.waiters.all().next().is_none() {
            return Ok(());
        }
        for task in self.views(tasks)?.into_iter().filter(|task| task.state != Phase::Completed) {
            let counts_for_group = self.store.replacement(task.id)?.is_none();
            for waiter in self.waiters.all() {
                if waiter.tasks.contains(&task.id)
                    || (counts_for_group && waiter.group.as_ref() == Some(&task.group))
                {
                    waiter.cleared.borrow_mut().insert(task.id, task.clone());
                }
            }
        }
        Ok(())
    }

    pub fn ends(&mut self, caller: &Caller, waiter: &Waiter, mut ids: Vec<TaskId>) -> Result<Ends> {
        let mut cleared = waiter.cleared.take();
        for index in (0..ids.len()).filter(|_| ids.len() > 1).collect::<Vec<_>>() {
            let id = ids[index];
            if cleared.contains_key(&id)
                || self.store.task(id)?.is_some_and(|task| task.life.phase() != Phase::Completed)
            {
                ids[..=index].rotate_right(1);
                break;
            }
        }
        ids.truncate(PAGE);
        cleared.extend(self.views(&ids)?.into_iter().map(|task| (task.id, task)));
        let mut ends =
            Ends { tasks: ids.iter().filter_map(|id| cleared.remove(id)).collect(), ..Ends::default() };
        if waiter.shows.is_some() {
            self.hold_shown_ends(caller, &mut ends)?;
        }
        Ok(ends)
    }
}

pub async fn wait(
    daemon: &Daemon,
    caller: &Caller,
    selection: &Selection,
    any: bool,
    shows_ends: bool,
) -> Result<Reply> {
    let whole_group = selection.group.as_deref().filter(|_| selection.tasks.is_empty());
    let (ids, waiter) = daemon.with(|core| {
        let ids = match whole_group {
            // Only `--any` and an agent need to know beforehand which tasks these are.
            Some(_) if !any && !shows_ends => core.filter(selection).map(|_| Vec::new())?,
            _ => core.pin(caller, &selection.tasks, |core| core.select(selection, &caller.inbox))?,
        };
        let waiter = core.add_waiter(caller, &ids, whole_group, shows_ends);
        Ok((ids, waiter))
    })?;
    // An agent is also handed wakes, which only a commit can make its own.
    let alone = ids.first().copied().filter(|_| ids.len() == 1 && whole_group.is_none() && !shows_ends);
    let ended = match whole_group {
        _ if any && !ids.is_empty() => {
            let first_to_end =
                |core: &mut Core| Ok(ids.iter().find(|id| !core.queue.contains(**id)).map(|id| vec![*id]));
            daemon.until(Topic::Anything, first_to_end).await?
        }
        Some(group) => {
            let filter = Filter {
                states: &Phase::UNSUCCESSFUL,
                group: Some(group),
                not_rerun: true,
                ..Filter::default()
            };
            let drained = |core: &mut Core| {
                let is_drained = core.queue.group(group).is_none_or(|group| group.unfinished == 0);
                is_drained.then(|| core.store.find(filter)).transpose()
            };
            let mut unsuccessful = daemon.until(Topic::Group(group.to_owned()), drained).await?;
            unsuccessful.extend(waiter.cleared.borrow().keys());
            unsuccessful.sort();
            unsuccessful
        }
        None => {
            for &id in &ids {
                let has_ended = |core: &mut Core| {
                    let is_unfinished = core.queue.contains(id);
                    if is_unfinished && alone.is_some() {
                        core.tell_keeper_of_waiter(id);
                    }
                    Ok((!is_unfinished).then_some(()))
                };
                daemon.until(Topic::Task(id), has_ended).await?;
            }
            ids
        }
    };
    let mut answer = reply(daemon.with(|core| core.ends(caller, &waiter, ended))?);
    if let Some(id) = alone {
        answer.is_on_disk = early_ends::is_on_disk(daemon, id).await?;
    }
    Ok(answer)
}
