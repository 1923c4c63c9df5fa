//! A sweep's `-j`: a member needs one of its seats before it can queue for its group's slots.

use std::collections::{BTreeSet, HashMap};

use super::TaskId;

#[derive(Default)]
pub struct Seats {
    /// How many may be taken. None while the sweep waits, is paused or is being stopped.
    pub count: u32,
    /// Members are still to be given to the queue.
    pub has_more: bool,
    /// Those that the queue knows.
    pub members: BTreeSet<TaskId>,
    /// Those that wait for nothing but a seat.
    pub standing: BTreeSet<TaskId>,
    /// Those that have failed an attempt, and have another.
    pub retrying: BTreeSet<TaskId>,
    taken: HashMap<TaskId, u32>,
    /// The free seats are these, and all from `first_unused` on.
    freed: BTreeSet<u32>,
    first_unused: u32,
}

impl Seats {
    pub fn of(&self, member: TaskId) -> Option<u32> {
        self.taken.get(&member).copied()
    }

    pub fn in_use(&self) -> u32 {
        self.taken.len() as u32
    }

    /// The lowest.
    pub fn free_seat(&self) -> Option<u32> {
        (self.in_use() < self.count).then(|| self.freed.first().copied().unwrap_or(self.first_unused))
    }

    pub fn take(&mut self, member: TaskId, seat: u32) {
        self.leave(member);
        self.freed.extend(self.first_unused..seat);
        self.freed.remove(&seat);
        self.first_unused = self.first_unused.max(seat + 1);
        self.taken.insert(member, seat);
    }

    pub fn leave(&mut self, member: TaskId) {
        self.freed.extend(self.taken.remove(&member));
    }
}
