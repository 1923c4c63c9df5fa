//! What a handler has to work with: who asks, and the daemon's parts.

use std::cell::Cell;
use std::rc::Rc;

use tokio::sync::OnceCell;
use tokio::time::Instant;

use crate::backend::Backends;
use crate::daemon::engine::{Engine, Home, Transaction};
use crate::daemon::inboxes::Holder;
use crate::daemon::logout::Logout;
use crate::daemon::lookup;
use crate::daemon::notifier::Notifier;
use crate::daemon::schedules::Timers;
use crate::error::Result;
use crate::model::change::Change;
use crate::model::location::ZygoteId;
use crate::model::{Inbox, TaskId, TaskRef};
use crate::protocol::requests::{Selection, Submitted};
use crate::protocol::wire::Origin;

pub struct Parts {
    pub engine: Rc<Engine>,
    pub backends: Rc<Backends>,
    pub notifier: Rc<Notifier>,
    pub timers: Rc<Timers>,
    pub logout: Logout,
    pub boot: String,
    pub home: Home,
}

/// One connection, and its current request.
pub struct Caller {
    pub parts: Rc<Parts>,
    pub pid: Option<i32>,
    /// The same for each repeat of one request.
    pub key: String,
    pub inbox: Inbox,
    /// When to stop waiting for a change.
    pub deadline: Option<Instant>,
    pub origin: Option<Box<Origin>>,
    /// The one that it has been asked for, until that request is answered.
    pub zygote: Cell<Option<ZygoteId>>,
    holder: OnceCell<Holder>,
}

impl Caller {
    pub fn new(parts: Rc<Parts>, pid: Option<i32>) -> Self {
        Self {
            parts,
            pid,
            key: String::new(),
            inbox: Inbox::default(),
            deadline: None,
            origin: None,
            zygote: Cell::new(None),
            holder: OnceCell::new(),
        }
    }

    pub async fn transact<T>(&self, work: impl FnOnce(&mut Transaction) -> Result<T>) -> Result<T> {
        self.parts.engine.transact(work).await
    }

    pub async fn until<T>(
        &self,
        changes: impl IntoIterator<Item = Change>,
        check: impl FnMut(&mut Transaction) -> Result<Option<T>>,
    ) -> Result<T> {
        self.parts.engine.until(changes, self.deadline, check).await
    }

    /// It is outside the daemon's process namespace, and so has no pid in it.
    pub fn is_outside(&self) -> bool {
        self.pid.is_none_or(|pid| pid == 0)
    }

    pub fn resolve(&self, tx: &Transaction, task: &TaskRef) -> Result<TaskId> {
        lookup::resolve(tx, task, &self.inbox)
    }

    pub fn select(&self, tx: &Transaction, selection: &Selection) -> Result<Vec<TaskId>> {
        lookup::select(tx, selection, &self.inbox)
    }

    pub fn select_fit(
        &self,
        tx: &Transaction,
        selection: &Selection,
        judge: impl FnMut(TaskId) -> Result<Result<(), String>>,
    ) -> Result<Vec<TaskId>> {
        lookup::select_fit(tx, selection, &self.inbox, judge)
    }

    /// The reply to a request that has made these tasks.
    pub async fn submitted(&self, ids: Vec<TaskId>) -> Result<Submitted> {
        let paused =
            self.transact(|tx| Ok(ids.iter().find_map(|&id| tx.queue().paused_group(id)).map(String::from)));
        let paused = paused.await?.map(|group| {
            format!("group '{group}' is paused, so nothing of it starts until bgctl group resume {group}")
        });
        let submitted = self.parts.logout.protect(&self.parts.engine, ids).await?;
        Ok(Submitted { notice: join_notices([paused, submitted.notice]), ..submitted })
    }

    /// A repeat after a daemon's death must mean the same tasks, whatever has begun or ended since.
    pub fn pin(
        &self,
        tx: &mut Transaction,
        selection: &Selection,
        select: impl FnOnce(&mut Transaction) -> Result<Vec<TaskId>>,
    ) -> Result<Vec<TaskId>> {
        let are_ids =
            !selection.tasks.is_empty() && selection.tasks.iter().all(|task| matches!(task, TaskRef::Id(_)));
        if are_ids { select(tx) } else { tx.once(&self.key, select) }
    }

    /// Dismisses its zygote, if that has got no task.
    pub async fn release_zygote(&self) -> Result<()> {
        let Some(zygote) = self.zygote.take() else { return Ok(()) };
        self.transact(|tx| {
            tx.dismiss_if_unused(zygote);
            Ok(())
        })
        .await
    }

    /// The name under which this connection holds wakes.
    pub async fn holder(&self) -> Result<&Holder> {
        self.holder.get_or_try_init(|| Holder::of_connection(&self.parts.boot, self.pid)).await
    }

    /// `None` if it has never asked for a wake.
    pub fn known_holder(&self) -> Option<&Holder> {
        self.holder.get()
    }
}

pub fn join_notices(notices: impl IntoIterator<Item = Option<String>>) -> Option<String> {
    notices.into_iter().flatten().reduce(|one, other| format!("{one}; {other}"))
}
