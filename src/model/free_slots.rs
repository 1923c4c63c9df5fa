//! Which of a group's slots, or of a sweep's seats, nobody holds. They are numbered from 0.

use std::collections::BTreeSet;

/// Those in `freed`, and all from `first_unused` on.
#[derive(Default)]
pub struct FreeSlots {
    freed: BTreeSet<u32>,
    first_unused: u32,
}

impl FreeSlots {
    pub fn lowest_first(&self) -> impl Iterator<Item = u32> {
        self.freed.iter().copied().chain(self.first_unused..)
    }

    pub fn take(&mut self, slot: u32) {
        self.freed.extend(self.first_unused..slot);
        self.freed.remove(&slot);
        self.first_unused = self.first_unused.max(slot + 1);
    }

    pub fn give_back(&mut self, slot: u32) {
        self.freed.insert(slot);
    }
}
