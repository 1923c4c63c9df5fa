//! Turning what a keeper's file says into events. Notices, deaths and recovery all come here: they
//! are only reasons to look.

use std::path::Path;

use rustix::process::Signal;

use super::{Core, Daemon, Topic, alarm, follower};
use crate::drivers::needs_driver;
use crate::error::Result;
use crate::model::TaskId;
use crate::model::claim::Claim;
use crate::model::machine::Event;
use crate::model::task::{State, Task};
use crate::protocol::{claim, report};
use crate::sys::process::Table;

/// A keeper's part in one run of one task.
#[derive(Default)]
pub struct Duty {
    pub task: TaskId,
    pub run: u32,
    /// The next daemon would learn of the task's place with this keeper.
    pub may_be_sent: bool,
    pub is_sent: bool,
    pub counts_as_starting: bool,
    pub claim: Option<Claim>,
    pub has_leftovers: bool,
    /// The keeper will say when its record is on disk.
    pub is_syncing: bool,
    /// The run is over and has left nothing, so the file has no more to say.
    is_done: bool,
    /// How long the keeper has said that the output is.
    pub known_end: u64,
    pub follower: Step,
    /// Where the follower is to stop, once the run is over.
    pub log_end: Option<u64>,
    remains: Step,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Step {
    #[default]
    NotBegun,
    Underway,
    Done,
}

impl Duty {
    pub fn new(task: TaskId, run: u32) -> Self {
        Self { task, run, counts_as_starting: true, ..Self::default() }
    }

    pub fn adopted(task: TaskId, run: u32) -> Self {
        Self { task, run, may_be_sent: true, is_sent: true, ..Self::default() }
    }
}

impl Core {
    pub fn duty(&mut self, keeper: &str) -> Option<&mut Duty> {
        self.keepers.get(keeper)?.duty.as_mut()
    }

    pub fn look(&mut self, name: &str) -> Result<()> {
        let Some(keeper) = self.keepers.get(name) else { return Ok(()) };
        let (is_gone, is_ready) = (keeper.is_gone, keeper.is_ready);
        let Some(duty) = &keeper.duty else {
            return if is_gone { self.release_keeper(name) } else { Ok(()) };
        };
        if !duty.is_sent && !is_gone {
            return self.send_assignment(name);
        }
        let id = duty.task;
        let is_over = is_gone || is_ready;
        let is_done = duty.is_done || self.take_in(name, is_over)?;
        if is_done && is_over && (!is_gone || self.has_ended_leftovers(name)) {
            return self.release_keeper(name);
        }
        self.touch_task(id);
        Ok(())
    }

    /// Returns whether the task is done with this keeper.
    fn take_in(&mut self, name: &str, is_over: bool) -> Result<bool> {
        let sighting = claim::look(name)?;
        let Some(duty) = self.duty(name) else { return Ok(true) };
        let (id, run) = (duty.task, duty.run);
        duty.claim = sighting.claim.filter(|claim| (TaskId(claim.task), claim.attempt) == (id, run));
        duty.has_leftovers = sighting.record.as_ref().is_some_and(|record| record.has_leftovers);
        let claim = duty.claim.clone();
        let task =
            self.store.task(id)?.filter(|task| task.life.place().is_some_and(|place| place.keeper == name));
        let Some(task) = task else { return Ok(true) };
        let Some(claim) = claim else {
            return if is_over { self.unplace(name, id).map(|()| true) } else { Ok(false) };
        };
        let is_starting = matches!(task.life.state, State::Starting(_));
        // The claim is written again, with the pid, as soon as there is one.
        if is_starting && claim.command.is_none() && sighting.record.is_none() && !is_over {
            return Ok(false);
        }
        self.stop_counting_as_starting(name);
        let mut events = Vec::from_iter(is_starting.then(|| Event::Claimed(claim.clone())));
        let rebooted = claim.boot != self.boot;
        let log_end = match &sighting.record {
            Some(record) => Some(record.log_end),
            None if is_over && (rebooted || self.has_ended_remains(name, &claim)) => Some(u64::MAX),
            None => None,
        };
        self.copy_to_journal(&task);
        if !self.has_followed_output(name, &task, log_end) || log_end.is_none() {
            return self.apply_all(id, events).map(|()| false);
        }
        self.gauge_flood(name, &claim, sighting.record.as_ref());
        self.pass_slot_on(&task)?;
        let has_driver = needs_driver(&task.job, &task.options);
        let report = has_driver.then(|| report::read(Path::new("."), id).ok().flatten()).flatten();
        events.push(match sighting.record {
            Some(record) => Event::Recorded { record, rebooted, report },
            None => Event::Abandoned { rebooted, report },
        });
        let is_syncing = self.duty(name).is_some_and(|duty| duty.is_syncing);
        let follows_from_record = is_syncing && !has_driver && !self.store.has_uncommitted();
        self.apply_all(id, events)?;
        self.duty(name).into_iter().for_each(|duty| duty.is_done = !duty.has_leftovers);
        if follows_from_record && !self.queue.contains(id) {
            self.expect_synced_record(id);
        } else if !self.keepers.is_flooded {
            self.commit_soon();
        }
        Ok(true)
    }

    fn unplace(&mut self, name: &str, id: TaskId) -> Result<()> {
        self.stop_counting_as_starting(name);
        let said = self.keepers.get(name).and_then(|keeper| keeper.fault.take());
        let is_adopted = self.keepers.get(name).is_some_and(|keeper| keeper.is_adopted());
        // What is not the task's doing, and will pass, does not count against it.
        let excuse = if self.store.disk_is_full() {
            Some("the disk is full".into())
        } else {
            (!self.backends.keeper.exists()).then(|| format!("{} is missing", self.backends.keeper.display()))
        };
        let is_excused = is_adopted || excuse.is_some() || (said.is_none() && self.keepers.hold_up.is_some());
        let fault = said.unwrap_or_else(|| "its keeper ended before it could start the command".into());
        if !is_adopted {
            self.hold_up_starts(excuse.unwrap_or_else(|| fault.clone()));
        }
        self.apply(id, Event::Unplaced { fault: (!is_excused).then_some(fault) })
    }

    pub fn stop_counting_as_starting(&mut self, name: &str) {
        if self.duty(name).is_some_and(|duty| std::mem::take(&mut duty.counts_as_starting)) {
            self.keepers.starting -= 1;
            self.agenda.should_dispatch = true;
        }
    }

    /// Without their keeper nothing could stop them, and nothing would log them.
    fn has_ended_leftovers(&mut self, name: &str) -> bool {
        let claim = self.duty(name).filter(|duty| duty.has_leftovers).and_then(|duty| duty.claim.clone());
        claim.is_none_or(|claim| claim.boot != self.boot || self.has_ended_remains(name, &claim))
    }

    /// A task that still runs is never reported ended, so what a killed keeper leaves is ended first.
    fn has_ended_remains(&mut self, name: &str, claim: &Claim) -> bool {
        let Some(duty) = self.duty(name) else { return true };
        let step = duty.remains;
        if step == Step::NotBegun {
            duty.remains = Step::Underway;
            let (name, claim) = (name.to_owned(), claim.clone());
            self.spawn(|daemon| end_remains(daemon, name, claim));
        }
        step == Step::Done
    }

    /// A task's output wakes come before its exit wake, so its end waits for its follower.
    fn has_followed_output(&mut self, name: &str, task: &Task, log_end: Option<u64>) -> bool {
        let Some(duty) = self.duty(name).filter(|_| task.options.output.is_some()) else { return true };
        let step = duty.follower;
        duty.log_end = log_end;
        if step == Step::NotBegun {
            duty.follower = Step::Underway;
            let (name, task) = (name.to_owned(), task.clone());
            self.spawn(|daemon| follower::follow(daemon, name, task));
        }
        self.touch(&Topic::Output(task.id));
        step == Step::Done
    }
}

async fn end_remains(daemon: Daemon, name: String, claim: Claim) -> Result<()> {
    loop {
        let table = Table::read();
        let remains = table.remains(claim.command, claim.pipe);
        remains.iter().for_each(|process| _ = process.identity.signal(Signal::KILL));
        let Some(first) = remains.first() else { break };
        if let Some(pidfd) = first.identity.open() {
            alarm::readable(pidfd).await?;
        }
    }
    daemon.with(|core| {
        core.duty(&name).into_iter().for_each(|duty| duty.remains = Step::Done);
        core.look(&name)
    })
}
