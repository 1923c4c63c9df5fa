//! A flood is a backlog of tasks so brief that a commit for each would take much of their time.
//! Their places and ends are then committed in groups. Until that commit the keepers' files say all
//! that there is to say, so a keeper takes no other task before it.

use std::time::Duration;

use super::Core;
use super::keepers::Keeper;
use crate::backend::Shape;
use crate::error::Result;
use crate::model::claim::{Claim, Record};
use crate::model::task::{Place, Task};

const BRIEF: Duration = Duration::from_millis(10);

impl Core {
    /// Each end of a run says anew whether there is a flood.
    pub fn gauge_flood(&mut self, keeper: &str, claim: &Claim, record: Option<&Record>) {
        let was_flooded = self.keepers.is_flooded;
        let took = record.and_then(|record| record.ended_at.duration_since(claim.started_at).ok());
        self.keepers.is_flooded = took.is_some_and(|took| took < BRIEF)
            && self.queue.has_backlog()
            && self.keepers.get(keeper).is_some_and(|keeper| keeper.is_reusable());
        if was_flooded && !self.keepers.is_flooded {
            self.adjust_spares(Shape::plain(false));
        }
    }

    /// The next task starts before this one's end is stored, which is done while its keeper syncs.
    pub fn pass_slot_on(&mut self, ended: &Task) -> Result<()> {
        // An end might free a task that is to go first.
        if self.keepers.is_flooded && !self.queue.is_awaited(ended.id) {
            self.queue.vacate(ended.id);
            self.agenda.should_dispatch = true;
            self.dispatch()?;
        }
        Ok(())
    }

    /// Whether the next daemon would find this task queued, and learn all the rest from its claim.
    pub fn may_start_before_commit(&mut self, task: &Task, place: &Place) -> bool {
        let is_free = |keeper: &mut Keeper| keeper.is_reusable() && keeper.is_ready && !keeper.is_spent;
        self.keepers.is_flooded
            && !self.agenda.is_urgent
            && !self.agenda.has_changed_the_queue
            && task.options.after.is_empty()
            && place.slots.len() <= 1
            && self.keepers.get(&place.keeper).is_some_and(is_free)
            // One of them may hold an older assignment of this task, and is overruled only by a commit.
            && !self.keepers.any_adopted_is_unheard()
    }
}
