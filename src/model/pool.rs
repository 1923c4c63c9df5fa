//! The daemon's keepers: which has a task, which could take one, and how many are to stand ready.

use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;

use super::TaskId;
use super::claim::Claim;
use super::keeper::{Action, Event, Keeper, Origin, Profile, Reuse, State};

/// More at once would only queue up in the manager, where priorities count for nothing.
const MOST_LAUNCHING: usize = 8;
/// Of each plain profile. Moving a process into a new cgroup can take the kernel 20 ms.
const SPARES: usize = 3;
/// Of each profile, while tasks wait for their turn.
const MOST_IDLE: usize = 8;

pub struct Pool {
    keepers: HashMap<String, Keeper>,
    by_task: BTreeSet<(TaskId, String)>,
    /// Those that are launching or idle, oldest first.
    free: Vec<String>,
    /// How many the daemon has descriptors for.
    capacity: usize,
}

impl Pool {
    pub fn new(capacity: usize) -> Self {
        Self { keepers: HashMap::new(), by_task: BTreeSet::new(), free: Vec::new(), capacity }
    }

    pub fn get(&self, name: &str) -> Option<&Keeper> {
        self.keepers.get(name)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.keepers.keys().map(String::as_str)
    }

    /// The one that runs it, and any that hold its leftovers.
    pub fn of_task(&self, task: TaskId) -> impl Iterator<Item = (&str, &Keeper)> {
        let from_task = self.by_task.range((task, String::new())..);
        from_task.take_while(move |(other, _)| *other == task).map(|(_, name)| (&**name, &self.keepers[name]))
    }

    /// Those of these tasks that have a keeper.
    pub fn tasks_among(&self, ids: RangeInclusive<TaskId>) -> impl Iterator<Item = TaskId> {
        let from_first = self.by_task.range((*ids.start(), String::new())..).map(|(task, _)| *task);
        from_first.take_while(move |task| ids.contains(task))
    }

    pub fn claims(&self, task: TaskId) -> impl Iterator<Item = &Claim> {
        self.of_task(task).filter_map(|(_, keeper)| keeper.claim())
    }

    pub fn has(&self, task: TaskId) -> bool {
        self.of_task(task).next().is_some()
    }

    /// Those that have a keeper, in order. A task may come twice.
    pub fn tasks(&self) -> impl Iterator<Item = TaskId> {
        self.by_task.iter().map(|(task, _)| *task)
    }

    pub fn has_parked_task(&self) -> bool {
        self.free().any(|(_, keeper)| matches!(keeper.state, State::Launching(Some(_))))
    }

    pub fn is_starting_a_task(&self) -> bool {
        self.has_parked_task()
            || self.keepers.values().any(|keeper| matches!(keeper.state, State::Assigned(_)))
    }

    pub fn is_full(&self) -> bool {
        self.keepers.len() >= self.capacity
    }

    pub fn may_launch(&self) -> bool {
        let launching = self.free().filter(|(_, keeper)| keeper.state != State::Idle);
        !self.is_full() && launching.count() < MOST_LAUNCHING
    }

    pub fn insert(&mut self, name: String, keeper: Keeper) {
        if let Some(task) = keeper.task() {
            self.by_task.insert((task, name.clone()));
        }
        if matches!(keeper.state, State::Launching(_) | State::Idle) {
            self.free.push(name.clone());
        }
        if keeper.state != State::Gone {
            self.keepers.insert(name, keeper);
        }
    }

    pub fn step(&mut self, name: &str, event: &Event) -> Vec<Action> {
        let Some((name, mut keeper)) = self.keepers.remove_entry(name) else { return Vec::new() };
        self.free.retain(|other| *other != name);
        if let Some(task) = keeper.task() {
            self.by_task.remove(&(task, name.clone()));
        }
        let actions = keeper.step(event);
        self.insert(name, keeper);
        actions
    }

    /// One that can take such a task now. One that has served its batch goes before a spare.
    pub fn idle_for(&self, profile: Profile, batch: Option<TaskId>) -> Option<String> {
        let idle = |reuse| {
            self.free_in(profile).find(|(_, keeper)| keeper.state == State::Idle && keeper.reuse == reuse)
        };
        let (name, _) = batch.and_then(|batch| idle(Reuse::Batch(batch))).or_else(|| idle(Reuse::Any))?;
        Some(name.clone())
    }

    /// Parks the task on a spare that is on its way, if there is one.
    pub fn reserve_spare(&mut self, profile: Profile, task: TaskId) -> bool {
        let spare = self.free_in(profile).find(|(_, keeper)| keeper.state == State::Launching(None));
        let Some((name, _)) = spare else { return false };
        self.keepers.insert(name.clone(), Keeper::launched(profile, Some(task)));
        true
    }

    /// Without a backlog one spare is enough.
    pub fn lacks_spare(&self, profile: Profile, has_backlog: bool) -> bool {
        let is_spare = |keeper: &Keeper| {
            keeper.reuse == Reuse::Any && !matches!(keeper.state, State::Launching(Some(_)))
        };
        self.free_in(profile).filter(|(_, keeper)| is_spare(keeper)).count()
            < if has_backlog { SPARES } else { 1 }
    }

    /// The idle ones to dismiss. In a full pool they are in the way of keepers that would fit a task.
    pub fn surplus(&self, has_backlog: bool) -> Vec<String> {
        let (mut kept, mut surplus) = (Vec::new(), Vec::new());
        for (name, keeper) in self.free().rev().filter(|(_, keeper)| keeper.state == State::Idle) {
            let most = match keeper.origin {
                _ if has_backlog && self.is_full() => 0,
                _ if has_backlog => MOST_IDLE,
                Origin::Launched(profile) if profile.is_plain() && keeper.reuse == Reuse::Any => SPARES,
                Origin::Launched(_) | Origin::Adopted | Origin::EarlierBoot => 0,
            };
            if kept.iter().filter(|&&origin| origin == keeper.origin).count() < most {
                kept.push(keeper.origin);
            } else {
                surplus.push(name.clone());
            }
        }
        surplus
    }

    fn free(&self) -> impl DoubleEndedIterator<Item = (&String, &Keeper)> {
        self.free.iter().map(|name| (name, &self.keepers[name]))
    }

    fn free_in(&self, profile: Profile) -> impl Iterator<Item = (&String, &Keeper)> {
        self.free().filter(move |(_, keeper)| keeper.origin == Origin::Launched(profile))
    }
}
