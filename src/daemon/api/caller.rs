//! What a handler has to work with: who asks, and the daemon's parts.

use std::rc::Rc;

use tokio::sync::OnceCell;
use tokio::time::Instant;

use crate::backend::Backends;
use crate::daemon::engine::{Engine, Transaction};
use crate::daemon::inboxes::Holder;
use crate::daemon::logout::Logout;
use crate::daemon::lookup;
use crate::daemon::notifier::Notifier;
use crate::daemon::schedules::Timers;
use crate::error::Result;
use crate::model::change::Change;
use crate::model::{Inbox, TaskId, TaskRef};
use crate::protocol::requests::Selection;

pub struct Parts {
    pub engine: Rc<Engine>,
    pub backends: Rc<Backends>,
    pub notifier: Rc<Notifier>,
    pub timers: Rc<Timers>,
    pub logout: Logout,
    pub boot: String,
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

    pub fn resolve(&self, tx: &Transaction, task: &TaskRef) -> Result<TaskId> {
        lookup::resolve(tx, task, &self.inbox)
    }

    pub fn select(&self, tx: &Transaction, selection: &Selection) -> Result<Vec<TaskId>> {
        lookup::select(tx, selection, &self.inbox)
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

    /// The name under which this connection holds wakes.
    pub async fn holder(&self) -> Result<&Holder> {
        self.holder.get_or_try_init(|| Holder::of_connection(&self.parts.boot, self.pid)).await
    }

    /// `None` if it has never asked for a wake.
    pub fn known_holder(&self) -> Option<&Holder> {
        self.holder.get()
    }
}
