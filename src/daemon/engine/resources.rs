//! GPUs and memory in the engine: what a task needs, what its runs teach, and the readings to take.
//! `model/resources` decides.

use std::time::Instant;

use super::transaction::{Effect, Transaction};
use crate::error::Result;
use crate::model::TaskId;
use crate::model::bytes::Bytes;
use crate::model::claim::Cause;
use crate::model::keeper::RunId;
use crate::model::machine::Event;
use crate::model::queue::Obstacle;
use crate::model::resources::gpus::{self, Card};
use crate::model::resources::line::{Bar, Need, Scope, Turn};
use crate::model::resources::peaks::{self, Family};
use crate::model::resources::{Memory, Tenure, Verdict};
use crate::model::task::{Share, Task};
use crate::protocol::claim;

impl Transaction {
    /// It dispatches at once, while the reading is fresh.
    pub fn take_cards(&mut self, cards: Result<Vec<Card>, String>) -> Result<()> {
        if let Err(cause) = &cards
            && self.resources.cards.last.as_ref() != Some(&cards)
        {
            tracing::warn!("{cause}");
        }
        self.resources.cards.take_in(cards, Instant::now());
        self.dispatch_at_once()
    }

    pub fn take_memory(&mut self, memory: Memory) -> Result<()> {
        self.resources.memory.take_in(memory, Instant::now());
        self.dispatch_at_once()
    }

    /// What a task that is behind this bar waits for.
    pub fn why_barred(&self, task: &Task, bar: Bar) -> Result<String> {
        let (need, settings) = (self.need(task)?, self.settings.last_good());
        let what = match bar.scope {
            Scope::Gpus(_) => "the GPUs",
            Scope::Memory => "memory",
        };
        Ok(match self.resources.shortage(need, settings.gpus.as_deref()) {
            Some(shortage) if task.options.reserve.is_none() && shortage.is_of_memory() => {
                format!("{shortage}; the size is learnt from earlier runs, and --reserve 0 turns that off")
            }
            Some(shortage) => shortage.to_string(),
            None if bar.waiter.task == task.id => format!("a look at {what}"),
            None => format!("its turn at {what}, after task {}", bar.waiter.task),
        })
    }

    pub fn reservation_of(&self, task: TaskId) -> Option<u64> {
        self.resources
            .share_of(task)
            .map(|share| share.memory)
            .filter(|&size| size > 0 && self.queue.is_placed(task))
    }

    /// Before a dispatch.
    pub(super) fn take_back_shares(&mut self) -> Result<()> {
        self.queue.lift_bars();
        let (queue, pool) = (&self.queue, &self.pool);
        self.resources.begin_round(|task| match (queue.is_placed(task), pool.has(task)) {
            (true, _) => Tenure::Run,
            (false, true) => Tenure::Leftovers,
            (false, false) if queue.obstacle(task) == Some(Obstacle::Keeper) => Tenure::Run,
            (false, false) => Tenure::Over,
        });
        // A sweep need not wait for a member's end to learn from it.
        let outgrown = |(task, family, reservation)| {
            let peak = self.pool.claims(task).map(|claim| claim.peak).max()?;
            (matches!(family, Family::Sweep(_)) && peak > reservation).then_some((family, peak))
        };
        for (family, peak) in self.resources.learners().filter_map(outgrown).collect::<Vec<_>>() {
            self.learn(family, peak)?;
        }
        Ok(())
    }

    /// `None` if the task is to wait, or has been refused.
    pub(super) fn share_for(&mut self, task: &mut Task) -> Result<Option<Share>> {
        let (need, settings) = (self.need(task)?, self.settings.last_good());
        let turn = Turn::new(task.id, task.options.priority);
        match self.resources.decide(turn, need, self.queue.bars(), settings.gpus.as_deref(), Instant::now()) {
            Verdict::Start(share) => return Ok(Some(share)),
            Verdict::Wait(bars) => self.queue.turn_away(task.id, need.lane(), bars),
            Verdict::Refuse(cause) => self.step(task, Event::Refused(cause))?,
        }
        Ok(None)
    }

    /// After a dispatch.
    pub(super) fn order_readings(&mut self) -> Result<()> {
        let now = Instant::now();
        if self.resources.cards.begin_if_due(now) {
            let path = self.path_of_waiter()?;
            self.effects.push(Effect::ReadGpus(path));
        }
        if self.resources.memory.begin_if_due(now) {
            let mut sizes: Vec<_> = self.resources.reservations().map(|(_, size)| size).collect();
            for bar in self.queue.bars() {
                sizes.push(self.need(&self.task(bar.waiter.task)?)?.memory);
            }
            // Twice over, since later tasks may start on the same reading.
            let plenty = sizes.into_iter().fold(0, u64::saturating_add).saturating_mul(2);
            let keeper = |(task, _)| Some((task, self.pool.claims(task).next()?.keeper_pid));
            let keepers = self.resources.reservations().filter_map(keeper).collect();
            self.effects.push(Effect::ReadMemory { keepers, plenty });
        }
        Ok(())
    }

    /// For one that has been parked or placed.
    pub(super) fn hold_share(&mut self, task: &Task, share: Share) {
        let family = self.learns(task).then(|| Family::of(task));
        self.resources.hold(task.id, share, family);
    }

    /// Once the pool is rebuilt.
    pub(super) fn recover_shares(&mut self) -> Result<()> {
        for id in self.pool.tasks().collect::<Vec<_>>() {
            let Some(task) = self.store.task(id)? else { continue };
            let share = match (task.life.place(), task.life.runs.last()) {
                (Some(place), _) => {
                    Share { memory: place.share.memory.max(self.need(&task)?.memory), ..place.share.clone() }
                }
                // It has a keeper for its leftovers.
                (None, Some(run)) => Share { gpus: run.gpus.clone(), memory: 0 },
                (None, None) => continue,
            };
            self.hold_share(&task, share);
        }
        Ok(())
    }

    /// Before an event steps the task's machine. If it ends a run, the keeper's file has that run's peak.
    pub(super) fn learn_from(&mut self, task: &Task, event: &Event) -> Result<()> {
        let (Event::Recorded { record, .. }, Some(place)) = (event, task.life.place()) else { return Ok(()) };
        if !task.options.location.is_here() {
            return Ok(());
        }
        let run = RunId { task: task.id, number: record.run };
        let seen = match claim::read(&place.keeper) {
            Ok(status) => status.claim.filter(|claim| RunId::of(claim) == run).map_or(0, |claim| claim.peak),
            Err(error) => {
                tracing::warn!("cannot read the memory peak of task {}: {error}", task.id);
                return Ok(());
            }
        };
        let peak = match record.cause {
            // By what it started with, or each of several that are killed together would double it anew.
            Some(Cause::OutOfMemory) if task.options.reserve.is_none() => {
                peaks::after_oom_kill(seen, place.share.memory)
            }
            Some(Cause::OutOfMemory) => peaks::after_oom_kill(seen, 0),
            _ => seen,
        };
        self.learn(Family::of(task), peak)
    }

    /// The rest of a sweep needs what its first part did, all the more if that ran out of memory.
    pub(super) fn inherit_peaks(&mut self, task: &Task) -> Result<()> {
        let Some(earlier) = task.options.rerun_of.filter(|_| task.options.is_sweep) else { return Ok(()) };
        self.learn(Family::Sweep(task.id), self.store.peaks(Family::Sweep(earlier))?.reservation())
    }

    fn learn(&mut self, family: Family, peak: u64) -> Result<()> {
        if matches!(family, Family::Sweep(_)) && peak < peaks::SMALLEST {
            return Ok(());
        }
        let known = self.store.peaks(family)?;
        let peaks = known.with(family, peak);
        if peaks != known {
            self.store.save_peaks(family, &peaks)?;
        }
        self.resources.raise(family, peaks.reservation());
        Ok(())
    }

    fn need(&self, task: &Task) -> Result<Need> {
        let mut need = Need::asked(&task.options);
        if self.learns(task) {
            need.memory = self.store.peaks(Family::of(task))?.reservation();
        }
        Ok(need)
    }

    /// Whether its reservation is learnt.
    fn learns(&self, task: &Task) -> bool {
        let options = &task.options;
        let is_limited = self.queue.group(options.group()).is_some_and(|group| group.rules.slots.is_some());
        options.reserve.is_none()
            && options.location.is_here()
            && !options.is_sweep
            && (options.member.is_some() || is_limited)
    }

    fn path_of_waiter(&self) -> Result<Option<Bytes>> {
        let bar = self.queue.bars().iter().find(|bar| bar.scope != Scope::Memory);
        let Some(waiter) = bar.map(|bar| bar.waiter.task) else { return Ok(None) };
        let options = self.task(waiter)?.options;
        Ok(self.store.environment(waiter)?.and_then(|environment| gpus::search_path(&options, &environment)))
    }

    fn dispatch_at_once(&mut self) -> Result<()> {
        self.dispatch()?;
        // The engine's loop has to learn when the next reading is due.
        self.is_dispatch_due = true;
        Ok(())
    }
}
