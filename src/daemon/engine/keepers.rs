//! Carrying out what a keeper's machine decides, and giving keepers their orders.

use std::time::Duration;

use tokio::time::Instant;

use super::transaction::{Effect, Transaction};
use crate::error::Result;
use crate::model::TaskId;
use crate::model::change::Change;
use crate::model::keeper::{Action, Chore, Event, Keeper, State};
use crate::model::task::Task;
use crate::protocol::keeper::Order;

/// No event says that a manager is back, or that a disk has room again.
const RETRY: Duration = Duration::from_millis(500);

/// What a keeper says that is not in its file.
pub enum News {
    /// It has a new link, and may have missed orders.
    Connected,
    Grew,
    Took {
        key: String,
        refusal: Option<String>,
    },
}

impl Transaction {
    pub(super) fn step_keeper(&mut self, name: &str, event: &Event) -> Result<Vec<Chore>> {
        let (task, mut chores) = (self.pool.get(name).and_then(Keeper::task), Vec::new());
        let was_dispatch_due = self.is_dispatch_due;
        for action in self.pool.step(name, event) {
            let keeper = name.to_owned();
            match action {
                Action::Apply(task, event) => self.apply(task, event)?,
                Action::Unpark(task) => self.queue.unpark(task),
                Action::HoldUp(cause) => self.hold_up_starts(cause),
                Action::Acknowledge => self.effects.push(Effect::Order { keeper, order: Order::Committed }),
                Action::Dismiss => self.effects.push(Effect::Dismiss(keeper)),
                Action::Forget => self.effects.push(Effect::Forget(keeper)),
                Action::Do(chore) => chores.push(chore),
            }
        }
        // A command has started, so keepers work again.
        if matches!(chores[..], [Chore::Follow(_), ..]) {
            self.hold_up = None;
        }
        // A start alone makes room for no other task, so its commit need not hurry.
        self.is_dispatch_due = was_dispatch_due || !matches!(chores[..], [Chore::Follow(_)]);
        if let Some(task) = task {
            self.changes.extend([task].into_iter().chain(self.store.sweep_of(task)).map(Change::Task));
            if !self.pool.has(task) {
                self.answers.remove(&task);
            }
        }
        Ok(chores)
    }

    pub(super) fn hear(&mut self, name: &str, news: News) -> Result<()> {
        let Some(task) = self.pool.get(name).and_then(Keeper::task) else { return Ok(()) };
        match news {
            News::Grew => self.changes.push(Change::Output(task)),
            News::Took { key, refusal } => {
                self.answers.entry(task).or_default().insert(key, refusal);
                self.changes.push(Change::Task(task));
            }
            // Saying anything twice does no harm. Those who wait for the keeper repeat themselves too.
            News::Connected => {
                if let Some(task) = self.store.task(task)? {
                    self.instruct(&task);
                }
                self.queue.unpark(task);
                self.changes.extend([Change::Task(task), Change::Output(task)]);
                self.is_dispatch_due = true;
            }
        }
        Ok(())
    }

    /// To every keeper that has processes of the task.
    pub fn order(&mut self, task: TaskId, order: Order) {
        let orders = self
            .pool
            .of_task(task)
            .map(|(keeper, _)| Effect::Order { keeper: keeper.to_owned(), order: order.clone() });
        self.effects.extend(orders);
    }

    pub fn stop_leftovers(&mut self, task: TaskId, grace: Duration) {
        for task in self.with_keepers(task) {
            if self.pool.of_task(task).any(|(_, keeper)| matches!(keeper.state, State::Lingering(..))) {
                self.order(task, Order::Stop { grace });
            }
        }
    }

    /// What the keeper has said to the input that was sent under this key: its refusal, if any.
    pub fn take_answer(&mut self, task: TaskId, key: &str) -> Option<Option<String>> {
        self.answers.get_mut(&task)?.remove(key)
    }

    /// Tells the task's keeper what its state asks of it.
    pub(super) fn instruct(&mut self, task: &Task) {
        let Some(place) = task.life.place() else { return };
        let order = match task.life.stop {
            Some(grace) if task.options.location.is_here() => Order::Stop { grace },
            Some(_) => Order::Cancel,
            None => Order::Pause(task.life.paused),
        };
        let timeout = task.options.location.is_here().then(|| Order::Timeout(task.timeout_of_run()));
        let orders = timeout.into_iter().chain([order]);
        self.effects.extend(orders.map(|order| Effect::Order { keeper: place.keeper.clone(), order }));
    }

    pub(super) fn hold_up_starts(&mut self, cause: String) {
        if self.hold_up.as_ref().is_none_or(|(known, _)| *known != cause) {
            tracing::warn!("cannot start a task: {cause}");
        }
        self.hold_up = Some((cause, Instant::now() + RETRY));
    }
}
