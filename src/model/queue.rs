//! The scheduler: which unfinished task starts next. It is rebuilt from the tasks' own states, so
//! slots and order hold through any crash.
//!
//! Within a group the order is strict, by priority and then by age. Nothing overtakes a task that
//! waits for slots, so light tasks cannot starve a heavy one. A task that waits for GPUs or
//! memory steps aside instead; see `resources/line.rs`.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::TaskId;
use super::free_slots::FreeSlots;
use super::options::Options;
use super::resources::line::{Bar, Cause, Lane, Need, Turn};
use super::seats::Seats;
use super::spec::Job;
use super::task::{State, Task};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GroupRules {
    pub slots: Option<u32>,
    pub paused: bool,
}

#[derive(Default)]
pub struct Group {
    pub rules: GroupRules,
    pub unfinished: usize,
    pub running: usize,
    /// No lane is empty.
    ready: BTreeMap<Lane, BTreeSet<Turn>>,
    weight_running: u64,
    /// With its holder. After a crash a task whose end is yet to be taken in may share its successor's.
    taken: BTreeSet<(u32, TaskId)>,
    free: FreeSlots,
}

struct Entry {
    group: Rc<str>,
    priority: i32,
    weight: u32,
    lane: Lane,
    /// Of which it is a member.
    sweep: Option<TaskId>,
    /// The dependencies that hold it back.
    awaited: BTreeSet<TaskId>,
    position: Position,
}

#[derive(Clone, PartialEq)]
enum Position {
    Held,
    Blocked,
    Timed(Timestamp),
    /// A member that has no seat.
    Standing,
    Ready,
    /// A sweep whose members may start. It takes no slot itself.
    Open,
    /// It holds its slots while it waits for a keeper. That is not stored.
    Parked(Vec<u32>),
    Placed(Vec<u32>),
}

/// Why a task has not started.
#[derive(Debug, PartialEq)]
pub enum Obstacle {
    Resume,
    Task(TaskId),
    Time(Timestamp),
    PausedGroup,
    Slots { in_use: u64, of: u32 },
    Seat { sweep: TaskId },
    Barred(Bar),
    Turn,
    Keeper,
}

#[derive(Default)]
pub struct Queue {
    groups: BTreeMap<Rc<str>, Group>,
    entries: HashMap<TaskId, Entry>,
    timed: BTreeSet<(Timestamp, TaskId)>,
    /// With whether any end will do.
    dependents: HashMap<TaskId, Vec<(TaskId, bool)>>,
    /// Those that can never start, each with the dependency that did not complete.
    doomed: BTreeMap<TaskId, TaskId>,
    sweeps: HashMap<TaskId, Seats>,
    /// Sweeps that have changed since they were last looked at, or whose members have.
    stirred: BTreeSet<TaskId>,
    /// Of the last dispatch.
    bars: Vec<Bar>,
}

impl Queue {
    pub fn set_group(&mut self, name: &str, rules: GroupRules) {
        self.groups.entry(name.into()).or_default().rules = rules;
    }

    pub fn remove_group(&mut self, name: &str) {
        self.groups.remove(name);
    }

    pub fn group(&self, name: &str) -> Option<&Group> {
        self.groups.get(name)
    }

    pub fn groups(&self) -> impl Iterator<Item = (&str, &Group)> {
        self.groups.iter().map(|(name, group)| (&**name, group))
    }

    pub fn contains(&self, task: TaskId) -> bool {
        self.entries.contains_key(&task)
    }

    pub fn group_of(&self, task: TaskId) -> Option<&str> {
        Some(&self.entries.get(&task)?.group)
    }

    /// The task's group, if that is paused.
    pub fn paused_group(&self, task: TaskId) -> Option<&str> {
        let group = &self.entries.get(&task)?.group;
        self.groups[group].rules.paused.then_some(group)
    }

    /// A sweep counts as one.
    pub fn unfinished(&self) -> usize {
        self.entries.len() - self.sweeps.values().map(|seats| seats.members.len()).sum::<usize>()
    }

    /// Takes in a new or changed task. A task's dependencies are older, and must come before it.
    pub fn update(&mut self, task: &Task, now: Timestamp) {
        let known = self.remove(task.id);
        self.update_seats(task);
        let position = match &task.life.state {
            State::Ended { outcome, .. } => {
                self.doomed.remove(&task.id);
                return self.release_dependents(task.id, outcome.wait_status() == 0);
            }
            State::Starting(place) | State::Running(place) => Position::Placed(place.slots.clone()),
            State::Open => Position::Open,
            _ if task.life.paused => Position::Held,
            State::Queued { not_before: Some(time) } | State::Suspended { until: time } if *time > now => {
                Position::Timed(*time)
            }
            State::Queued { .. } | State::Suspended { .. } => Position::Ready,
        };
        let awaited = known.map_or_else(|| self.register_dependencies(task), |entry| entry.awaited);
        let name = task.options.group();
        let group = self.groups.get_key_value(name).map_or_else(|| name.into(), |(name, _)| name.clone());
        let (priority, weight) = (task.options.priority, task.options.weight());
        let (lane, sweep) = (Need::asked(&task.options).lane(), task.options.sweep());
        self.insert(task.id, Entry { group, priority, weight, lane, sweep, awaited, position });
    }

    /// Of an unfinished sweep.
    pub fn seats(&self, sweep: TaskId) -> Option<&Seats> {
        self.sweeps.get(&sweep)
    }

    /// Those that have not ended.
    pub fn sweeps(&self) -> impl Iterator<Item = TaskId> {
        self.sweeps.keys().copied()
    }

    pub fn next_stirred(&mut self) -> Option<TaskId> {
        self.stirred.pop_first()
    }

    pub fn set_has_more(&mut self, sweep: TaskId, has_more: bool) {
        self.sweeps.entry(sweep).and_modify(|seats| seats.has_more = has_more);
    }

    /// For a member that is standing.
    pub fn seat(&mut self, sweep: TaskId, member: TaskId, seat: u32) {
        self.sweeps.entry(sweep).and_modify(|seats| seats.take(member, seat));
        self.reconsider(member, |_| {});
    }

    fn update_seats(&mut self, task: &Task) {
        let (id, life) = (task.id, &task.life);
        if let Job::Sweep(sweep) = &task.job {
            let seats = self.sweeps.entry(id).or_default();
            let is_seating = life.state == State::Open && !life.paused && life.stop.is_none();
            seats.count = sweep.jobs.filter(|_| is_seating).unwrap_or(0);
            // Those that have yet to start take their seats anew, of which there may be fewer.
            for member in seats.members.clone() {
                if self.entries[&member].position == Position::Ready {
                    self.sweeps.entry(id).and_modify(|seats| seats.leave(member));
                    self.reconsider(member, |_| {});
                }
            }
            self.stirred.insert(id);
            if life.end().is_some() {
                self.sweeps.remove(&id);
            }
        } else if let Some(sweep) = task.options.sweep() {
            let seats = self.sweeps.entry(sweep).or_default();
            match (&life.state, life.place().and_then(|place| place.seat)) {
                (_, Some(seat)) => seats.take(id, seat),
                // The next member would only meet the same usage limit.
                (State::Suspended { .. }, _) => {}
                _ => seats.leave(id),
            }
            if life.end().is_some() {
                seats.members.remove(&id);
                seats.retrying.remove(&id);
            } else {
                seats.members.insert(id);
                seats.retrying.extend((life.attempt > 1).then_some(id));
            }
            self.stirred.insert(sweep);
        }
    }

    pub fn park(&mut self, task: TaskId, slots: Vec<u32>) {
        self.reconsider(task, |entry| entry.position = Position::Parked(slots));
    }

    pub fn is_placed(&self, task: TaskId) -> bool {
        self.entries.get(&task).is_some_and(|entry| matches!(entry.position, Position::Placed(_)))
    }

    /// For a task that cannot have its GPUs or memory now. One of all the bars must hold for its lane.
    pub fn turn_away(&mut self, task: TaskId, lane: Lane, bars: Vec<Bar>) {
        self.reconsider(task, |entry| entry.lane = lane);
        self.bars.extend(bars);
    }

    pub fn bars(&self) -> &[Bar] {
        &self.bars
    }

    /// The first of each lane has another try. One whose slot was taken by a task that passed it cannot,
    /// and keeps its place in line.
    pub fn lift_bars(&mut self) {
        let lacks_slot = |Turn { priority, task }| {
            self.entries.get(&task).is_some_and(|entry| {
                let group = &self.groups[&entry.group];
                let is_unchanged = entry.position == Position::Ready && entry.priority == priority.0;
                is_unchanged && !group.rules.paused && !group.admits(entry.weight)
            })
        };
        self.bars.retain(|bar| bar.keeps_place() && lacks_slot(bar.waiter));
    }

    /// It does nothing to a task that has changed since it was parked.
    pub fn unpark(&mut self, task: TaskId) {
        if self.obstacle(task) == Some(Obstacle::Keeper) {
            self.reconsider(task, |entry| entry.position = Position::Ready);
        }
    }

    /// Keeps a task from starting until it is next updated.
    pub fn hold(&mut self, task: TaskId) {
        if self.obstacle(task).is_some() {
            self.reconsider(task, |entry| entry.position = Position::Held);
        }
    }

    /// Holds a task back for good, since this dependency did not complete.
    pub fn doom(&mut self, task: TaskId, dependency: TaskId) {
        if self.contains(task) {
            self.reconsider(task, |entry| _ = entry.awaited.insert(dependency));
            self.doomed.entry(task).or_insert(dependency);
        }
    }

    /// The next task to skip, and its dependency. The caller must update it before asking again.
    pub fn next_doomed(&self) -> Option<(TaskId, TaskId)> {
        self.doomed.first_key_value().map(|(task, dependency)| (*task, *dependency))
    }

    pub fn advance(&mut self, now: Timestamp) {
        while let Some(&(_, due)) = self.timed.first().filter(|(time, _)| *time <= now) {
            self.reconsider(due, |entry| entry.position = Position::Ready);
        }
    }

    pub fn awaits_others(&self, options: &Options) -> bool {
        options.dependencies().any(|(other, _)| self.contains(other))
    }

    /// Whether a new task would have nothing to wait for.
    pub fn could_start_now(&self, options: &Options, now: Timestamp) -> bool {
        let has_room = |group: &Group| {
            group.admits(options.weight()) && (group.ready.is_empty() || group.rules.slots.is_none())
        };
        !self.awaits_others(options)
            && options.not_before(now).is_none()
            && Need::asked(options)
                .lane()
                .bar(Turn::new(TaskId(u64::MAX), options.priority), &self.bars)
                .is_none()
            && self.group(options.group()).is_some_and(has_room)
    }

    /// The task to start now, and its slots. The caller must update it, park it or turn it away before asking again.
    pub fn next(&self) -> Option<(TaskId, Vec<u32>)> {
        let heads =
            self.groups.values().flat_map(|group| group.heads(&self.bars).map(move |head| (group, head)));
        let heads = heads.filter_map(|(group, turn @ Turn { priority, task })| {
            let Entry { weight, lane, sweep, .. } = self.entries[&task];
            // What has a limit goes first among equals, or a backlog without one would leave its slots idle.
            let is_unlimited = group.rules.slots.is_none() && lane == Lane::default() && sweep.is_none();
            let may_start = group.admits(weight) && lane.bar(turn, &self.bars).is_none();
            may_start.then_some(((priority, is_unlimited, task), group, weight))
        });
        let ((.., task), group, weight) = heads.min_by_key(|(rank, ..)| *rank)?;
        let free = group.free.lowest_first();
        let free = free.take_while(|&slot| group.rules.slots.is_some_and(|slots| slot < slots));
        Some((task, free.take(weight as usize).collect()))
    }

    /// Some task waits for nothing but its turn.
    pub fn has_backlog(&self) -> bool {
        self.groups.values().any(|group| !group.rules.paused && !group.ready.is_empty())
            || self.sweeps.values().any(|seats| seats.count > 0 && seats.has_more)
    }

    pub fn next_time(&self) -> Option<Timestamp> {
        self.timed.first().map(|(time, _)| *time)
    }

    /// The first `count` tasks that wait for nothing but their turn.
    pub fn head(&self, count: usize) -> Vec<TaskId> {
        let is_whole = |turn: &&Turn| self.entries[&turn.task].sweep.is_none();
        let lanes = self.groups.values().flat_map(|group| group.ready.values());
        let mut heads: Vec<_> = lanes.flat_map(|lane| lane.iter().filter(is_whole).take(count)).collect();
        heads.sort();
        heads.into_iter().take(count).map(|turn| turn.task).collect()
    }

    pub fn obstacle(&self, task: TaskId) -> Option<Obstacle> {
        let entry = self.entries.get(&task)?;
        let group = &self.groups[&entry.group];
        if let Some(bar) = entry.lane.bar(Turn::new(task, entry.priority), &self.bars)
            && entry.position == Position::Ready
            && group.admits(entry.weight)
        {
            return Some(Obstacle::Barred(bar));
        }
        Some(match (&entry.position, group.rules.slots) {
            (Position::Placed(_) | Position::Open, _) => return None,
            (Position::Standing, _) => Obstacle::Seat { sweep: entry.sweep? },
            (Position::Parked(_), _) => Obstacle::Keeper,
            (Position::Held, _) => Obstacle::Resume,
            (Position::Blocked, _) => Obstacle::Task(*entry.awaited.first()?),
            (Position::Timed(time), _) => Obstacle::Time(*time),
            (Position::Ready, _) if group.rules.paused => Obstacle::PausedGroup,
            (Position::Ready, Some(of)) if !self.is_head(task, entry) => {
                Obstacle::Slots { in_use: group.weight_running, of }
            }
            (Position::Ready, _) => Obstacle::Turn,
        })
    }

    /// It is first in its group, and fits.
    fn is_head(&self, task: TaskId, entry: &Entry) -> bool {
        let group = &self.groups[&entry.group];
        group.admits(entry.weight) && group.heads(&self.bars).any(|first| first.task == task)
    }

    fn register_dependencies(&mut self, task: &Task) -> BTreeSet<TaskId> {
        let mut awaited = BTreeSet::new();
        for (other, any_end) in task.options.dependencies() {
            if self.contains(other) {
                self.dependents.entry(other).or_default().push((task.id, any_end));
                awaited.insert(other);
            }
        }
        awaited
    }

    fn release_dependents(&mut self, ended: TaskId, completed: bool) {
        let dependents = self.dependents.remove(&ended).unwrap_or_default();
        let (released, doomed): (Vec<_>, Vec<_>) =
            dependents.into_iter().partition(|(_, any_end)| completed || *any_end);
        for (dependent, _) in released {
            self.reconsider(dependent, |entry| _ = entry.awaited.remove(&ended));
        }
        // Last, for a task that names one dependency in both ways.
        for (dependent, _) in doomed {
            self.doom(dependent, ended);
        }
    }

    fn reconsider(&mut self, task: TaskId, change: impl FnOnce(&mut Entry)) {
        if let Some(mut entry) = self.remove(task) {
            change(&mut entry);
            self.insert(task, entry);
        }
    }

    fn insert(&mut self, task: TaskId, mut entry: Entry) {
        if matches!(entry.position, Position::Ready | Position::Blocked | Position::Standing) {
            entry.position = match entry.sweep.and_then(|sweep| Some((sweep, self.sweeps.get_mut(&sweep)?))) {
                Some((sweep, seats)) if seats.of(task).is_none() => {
                    seats.standing.insert(task);
                    self.stirred.insert(sweep);
                    Position::Standing
                }
                _ if entry.awaited.is_empty() => Position::Ready,
                _ => Position::Blocked,
            };
        }
        let group = self.groups.entry(entry.group.clone()).or_default();
        group.unfinished += 1;
        match &entry.position {
            Position::Held | Position::Blocked | Position::Standing | Position::Open => {}
            Position::Timed(time) => drop(self.timed.insert((*time, task))),
            Position::Ready => {
                _ = group.ready.entry(entry.lane).or_default().insert(Turn::new(task, entry.priority))
            }
            Position::Parked(slots) | Position::Placed(slots) => {
                group.running += 1;
                group.weight_running += u64::from(entry.weight);
                group.take(slots, task);
            }
        }
        self.entries.insert(task, entry);
    }

    fn remove(&mut self, task: TaskId) -> Option<Entry> {
        let entry = self.entries.remove(&task)?;
        if let Some(seats) = entry.sweep.and_then(|sweep| self.sweeps.get_mut(&sweep)) {
            seats.standing.remove(&task);
        }
        let group = self.groups.get_mut(&entry.group)?;
        group.unfinished -= 1;
        match &entry.position {
            Position::Held | Position::Blocked | Position::Standing | Position::Open => {}
            Position::Timed(time) => drop(self.timed.remove(&(*time, task))),
            Position::Ready => group.leave(entry.lane, Turn::new(task, entry.priority)),
            Position::Parked(slots) | Position::Placed(slots) => {
                group.running -= 1;
                group.weight_running -= u64::from(entry.weight);
                group.free(slots, task);
            }
        }
        Some(entry)
    }
}

impl Group {
    /// Of the tasks that wait for their turn.
    pub fn top_priority(&self) -> i32 {
        self.ready.values().filter_map(BTreeSet::first).min().map_or(0, |turn| turn.priority.0)
    }

    /// Those whose turn it is: the first of each lane, or with a limit the first of those. One that is
    /// short of GPUs or memory has no turn.
    fn heads(&self, bars: &[Bar]) -> impl Iterator<Item = Turn> {
        let firsts = self.ready.iter().filter_map(|(lane, turns)| {
            let first = *turns.first()?;
            lane.bar(first, bars).is_none_or(|bar| bar.cause == Cause::Reading).then_some(first)
        });
        let only = self.rules.slots.and_then(|_| firsts.clone().min());
        firsts.filter(move |&first| only.is_none_or(|only| only == first))
    }

    fn leave(&mut self, lane: Lane, turn: Turn) {
        if self.ready.get_mut(&lane).is_some_and(|turns| turns.remove(&turn) && turns.is_empty()) {
            self.ready.remove(&lane);
        }
    }

    fn take(&mut self, slots: &[u32], task: TaskId) {
        for &slot in slots {
            self.taken.insert((slot, task));
            self.free.take(slot);
        }
    }

    fn free(&mut self, slots: &[u32], task: TaskId) {
        for &slot in slots {
            self.taken.remove(&(slot, task));
            if self.taken.range((slot, TaskId(0))..).next().is_none_or(|(taken, _)| *taken != slot) {
                self.free.give_back(slot);
            }
        }
    }

    /// A task that is heavier than a group whose slots were lowered runs alone.
    fn admits(&self, weight: u32) -> bool {
        let fits = |slots| self.running == 0 || self.weight_running + u64::from(weight) <= u64::from(slots);
        !self.rules.paused && self.rules.slots.is_none_or(fits)
    }
}
