//! Slurm jobs. A job tells of its start, its output and its end through a shared folder, and Slurm
//! is asked only why it waits, or why it was ended. Neither offers an event, so both are polled.

mod folder;
mod queue;
mod sbatch;
mod sweep;
mod tools;
mod verdict;

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};

use super::away::{Away, stopped};
use super::driver::{Drive, Driver};
use crate::client::caller;
use crate::config::Settings;
use crate::error::{Context, Error, Result};
use crate::model::bytes::Bytes;
use crate::model::location::Location;
use crate::model::options::Options;
use crate::model::outcome::{Outcome, Phase, Reason};
use crate::model::spec::{Job, Submission};
use crate::programs;
use crate::protocol::log::{self, Layout, LogReader};
use crate::sys::crash;
use folder::{Claim, Folder};
use queue::{Queue, Row};
use verdict::Standing;

/// Of the name of every job and its folder.
const PREFIX: &str = "bgctl-";
const PIECE: u64 = 1 << 20;
/// The folder is looked at this often just after something has happened, and this often at least.
const QUICKEST_LOOK: Duration = Duration::from_millis(50);
const SLOWEST_LOOK: Duration = Duration::from_secs(1);
/// Slurm is asked no more often than this, whatever happens to however many tasks.
const SHORTEST_GAP: Duration = Duration::from_secs(5);
/// Slurm takes a moment to act on a submission, a cancellation or an exit.
const SETTLING: Duration = Duration::from_millis(500);

struct Slurm;

pub fn offer<'a>(_: &'a Job, options: &Options) -> Option<&'a dyn Driver> {
    matches!(options.location, Location::Slurm(_)).then_some(&Slurm)
}

impl Driver for Slurm {
    fn check(&self, job: &Job, submission: &Submission, _: &Settings) -> Result<()> {
        let Submission { options, environment, .. } = submission;
        if matches!(job.of_members(), Job::Prompt(_) | Job::Watch(_)) {
            return Err(Error::usage("Slurm runs only commands; leave out --backend slurm"));
        }
        if options.limits.max_procs.is_some() {
            return Err(Error::failed("cannot enforce --max-procs: Slurm has no such limit"));
        }
        sbatch::check_arguments(options)?;
        let more_tools = if let Job::Sweep(sweep) = job { sweep::check(sweep)? } else { None };
        let is_missing =
            |tool: &&&str| programs::find(tool.as_ref(), environment, options.cwd.as_path()).is_none();
        match tools::ALL.iter().chain(&more_tools).find(is_missing) {
            None => Ok(()),
            Some(tool) => Err(Error::failed(format!(
                "Slurm's {tool} is not on PATH; load or install it, or add --on with a login node"
            ))),
        }
    }

    fn drive(&self, drive: &mut Drive) -> Result<Option<Outcome>> {
        let queue = Queue::of_cluster(&drive.brief.paths.state);
        if let Job::Sweep(sweep) = drive.brief.job.clone() {
            return sweep::drive(*sweep, queue, drive).map(Some);
        }
        let away = Away::<Handle>::resume(drive)?;
        let is_new = away.handle.is_none();
        if is_new && away.owes_stop {
            return Ok(Some(stopped()));
        }
        let handle = away.handle.clone().map_or_else(|| Handle::new(away.drive), Ok)?;
        let mut follower = Follower {
            folder: Folder(handle.folder.as_path().into()),
            away,
            handle,
            queue,
            stirred: Instant::now(),
            heard: SystemTime::now(),
            running_since: None,
            is_cancelled: false,
            has_unread: false,
        };
        let outcome = follower.run(is_new);
        if follower.away.drive.report.outcome.is_some() || (outcome.is_err() && follower.folder.withdraw()) {
            follower.folder.remove();
        }
        outcome.map(Some)
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Handle {
    folder: Bytes,
    /// Unknown until sbatch, the claim or squeue has said.
    job: Option<u64>,
    /// Which of `SLURM_CLUSTERS` has it. Unknown until sbatch or squeue has said.
    #[serde(default)]
    cluster: Option<String>,
    /// How the task ends, since bgctl itself is cancelling the job.
    ending: Option<Outcome>,
}

impl Handle {
    fn new(drive: &Drive) -> Result<Self> {
        Ok(Self { folder: new_folder(drive)?, job: None, cluster: None, ending: None })
    }
}

/// A path for one submission.
fn new_folder(Drive { brief, settings, .. }: &Drive) -> Result<Bytes> {
    let shared = settings.slurm.folder.as_ref().map(|folder| brief.paths.expand(folder));
    let shared = shared.unwrap_or_else(|| brief.paths.state.join("slurm"));
    if shared.as_os_str().as_bytes().iter().any(|&byte| byte == b'\\' || byte.is_ascii_control()) {
        return Err(Error::failed(format!(
            "Slurm cannot write to {shared:?}; set [slurm] folder to another"
        )));
    }
    let name = format!("{PREFIX}{}-{:08x}", brief.task, fastrand::u32(..));
    Ok(shared.join(name).into())
}

fn argv_of(job: &Job, cwd: &Bytes) -> Result<Vec<Bytes>> {
    match job {
        Job::Line(line) => Ok(programs::shell_argv(line, &caller::environment(), cwd.as_path())),
        Job::Program(argv) => Ok(argv.clone()),
        Job::Prompt(_) | Job::Watch(_) | Job::Sweep(_) => Err(Error::failed("Slurm runs only commands")),
    }
}

/// A timeout that is finer than Slurm's minutes, which the driver enforces.
fn fine_timeout(options: &Options) -> Option<Duration> {
    options.timeout.filter(|time| time.as_millis() % 60_000 != 0)
}

/// Between two queries, when nothing has happened for this long.
fn query_gap(calm: Duration, settings: &Settings) -> Duration {
    (calm / 2).max(SHORTEST_GAP).min(settings.slurm.poll)
}

struct Follower<'a> {
    away: Away<'a, Handle>,
    handle: Handle,
    folder: Folder,
    queue: Queue,
    /// When something last happened that Slurm will have a word on.
    stirred: Instant,
    /// What Slurm was asked before this is no news.
    heard: SystemTime,
    running_since: Option<Instant>,
    is_cancelled: bool,
    /// The last read of its output failed, so the folder must not be removed.
    has_unread: bool,
}

impl Follower<'_> {
    fn run(&mut self, is_new: bool) -> Result<Outcome> {
        if is_new {
            self.away.handle = Some(self.handle.clone());
            self.away.save()?;
            self.submit()?;
        }
        let (mut last_output, mut had_record) = (Instant::now(), false);
        let outcome = loop {
            if let Err(error) = self.folder.refresh()
                && error.kind() != std::io::ErrorKind::NotFound
            {
                self.away.set_unreachable(Some(format!("cannot read {}: {error}", self.folder.0.display())));
                self.away.rest(SLOWEST_LOOK)?;
                continue;
            }
            self.notice_start();
            let record = self.folder.record();
            let is_whole = self.copy_piece(&mut last_output);
            if record.is_some() && !std::mem::replace(&mut had_record, true) {
                self.stir();
            }
            if let Some(record) = record.filter(|record| self.folder.is_clean_end(record)) {
                break record.outcome;
            }
            if let Some(outcome) =
                self.cancel_if_due().map_or_else(|| self.ask_slurm(), |now| Ok(Some(now)))?
            {
                break outcome;
            }
            self.publish();
            let quiet = last_output.max(self.stirred).elapsed();
            self.away.rest(if is_whole {
                (quiet / 4).clamp(QUICKEST_LOOK, SLOWEST_LOOK)
            } else {
                Duration::ZERO
            })?;
        };
        while !self.copy_piece(&mut last_output) {}
        self.secure(&outcome);
        Ok(outcome)
    }

    fn publish(&mut self) {
        self.away.handle = Some(self.handle.clone());
        self.away.drive.report.remote_id = self.handle.job.map(|job| job.to_string());
        self.away.publish();
    }

    fn stir(&mut self) {
        (self.stirred, self.heard) = (Instant::now(), SystemTime::now());
    }

    /// If it is unknown whether Slurm took the job, the handle is left without a number.
    fn submit(&mut self) -> Result<()> {
        let brief = &self.away.drive.brief;
        if !brief.options.cwd.as_path().is_dir() {
            return Err(Error::failed(format!("there is no folder '{}'", brief.options.cwd.lossy())));
        }
        let argv = argv_of(&brief.job, &brief.options.cwd)?;
        self.folder
            .create(&brief.options.cwd, &argv)
            .context(format_args!("cannot write to {} (see [slurm] folder)", self.folder.0.display()))?;
        let sbatch = sbatch::command(&brief.options, &self.folder);
        crash::point("driver-before-submit");
        let printed = tools::run(sbatch, &mut self.away);
        crash::point("driver-after-submit");
        self.stir();
        let report = &mut self.away.drive.report;
        match printed {
            Ok(printed) => {
                let named = sbatch::job_and_cluster(&printed).ok_or("check the --slurm arguments");
                let (job, cluster) = named.context("sbatch named no job")?;
                (self.handle.job, self.handle.cluster) = (Some(job), cluster);
                (report.waiting_for, report.unreachable) = (Some("Slurm (pending)".into()), None);
            }
            Err(failure) if failure.is_passing => report.unreachable = Some(failure.cause),
            Err(failure) => return Err(Error::failed(format!("Slurm refused it: {}", failure.cause))),
        }
        self.publish();
        Ok(())
    }

    fn notice_start(&mut self) {
        if self.running_since.is_none()
            && let Claim::Job(job) = self.folder.claim()
        {
            (self.handle.job, self.running_since) = (Some(job), Some(Instant::now()));
            self.away.drive.report.waiting_for = None;
            self.publish();
        }
    }

    /// Returns whether that was all, for now.
    fn copy_piece(&mut self, last_output: &mut Instant) -> bool {
        let piece = self.folder.output(self.away.copied, PIECE);
        self.has_unread = piece.as_ref().is_err_and(|error| error.kind() != std::io::ErrorKind::NotFound);
        let piece = piece.unwrap_or_default();
        if !piece.is_empty() {
            *last_output = Instant::now();
        }
        self.away.copy(self.away.copied, &piece).is_err() || (piece.len() as u64) < PIECE
    }

    /// Passes on a stop, or a timeout that is finer than Slurm's minutes. Returns the task's end if
    /// it can never start now.
    fn cancel_if_due(&mut self) -> Option<Outcome> {
        let timeout = fine_timeout(&self.away.drive.brief.options);
        let is_late = self.running_since.zip(timeout).is_some_and(|(since, time)| since.elapsed() >= time)
            && self.away.drive.report.waiting_for.is_none();
        if self.handle.ending.is_none()
            && (self.away.owes_stop || (is_late && self.folder.record().is_none()))
        {
            let timed_out = Outcome::new(Phase::TimedOut, Reason::Timeout);
            self.handle.ending = Some(if self.away.owes_stop { stopped() } else { timed_out });
            self.publish();
        }
        let ending = self.handle.ending.clone()?;
        let is_withdrawn = self.folder.withdraw();
        self.notice_start();
        // After a failure, the next try waits until squeue shows that Slurm is back.
        if !self.is_cancelled && (self.away.drive.report.unreachable.is_none() || self.handle.job.is_none()) {
            self.is_cancelled = self.handle.job.is_some_and(|job| self.scancel(job));
        }
        Some(ending).filter(|_| is_withdrawn && self.is_cancelled)
    }

    fn scancel(&mut self, job: u64) -> bool {
        let Some(scancel) = tools::command_in("scancel", self.handle.cluster.as_deref()) else {
            return false;
        };
        let failure = tools::cancel(scancel, &[job.to_string()], &mut self.away).err();
        self.stir();
        self.away.drive.report.unreachable = failure;
        self.away.drive.report.unreachable.is_none()
    }

    fn ask_slurm(&mut self) -> Result<Option<Outcome>> {
        let calm = self.stirred.elapsed();
        if calm < SETTLING {
            return Ok(None);
        }
        let gap = query_gap(calm, &self.away.drive.settings);
        let Ok(Some(snapshot)) = self.queue.newer_than(self.heard, gap, &mut self.away) else {
            return Ok(None);
        };
        self.heard = snapshot.asked_at;
        self.away.drive.report.unreachable = snapshot.listing.as_ref().err().cloned();
        let Ok(listing) = snapshot.listing else {
            // The command's own end need not wait for a controller that is away.
            return Ok(self
                .folder
                .record()
                .filter(|record| !record.was_signalled)
                .map(|_| self.conclude(None)));
        };
        // What the job wrote before Slurm answered is there by now.
        let _ = self.folder.refresh();
        self.notice_start();
        let rows = queue::rows(&listing, &self.folder.name());
        let own = rows.into_iter().filter(|row| self.handle.job.is_none_or(|job| job == row.job));
        let row = own.min_by_key(|row| row.standing == Standing::Revoked);
        match row {
            None if self.handle.job.is_none() && self.handle.ending.is_none() => self.submit().map(|()| None),
            // The cluster that runs it is not one of those asked.
            Some(Row { standing: Standing::Revoked, .. }) if self.folder.record().is_some() => {
                Ok(Some(self.conclude(None)))
            }
            Some(Row { job, cluster, standing, words, .. }) if !standing.is_end() => {
                (self.handle.job, self.handle.cluster) = (Some(job), cluster);
                self.away.drive.report.waiting_for =
                    (standing == Standing::Waiting).then(|| format!("Slurm ({words})"));
                Ok(None)
            }
            ended => Ok(Some(self.conclude(ended.map(|row| row.standing)))),
        }
    }

    fn conclude(&self, standing: Option<Standing>) -> Outcome {
        self.folder.conclude(standing, self.handle.ending.as_ref(), self.running_since.is_some())
    }

    /// The folder may go only once the log and the end are on this machine's disk. That is so if
    /// the report is left with the outcome.
    fn secure(&mut self, outcome: &Outcome) {
        let brief = &self.away.drive.brief;
        let path = brief.paths.state.join(log::path(brief.task.0));
        let log = LogReader::open(&path, Layout::new(brief.task.0, brief.options.log_max)).ok().flatten();
        let is_written = || log.as_ref().and_then(|log| log.end().ok()) >= Some(self.away.log_end());
        // The keeper is a pipe's length behind, and tells nobody but the daemon.
        let deadline = Instant::now() + SLOWEST_LOOK;
        while !is_written() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
        }
        let is_logged =
            !self.has_unread && is_written() && File::open(path).and_then(|log| log.sync_data()).is_ok();
        self.away.drive.report.outcome = Some(outcome.clone()).filter(|_| is_logged);
        if self.away.save().is_err() {
            self.away.drive.report.outcome = None;
        }
    }
}
