//! Answering `wait` from a keeper's record. A keeper that is awaited syncs its record while the
//! daemon is still working out the end, so that the end is on disk before the commit could begin.

use super::{Core, Daemon, Topic};
use crate::error::Result;
use crate::model::TaskId;
use crate::protocol::keeper::Order;

/// An end that is not committed, but that recovery would work out alike from its record.
pub enum EarlyEnd {
    Syncing,
    OnDisk,
}

impl Core {
    pub fn tell_keeper_of_waiter(&self, task: TaskId) {
        self.keepers.of_task(task).for_each(|keeper| _ = keeper.order(&Order::Awaited));
    }

    /// The commit is left until the waiter has its answer, which it would hold up.
    pub fn expect_synced_record(&mut self, task: TaskId) {
        self.early_ends.insert(task, EarlyEnd::Syncing);
        self.after_lazy_commit(move |core| {
            core.early_ends.remove(&task);
            core.touch(&Topic::Task(task));
            Ok(())
        });
    }

    pub fn record_is_synced(&mut self, task: TaskId) {
        if let Some(end) = self.early_ends.get_mut(&task) {
            *end = EarlyEnd::OnDisk;
            self.touch(&Topic::Task(task));
        }
    }
}

/// Whether the end of this task, which has ended, is on disk even without a commit.
pub async fn is_on_disk(daemon: &Daemon, task: TaskId) -> Result<bool> {
    let settled = |core: &mut Core| {
        Ok(match core.early_ends.get(&task) {
            None => Some(false),
            Some(EarlyEnd::Syncing) => None,
            Some(EarlyEnd::OnDisk) => {
                core.commit_soon();
                Some(true)
            }
        })
    };
    daemon.until(Topic::Task(task), settled).await
}
