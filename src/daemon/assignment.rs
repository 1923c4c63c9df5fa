//! Starting tasks: giving each a keeper, and telling the keeper what to do.

use super::Core;
use super::sightings::Duty;
use crate::backend::Shape;
use crate::drivers::Brief;
use crate::error::Result;
use crate::model::TaskId;
use crate::model::bytes::Bytes;
use crate::model::location::Backend;
use crate::model::machine::Event;
use crate::model::spec::{DEFAULT_GRACE, Job, Limits, Stdin};
use crate::model::task::{Place, Task};
use crate::programs;
use crate::protocol::keeper::{Assignment, Order};
use crate::sys::crash;

/// More at once would only queue up in the manager, where priorities count for nothing.
const MOST_STARTING: usize = 8;

impl Core {
    pub fn dispatch(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.agenda.should_dispatch)
            || self.ending.is_some()
            || self.keepers.hold_up.is_some()
        {
            return Ok(());
        }
        while self.keepers.starting < MOST_STARTING
            && let Some((id, slots)) = self.queue.next()
            && self.keepers.has_room()
        {
            let task = self.task(id)?;
            self.store.hold(&task);
            let shape = self.shape_of(&task);
            let keeper = self.take_keeper(shape);
            // An earlier run's leftovers would share this one's log, ports and files.
            self.keepers
                .of_task(id)
                .for_each(|earlier| _ = earlier.order(&Order::Stop { grace: DEFAULT_GRACE }));
            self.keepers.give(&keeper, Duty::new(id, task.life.run_number()));
            self.keepers.starting += 1;
            let unit = self.keepers.get(&keeper).and_then(|keeper| keeper.unit.clone());
            let place = Place { keeper: keeper.clone(), unit, slots };
            let need_not_wait = self.may_start_before_commit(&task, &place);
            self.apply(id, Event::Placed(place))?;
            let send = move |core: &mut Core| {
                core.duty(&keeper).into_iter().for_each(|duty| duty.may_be_sent = true);
                core.send_assignment(&keeper)
            };
            if need_not_wait {
                crash::point("daemon-before-early-assignment");
                send(self)?;
                crash::point("daemon-after-early-assignment");
            } else {
                self.after_commit(send);
            }
        }
        self.agenda.should_dispatch = false;
        Ok(())
    }

    fn shape_of(&self, task: &Task) -> Shape {
        let options = &task.options;
        let in_unit = match options.location.backend() {
            Backend::Systemd if options.location.is_here() => true,
            Backend::Process => false,
            Backend::Auto | Backend::Systemd | Backend::Slurm => self.backends.manager.is_ok(),
        };
        if !options.location.is_here() || !in_unit {
            return Shape::plain(in_unit);
        }
        Shape { in_unit, gentle: options.gentle, limits: options.limits }
    }

    /// Sends it once the keeper holds its lock, and no earlier keeper has the task.
    pub fn send_assignment(&mut self, name: &str) -> Result<()> {
        let keeper = self.keepers.get(name).filter(|keeper| keeper.is_ready);
        let due =
            keeper.and_then(|keeper| keeper.duty.as_ref()).filter(|duty| duty.may_be_sent && !duty.is_sent);
        let Some((id, run)) = due.map(|duty| (duty.task, duty.run)) else { return Ok(()) };
        if self.keepers.of_task(id).count() > 1 {
            self.stop_counting_as_starting(name);
            return Ok(());
        }
        let task = self.task(id)?;
        if task.life.paused || (task.life.stop.is_some() && !task.life.resumes()) {
            self.stop_counting_as_starting(name);
            self.apply(id, Event::Unplaced { fault: None })?;
            return self.release_keeper(name);
        }
        let assignment = self.assignment(&task, run)?;
        crash::point("daemon-before-assignment");
        self.duty(name).into_iter().for_each(|duty| duty.is_sent = true);
        if let Some(keeper) = self.keepers.get(name) {
            keeper.is_ready = false;
            keeper.order(&Order::Run(Box::new(assignment)));
        }
        Ok(())
    }

    fn assignment(&mut self, task: &Task, run: u32) -> Result<Assignment> {
        let (options, place) = (&task.options, task.life.place());
        let mut environment = self.store.environment(task.id)?;
        let travelling = environment.take(options.location.host().map_or(&[], |_| &options.env_names));
        environment.set("BGCTL_TASK_ID", task.id.to_string());
        if let Some(slot) = place.and_then(|place| place.slots.first()) {
            environment.set("BGCTL_SLOT", slot.to_string());
        }
        if let Some(place) = place.filter(|place| place.slots.len() > 1) {
            environment
                .set("BGCTL_SLOTS", place.slots.iter().map(u32::to_string).collect::<Vec<_>>().join(","));
        }
        if environment.var("PYTHONUNBUFFERED").is_none() {
            environment.set("PYTHONUNBUFFERED", "1");
        }
        let (argv, stdin) = match &task.job {
            Job::Program(argv) if options.location.is_here() => (argv.clone(), options.stdin.clone()),
            Job::Line(line) if options.location.is_here() => {
                (programs::shell_argv(line, &environment, options.cwd.as_path()), options.stdin.clone())
            }
            _ => {
                let driver = self.backends.keeper.with_file_name("bgctld");
                (vec![driver.into(), "drive".into()], self.brief(task, travelling))
            }
        };
        // Time spent in earlier runs of this attempt counts. Elsewhere, the other side keeps the time.
        let used = task
            .life
            .runs
            .iter()
            .filter(|run| run.attempt == task.life.attempt)
            .map(|run| run.duration)
            .sum();
        Ok(Assignment {
            task: task.id.0,
            attempt: run,
            argv,
            cwd: if !options.location.is_here() { "/".into() } else { options.cwd.clone() },
            environment,
            stdin,
            timeout: options
                .timeout
                .filter(|_| options.location.is_here())
                .map(|timeout| timeout.saturating_sub(used)),
            gentle: options.gentle && options.location.is_here(),
            log_max: options.log_max,
            limits: if !options.location.is_here() { Limits::default() } else { options.limits },
            own_unit: place.is_some_and(|place| place.unit.is_some()),
            slot: place.and_then(|place| place.slots.first().copied()),
            may_be_brief: self.keepers.is_flooded && options.output.is_none(),
        })
    }

    fn brief(&mut self, task: &Task, env: Vec<(Bytes, Bytes)>) -> Stdin {
        self.refresh_settings();
        let brief = Brief {
            paths: self.paths.clone(),
            task: task.id,
            created_at: task.created_at,
            attempt: task.life.attempt,
            job: task.job.clone(),
            options: (*task.options).clone(),
            settings: self.settings.last_good().source.clone(),
            stop: task.life.stop,
            log_start: self.log_end(task),
            env,
            scope: self.backends.manager.as_ref().ok().map(|manager| manager.scope.clone()),
        };
        Stdin::Given(Bytes(serde_json::to_vec(&brief).unwrap_or_default()))
    }

    /// Tells a task's keepers what its state asks of them. Saying it twice does no harm.
    pub fn instruct_keeper(&mut self, id: TaskId) -> Result<()> {
        let Some(task) = self.store.task(id)? else { return Ok(()) };
        let current = task.life.place().map(|_| task.life.run_number());
        for keeper in self.keepers.of_task(id) {
            let Some(duty) = keeper.duty.as_ref().filter(|duty| duty.is_sent) else { continue };
            keeper.order(&match task.life.stop {
                _ if current.is_none() => continue,
                _ if current != Some(duty.run) => Order::Stop { grace: DEFAULT_GRACE },
                Some(_) if !task.options.location.is_here() => Order::Cancel,
                Some(grace) => Order::Stop { grace },
                None => Order::Pause(task.life.paused),
            });
        }
        Ok(())
    }
}
