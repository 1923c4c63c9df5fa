//! A sweep's `-j`: a member needs one of its seats before it can queue for its group's slots.

use std::collections::{BTreeSet, HashMap};

use super::TaskId;
use super::free_slots::FreeSlots;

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
    free: FreeSlots,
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
        self.free.lowest_first().next().filter(|_| self.in_use() < self.count)
    }

    pub fn take(&mut self, member: TaskId, seat: u32) {
        self.leave(member);
        self.free.take(seat);
        self.taken.insert(member, seat);
    }

    pub fn leave(&mut self, member: TaskId) {
        if let Some(seat) = self.taken.remove(&member) {
            self.free.give_back(seat);
        }
    }
}
