//! The lasting units: a timer for each schedule, and the service that resumes work after a boot.
//! A timer is marked as stale until it has followed its schedule, so the next daemon finishes what a
//! crash cut short.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use jiff::tz::Offset;
use jiff::{Timestamp, ZonedDateTime};
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::backend::Backends;
use crate::daemon::engine::Engine;
use crate::daemon::logout::Logout;
use crate::daemon::trouble;
use crate::error::{Context, Error, Result};
use crate::model::change::Change;
use crate::model::schedule::Schedule;
use crate::model::schedule::timing::Timing;
use crate::model::view::Check;
use crate::schedule::units::Units;

/// Well under the bus's limit on calls that await a reply.
const CALLS_AT_ONCE: usize = 32;
const FIRST_RETRY: Duration = Duration::from_secs(1);

/// Held from a change of a schedule until its timer has followed.
pub type Turn = Rc<OwnedMutexGuard<()>>;

pub struct Timers {
    engine: Rc<Engine>,
    /// Or why there are none.
    units: Result<Units, String>,
    turn: Arc<Mutex<()>>,
    /// What systemd has said of the timers. Each answer holds until its time, or a change of zone.
    next_runs: RefCell<HashMap<String, Timestamp>>,
    zone: Cell<Option<Offset>>,
}

impl Timers {
    pub fn start(engine: &Rc<Engine>, backends: &Backends) -> Rc<Self> {
        let timers = Rc::new(Self {
            engine: engine.clone(),
            units: backends.manager.clone().map(|manager| Units::new(manager, &backends.paths)),
            turn: Arc::default(),
            next_runs: RefCell::default(),
            zone: Cell::default(),
        });
        if timers.units.is_ok() {
            engine.spawn(timers.clone().finish_interrupted());
            engine.spawn(timers.clone().tend_boot_service());
        }
        timers
    }

    pub fn units(&self) -> Result<&Units> {
        self.units.as_ref().map_err(|reason| {
            Error::failed(format!("schedules need systemd, and {reason}; see bgctl doctor"))
        })
    }

    pub async fn take_turn(&self) -> Turn {
        Rc::new(self.turn.clone().lock_owned().await)
    }

    /// Makes the timer as the database says. That goes on, holding the turn, if the client hangs up.
    pub async fn update(self: &Rc<Self>, name: &str, turn: &Turn) -> Result<()> {
        let (timers, name, turn) = (self.clone(), name.to_owned(), turn.clone());
        let update = async move {
            let (_turn, engine, units) = (turn, &timers.engine, timers.units()?);
            let (schedule, has_timers) = engine
                .transact(|tx| Ok((tx.store().schedule(&name)?, tx.store().has_active_schedules()?)))
                .await?;
            units.set_timer(&name, schedule.as_ref().filter(|it| !it.paused).map(|it| &it.timing)).await?;
            if !has_timers {
                units.remove_template().await?;
            }
            timers.forget_next_run(&name);
            engine.transact(|tx| tx.store().mark_timer_current(&name)).await
        };
        tokio::task::spawn_local(update).await.context("cannot change the timer")?
    }

    /// A timer that cannot be removed just now does no harm: its ticks make no task, and try again.
    pub async fn retire(self: &Rc<Self>, name: &str, turn: &Turn) {
        self.update(name, turn).await.unwrap_or_else(trouble::report);
    }

    pub async fn has_drifted(&self, name: &str, timing: &Timing) -> Result<bool> {
        let units = self.units()?;
        Ok(units.drift(name, timing, &units.survey().await?).await?.is_some())
    }

    pub fn forget_next_run(&self, name: &str) {
        self.next_runs.borrow_mut().remove(name);
    }

    pub async fn learn_next_runs(&self, schedules: &[(String, Schedule)]) {
        let (Ok(units), now) = (&self.units, ZonedDateTime::now()) else { return };
        let is_same_zone = self.zone.replace(Some(now.offset())) == Some(now.offset());
        self.next_runs.borrow_mut().retain(|_, time| is_same_zone && *time > now.timestamp());
        let unknown = schedules.iter().filter(|(name, schedule)| {
            !schedule.paused
                && matches!(schedule.timing, Timing::At { .. })
                && !self.next_runs.borrow().contains_key(name)
        });
        let ask = async |(name, _): &(String, _)| Some((name.clone(), units.next_elapse(name).await?));
        let answers: Vec<_> = stream::iter(unknown).map(ask).buffer_unordered(CALLS_AT_ONCE).collect().await;
        self.next_runs.borrow_mut().extend(answers.into_iter().flatten());
    }

    /// After [`Self::learn_next_runs`].
    pub fn next_run(&self, name: &str, schedule: &Schedule) -> Option<Timestamp> {
        match &schedule.timing {
            _ if schedule.paused => None,
            Timing::Every(interval) => interval.next_after(Timestamp::now()),
            Timing::At { .. } => self.next_runs.borrow().get(name).copied(),
        }
    }

    /// What is wrong, and the command that mends it.
    pub fn lingering_fault(&self, logout: &Logout) -> Option<(&'static str, String)> {
        let fix = logout.remedy().filter(|_| self.units.as_ref().is_ok_and(Units::need_lingering))?;
        Some((
            "schedules will not fire after a reboot or a logout until you log in, since lingering is off",
            fix,
        ))
    }

    pub async fn checks(&self, logout: &Logout) -> Result<Vec<Check>> {
        let _turn = self.take_turn().await;
        let mut active = self.engine.transact(|tx| tx.store().schedules()).await?;
        active.retain(|(_, schedule)| !schedule.paused);
        let mut checks = match self.check_timers(&active).await {
            checks if active.is_empty() => return Ok(checks.unwrap_or_default()),
            Ok(checks) => checks,
            Err(error) => {
                let cause = error.message.trim_end_matches("; see bgctl doctor");
                vec![Check::broken(
                    "schedules",
                    cause,
                    "once systemd is there, bgctl daemon stop makes bgctl look again",
                )]
            }
        };
        checks.extend(self.lingering_fault(logout).map(|(fault, fix)| Check::note("schedules", fault, fix)));
        if checks.is_empty() {
            checks
                .push(Check::ok("schedules", format!("every timer is as it was written ({})", active.len())));
        }
        Ok(checks)
    }

    /// For a daemon that is stopped with nothing left to do.
    pub async fn disable_boot_service(&self) {
        if let Ok(units) = &self.units {
            units.disable_boot_service().await.unwrap_or_else(trouble::report);
        }
    }

    async fn check_timers(&self, active: &[(String, Schedule)]) -> Result<Vec<Check>> {
        let units = self.units()?;
        let (survey, mut checks) = (units.survey().await?, Vec::new());
        for (name, schedule) in active {
            if let Some(drift) = units.drift(name, &schedule.timing, &survey).await? {
                let fix = format!("bgctl schedule resume {name} writes it afresh");
                checks.push(Check::broken("schedules", format!("{name}: {drift}"), fix));
            }
            if let Some(folder) = units.overrides(name).await? {
                let finding = format!("{name}: its timer is changed by hand, in {}", folder.display());
                checks.push(Check::note(
                    "schedules",
                    finding,
                    "to undo that, remove the folder and reload systemd",
                ));
            }
        }
        for name in survey
            .present
            .iter()
            .filter(|name| active.binary_search_by(|(known, _)| known.cmp(name)).is_err())
        {
            let finding = format!("{name}: it has a timer but is no active schedule");
            checks.push(Check::note("schedules", finding, "it goes when it next elapses"));
        }
        Ok(checks)
    }

    async fn finish_interrupted(self: Rc<Self>) -> Result<()> {
        self.persist(async || {
            let turn = self.take_turn().await;
            let mut outcome = Ok(());
            for name in self.engine.transact(|tx| tx.store().stale_timers()).await? {
                outcome = outcome.and(self.update(&name, &turn).await);
            }
            if self.engine.transact(|tx| tx.store().has_active_schedules()).await? {
                self.units()?.refresh_template().await?;
            }
            outcome
        })
        .await
    }

    /// It is enabled at a daemon's first task, and goes when a daemon starts with nothing to do.
    async fn tend_boot_service(self: Rc<Self>) -> Result<()> {
        if !self.engine.transact(|tx| tx.has_pending_work()).await? {
            self.disable_boot_service().await;
            self.engine
                .until([Change::Anything], None, |tx| Ok(tx.has_pending_work()?.then_some(())))
                .await?;
        }
        self.persist(async || self.units()?.enable_boot_service().await).await
    }

    /// No event says that the manager is back, or that its folder can be written again.
    async fn persist(&self, work: impl AsyncFn() -> Result<()>) -> Result<()> {
        let mut wait = FIRST_RETRY;
        while let Err(error) = work().await
            && !self.engine.is_ending()
        {
            trouble::report(error);
            tokio::time::sleep(wait).await;
            wait *= 4;
        }
        Ok(())
    }
}
