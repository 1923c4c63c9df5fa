//! The ways in which tasks and groups change. A task's new state, its event, its wake and its
//! notification all join one transaction.

use std::rc::Rc;

use jiff::Timestamp;

use super::announce::Happening;
use super::transaction::Transaction;
use super::waiters::Waiter;
use crate::error::Result;
use crate::model::machine::{self, Consequence, Event};
use crate::model::options::Options;
use crate::model::outcome::Phase;
use crate::model::queue::{GroupRules, Obstacle};
use crate::model::spec::Job;
use crate::model::task::{Life, State, Task};
use crate::model::{Inbox, TaskId};
use crate::store::tasks::EnvironmentId;

impl Transaction {
    /// Stores tasks that have been judged fit.
    pub fn add_tasks(
        &mut self,
        jobs: Vec<Job>,
        options: Options,
        environment: EnvironmentId,
    ) -> Result<Vec<TaskId>> {
        let now = Timestamp::now();
        let life = Life::new(options.not_before(now));
        let has_to_wait = !self.queue.could_start_now(&options, now) && jobs.len() == 1;
        for (other, _) in options.dependencies() {
            self.enlist(other)?;
        }
        let failed_dependency = self.failed_dependency(&options)?;
        let tasks = self.store.add_tasks(jobs, options, environment, &life, now)?;
        for task in &tasks {
            self.queue.update(task, now);
            self.hold_zygote(task);
            self.inherit_peaks(task)?;
            match failed_dependency {
                Some(other) => self.queue.doom(task.id, other),
                None if has_to_wait => self.add_event(task.id, Happening::Queued)?,
                None => {}
            }
        }
        self.is_dispatch_due = true;
        Ok(tasks.iter().map(|task| task.id).collect())
    }

    /// Steps a task's machine. Of one that has ended, only the leftovers can still be stopped.
    pub fn apply(&mut self, id: TaskId, event: Event) -> Result<()> {
        if let Event::Stop { grace } = event {
            self.stop_leftovers(id, grace);
        }
        self.enlist(id)?;
        if !self.queue.contains(id) {
            return Ok(());
        }
        let mut task = self.task(id)?;
        if matches!(event, Event::Stop { .. }) && task.options.member.is_some() {
            self.step(&mut task, Event::Withdraw)?;
        }
        // They may have been paused one by one.
        if matches!(event, Event::Resume) && !task.life.paused {
            self.pass_to_members(id, &event)?;
        }
        self.step(&mut task, event)
    }

    /// For a task that a later transaction is to stop or pause. It is not stored.
    pub fn hold(&mut self, id: TaskId) {
        self.queue.hold(id);
    }

    pub(super) fn step(&mut self, task: &mut Task, event: Event) -> Result<()> {
        let (now, earlier) = (Timestamp::now(), task.life.clone());
        self.learn_from(task, &event)?;
        let consequences = machine::step(&mut task.life, &task.options, event, now);
        if let Some((at, outcome)) = task.life.end().filter(|_| earlier.end().is_none())
            && *self.store.span(task.id).end() != task.id
        {
            self.close_sweep(task.id, at, outcome)?;
        }
        // A hold ends with the event that it was for, even one that changes nothing.
        if task.life != earlier || self.queue.obstacle(task.id) == Some(Obstacle::Resume) {
            self.store.save_life(task, earlier.phase())?;
            self.queue.update(task, now);
            self.is_dispatch_due = true;
        }
        for consequence in consequences {
            match consequence {
                Consequence::Started => self.add_event(task.id, Happening::Started)?,
                Consequence::Resumed => self.add_event(task.id, Happening::Resumed)?,
                Consequence::Requeued => self.add_event(task.id, Happening::Queued)?,
                Consequence::Paused => self.announce_pause(task)?,
                Consequence::Stalled => self.announce_stall(task)?,
                Consequence::Ended => {
                    self.release_zygote(task);
                    self.announce_end(task)?;
                }
                Consequence::Instruct if task.life.state == State::Open => {
                    let wish = if task.life.paused { Event::Pause } else { Event::Resume };
                    self.pass_to_members(
                        task.id,
                        &task.life.stop.map_or(wish, |grace| Event::Stop { grace }),
                    )?
                }
                Consequence::Instruct => self.instruct(task),
            }
        }
        Ok(())
    }

    /// Stores a task whose options, or a sweep's `-j`, have been changed.
    pub fn change(&mut self, task: &Task, earlier_group: &str) -> Result<()> {
        self.store.save_options(task, earlier_group)?;
        let members = self
            .known_members(task.id)
            .into_iter()
            .map(|member| self.task(member))
            .collect::<Result<Vec<_>>>()?;
        for task in members.iter().chain([task]) {
            self.queue.update(task, Timestamp::now());
            self.instruct(task);
        }
        self.is_dispatch_due = true;
        Ok(())
    }

    pub fn remove_spent(&mut self, sweep: TaskId, members: &[TaskId]) -> Result<()> {
        self.store.remove_spent(sweep, members)
    }

    pub fn move_to_inbox(&mut self, task: TaskId, inbox: &Inbox) -> Result<()> {
        self.store.move_task(task, inbox)
    }

    pub fn mark_rerun(&mut self, task: TaskId, rerun: TaskId) -> Result<()> {
        self.store.save_replacement(task, rerun)
    }

    /// They must have ended.
    pub fn remove_tasks(&mut self, ids: &[TaskId]) -> Result<()> {
        let waiters: Vec<_> = self.waiters.all().collect();
        let is_cleared =
            |member: &&TaskId| self.store.sweep_of(**member).is_some_and(|sweep| ids.contains(&sweep));
        let awaited_members = waiters.iter().flat_map(|waiter| &waiter.tasks).filter(is_cleared);
        for &id in ids.iter().filter(|_| !waiters.is_empty()).chain(awaited_members) {
            let Some(task) = self.store.task(id)?.filter(|task| task.life.phase() != Phase::Completed) else {
                continue;
            };
            let group = self.store.replacement(id)?.is_none().then(|| task.options.group());
            let minds = |waiter: &&Rc<Waiter>| {
                waiter.tasks.contains(&id) || (group.is_some() && waiter.group.as_deref() == group)
            };
            for waiter in waiters.iter().filter(minds) {
                waiter.cleared.borrow_mut().insert(id, task.clone());
            }
        }
        self.store.remove_tasks(ids)
    }

    pub fn add_waiter(&mut self, waiter: &Rc<Waiter>) {
        self.waiters.add(waiter);
    }

    /// Without rules it is removed.
    pub fn set_group(&mut self, name: &str, rules: Option<GroupRules>) -> Result<()> {
        match rules {
            Some(rules) => self.queue.set_group(name, rules),
            None => self.queue.remove_group(name),
        }
        self.is_dispatch_due = true;
        self.store.save_group(name, rules)
    }

    /// One that has ended already, and without completing.
    pub(super) fn failed_dependency(&self, options: &Options) -> Result<Option<TaskId>> {
        for (other, any_end) in options.dependencies() {
            if !any_end
                && !self.queue.contains(other)
                && self.store.phase(other)?.is_some_and(|end| end != Phase::Completed)
            {
                return Ok(Some(other));
            }
        }
        Ok(None)
    }
}
