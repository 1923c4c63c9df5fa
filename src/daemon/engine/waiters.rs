//! The `wait` and `stop` requests that are under way, where a change of a task must take them into account.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::rc::{Rc, Weak};

use crate::model::task::Task;
use crate::model::{Inbox, TaskId};

/// It lasts until it is dropped.
#[derive(Default)]
pub struct Waiter {
    pub tasks: HashSet<TaskId>,
    pub group: Option<String>,
    /// It will show its caller their ends. Their exit wakes in this inbox are held under this name
    /// from the start, or a waiting reader would wake the agent first.
    pub shows: Option<(Inbox, String)>,
    /// Those that were cleared meanwhile, and had not completed: a failure must not turn into a success.
    pub cleared: RefCell<BTreeMap<TaskId, Task>>,
}

#[derive(Default)]
pub struct Waiters(Vec<Weak<Waiter>>);

impl Waiters {
    pub fn add(&mut self, waiter: &Rc<Waiter>) {
        self.0.retain(|earlier| earlier.strong_count() > 0);
        self.0.push(Rc::downgrade(waiter));
    }

    pub fn all(&self) -> impl Iterator<Item = Rc<Waiter>> {
        self.0.iter().filter_map(Weak::upgrade)
    }

    pub fn holder_of_exit_wake(&self, task: &Task) -> Option<String> {
        self.all().filter(|waiter| waiter.tasks.contains(&task.id)).find_map(|waiter| {
            let (inbox, holder) = waiter.shows.as_ref()?;
            (*inbox == task.options.inbox).then(|| holder.clone())
        })
    }
}
