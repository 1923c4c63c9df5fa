//! Judging new tasks. Everything is checked before anything is stored: all are taken, or none.
//!
//! What needs the user's folders or `PATH` is looked at first, on a thread of its own, so that a dead
//! mount holds up only its own caller. Whether it matters is then decided inside the transaction.

use jiff::Timestamp;

use super::engine::{Engine, Transaction};
use super::{gauges, journal, lookup, notifier};
use crate::backend::Backends;
use crate::config::Settings;
use crate::error::{Context, Error, Result};
use crate::model::location::{Backend, Location};
use crate::model::options::{Dependency, Options, Stdin};
use crate::model::pattern::Pattern;
use crate::model::resources::gpus::{self, Gpus};
use crate::model::size::{self, LONGEST_WORD, Lengths};
use crate::model::spec::{Findings, Job, Submission};
use crate::model::sweep::{MOST_JOBS, MOST_MEMBERS, Sweep};
use crate::model::{Inbox, TaskId, TaskRef};
use crate::protocol::requests::LARGEST_BATCH;
use crate::sys::files;
use crate::{drivers, programs};

const MOST_DEPENDENCIES: usize = 1_000_000;
const SMALLEST_LOG_MAX: u64 = 1 << 10;
const SMALLEST_RESERVATION: u64 = 1 << 10;
const SMALLEST_MEMORY: u64 = 4 << 20;

/// A submission with the settings' defaults filled in, and what was found wrong with it.
pub struct Inspected {
    pub submission: Submission,
    pub findings: Result<Findings>,
}

pub async fn inspect(engine: &Engine, mut submission: Submission) -> Result<Inspected> {
    let settings = engine.refresh_settings();
    let enough_gpus = match &settings {
        Ok(settings) => check_gpus(&submission, settings).await,
        Err(_) => Ok(()),
    };
    let inspection = tokio::task::spawn_blocking(move || {
        let findings = settings.and_then(|settings| find_faults(&mut submission, &settings));
        let findings = findings.and_then(|findings| enough_gpus.map(|()| findings));
        Inspected { submission, findings }
    });
    inspection.await.context("cannot check the task")
}

impl Inspected {
    /// Refuses it, or turns its dependencies into ids.
    pub fn judge(&mut self, tx: &Transaction, backends: &Backends, own_inbox: &Inbox) -> Result<()> {
        if self.table().map(|key| tx.store().offer_table(key)).transpose()? == Some(false) {
            return Err(Error::failed("the sweep's table of values has been lost; start it anew"));
        }
        let (findings, options) = (self.findings.clone()?, &mut self.submission.options);
        if files::disk_is_full() {
            let folder = tx.host().paths.state.display();
            return Err(Error::failed(format!(
                "the disk of {folder} is full; make room, with bgctl clear for one"
            )));
        }
        for Dependency { task, any_end } in std::mem::take(&mut options.after) {
            let ids = lookup::expand(tx, &task, own_inbox)?;
            ids.iter().try_for_each(|&id| tx.check_steerable(id))?;
            options.after.extend(ids.into_iter().map(|id| Dependency { task: TaskRef::Id(id), any_end }));
            if self.submission.jobs.len() * options.after.len() > MOST_DEPENDENCIES {
                return Err(Error::usage(
                    "tasks times dependencies is past the limit of 1,000,000; let them wait for one task that waits for the rest",
                ));
            }
        }
        if options.location.host().is_none() {
            check_weight(tx, options.group(), options.weight())?;
        }
        if let Location::Here(backend) = options.location {
            backends.check(backend, &options.limits)?;
        }
        let folder = findings.folder.filter(|_| !tx.queue().awaits_others(options));
        let program = findings.program.filter(|_| tx.queue().could_start_now(options, Timestamp::now()));
        folder.or(program).map_or(Ok(()), Err)
    }

    /// The key of its sweep's table.
    pub fn table(&self) -> Option<&str> {
        if let [Job::Sweep(sweep)] = &self.submission.jobs[..] { sweep.table() } else { None }
    }

    /// In place of the daemon's own.
    pub fn take_findings(&mut self, of_caller: Findings) {
        if let Ok(findings) = &mut self.findings {
            *findings = of_caller;
        }
    }

    /// For a task whose dependencies are yet to be made.
    pub fn will_wait(&mut self) {
        self.take_findings(Findings::default());
    }

    pub fn store(self, tx: &mut Transaction) -> Result<Vec<TaskId>> {
        let Submission { jobs, options, environment } = self.submission;
        if jobs.is_empty() {
            return Ok(Vec::new());
        }
        tx.add_tasks(jobs, options, tx.store().add_environment(&environment)?)
    }
}

/// It may block.
pub fn find_faults(submission: &mut Submission, settings: &Settings) -> Result<Findings> {
    let Submission { jobs, options, .. } = submission;
    if jobs.len() > LARGEST_BATCH {
        return Err(Error::usage(format!("a batch may have at most {LARGEST_BATCH} lines; split it")));
    }
    check_options(options)?;
    options.is_sweep = matches!(jobs[..], [Job::Sweep(_)]);
    if let [Job::Sweep(sweep)] = &mut jobs[..] {
        check_sweep(sweep, options)?;
    }
    let Some(first) = jobs.first().map(Job::of_members) else { return Ok(Findings::default()) };
    if let Job::Program(_) | Job::Line(_) = first {
        options.gentle |= settings.commands.gentle;
        options.group =
            options.group.take().or(settings.commands.group.clone().filter(|_| options.location.is_here()));
    }
    notifier::choose_channels(settings, first.kind(), &mut options.post)?;

    // A sweep that runs here needs no driver itself, but its members may.
    let (job, options) = (&submission.jobs[0], &submission.options);
    let first = if options.location.is_here() { job.of_members() } else { job };
    let variables = Lengths::of_variables(&submission.environment);
    submission.jobs.iter().try_for_each(|job| size::check(job.of_members(), variables))?;
    if drivers::needs_driver(first, options) {
        check_input_of_driven(first, submission)?;
        drivers::check(first, submission, settings)?;
    }
    // In another world the same path may be another file, so there the caller looks.
    if options.foreign.is_some() { Ok(Findings::default()) } else { programs::look_for(submission) }
}

async fn check_gpus(Submission { options, environment, .. }: &Submission, settings: &Settings) -> Result<()> {
    if options.gpus == 0 || !options.location.is_here() {
        return Ok(());
    }
    let cards = match settings.gpus {
        Some(_) => Vec::new(),
        None => gauges::cards(gpus::search_path(options, environment)).await.map_err(|cause| {
            Error::failed(format!(
                "cannot list the GPUs: {cause}; mend that, or name them with gpus in the settings"
            ))
        })?,
    };
    let count = Gpus::new(settings.gpus.as_deref(), cards).names().len();
    gpus::refusal(options.gpus, count).map_or(Ok(()), |cause| Err(Error::failed(cause)))
}

fn check_options(options: &Options) -> Result<()> {
    let limits = options.limits;
    let fault = if options.log_max.is_some_and(|most| most < SMALLEST_LOG_MAX) {
        "--log-max must be at least 1K"
    } else if limits.memory.is_some_and(|bytes| bytes < SMALLEST_MEMORY) {
        "--memory must be at least 4M; give a unit, as in 512M or 2G"
    } else if limits.cpus.is_some_and(|cpus| !(0.01..=1e6).contains(&cpus)) {
        "--cpus must be at least 0.01"
    } else if limits.max_procs == Some(0) || options.weight == Some(0) {
        "--max-procs and --weight must be at least 1"
    } else if options.idle_timeout.is_some() && options.location.backend() == Backend::Slurm {
        "--idle-timeout cannot be enforced on a Slurm job; --notify-idle tells you of a silent one"
    } else if options.gpus > 0 && options.env_names.contains(&"CUDA_VISIBLE_DEVICES".into()) {
        "--gpus sets CUDA_VISIBLE_DEVICES; leave out one or the other, or choose with gpus in the settings"
    } else if options.reserve.is_some_and(|bytes| (1..SMALLEST_RESERVATION).contains(&bytes)) {
        "--reserve must be 0 or at least 1K; give a unit, as in 512M or 2G"
    } else if options.reserve > Some(0) && options.location.backend() == Backend::Slurm {
        "--reserve is not for a Slurm job; Slurm reserves what --memory says"
    } else if options.journal && !journal::is_available() {
        "--journal needs journald, which does not run here"
    } else if options.name.as_deref().is_some_and(|name| !matches!(name.parse(), Ok(TaskRef::Name(_)))) {
        "a name must not be empty, a number or pid:N, which would read as another task"
    } else {
        let pattern = options.output.as_ref().and_then(|rule| rule.pattern.as_deref());
        return pattern.map_or(Ok(()), |pattern| Pattern::parse(pattern).map(drop).map_err(Error::usage));
    };
    Err(Error::usage(fault))
}

fn check_sweep(sweep: &mut Sweep, options: &Options) -> Result<()> {
    if options.location.is_here() && sweep.jobs.is_none() {
        sweep.jobs = Some(std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32));
    }
    let fault = if !(1..=MOST_MEMBERS.into()).contains(&sweep.rows()) {
        format!("a sweep has from 1 to {MOST_MEMBERS} members, and this would have {}", sweep.rows())
    } else if sweep.jobs.is_some_and(|jobs| !(1..=MOST_JOBS).contains(&jobs)) {
        format!("-j must be from 1 to {MOST_JOBS}")
    } else if sweep.max_fails == Some(0) {
        "--max-fails must be at least 1".into()
    } else if options.output.is_some()
        || options.notify_idle.is_some()
        || options.post.sentinels == Some(true)
    {
        "a sweep's members make no wakes and no notifications; leave out --sentinels and the options for output wakes".into()
    } else {
        return Ok(());
    };
    Err(Error::usage(fault))
}

fn check_input_of_driven(job: &Job, Submission { options, environment, .. }: &Submission) -> Result<()> {
    let fault = match (job, &options.location) {
        _ if options.stdin != Stdin::Null => "--stdin and --tty are for commands on this machine",
        _ if environment.input.is_none() => return Ok(()),
        (Job::Prompt(_), _) => "--input is for commands; give a prompt more to read with --context",
        (Job::Watch(_), _) => "--input is for commands; a watch reads none",
        (_, location) if location.backend() == Backend::Slurm => {
            "--input does not reach a Slurm job; name a file of the cluster with --slurm=--input=FILE"
        }
        _ => return Ok(()),
    };
    Err(Error::usage(fault))
}

/// Whether a task of this weight could ever start in the group.
pub fn check_weight(tx: &Transaction, group: &str, weight: u32) -> Result<()> {
    let Some(slots) = tx.group(group)?.rules.slots else { return Ok(()) };
    let most_listed = (LONGEST_WORD - "BGCTL_SLOTS=".len()) / format!("{slots},").len();
    let fault = if weight > slots {
        format!("a weight of {weight} does not fit the {slots} slots of group '{group}'")
    } else if weight as usize > most_listed {
        format!(
            "BGCTL_SLOTS can list at most {most_listed} slots of group '{group}', and the weight is {weight}; count slots and weights in larger units"
        )
    } else {
        return Ok(());
    };
    Err(Error::failed(fault))
}
