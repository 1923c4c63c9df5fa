//! The daemon's state, and the one path by which a task changes: the new state, its event, its
//! wake and its notification all join one transaction.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet, VecDeque};
use std::rc::{Rc, Weak};

use jiff::Timestamp;

use super::early_ends::EarlyEnd;
use super::handle::Agenda;
use super::keepers::Keepers;
use super::serve::Ending;
use super::settings::SettingsFile;
use super::{Topic, journal, logout, notifier, schedules, waiting};
use crate::backend::Backends;
use crate::config::paths::Paths;
use crate::error::{Error, Result};
use crate::model::machine::{self, Effect, Event};
use crate::model::notice::Occasion;
use crate::model::notice::message::QUOTE_SOURCE_CHARS;
use crate::model::queue::Queue;
use crate::model::spec::Keep;
use crate::model::task::{Outcome, Task};
use crate::model::{TaskId, text};
use crate::protocol::log::{self, Layout, LogReader};
use crate::store::Store;

pub struct Core {
    pub itself: Weak<RefCell<Core>>,
    pub paths: Paths,
    pub boot: String,
    pub store: Store,
    pub settings: SettingsFile,
    pub queue: Queue,
    pub backends: Rc<Backends>,
    pub keepers: Keepers,
    pub agenda: Agenda,
    pub waiters: waiting::Waiters,
    pub early_ends: HashMap<TaskId, EarlyEnd>,
    /// The tasks whose output is being copied to the journal.
    pub journal_copies: HashSet<TaskId>,
    pub logout: logout::State,
    pub notifier: notifier::State,
    pub schedules: schedules::State,
    pub revision: u64,
    pub ending: Option<Ending>,
}

impl Core {
    pub fn task(&self, id: TaskId) -> Result<Task> {
        self.store
            .task(id)?
            .ok_or_else(|| Error::failed(format!("there is no task {id}; see bgctl list --all")))
    }

    pub fn apply(&mut self, id: TaskId, event: Event) -> Result<()> {
        self.apply_all(id, vec![event])
    }

    /// Feeds a task events, and then whatever follows for the tasks that wait for it. Their effects
    /// all see the task as the last has left it.
    pub fn apply_all(&mut self, id: TaskId, events: Vec<Event>) -> Result<()> {
        let mut pending = VecDeque::from([(id, events)]);
        while let Some((id, events)) = pending.pop_front() {
            let now = Timestamp::now();
            let mut task = self.task(id)?;
            let earlier = task.life.clone();
            let step = |event| machine::step(&mut task.life, &task.options, event, now);
            let effects: Vec<_> = events.into_iter().flat_map(step).collect();
            if task.life != earlier {
                self.store.save_life(&task, earlier.phase())?;
                let doomed = self.reschedule(&task, now);
                pending.extend(
                    doomed.into_iter().map(|dependent| (dependent, vec![Event::DependencyFailed(id)])),
                );
            }
            effects.into_iter().try_for_each(|effect| self.carry_out(effect, &task))?;
        }
        Ok(())
    }

    /// Tells the queue, and whoever waits, of a new or changed task. Returns the tasks that it dooms.
    pub fn reschedule(&mut self, task: &Task, now: Timestamp) -> Vec<TaskId> {
        let next_time = self.queue.next_time();
        let doomed = self.queue.update(task, now);
        if self.queue.next_time() != next_time {
            self.touch(&Topic::Timers);
        }
        self.agenda.should_dispatch = true;
        self.agenda.has_changed_the_queue |= task.life.place().is_none() && task.life.end().is_none();
        self.touch(&Topic::Group(task.options.group().to_owned()));
        self.touch_task(task.id);
        doomed
    }

    pub fn touch_task(&mut self, id: TaskId) {
        [Topic::Task(id), Topic::Output(id), Topic::Anything].iter().for_each(|topic| self.touch(topic));
    }

    fn carry_out(&mut self, effect: Effect, task: &Task) -> Result<()> {
        match effect {
            Effect::Started => self.announce(task, "started"),
            Effect::Resumed => self.announce(task, "resumed"),
            Effect::Requeued => self.announce(task, "queued"),
            Effect::Paused => {
                self.announce(task, "paused")?;
                if task.life.is_at_the_same_limit() {
                    Ok(())
                } else {
                    notifier::announce(self, task, Occasion::Paused)
                }
            }
            Effect::Ended => {
                self.announce(task, &task.life.phase().to_string())?;
                let chars = self.settings.last_good().wakes.rules().tail_chars;
                let tail = self.log_tail(task, chars.max(QUOTE_SOURCE_CHARS));
                self.wake_for_end(task, &tail, chars)?;
                if schedules::on_end(self, task)? {
                    notifier::announce(
                        self,
                        task,
                        Occasion::Ended(text::last_chars(&tail, QUOTE_SOURCE_CHARS)),
                    )?;
                }
                if task.options.keep.unwrap_or(self.settings.last_good().keep) != Keep::Forever {
                    self.touch(&Topic::Expiry);
                }
                Ok(())
            }
            Effect::Instruct => {
                let id = task.id;
                self.after_commit(move |core| core.instruct_keeper(id));
                Ok(())
            }
        }
    }

    /// Adds an event, and an entry in the journal.
    pub fn announce(&mut self, task: &Task, what: &str) -> Result<()> {
        self.store.add_event(task.id, what, Timestamp::now())?;
        self.touch(&Topic::Anything);
        let outcome =
            task.life.end().map(|(_, outcome)| outcome).filter(|outcome| outcome.state.to_string() == what);
        let (id, said) = (task.id, outcome.map_or(what.to_owned(), Outcome::summary));
        self.later(move |_| journal::note(id, said));
        Ok(())
    }

    pub fn log_path(&self, id: TaskId) -> String {
        self.paths.state.join(log::path(id.0)).to_string_lossy().into_owned()
    }

    /// `None` if the task has no log, or it cannot be read.
    pub fn open_log(&self, task: &Task) -> Option<LogReader> {
        LogReader::open(&log::path(task.id.0), Layout::new(task.id.0, task.options.log_max)).ok().flatten()
    }

    pub fn log_end(&self, task: &Task) -> u64 {
        self.open_log(task).and_then(|log| log.end().ok()).unwrap_or(0)
    }

    /// The end of the last attempt's output, as plain text.
    fn log_tail(&self, task: &Task, chars: usize) -> String {
        let attempt = task.life.runs.last().map(|run| run.attempt);
        let from =
            task.life.runs.iter().find(|run| Some(run.attempt) == attempt).map_or(0, |run| run.log_start);
        let tail = self
            .open_log(task)
            .and_then(|log| crate::protocol::lines::tail(&log, from, log.end().ok()?, chars).ok());
        tail.unwrap_or_default()
    }

    /// Something is queued, running or still to be delivered.
    pub fn has_pending_work(&self) -> bool {
        self.queue.unfinished() > 0 || self.keepers.any_has_a_task() || notifier::has_pending(self)
    }
}
