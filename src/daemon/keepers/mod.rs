//! The keepers that this daemon knows, and which task each has.

mod adopt;
mod launch;
mod link;
mod orders;

use std::collections::HashMap;

use tokio::io::BufReader;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};

use super::sightings::Duty;
use super::{Core, Topic};
use crate::backend::Shape;
use crate::error::Result;
use crate::model::TaskId;
use crate::protocol::claim;
use crate::protocol::keeper::Order;
use crate::sys::crash;
pub use launch::probe;
pub use link::tend;
use orders::Orders;

/// Keepers that stand ready while tasks wait. Without a backlog one is enough.
const MOST_SPARES: usize = 3;
/// In a flood, as many tasks share a commit as there are spares.
const FLOOD_SPARES: usize = 20;

pub type Link = (BufReader<OwnedReadHalf>, OwnedWriteHalf);

#[derive(Default)]
pub struct Keepers {
    all: HashMap<String, Keeper>,
    /// Without a task, oldest first.
    spares: Vec<String>,
    by_task: HashMap<TaskId, Vec<String>>,
    /// The files of keepers that have gone. During a backlog they are used again, which saves two syncs.
    free_files: Vec<String>,
    /// Why no task starts just now.
    pub hold_up: Option<String>,
    /// How many have a task that they have not been seen to claim.
    pub starting: usize,
    pub is_flooded: bool,
    /// The shapes whose spares are about to be made up.
    replenishing: Vec<Shape>,
}

#[derive(Default)]
pub struct Keeper {
    /// `None` for one that an earlier daemon started: it may be of another version.
    shape: Option<Shape>,
    orders: Option<Orders>,
    pub unit: Option<String>,
    pub pid: Option<i32>,
    pub is_ready: bool,
    pub is_gone: bool,
    /// What its file says of its last task is not yet committed, and must not be overwritten.
    pub is_spent: bool,
    /// Why it could not take a task.
    pub fault: Option<String>,
    pub duty: Option<Duty>,
    /// Its answers to input, by key.
    pub took: HashMap<String, Option<String>>,
}

impl Keeper {
    pub fn has_leftovers(&self) -> bool {
        !self.is_gone && self.duty.as_ref().is_some_and(|duty| duty.has_leftovers)
    }

    pub fn is_adopted(&self) -> bool {
        self.shape.is_none()
    }

    /// It takes another task after this one.
    pub fn is_reusable(&self) -> bool {
        self.shape == Some(Shape::plain(false))
    }

    /// Asks to hear of output past `offset`. If someone has cut the log short, the keeper's count is
    /// ahead of the file's, and asking for less than that would be answered at once, again and again.
    pub fn tell_beyond(&self, offset: u64) {
        self.order(&Order::TellBeyond(self.duty.as_ref().map_or(offset, |duty| duty.known_end.max(offset))));
    }

    /// False if there is no link just now.
    pub fn order(&self, order: &Order) -> bool {
        self.orders.as_ref().inspect(|orders| orders.send(order)).is_some()
    }
}

impl Keepers {
    pub fn get(&mut self, name: &str) -> Option<&mut Keeper> {
        self.all.get_mut(name)
    }

    /// The one that runs the task, and any that still hold leftovers of it.
    pub fn of_task(&self, task: TaskId) -> impl Iterator<Item = &Keeper> {
        self.by_task.get(&task).into_iter().flatten().filter_map(|name| self.all.get(name))
    }

    pub fn tasks(&self) -> impl Iterator<Item = TaskId> {
        self.by_task.keys().copied()
    }

    /// A daemon without descriptors could not see its tasks end, so some are left for clients and logs.
    pub fn has_room(&self) -> bool {
        let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
        limit.is_none_or(|limit| 3 * self.all.len() as u64 + 64 < limit)
    }

    pub fn any_has_a_task(&self) -> bool {
        !self.by_task.is_empty()
    }

    pub fn any_adopted_is_unheard(&self) -> bool {
        self.all.values().any(|keeper| keeper.is_adopted() && keeper.orders.is_none())
    }

    pub fn give(&mut self, name: &str, duty: Duty) {
        self.by_task.entry(duty.task).or_default().push(name.to_owned());
        self.all.entry(name.to_owned()).or_default().duty = Some(duty);
    }

    pub fn say_farewell(&self) {
        self.all.values().for_each(|keeper| _ = keeper.order(&Order::Farewell));
    }

    fn dismiss(&mut self, name: &str) {
        self.spares.retain(|spare| spare != name);
        if let Some(keeper) = self.get(name) {
            keeper.order(&Order::Farewell);
            (keeper.orders, keeper.is_ready) = (None, false);
        }
    }

    fn most_spares(&self) -> usize {
        if self.is_flooded { FLOOD_SPARES } else { MOST_SPARES }
    }

    fn spares_of(&self, shape: Shape) -> impl Iterator<Item = &String> {
        self.spares.iter().filter(move |name| self.all[*name].shape == Some(shape))
    }
}

impl Core {
    /// The keeper has no more to do with its task: it is forgotten, dismissed, or kept as a spare.
    pub fn release_keeper(&mut self, name: &str) -> Result<()> {
        let Some(keeper) = self.keepers.get(name) else { return Ok(()) };
        let (task, is_gone) = (keeper.duty.take().map(|duty| duty.task), keeper.is_gone);
        // Having been ready, it had synced its file.
        let has_good_file = !keeper.is_adopted() && keeper.pid.is_some();
        let is_reusable = keeper.is_reusable();
        keeper.is_spent = true;
        if is_gone {
            self.agenda.should_dispatch |= !self.keepers.has_room();
            self.keepers.all.remove(name);
            let name = name.to_owned();
            self.later(move |core| {
                crash::point("daemon-before-claim-removal");
                core.keepers.free_files.push(name);
                let kept = if core.queue.has_backlog() {
                    MOST_SPARES.min(core.keepers.free_files.len() - usize::from(!has_good_file))
                } else {
                    0
                };
                core.keepers.free_files.drain(kept..).for_each(|name| _ = claim::remove(&name));
            });
        } else if is_reusable
            && self.keepers.spares_of(Shape::plain(false)).count() < self.keepers.most_spares()
        {
            let name = name.to_owned();
            self.keepers.spares.insert(0, name.clone());
            self.after_lazy_commit(move |core| {
                core.keepers.get(&name).into_iter().for_each(|keeper| keeper.is_spent = false);
                Ok(())
            });
        } else {
            let name = name.to_owned();
            self.later(move |core| core.keepers.dismiss(&name));
        }
        let Some(task) = task else { return Ok(()) };
        let others = self.keepers.by_task.entry(task).or_default();
        others.retain(|other| other != name);
        let others = others.clone();
        if others.is_empty() {
            self.keepers.by_task.remove(&task);
            self.store.let_go(task);
        }
        self.touch_task(task);
        self.touch(&Topic::Named(super::clear::KEEPER_RELEASED));
        others.iter().try_for_each(|other| self.send_assignment(other))
    }
}
