//! Starting what may start. It runs just before each commit, so the end of one task and the place of
//! the next are one sync.
//!
//! A task is placed only with a keeper that is ready, and its assignment follows the commit at once.
//! Until there is such a keeper the task is parked, which is not stored.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::assignment;
use super::transaction::{Effect, Transaction};
use super::zygotes::Parent;
use crate::backend::unit_name;
use crate::backend::zygote::scope_name;
use crate::drivers::needs_driver;
use crate::error::Result;
use crate::model::TaskId;
use crate::model::keeper::{self, Keeper, Profile, RunId};
use crate::model::location::{Backend, Foreign, Location, ZygoteId};
use crate::model::machine::Event;
use crate::model::queue::Obstacle;
use crate::model::spec::DEFAULT_GRACE;
use crate::model::task::{Place, Share, State, Task};
use crate::protocol::claim;
use crate::protocol::keeper::Order;

/// The most tasks that one commit skips or fails, so that a long chain of them delays no client.
const SLICE: usize = 500;
/// Starting a spare waits this long, out of the way of the client and the task.
const SPARE_DELAY: Duration = Duration::from_millis(5);

impl Transaction {
    pub(super) fn dispatch(&mut self) -> Result<()> {
        self.dispatched_at = Instant::now();
        self.queue.advance(Timestamp::now());
        self.take_back_shares()?;
        let mut steps = 0;
        while steps < SLICE && self.dispatch_one()? {
            steps += 1;
        }
        self.order_readings()?;
        let has_backlog = self.queue.has_backlog();
        for keeper in self.pool.surplus(has_backlog) {
            self.step_keeper(&keeper, &keeper::Event::Dismiss)?;
        }
        if let Some((profile, _)) = self.restock.take_if(|(_, due)| has_backlog || *due <= Instant::now()) {
            while self.pool.lacks_spare(profile, has_backlog) && self.pool.may_launch() && !self.is_held_up()
            {
                self.launch(profile, None);
            }
        }
        self.is_dispatch_due = steps == SLICE;
        Ok(())
    }

    /// When a queued task is due, and when keepers are next to be started or a reading to be taken.
    pub(super) fn next_times(&self) -> (Option<Timestamp>, Option<Instant>) {
        let retry =
            self.hold_up.as_ref().map(|(_, until)| *until).filter(|until| *until > self.dispatched_at);
        let readings = [self.resources.cards.due(), self.resources.memory.due()];
        let times = [retry, self.restock.map(|(_, due)| due)]
            .into_iter()
            .chain(readings.map(|due| due.map(Instant::from)));
        (self.queue.next_time(), times.flatten().min())
    }

    /// It has its turn, and its command is about to start.
    pub fn is_starting(&self, task: &Task) -> bool {
        matches!(task.life.state, State::Starting(_))
            || self.queue.obstacle(task.id) == Some(Obstacle::Keeper)
    }

    /// Why this task has no keeper, if it would have one by now.
    pub fn why_no_keeper(&self, task: TaskId) -> Option<String> {
        match (self.queue.obstacle(task)?, &self.hold_up) {
            (Obstacle::Keeper, _) if self.pool.has(task) => {
                Some("the leftovers of its last attempt to end".into())
            }
            (Obstacle::Keeper, _)
                if self.task(task).is_ok_and(|task| matches!(self.parent_of(&task), Parent::NextDaemon)) =>
            {
                Some("a daemon outside this sandbox, which any bgctl command there starts".into())
            }
            (Obstacle::Keeper | Obstacle::Turn, Some((cause, _))) => Some(format!("another try: {cause}")),
            (Obstacle::Turn, None) if self.pool.is_full() => Some(format!(
                "another task to end: the daemon's limit on open files allows {} at once",
                self.host.most_keepers
            )),
            _ => None,
        }
    }

    /// Why no keeper starts, if a task is waiting for one.
    pub fn hold_up(&self) -> Option<&str> {
        let is_felt = self.queue.next().is_some() || self.pool.has_parked_task();
        self.hold_up.as_ref().filter(|_| is_felt).map(|(cause, _)| &**cause)
    }

    /// Returns false if nothing more can be done now.
    fn dispatch_one(&mut self) -> Result<bool> {
        if let Some((task, dependency)) = self.queue.next_doomed() {
            self.apply(task, Event::DependencyFailed(dependency))?;
            return Ok(true);
        }
        if let Some(sweep) = self.queue.next_stirred() {
            self.advance_sweep(sweep)?;
            return Ok(true);
        }
        let Some((id, slots)) = self.queue.next().filter(|_| !self.is_held_up()) else { return Ok(false) };
        let mut task = self.task(id)?;
        match task.damage().map_or_else(|| self.parent_of(&task), Parent::Nobody) {
            Parent::Daemon | Parent::Zygote(_)
                if task.options.is_sweep && task.options.location.is_here() =>
            {
                self.step(&mut task, Event::Open)?
            }
            Parent::Daemon => return self.start(task, None, slots),
            Parent::Zygote(zygote) => return self.start(task, Some(zygote), slots),
            Parent::NextDaemon => self.queue.park(id, slots),
            Parent::Nobody(cause) => self.step(&mut task, Event::Refused(cause))?,
        }
        Ok(true)
    }

    /// Returns false if it must wait for room in the pool.
    fn start(&mut self, mut task: Task, zygote: Option<ZygoteId>, slots: Vec<u32>) -> Result<bool> {
        let (id, profile) = (task.id, self.profile(&task, zygote));
        if self.pool.has(id) {
            // An earlier run's leftovers would share this one's log, ports and files.
            self.order(id, Order::Stop { grace: DEFAULT_GRACE });
            self.queue.park(id, slots);
            return Ok(true);
        }
        let Some(share) = self.share_for(&mut task)? else { return Ok(true) };
        if let Some(keeper) = self.pool.idle_for(profile, task.options.batch) {
            self.place(&mut task, keeper, profile, slots, share.clone())?;
        } else if self.pool.reserve_spare(profile, id) {
            self.queue.park(id, slots);
        } else if self.pool.may_launch() {
            self.launch(profile, Some(id));
            self.queue.park(id, slots);
        } else {
            return Ok(false);
        }
        if task.life.end().is_none() {
            self.hold_share(&task, share);
        }
        Ok(true)
    }

    fn place(
        &mut self,
        task: &mut Task,
        keeper: String,
        profile: Profile,
        slots: Vec<u32>,
        share: Share,
    ) -> Result<()> {
        let Some(environment) = self.store.environment(task.id)? else {
            return self.step(task, Event::Refused("the database cannot read its environment".into()));
        };
        let stands_in = self.pool.get(&keeper).and_then(|keeper| keeper.stands_in.as_ref());
        if let (Some(cause), Location::Here(Backend::Systemd)) = (stands_in, &task.options.location) {
            return self.step(task, Event::Refused(format!("cannot use systemd: {cause}")));
        }
        let unit = match profile {
            _ if stands_in.is_some() => None,
            Profile::Process | Profile::Zygote(_, None) => None,
            Profile::Unit { .. } => Some(unit_name(&self.host.paths, &keeper)),
            Profile::Zygote(_, Some(_)) => Some(scope_name(&self.host.paths, &keeper)),
        };
        let seat = task.options.sweep().and_then(|sweep| self.queue.seats(sweep)?.of(task.id));
        let place =
            Place { keeper: keeper.clone(), unit, slots, seat, share, boot: Some(self.host.boot.clone()) };
        if needs_driver(&task.job, &task.options) {
            self.refresh_settings();
        }
        let assignment = match assignment::new(self, task, &place, profile, environment) {
            Ok(assignment) => Box::new(assignment),
            Err(error) => {
                self.hold_up_starts(error.message.clone());
                return self.step(task, Event::FalseStart(error.message));
            }
        };
        let run = RunId { task: task.id, number: assignment.run };
        self.step(task, Event::Placed(place))?;
        self.step_keeper(&keeper, &keeper::Event::Assign(run, task.options.batch))?;
        self.effects.push(Effect::Order { keeper, order: Order::Run(assignment) });
        if profile.is_plain() && self.restock.is_none() {
            self.restock = Some((profile, Instant::now() + SPARE_DELAY));
        }
        Ok(())
    }

    fn launch(&mut self, profile: Profile, parked: Option<TaskId>) {
        let keeper = claim::fresh_name();
        self.pool.insert(keeper.clone(), Keeper::launched(profile, parked));
        self.effects.push(Effect::Launch { keeper, profile });
    }

    fn profile(&self, task: &Task, zygote: Option<ZygoteId>) -> Profile {
        let options = &task.options;
        let profile = match (&options.location, &self.host.scope) {
            (Location::Here(Backend::Systemd), _) | (Location::Here(Backend::Auto), Some(_)) => {
                Profile::Unit { gentle: options.gentle, limits: options.limits }
            }
            // Only its driver runs here.
            (Location::Slurm(_) | Location::Ssh(..), Some(_)) => Profile::plain_unit(),
            _ => Profile::Process,
        };
        // A daemon in a sandbox may have left a zygote whose pids mean nothing to the manager.
        let has_our_pids = |foreign: &Foreign| {
            foreign.world.confinement.processes == self.host.home.world.confinement.processes
        };
        match (zygote, profile) {
            (None, _) => profile,
            (Some(zygote), Profile::Unit { gentle, limits })
                if options.foreign.as_deref().is_some_and(has_our_pids) =>
            {
                Profile::Zygote(zygote, Some((gentle, limits)))
            }
            (Some(zygote), _) => Profile::Zygote(zygote, None),
        }
    }

    fn is_held_up(&self) -> bool {
        self.hold_up.as_ref().is_some_and(|(_, until)| self.dispatched_at < *until)
    }
}
