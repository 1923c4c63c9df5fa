//! Giving Slurm further arrays as earlier ones end. Its limits on their size are learnt from its refusals,
//! since only some can be read, and those depend on everybody else's jobs.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::array::Array;
use super::{Batch, Follower};
use crate::drivers::slurm::tools::{self, Failure, QUEUE_FULL};
use crate::drivers::slurm::{new_folder, query_gap, sbatch};
use crate::error::{Context, Result};
use crate::model::TaskId;
use crate::model::task::State;
use crate::protocol::requests::MemberEntry;
use crate::sys::crash;

/// It fits the default `MaxArraySize`.
const LARGEST_ARRAY: usize = 1000;
/// Unless `-j` is more. It is half the default `MaxJobCount`.
const MOST_IN_SLURM: usize = 5000;
/// For more than `MaxArraySize` or `max_array_tasks`.
const TOO_LARGE: &str = "Invalid job array specification";
/// In the name of each limit on submitted jobs, such as `QOSMaxSubmitJobPerUserLimit`.
const SUBMIT_LIMIT: &str = "SubmitJob";

pub struct Pace {
    /// Of the next array.
    size: usize,
    largest: usize,
    not_before: Instant,
}

impl Pace {
    pub fn new() -> Self {
        Self { size: LARGEST_ARRAY, largest: LARGEST_ARRAY, not_before: Instant::now() }
    }
}

impl Batch {
    /// The most of it that can run at once from now on.
    fn share(&self) -> u32 {
        self.array.throttle.unwrap_or(u32::MAX).min(self.elements.len() as u32)
    }
}

impl Follower<'_> {
    /// After `--max-fails`, only members that have begun go on, to their retries.
    pub(super) fn has_more_to_submit(&self) -> bool {
        if self.has_given_up() {
            return self.mirror.open.values().any(|member| member.life.attempt > 1);
        }
        self.mirror.counts.unfinished() > 0
    }

    pub(super) fn feed(&mut self) -> Result<()> {
        // An array without a number waits for squeue, and so does everything after a failure to reach Slurm.
        let is_in_doubt = self.batches.iter().any(|batch| batch.array.job.is_none())
            || (self.away.drive.report.unreachable.is_some() && !self.batches.is_empty());
        if self.away.owes_stop || is_in_doubt || Instant::now() < self.pace.not_before {
            return Ok(());
        }
        // The arrays' throttles together keep to `-j`, and the oldest has the first call on what is spare.
        let mut spare =
            self.sweep.jobs.map(|jobs| jobs.saturating_sub(self.batches.iter().map(Batch::share).sum()));
        for index in 0..self.batches.len() {
            if let Some(spare) = &mut spare {
                *spare -= self.widen(index, *spare)?;
            }
        }
        let most = MOST_IN_SLURM.max(self.sweep.jobs.unwrap_or(0) as usize);
        if self.refusal.is_some() || spare == Some(0) || self.elements().count() + self.pace.size > most {
            return Ok(());
        }
        let members = self.next_members()?;
        if members.is_empty() { Ok(()) } else { self.submit(&members, spare) }
    }

    fn pause(&mut self, time: Duration) {
        self.pace.not_before = Instant::now() + time;
    }

    fn shortest_gap(&self) -> Duration {
        query_gap(Duration::ZERO, &self.away.drive.settings)
    }

    /// Lets more of an array run at once, and returns how many more.
    fn widen(&mut self, index: usize, spare: u32) -> Result<u32> {
        let batch = &mut self.batches[index];
        let more = spare.min(batch.elements.len() as u32 - batch.share());
        batch.array.throttle = batch.array.throttle.map(|throttle| throttle + more);
        let Array { job: Some(job), throttle: Some(throttle), ref cluster, .. } = batch.array else {
            return Ok(more);
        };
        let scontrol = tools::command_in("scontrol", cluster.as_deref());
        let Some(mut scontrol) = scontrol.filter(|_| batch.throttle != Some(throttle)) else {
            return Ok(more);
        };
        scontrol.args(["update", &format!("JobId={job}"), &format!("ArrayTaskThrottle={throttle}")]);
        self.save()?;
        self.pause(self.shortest_gap());
        match tools::run(scontrol, &mut self.away) {
            Err(Failure { cause, is_passing: true }) => self.away.drive.report.unreachable = Some(cause),
            // It takes effect, though scontrol complains of each element that is over.
            Err(Failure { cause, .. }) if !cause.contains("already finished") => {
                eprintln!("bgctl: job array {job} may run fewer at once than -j allows: {cause}");
                self.batches[index].throttle = Some(throttle);
            }
            Ok(_) | Err(_) => self.batches[index].throttle = Some(throttle),
        }
        Ok(more)
    }

    /// Those that are in no array, and whose time has come.
    fn next_members(&mut self) -> Result<Vec<TaskId>> {
        let placed: HashSet<_> = self.elements().map(|element| element.member).collect();
        let (has_given_up, now) = (self.has_given_up(), Timestamp::now());
        if !has_given_up {
            self.mirror
                .load((self.pace.size + placed.len()).saturating_sub(self.mirror.open.len()), u32::MAX)?;
        }
        let is_due = |member: &&MemberEntry| {
            matches!(member.life.state, State::Queued { not_before } if not_before.is_none_or(|time| time <= now))
                && !placed.contains(&member.id)
                && (member.life.attempt > 1 || !has_given_up)
        };
        Ok(self.mirror.open.values().filter(is_due).take(self.pace.size).map(|member| member.id).collect())
    }

    fn submit(&mut self, members: &[TaskId], throttle: Option<u32>) -> Result<()> {
        let array = match self.prepare(members, throttle) {
            Ok(array) => array,
            Err(error) => {
                self.refusal = Some(error.message);
                return self.retire();
            }
        };
        let sbatch = sbatch::command_for(&self.options, &array.folder(), Some(&array.indexes()));
        self.batches.push(Batch { throttle, ..Batch::new(array, &self.mirror) });
        self.spent.clear();
        self.save()?;
        crash::point("driver-before-submit");
        let printed = tools::run(sbatch, &mut self.away);
        crash::point("driver-after-submit");
        self.stir();
        self.away.drive.report.unreachable = None;
        match printed.map(|printed| sbatch::job_and_cluster(&printed)) {
            Ok(Some((job, cluster))) => self.note_acceptance(job, cluster, members.len()),
            Ok(None) => self.refusal = Some("sbatch named no job: check the --slurm arguments".into()),
            Err(Failure { cause, is_passing: true }) => {
                if cause.contains(QUEUE_FULL) {
                    self.pace.size = members.len().div_ceil(2);
                }
                self.away.drive.report.unreachable = Some(cause);
            }
            Err(Failure { cause, is_passing: false }) => {
                self.spent.extend(self.batches.pop().map(|batch| batch.array.folder));
                self.note_refusal(cause, members.len());
            }
        }
        self.retire()
    }

    /// The folder counts as spent until it is whole, so that a crash leaves none behind.
    fn prepare(&mut self, members: &[TaskId], throttle: Option<u32>) -> Result<Array> {
        let folder = new_folder(self.away.drive)?;
        self.spent.push(folder.clone());
        self.save()?;
        let members: Vec<_> = members.iter().map(|id| &self.mirror.open[id]).collect();
        let array = Array::new(folder, &members, throttle);
        let made = array.create(&self.sweep, &self.options.cwd, &members);
        made.context(format_args!("cannot write to {} (see [slurm] folder)", array.folder.lossy()))?;
        Ok(array)
    }

    fn note_acceptance(&mut self, job: u64, cluster: Option<String>, size: usize) {
        if let Some(Batch { array, .. }) = self.batches.last_mut() {
            (array.job, array.cluster) = (Some(job), cluster);
        }
        if self.mirror.counts.queued == self.mirror.counts.total {
            self.away.drive.report.waiting_for = Some("Slurm (pending)".into());
        }
        // Retries, and room under a limit, come a few at a time, and are worth gathering.
        if size < self.pace.largest {
            self.pause(self.shortest_gap());
        }
        self.pace.size = self.pace.size.max(2 * size).min(self.pace.largest);
    }

    fn note_refusal(&mut self, cause: String, size: usize) {
        self.pace.size = size.div_ceil(2);
        if cause.contains(TOO_LARGE) && size > 1 {
            self.pace.largest = self.pace.size;
        } else if !cause.contains(SUBMIT_LIMIT) {
            self.refusal = Some(format!("Slurm refused it: {cause}"));
        } else if size == 1 {
            let is_idle = self.batches.is_empty();
            self.away.drive.report.waiting_for = is_idle.then(|| format!("room in Slurm ({cause})"));
            self.pause(self.away.drive.settings.slurm.poll);
        }
    }
}
