//! A sweep as job arrays. The handle lists the arrays, the [`Mirror`] has the members, and the claim in each
//! element's folder says whether that attempt has run, so a new driver can always tell where things stand.

mod array;
mod element;
mod feeding;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};

use super::queue::{self, Queue, Snapshot};
use super::verdict::Standing;
use super::{SETTLING, SLOWEST_LOOK, fine_timeout, query_gap, tools};
use crate::drivers::away::{Away, stopped};
use crate::drivers::driver::Drive;
use crate::drivers::mirror::Mirror;
use crate::error::{Context, Error, Result};
use crate::model::bytes::Bytes;
use crate::model::options::Options;
use crate::model::outcome::{Outcome, Phase, Reason};
use crate::model::sweep::Sweep;
use array::Array;
use element::{Element, Stage, Word};
use feeding::Pace;

/// What happens within this time is stored together.
const QUICKEST_LOOK: Duration = Duration::from_millis(200);

/// Returns a further tool that it needs.
pub fn check(sweep: &Sweep) -> Result<Option<&'static str>> {
    let is_name = |name: &&Bytes| {
        name.0.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
            && !name.0.first().is_none_or(u8::is_ascii_digit)
    };
    if let Some(name) = sweep.env.iter().find(|name| !is_name(name)) {
        return Err(Error::usage(format!(
            "in Slurm, a variable with a placeholder needs a name of letters, digits and _, unlike {:?}",
            name.lossy()
        )));
    }
    Ok(sweep.jobs.map(|_| "scontrol"))
}

pub fn drive(sweep: Sweep, queue: Queue, drive: &mut Drive) -> Result<Outcome> {
    let (mirror, options) =
        (Mirror::new(&drive.brief), Options { is_sweep: false, ..drive.brief.options.clone() });
    let away = Away::resume(drive)?;
    let (stirred, heard, pace) = (Instant::now(), SystemTime::now(), Pace::new());
    let mut follower = Follower {
        away,
        sweep,
        options,
        mirror,
        queue,
        batches: Vec::new(),
        refusal: None,
        spent: Vec::new(),
        pace,
        stirred,
        heard,
    };
    follower.persist(Follower::resume)?;
    let mut last_change = Instant::now();
    loop {
        if follower.persist(Follower::step)? {
            last_change = Instant::now();
        }
        if let Some(outcome) = follower.outcome() {
            return Ok(outcome);
        }
        follower
            .away
            .rest((last_change.max(follower.stirred).elapsed() / 4).clamp(QUICKEST_LOOK, SLOWEST_LOOK))?;
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Handle {
    arrays: Vec<Array>,
    refusal: Option<String>,
    spent: Vec<Bytes>,
}

/// An array that is being followed.
struct Batch {
    array: Array,
    /// Those that are not over, by their indexes.
    elements: BTreeMap<u32, Element>,
    /// What Slurm has been told by this driver.
    throttle: Option<u32>,
    cancelled: Cancelled,
    /// How many of the array's late elements.
    late_cancelled: usize,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Cancelled {
    Nothing,
    Pending,
    All,
}

impl Batch {
    fn new(array: Array, mirror: &Mirror) -> Self {
        let (mut elements, folder) = (BTreeMap::new(), array.folder());
        for (index, (member, attempt)) in (0..).zip(array.members()) {
            if mirror.open.get(&member).is_some_and(|member| member.life.attempt == attempt) {
                elements
                    .insert(index, Element { member, folder: folder.inner(index), stage: Stage::Pending });
            }
        }
        Self { array, elements, throttle: None, cancelled: Cancelled::Nothing, late_cancelled: 0 }
    }

    /// Of those that were not known to have started.
    fn notice_starts(
        &mut self,
        mirror: &mut Mirror,
        mut is_worth_a_look: impl FnMut(u32, &Element) -> bool,
    ) -> Result<()> {
        for (&index, element) in &mut self.elements {
            if element.stage == Stage::Pending && is_worth_a_look(index, element) {
                element.notice_start(self.array.job.map(|job| format!("{job}_{index}")), mirror)?;
            }
        }
        self.elements.retain(|_, element| !element.is_over());
        Ok(())
    }

    /// Those that have not started never will.
    fn withdraw(&mut self, mirror: &mut Mirror) -> Result<()> {
        self.notice_starts(mirror, |_, element| {
            element.folder.withdraw();
            true
        })
    }
}

struct Follower<'a> {
    away: Away<'a, Handle>,
    sweep: Sweep,
    /// A member's.
    options: Options,
    mirror: Mirror,
    queue: Queue,
    batches: Vec<Batch>,
    /// Why Slurm takes no more of it.
    refusal: Option<String>,
    /// Folders that no array has.
    spent: Vec<Bytes>,
    pace: Pace,
    /// When something last happened that Slurm will have a word on.
    stirred: Instant,
    /// What Slurm was asked before this is no news.
    heard: SystemTime,
}

impl Follower<'_> {
    /// The arrays go on whatever fails here, so it says why, and tries again.
    fn persist<T>(&mut self, work: fn(&mut Self) -> Result<T>) -> Result<T> {
        loop {
            match work(self) {
                Ok(done) => return Ok(done),
                Err(error) => self.away.set_unreachable(Some(error.message)),
            }
            self.away.rest(SLOWEST_LOOK)?;
            self.away.drive.report.unreachable = None;
        }
    }

    fn resume(&mut self) -> Result<()> {
        let Handle { arrays, refusal, spent } = self.away.handle.clone().unwrap_or_default();
        let reached = self.mirror.reached()?;
        let last = arrays.iter().flat_map(Array::members).map(|(member, _)| member.0).max();
        let submitted = last.map_or(0, |last| (last - self.away.drive.brief.task.0) as u32);
        self.mirror.load(usize::MAX, submitted.max(reached))?;
        (self.refusal, self.spent) = (refusal, spent);
        self.batches = arrays.into_iter().map(|array| Batch::new(array, &self.mirror)).collect();
        let mut placed = HashSet::new();
        for batch in self.batches.iter_mut().rev() {
            // A member that was withdrawn from one array may be in a later one.
            batch.elements.retain(|_, element| placed.insert(element.member));
            batch.notice_starts(&mut self.mirror, |_, _| true)?;
        }
        Ok(())
    }

    /// Returns whether any member has changed.
    fn step(&mut self) -> Result<bool> {
        let snapshot = self.ask_slurm();
        let mut has_changed = self.mirror.commit()?;
        if snapshot.is_some() {
            self.away.drive.report.waiting_for = None;
        }
        for index in 0..self.batches.len() {
            has_changed |= self.look(index, snapshot.as_ref())?;
        }
        if has_changed || self.elements().any(|element| element.stage != Stage::Pending) {
            self.away.drive.report.waiting_for = None;
        }
        for index in 0..self.batches.len() {
            self.cancel_if_due(index)?;
        }
        self.mirror.commit()?;
        self.retire()?;
        self.feed()?;
        self.note_handle();
        self.away.publish();
        Ok(has_changed)
    }

    fn outcome(&self) -> Option<Outcome> {
        if !self.batches.is_empty() {
            None
        } else if self.away.owes_stop {
            Some(stopped())
        } else if let Some(refusal) = &self.refusal {
            Some(Outcome::new(Phase::Failed, Reason::Spawn).because(refusal))
        } else {
            (!self.has_more_to_submit()).then(|| self.mirror.counts.outcome())
        }
    }

    fn elements(&self) -> impl Iterator<Item = &Element> {
        self.batches.iter().flat_map(|batch| batch.elements.values())
    }

    /// Failures that only wait for Slurm's word count already, since others would start meanwhile.
    fn has_given_up(&self) -> bool {
        let is_last_failure = |element: &&Element| {
            element.stage == Stage::Recorded { has_failed: true }
                && self.mirror.open[&element.member].life.attempt > self.options.retries
        };
        let failures =
            || self.mirror.counts.failures() + self.elements().filter(is_last_failure).count() as u32;
        self.sweep.max_fails.is_some_and(|most| failures() >= most)
    }

    fn stir(&mut self) {
        (self.stirred, self.heard) = (Instant::now(), SystemTime::now());
    }

    fn ask_slurm(&mut self) -> Option<Snapshot> {
        let calm = self.stirred.elapsed();
        if calm < SETTLING || self.batches.is_empty() {
            return None;
        }
        let awaits_word = self.elements().any(|element| matches!(element.stage, Stage::Recorded { .. }));
        let gap = query_gap(if awaits_word { Duration::ZERO } else { calm }, &self.away.drive.settings);
        let snapshot = self.queue.newer_than(self.heard, gap, &mut self.away).ok()??;
        self.heard = snapshot.asked_at;
        self.away.drive.report.unreachable = snapshot.listing.as_ref().err().cloned();
        Some(snapshot)
    }

    /// Brings one array's members up to date. Returns whether any has changed.
    fn look(&mut self, index: usize, snapshot: Option<&Snapshot>) -> Result<bool> {
        let (batch, mirror) = (&mut self.batches[index], &mut self.mirror);
        let (mut listed, mut unlisted) = (HashMap::new(), Word::Nothing);
        match snapshot.map(|snapshot| &snapshot.listing) {
            None => {}
            Some(Err(_)) => unlisted = Word::Unreachable,
            Some(Ok(listing)) => {
                unlisted = Word::Forgotten;
                for row in queue::rows(listing, &batch.array.folder().name()) {
                    let Some((job, index)) = row.element else { continue };
                    (batch.array.job, batch.array.cluster) = (Some(job), row.cluster);
                    listed.insert(index, Word::Listed(row.standing));
                    if row.standing == Standing::Waiting {
                        self.away.drive.report.waiting_for.get_or_insert(format!("Slurm ({})", row.words));
                    }
                }
                // Its submission was cut off, and has not arrived.
                if batch.array.job.is_none() {
                    batch.withdraw(mirror)?;
                    batch.cancelled = Cancelled::All;
                }
            }
        }
        let word = |index| listed.get(&index).copied().unwrap_or(unlisted);
        let arrivals =
            batch.array.arrivals().context(format_args!("cannot read {}", batch.array.folder.lossy()))?;
        batch.notice_starts(mirror, |index, element| {
            // What the job wrote before Slurm answered must be seen now.
            (arrivals.contains(&index) || word(index).is_end()) && element.folder.refresh().is_ok()
        })?;
        let has_starts = mirror.commit()?;
        let (timed_out, stop) =
            (Outcome::new(Phase::TimedOut, Reason::Timeout), self.away.owes_stop.then(stopped));
        let mut follow_all = || {
            for (&index, element) in &mut batch.elements {
                if element.stage != Stage::Pending || word(index).is_end() {
                    let ending = stop.as_ref().or(batch.array.late.contains(&index).then_some(&timed_out));
                    element.follow(word(index), ending, &self.options, mirror)?;
                }
            }
            Ok::<_, Error>(())
        };
        let followed = follow_all();
        batch.elements.retain(|_, element| !element.is_over());
        followed?;
        Ok(mirror.commit()? || has_starts)
    }

    /// What is to be cancelled of every array.
    fn due_cancellation(&self) -> Cancelled {
        match self.away.owes_stop {
            true => Cancelled::All,
            false if self.has_given_up() => Cancelled::Pending,
            false => Cancelled::Nothing,
        }
    }

    /// Passes on a stop, `--max-fails`, and timeouts that are finer than Slurm's minutes.
    fn cancel_if_due(&mut self, index: usize) -> Result<()> {
        let (due, batch) = (self.due_cancellation(), &mut self.batches[index]);
        if due > batch.cancelled {
            batch.withdraw(&mut self.mirror)?;
            let only = (due == Cancelled::Pending).then(|| "--state=PENDING".to_owned());
            if self.scancel(index, |job| only.into_iter().chain([job.to_string()]).collect()) {
                self.batches[index].cancelled = due;
            }
        }
        let (batch, Some(timeout)) = (&mut self.batches[index], fine_timeout(&self.options)) else {
            return Ok(());
        };
        let late = batch.elements.iter().filter(|(_, element)| element.has_run_for(timeout));
        batch.array.late.extend(late.map(|(index, _)| *index));
        let count = batch.array.late.len();
        if count > batch.late_cancelled {
            let late: Vec<_> =
                batch.array.late.iter().copied().filter(|index| batch.elements.contains_key(index)).collect();
            self.save()?;
            if late.is_empty()
                || self.scancel(index, |job| late.iter().map(|index| format!("{job}_{index}")).collect())
            {
                self.batches[index].late_cancelled = count;
            }
        }
        Ok(())
    }

    /// Returns whether it is done. After a failure, the next try waits until squeue shows that Slurm is back.
    fn scancel(&mut self, index: usize, arguments: impl FnOnce(u64) -> Vec<String>) -> bool {
        let Array { job, cluster, .. } = &self.batches[index].array;
        let (Some(job), Some(scancel), None) =
            (*job, tools::command_in("scancel", cluster.as_deref()), &self.away.drive.report.unreachable)
        else {
            return false;
        };
        let failure = tools::cancel(scancel, &arguments(job), &mut self.away).err();
        // Timeouts can come without a pause, and must not put off every query.
        if self.stirred.elapsed() > 2 * SETTLING {
            self.stirred = Instant::now();
        }
        self.away.drive.report.unreachable = failure;
        self.away.drive.report.unreachable.is_none()
    }

    /// Removes the folders of arrays that are over. Their members' logs and ends are stored by now.
    fn retire(&mut self) -> Result<()> {
        let due = self.due_cancellation();
        let over = self.batches.extract_if(.., |batch| batch.elements.is_empty() && batch.cancelled >= due);
        self.spent.extend(over.map(|batch| batch.array.folder));
        if !self.spent.is_empty() {
            self.save()?;
        }
        for folder in std::mem::take(&mut self.spent) {
            if let Err(error) = array::remove(&folder) {
                eprintln!("bgctl: cannot remove {}: {error}", folder.lossy());
            }
        }
        Ok(())
    }

    fn note_handle(&mut self) {
        let arrays: Vec<_> = self.batches.iter().map(|batch| batch.array.clone()).collect();
        let jobs: Vec<_> = arrays.iter().filter_map(|array| Some(array.job?.to_string())).collect();
        if !jobs.is_empty() {
            self.away.drive.report.remote_id = Some(jobs.join(","));
        }
        self.away.handle = Some(Handle { arrays, refusal: self.refusal.clone(), spent: self.spent.clone() });
    }

    fn save(&mut self) -> Result<()> {
        self.note_handle();
        self.away.save()
    }
}
