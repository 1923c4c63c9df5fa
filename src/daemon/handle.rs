//! How the daemon's parts share the [`Core`], wait for changes, and commit.
//!
//! A part changes things inside [`Daemon::with`], which joins the one open transaction. That is
//! committed when someone awaits [`Daemon::committed`], with whatever else has gathered by then.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::{Notify, oneshot, watch};
use tokio::task::{spawn_local, yield_now};
use tokio::time::{Instant, timeout_at};

use super::Core;
use super::serve::Ending;
use crate::error::{Error, Kind, Result};
use crate::model::{Inbox, TaskId};
use crate::sys::crash;

/// How long a change may stay uncommitted while nobody waits for it. Such a change is one that
/// recovery would find again.
const LAZY_COMMIT: Duration = Duration::from_millis(10);

/// Long enough for a client that has just been answered to exit, which chores would slow.
const CHORE_DELAY: Duration = Duration::from_millis(2);

/// What can be waited for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    /// Its state, or its keeper's.
    Task(TaskId),
    /// Its log has grown past what was asked about, or its state has changed.
    Output(TaskId),
    Group(String),
    Inbox(Inbox),
    /// A holder has let go of wakes.
    FreedWakes,
    /// Any task, group, schedule or HUD entry.
    Anything,
    /// The next time at which a queued task is due.
    Timers,
    Expiry,
    Settings,
    Ending,
    /// For a part's own use.
    Named(&'static str),
}

type Effect = Box<dyn FnOnce(&mut Core) -> Result<()>>;

type Chore = Box<dyn FnOnce(&mut Core)>;

#[derive(Default)]
pub struct Agenda {
    topics: HashMap<Topic, watch::Sender<()>>,
    waiters: Vec<oneshot::Sender<Result<()>>>,
    effects: Vec<Effect>,
    chores: Vec<Chore>,
    pub is_urgent: bool,
    lazy_deadline: Option<Instant>,
    /// Something may be startable.
    pub should_dispatch: bool,
    /// A task that waits has been made or changed since the last commit.
    pub has_changed_the_queue: bool,
    committer: Rc<Notify>,
}

#[derive(Clone)]
pub struct Daemon(pub(super) Rc<RefCell<Core>>);

impl Core {
    /// Has whoever waits for `topic` look again.
    pub fn touch(&mut self, topic: &Topic) {
        if *topic == Topic::Anything {
            self.revision += 1;
        }
        self.agenda.topics.remove(topic);
    }

    /// Resolves at the next [`Self::touch`] of any of the topics. Call it in the same borrow as the
    /// read that it guards, and no change is missed.
    pub fn subscribe(&mut self, topics: &[Topic]) -> impl Future<Output = ()> + use<> {
        let subscribe = |topic: &Topic| {
            let mut receiver = self.agenda.topics.entry(topic.clone()).or_default().subscribe();
            Box::pin(async move { _ = receiver.changed().await })
        };
        let changes: Vec<_> = topics.iter().map(subscribe).collect();
        async { drop(futures_util::future::select_all(changes).await) }
    }

    /// Asks for a commit at once, and runs `effect` after it.
    pub fn after_commit(&mut self, effect: impl FnOnce(&mut Core) -> Result<()> + 'static) {
        self.commit_soon();
        self.after_lazy_commit(effect);
    }

    pub fn commit_soon(&mut self) {
        self.agenda.is_urgent = true;
    }

    pub fn after_lazy_commit(&mut self, effect: impl FnOnce(&mut Core) -> Result<()> + 'static) {
        self.agenda.effects.push(Box::new(effect));
    }

    /// For what nobody waits for. It is done a moment after the next commit.
    pub fn later(&mut self, chore: impl FnOnce(&mut Core) + 'static) {
        self.after_lazy_commit(|core| {
            if core.agenda.chores.is_empty() {
                core.spawn(async |daemon| {
                    tokio::time::sleep(CHORE_DELAY).await;
                    daemon.with(Core::do_chores)
                });
            }
            core.agenda.chores.push(Box::new(chore));
            Ok(())
        });
    }

    pub fn do_chores(&mut self) -> Result<()> {
        std::mem::take(&mut self.agenda.chores).into_iter().for_each(|chore| chore(self));
        Ok(())
    }

    pub fn daemon(&self) -> Daemon {
        Daemon(self.itself.upgrade().expect("the core is borrowed through it"))
    }

    /// Runs a part in the background, and logs its error.
    pub fn spawn<F: Future<Output = Result<()>> + 'static>(&self, part: impl FnOnce(Daemon) -> F) {
        let work = part(self.daemon());
        spawn_local(async {
            if let Err(error) = work.await {
                tracing::error!("{error}");
            }
        });
    }

    pub fn end(&mut self, ending: Ending) {
        if self.failure().is_none() {
            self.ending = Some(ending);
            self.touch(&Topic::Ending);
        }
    }

    fn failure(&self) -> Option<Error> {
        match &self.ending {
            Some(Ending::Failure(error)) => Some(error.clone()),
            _ => None,
        }
    }

    /// Wakes the committer if it has anything to do that it does not know of.
    fn remind_committer(&mut self) {
        let agenda = &mut self.agenda;
        let is_news =
            agenda.lazy_deadline.is_none() && (self.store.has_uncommitted() || !agenda.effects.is_empty());
        if is_news {
            agenda.lazy_deadline = Some(Instant::now() + LAZY_COMMIT);
        }
        if is_news || agenda.is_urgent || agenda.should_dispatch {
            agenda.committer.notify_one();
        }
    }

    /// After a failure memory and the database may disagree, so nothing more is committed.
    fn commit(&mut self) -> Result<()> {
        self.failure().map_or(Ok(()), Err)?;
        crash::point("daemon-before-commit");
        self.store.commit()?;
        self.agenda.has_changed_the_queue = false;
        crash::point("daemon-after-commit");
        Ok(())
    }
}

impl Daemon {
    /// Check before you change: an error undoes nothing, unless it is the database's own.
    pub fn with<T>(&self, change: impl FnOnce(&mut Core) -> Result<T>) -> Result<T> {
        let mut core = self.0.borrow_mut();
        let outcome = change(&mut core);
        if let Err(error) = &outcome
            && error.kind == Kind::Store
        {
            core.end(Ending::Failure(error.clone()));
        }
        core.remind_committer();
        outcome
    }

    /// Runs `check` now, and after each touch of `topic`, until it has an answer.
    pub async fn until<T>(
        &self,
        topic: Topic,
        check: impl FnMut(&mut Core) -> Result<Option<T>>,
    ) -> Result<T> {
        self.until_any(&[topic], check).await
    }

    pub async fn until_any<T>(
        &self,
        topics: &[Topic],
        mut check: impl FnMut(&mut Core) -> Result<Option<T>>,
    ) -> Result<T> {
        loop {
            match self.with(|core| Ok(check(core)?.ok_or_else(|| core.subscribe(topics))))? {
                Ok(answer) => return Ok(answer),
                Err(change) => change.await,
            }
        }
    }

    /// Resolves once all that has been changed, and so all that has been read, is on disk.
    pub async fn committed(&self) -> Result<()> {
        let (sender, receiver) = oneshot::channel();
        self.with(|core| {
            if core.store.has_uncommitted() {
                core.agenda.is_urgent = true;
                core.agenda.waiters.push(sender);
            } else {
                let _ = sender.send(core.failure().map_or(Ok(()), Err));
            }
            Ok(())
        })?;
        receiver.await.unwrap_or_else(|_| Err(Error::failed("the daemon is stopping")))
    }

    pub async fn commit_forever(self) -> Result<()> {
        let signal = self.0.borrow().agenda.committer.clone();
        loop {
            let lazy_deadline = self.0.borrow().agenda.lazy_deadline;
            match lazy_deadline {
                Some(deadline) => drop(timeout_at(deadline, signal.notified()).await),
                None => signal.notified().await,
            }
            // Whoever was woken by a change, or has a request waiting, joins this commit.
            yield_now().await;
            if let Err(error) = self.with(Core::dispatch) {
                tracing::error!("{error}");
            }
            if self.0.borrow().agenda.is_urgent
                || lazy_deadline.is_some_and(|deadline| deadline <= Instant::now())
            {
                self.commit_now().await;
            }
        }
    }

    async fn commit_now(&self) {
        let outcome = self.with(Core::commit);
        let agenda = |core: &mut Core| {
            (core.agenda.is_urgent, core.agenda.lazy_deadline) = (false, None);
            (std::mem::take(&mut core.agenda.waiters), std::mem::take(&mut core.agenda.effects))
        };
        let (waiters, effects) = agenda(&mut self.0.borrow_mut());
        let has_waiters = !waiters.is_empty();
        for waiter in waiters {
            let _ = waiter.send(outcome.clone());
        }
        // Replies go out first.
        if has_waiters {
            yield_now().await;
        }
        for effect in effects.into_iter().filter(|_| outcome.is_ok()) {
            if let Err(error) = self.with(effect) {
                tracing::error!("{error}");
            }
        }
    }
}
