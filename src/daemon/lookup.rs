//! Finding tasks, and answering questions about them.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;

use super::connection::Caller;
use super::{Core, Daemon, Topic, notifier};
use crate::drivers::needs_driver;
use crate::error::{Error, Result};
use crate::model::amounts::relative;
use crate::model::queue::{Group, Obstacle};
use crate::model::task::{Phase, State, Task};
use crate::model::view::{GroupView, Overview, TaskView};
use crate::model::wake::EventEntry;
use crate::model::{Inbox, TaskId, TaskRef};
use crate::protocol::report;
use crate::protocol::requests::{Growth, PAGE, Selection};
use crate::store::tasks::Filter;
use crate::sys::process::{Process, Table};

/// The newest task of the caller's inbox, unless a task has this name.
const LAST: &str = "last";
const QUEUED_SHOWN: usize = 10;
const FINISHED_SHOWN: u32 = 20;
const EVENTS_SHOWN: u64 = 100;
/// A start takes a millisecond or so. A question waits it out, and so gets a pid with its answer.
const START_PATIENCE: Duration = Duration::from_millis(500);

impl Core {
    pub fn resolve(&self, reference: &TaskRef, own_inbox: &Inbox) -> Result<TaskId> {
        match reference {
            TaskRef::Id(id) if self.queue.contains(*id) => Ok(*id),
            TaskRef::Id(id) => self.task(*id).map(|task| task.id),
            TaskRef::Pid(pid) => self
                .task_of_process(*pid)?
                .ok_or_else(|| Error::failed(format!("no task has the process {pid}; see bgctl list"))),
            TaskRef::Name(name) => {
                for inbox in [Some(own_inbox), None] {
                    let filter = Filter { name: Some(name), inbox, ..Filter::default() };
                    match self.store.find_some(Filter { states: &Phase::UNFINISHED, ..filter }, 2)?[..] {
                        [] => {}
                        [only] => return Ok(only),
                        [one, other, ..] => {
                            let (one, other) = (one.min(other), one.max(other));
                            return Err(Error::failed(format!(
                                "tasks {one} and {other} are both named '{name}'; give an id"
                            )));
                        }
                    }
                    if let Some(newest) = self.store.find_newest(filter, 1)?.pop() {
                        return Ok(newest);
                    }
                }
                if name == LAST
                    && let Some(newest) = self
                        .store
                        .find_newest(Filter { inbox: Some(own_inbox), ..Filter::default() }, 1)?
                        .pop()
                {
                    return Ok(newest);
                }
                Err(Error::failed(format!("there is no task named '{name}'; see bgctl list --all")))
            }
        }
    }

    /// The task that has this process now, or else a recent one that had it as its command.
    fn task_of_process(&self, pid: i32) -> Result<Option<TaskId>> {
        let line = std::iter::successors(Process::read(pid), |process| Process::read(process.parent));
        let ancestors: Vec<i32> = line.take(4096).map(|process| process.identity.pid).collect();
        let is_below = |id: &TaskId| {
            self.keepers
                .of_task(*id)
                .any(|keeper| keeper.pid.is_some_and(|keeper| ancestors.contains(&keeper)))
        };
        if !ancestors.is_empty() {
            return Ok(self.keepers.tasks().find(is_below));
        }
        let had_it = |task: &Task| task.life.runs.last().is_some_and(|run| run.pid == Some(pid));
        Ok(self.store.recently_ended(PAGE as u32)?.into_iter().find(had_it).map(|task| task.id))
    }

    pub fn group(&self, name: &str) -> Result<&Group> {
        self.queue.group(name).ok_or_else(|| {
            let known: Vec<_> = self.queue.groups().map(|(name, _)| name).take(20).collect();
            Error::failed(format!(
                "there is no group '{name}' (there are: {}); make it with bgctl group set NAME --slots N",
                known.join(", ")
            ))
        })
    }

    pub fn filter<'a>(&self, selection: &'a Selection) -> Result<Filter<'a>> {
        let group = selection.group.as_deref();
        let filter = Filter {
            states: &selection.states,
            group,
            inbox: selection.inbox.as_ref(),
            schedule: selection.schedule.as_deref(),
            ..Filter::default()
        };
        // A removed group lives on in its finished tasks.
        if let Some(Err(unknown)) = group.map(|group| self.group(group))
            && self.store.find_some(Filter { group, ..Filter::default() }, 1)?.is_empty()
        {
            return Err(unknown);
        }
        Ok(filter)
    }

    /// Named tasks in the order given, or all that match, oldest first.
    pub fn select(&self, selection: &Selection, own_inbox: &Inbox) -> Result<Vec<TaskId>> {
        let filter = self.filter(selection)?;
        if selection.tasks.is_empty() {
            return self.store.find(filter);
        }
        let mut seen = std::collections::HashSet::new();
        let mut ids =
            selection.tasks.iter().map(|task| self.resolve(task, own_inbox)).collect::<Result<Vec<_>>>()?;
        ids.retain(|id| seen.insert(*id));
        if !filter.is_empty() {
            let matching = self.store.find(filter)?;
            ids.retain(|id| matching.binary_search(id).is_ok());
        }
        Ok(ids)
    }

    /// Leaves out those that have been cleared.
    pub fn views(&self, ids: &[TaskId]) -> Result<Vec<TaskView>> {
        let tasks =
            ids.iter().filter_map(|&id| self.store.task(id).transpose()).collect::<Result<Vec<_>>>()?;
        Ok(self.views_of(tasks))
    }

    fn views_of(&self, tasks: Vec<Task>) -> Vec<TaskView> {
        let mut processes = None;
        let view = |mut task: Task| {
            if matches!(task.life.state, State::Running(_)) && needs_driver(&task.job, &task.options) {
                let report = report::read(Path::new("."), task.id)
                    .ok()
                    .flatten()
                    .filter(|report| report.attempt == task.life.attempt);
                task.life.report = report.map(Box::new);
            }
            let mut view = TaskView::new(&task, self.log_path(task.id), self.backends.automatic());
            view.waiting_for = view.waiting_for.or_else(|| self.obstacle(&task));
            let keeper = self
                .keepers
                .of_task(task.id)
                .find_map(|keeper| keeper.pid.filter(|_| keeper.has_leftovers()));
            if let Some(keeper) = keeper.filter(|_| task.life.end().is_some()) {
                view.leftovers = processes.get_or_insert_with(Table::read).below(keeper, None).len();
                view.keeper_pid = Some(keeper).filter(|_| view.leftovers > 0);
            }
            view
        };
        tasks.into_iter().map(view).collect()
    }

    fn obstacle(&self, task: &Task) -> Option<String> {
        let group = task.options.group();
        let obstacle = match task.life.state {
            State::Starting(_) => return Some("its keeper to start".into()),
            _ => self.queue.obstacle(task.id)?,
        };
        Some(match (obstacle, &self.keepers.hold_up) {
            (Obstacle::Resume, _) => format!("bgctl resume {}", task.id),
            (Obstacle::Task(other), _) => format!("task {other}"),
            (Obstacle::Time(time), _) => {
                let what = match task.life.state {
                    State::Suspended { .. } => "the usage limit's reset",
                    _ if task.life.attempt > 1 => "its next attempt",
                    _ => "its start time",
                };
                format!("{what}, {} ({time:.0})", relative(time, Timestamp::now()))
            }
            (Obstacle::PausedGroup, _) => format!("group '{group}', which is paused"),
            (Obstacle::Slots { .. } | Obstacle::Turn, Some(cause)) => format!("another try: {cause}"),
            (Obstacle::Slots { in_use, of }, None) => {
                format!("a slot in group '{group}' ({in_use} of {of} in use)")
            }
            (Obstacle::Turn, None) => "its turn to start".into(),
        })
    }

    pub fn group_views(&self) -> Vec<GroupView> {
        self.queue.groups().map(|(name, group)| group_view(name, group)).collect()
    }
}

fn group_view(name: &str, group: &Group) -> GroupView {
    let (slots, paused) = (group.rules.slots, group.rules.paused);
    GroupView {
        name: name.to_owned(),
        slots,
        paused,
        running: group.running,
        queued: group.unfinished - group.running,
    }
}

/// Waits for the starts that are under way, unless they are a queue's endless stream.
async fn let_starts_finish(daemon: &Daemon) {
    let settled = daemon.until(Topic::Anything, |core| {
        Ok((core.keepers.starting == 0 || core.queue.has_backlog()).then_some(()))
    });
    let _ = tokio::time::timeout(START_PATIENCE, settled).await;
}

pub async fn status(daemon: &Daemon, caller: &Caller, reference: &TaskRef) -> Result<TaskView> {
    let id = daemon.with(|core| core.resolve(reference, &caller.inbox))?;
    let started = daemon.until(Topic::Task(id), |core| {
        Ok((!matches!(core.task(id)?.life.state, State::Starting(_))).then_some(()))
    });
    let _ = tokio::time::timeout(START_PATIENCE, started).await;
    daemon.with(|core| {
        let view = core.views_of(vec![core.task(id)?]).remove(0);
        Ok(TaskView { notifications: notifier::deliveries(core, id)?, ..view })
    })
}

pub async fn find(daemon: &Daemon, caller: &Caller, selection: &Selection) -> Result<Vec<TaskId>> {
    let_starts_finish(daemon).await;
    daemon.with(|core| {
        let mut ids = core.select(selection, &caller.inbox)?;
        // A job that waits on another machine shows as queued, while its driver runs here.
        let asks = |phase| selection.states.contains(&phase);
        if asks(Phase::Queued) != asks(Phase::Running) {
            let running =
                core.select(&Selection { states: vec![Phase::Running], ..selection.clone() }, &caller.inbox)?;
            let waiting: Vec<_> = core
                .views(&running)?
                .into_iter()
                .filter(|view| view.state == Phase::Queued)
                .map(|view| view.id)
                .collect();
            ids.retain(|id| waiting.binary_search(id).is_err());
            ids.extend(waiting.into_iter().filter(|_| asks(Phase::Queued)));
        }
        ids.sort();
        Ok(ids)
    })
}

pub async fn overview(daemon: &Daemon) -> Result<Overview> {
    let_starts_finish(daemon).await;
    daemon.with(|core| {
        let mut ids = core.queue.head(QUEUED_SHOWN);
        for phase in [Phase::Queued, Phase::Paused] {
            let others =
                core.store.find_some(Filter { states: &[phase], ..Filter::default() }, QUEUED_SHOWN)?;
            let room = if phase == Phase::Queued { QUEUED_SHOWN - ids.len() } else { QUEUED_SHOWN };
            let others: Vec<_> = others.into_iter().filter(|id| !ids.contains(id)).take(room).collect();
            ids.extend(others);
        }
        ids.extend(core.keepers.tasks());
        let finished = core.store.recently_ended(FINISHED_SHOWN)?;
        ids.sort();
        ids.dedup();
        ids.retain(|id| finished.iter().all(|task| task.id != *id));
        let mut tasks = core.views(&ids)?;
        tasks.extend(core.views_of(finished));
        tasks.sort_by_key(|task| task.id);
        let (unfinished, shown_ended) =
            (core.queue.unfinished() as u64, tasks.iter().filter(|task| task.state.is_end()).count() as u64);
        let more_unfinished = unfinished - (tasks.len() as u64 - shown_ended);
        Ok(Overview {
            more_unfinished,
            more_finished: core.store.task_count()? - unfinished - shown_ended,
            tasks,
        })
    })
}

pub async fn output(daemon: &Daemon, id: TaskId, beyond: u64) -> Result<Growth> {
    let check = |core: &mut Core| {
        let task = core.task(id)?;
        let has_ended = task.life.end().is_some();
        if has_ended || core.log_end(&task) > beyond {
            return Ok(Some(Growth { has_ended }));
        }
        core.keepers.of_task(id).for_each(|keeper| keeper.tell_beyond(beyond));
        Ok(None)
    };
    daemon.until(Topic::Output(id), check).await
}

pub async fn group_change(daemon: &Daemon, name: &str, unfinished: Option<usize>) -> Result<GroupView> {
    let check = |core: &mut Core| {
        let group = core.group(name)?;
        Ok((Some(group.unfinished) != unfinished).then(|| group_view(name, group)))
    };
    daemon.until(Topic::Group(name.to_owned()), check).await
}

pub async fn events(daemon: &Daemon, since: Option<u64>, wait: bool) -> Result<Vec<EventEntry>> {
    let since = since
        .map_or_else(|| daemon.with(|core| Ok(core.store.last_event()?.saturating_sub(EVENTS_SHOWN))), Ok)?;
    let check = |core: &mut Core| {
        Ok(Some(core.store.events(since, PAGE as u32)?).filter(|events| !wait || !events.is_empty()))
    };
    daemon.until(Topic::Anything, check).await
}
