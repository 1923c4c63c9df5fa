//! The one owner of the store, the queue and the pool, and the one commit rule: **nothing is done or
//! said before its commit.**
//!
//! A part changes things inside [`Engine::transact`], which returns once they are on disk. What is
//! to happen outside is left as an [`Effect`], which is performed after the same commit. Inputs that
//! are ready together share one commit, and so do the waiters that they wake.

mod announce;
mod assignment;
mod dispatch;
mod keepers;
mod mirror;
pub mod posting;
mod recovery;
mod resources;
mod settings;
mod subscriptions;
mod sweeps;
mod tail;
mod tasks;
mod transaction;
pub mod waiters;
mod zygotes;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::task::{spawn_local, yield_now};
use tokio::time::{Instant, timeout_at};

use crate::config::Settings;
use crate::error::{Error, Kind, Result};
use crate::model::TaskId;
use crate::model::change::Change;
use crate::model::claim::Status;
use crate::model::keeper::{Chore, Event};
use crate::model::task::Task;
use crate::protocol::keeper::Order;
use crate::store::Store;
use crate::sys::alarm::Alarm;
use crate::sys::crash;
pub use keepers::News;
pub use subscriptions::Subscription;
use subscriptions::Subscriptions;
pub use transaction::{Effect, Home, Host, Transaction};

/// A change that nothing waits for, such as a task's start, waits this long for a commit to share.
const LINGER: Duration = Duration::from_millis(5);

pub struct Engine {
    state: RefCell<Transaction>,
    subscriptions: Subscriptions,
    /// There is something to commit, to dispatch or to perform.
    has_work: Notify,
    /// The outcome of the last commit.
    commits: watch::Sender<Result<()>>,
    ending: RefCell<Option<Ending>>,
}

/// How the daemon is to end.
#[derive(Clone, Debug)]
pub enum Ending {
    Stop,
    /// By SIGTERM, which is no wish to hold up the queue: systemd or a keeper starts the next daemon.
    Terminated,
    /// Its program was replaced. The new one takes over this process.
    Upgrade,
    /// It cannot go on, and starts afresh. What was not committed is found again.
    Failure(Error),
}

impl Engine {
    /// Works out from the store, and from the keepers' files, what has happened while no daemon ran.
    /// Returns the names of the keepers, living or not, that are to be adopted.
    pub fn recover(
        store: Store,
        host: Host,
        files: &HashMap<String, Status>,
    ) -> Result<(Rc<Self>, Vec<String>)> {
        let mut state = Transaction::new(store, host);
        state.recover(files)?;
        let keepers = state.pool.names().map(String::from).collect();
        let engine = Self {
            state: state.into(),
            subscriptions: Subscriptions::default(),
            has_work: Notify::new(),
            commits: watch::Sender::new(Ok(())),
            ending: RefCell::new(None),
        };
        Ok((Rc::new(engine), keepers))
    }

    /// Returns once all that `work` has changed, or could have read, is on disk.
    ///
    /// Check before you change: an error undoes nothing, unless it is the database's own.
    pub async fn transact<T>(&self, work: impl FnOnce(&mut Transaction) -> Result<T>) -> Result<T> {
        let outcome = self.enter(work);
        self.committed().await.and(outcome)
    }

    /// Transacts `check` now and after each of these changes, until it has an answer.
    pub async fn until<T>(
        &self,
        changes: impl IntoIterator<Item = Change>,
        deadline: Option<Instant>,
        mut check: impl FnMut(&mut Transaction) -> Result<Option<T>>,
    ) -> Result<T> {
        let subscription = self.subscribe(changes);
        let mut check = |state: &mut Transaction| {
            // Else a task that is about to start could be taken for one that waits. Skips, of which
            // there may be many, are left to the commits.
            if state.is_dispatch_due && state.queue.next_doomed().is_none() {
                state.dispatch()?;
            }
            check(state)
        };
        loop {
            if let Some(outcome) = self.enter(&mut check).transpose() {
                return self.committed().await.and(outcome);
            }
            match deadline {
                None => subscription.changed().await,
                Some(deadline) => timeout_at(deadline, subscription.changed())
                    .await
                    .map_err(|_| Error::new(Kind::Timeout, "still going"))?,
            }
        }
    }

    /// Subscribe, then read, then wait: any other order loses a change.
    pub fn subscribe(&self, changes: impl IntoIterator<Item = Change>) -> Subscription<'_> {
        self.subscriptions.add(changes)
    }

    /// Steps a keeper's machine. The chores that it returns say nothing and need no commit, so a run's
    /// start, its end and the next run's place can share one.
    pub fn observe(&self, keeper: &str, event: &Event) -> Result<Vec<Chore>> {
        self.enter(|state| state.step_keeper(keeper, event))
    }

    /// For a [`Chore`]: what its task was asked to be.
    pub fn task_of_chore(&self, task: TaskId) -> Result<Task> {
        self.enter(|state| state.task(task))
    }

    /// Takes in what a keeper has said, where its file has no part in it.
    pub fn hear(&self, keeper: &str, news: News) -> Result<()> {
        self.enter(|state| state.hear(keeper, news))
    }

    /// A driver's report is a file, so the store cannot tell of its changes.
    pub fn report_changed(&self, task: TaskId) -> Result<()> {
        self.enter(|state| {
            state.changes.push(Change::Task(task));
            Ok(())
        })
    }

    /// Reads the settings file again if it has changed.
    pub fn refresh_settings(&self) -> Result<Arc<Settings>> {
        self.enter(|state| {
            state.refresh_settings();
            state.settings().current()
        })
    }

    /// Runs a part in the background. If it fails, so does the daemon, and the next one recovers.
    pub fn spawn(self: &Rc<Self>, part: impl Future<Output = Result<()>> + 'static) {
        let engine = self.clone();
        spawn_local(async move { part.await.map_err(|error| engine.end(Ending::Failure(error))) });
    }

    /// Nothing more is taken in. The first ending stands.
    pub fn end(&self, ending: Ending) {
        if !self.is_ending() {
            self.ending.replace(Some(ending));
            self.has_work.notify_one();
        }
    }

    pub fn is_ending(&self) -> bool {
        self.ending.borrow().is_some()
    }

    /// Commits, and hands on the effects, until it is to end.
    pub async fn run(&self, mut alarm: Alarm, mut perform: impl FnMut(Effect)) -> Ending {
        loop {
            // Whoever has an input ready, or was woken by one, joins this commit.
            yield_now().await;
            let ending = self.ending.borrow().clone();
            let outcome = self.commit(ending.as_ref());
            self.commits.send_modify(|last| *last = outcome.as_ref().map(drop).map_err(Error::clone));
            match outcome {
                Ok(effects) => effects.into_iter().for_each(&mut perform),
                Err(error) => {
                    self.end(Ending::Failure(error.clone()));
                    return Ending::Failure(error);
                }
            }
            if let Some(ending) = ending {
                return ending;
            }
            let (due, retry) = self.state.borrow().next_times();
            tokio::select! {
                () = self.has_work.notified() => self.linger().await,
                () = tokio::time::sleep_until(retry.unwrap_or_else(Instant::now)), if retry.is_some() => {}
                slept = alarm.sleep_until(due) => slept.unwrap_or_else(|error| self.end(Ending::Failure(error.into()))),
            }
        }
    }

    /// For after [`Self::run`]. Returns whether work remains for the next daemon.
    pub fn close(&self) -> Result<bool> {
        let state = &mut *self.state.borrow_mut();
        state.store.rescue()?;
        state.store.checkpoint()?;
        state.has_pending_work()
    }

    fn enter<T>(&self, work: impl FnOnce(&mut Transaction) -> Result<T>) -> Result<T> {
        if self.is_ending() {
            return Err(Error::failed("the daemon is stopping"));
        }
        let state = &mut *self.state.borrow_mut();
        let outcome = work(state);
        if let Err(error @ Error { kind: Kind::Store, .. }) = &outcome {
            self.end(Ending::Failure(error.clone()));
        }
        self.subscriptions.wake(state.take_changes());
        if state.has_work() {
            self.has_work.notify_one();
        }
        outcome
    }

    async fn linger(&self) {
        let deadline = Instant::now() + LINGER;
        let is_awaited = || self.commits.receiver_count() > 0 || self.state.borrow().has_urgent_work();
        while !is_awaited()
            && !self.is_ending()
            && timeout_at(deadline, self.has_work.notified()).await.is_ok()
        {}
    }

    async fn committed(&self) -> Result<()> {
        let mut commits = self.commits.subscribe();
        if commits.borrow().is_ok() && self.state.borrow().store.has_uncommitted() {
            commits.changed().await.map_err(Error::failed)?;
        }
        commits.borrow().clone()
    }

    /// After a failure memory and the database may disagree, so nothing more is committed.
    fn commit(&self, ending: Option<&Ending>) -> Result<Vec<Effect>> {
        let state = &mut *self.state.borrow_mut();
        match ending {
            None => state.dispatch()?,
            Some(Ending::Failure(error)) => return Err(error.clone()),
            Some(Ending::Stop | Ending::Terminated | Ending::Upgrade) => {}
        }
        if state.store.has_uncommitted() {
            crash::point("daemon-before-commit");
            state.store.commit()?;
            crash::point("daemon-after-commit");
        }
        self.subscriptions.wake(state.take_changes());
        let mut effects = std::mem::take(&mut state.effects);
        // Last, since a slot stands empty until its next keeper has heard, and nothing waits for these.
        effects.sort_by_key(|effect| matches!(effect, Effect::Order { order: Order::Committed, .. }));
        if state.has_work() {
            self.has_work.notify_one();
        }
        Ok(effects)
    }
}
