//! Who waits for which change.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use tokio::sync::Notify;

use crate::model::change::Change;

#[derive(Default)]
pub struct Subscriptions {
    /// By change and by the subscription's number.
    all: RefCell<BTreeMap<(Change, u64), Rc<Notify>>>,
    count: Cell<u64>,
}

/// It lasts until it is dropped.
pub struct Subscription<'a> {
    owner: &'a Subscriptions,
    number: u64,
    changes: Vec<Change>,
    signal: Rc<Notify>,
}

impl Subscriptions {
    pub fn add(&self, changes: impl IntoIterator<Item = Change>) -> Subscription<'_> {
        let (number, signal) = (self.count.replace(self.count.get() + 1), Rc::new(Notify::new()));
        let changes: Vec<_> = changes.into_iter().collect();
        self.all.borrow_mut().extend(changes.iter().map(|change| ((change.clone(), number), signal.clone())));
        Subscription { owner: self, number, changes, signal }
    }

    pub fn wake(&self, changes: Vec<Change>) {
        let all = self.all.borrow();
        for change in changes {
            for (_, signal) in all.range((change.clone(), 0)..=(change, u64::MAX)) {
                signal.notify_one();
            }
        }
    }
}

impl Subscription<'_> {
    /// At once if there has been a change since the last call.
    pub async fn changed(&self) {
        self.signal.notified().await;
    }
}

impl Drop for Subscription<'_> {
    fn drop(&mut self) {
        let mut all = self.owner.all.borrow_mut();
        for change in self.changes.drain(..) {
            all.remove(&(change, self.number));
        }
    }
}
