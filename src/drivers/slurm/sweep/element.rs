//! One attempt of one member, as an element of a job array: what its folder and Slurm say becomes its life.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::drivers::mirror::Mirror;
use crate::drivers::slurm::PIECE;
use crate::drivers::slurm::folder::{Claim, Folder};
use crate::drivers::slurm::verdict::Standing;
use crate::error::{Context, Result};
use crate::model::TaskId;
use crate::model::amounts::between;
use crate::model::machine::{self, Event};
use crate::model::options::Options;
use crate::model::outcome::{Outcome, Phase};
use crate::model::report::Report;
use crate::model::task::{Life, Place, Run, State};

pub struct Element {
    pub member: TaskId,
    pub folder: Folder,
    pub stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Pending,
    /// Since this driver saw it start, or go on after a suspension.
    Running(Instant),
    /// Its command has ended in a way that may be Slurm's doing.
    Recorded {
        has_failed: bool,
    },
    /// It will never run, and its member is free for another array.
    Withdrawn,
    Concluded,
}

/// What Slurm has just said of an element.
#[derive(Clone, Copy, PartialEq)]
pub enum Word {
    Nothing,
    Unreachable,
    Listed(Standing),
    Forgotten,
}

impl Word {
    pub fn is_end(self) -> bool {
        self == Self::Forgotten || matches!(self, Self::Listed(standing) if standing.is_end())
    }
}

impl Element {
    pub fn is_over(&self) -> bool {
        matches!(self.stage, Stage::Withdrawn | Stage::Concluded)
    }

    /// The start says where in the log this attempt's output goes, so it is stored before any is copied.
    pub fn notice_start(&mut self, name: Option<String>, mirror: &mut Mirror) -> Result<()> {
        match self.folder.claim() {
            Claim::Open => {}
            Claim::Withdrawn => self.stage = Stage::Withdrawn,
            Claim::Job(job) => {
                let mut life = mirror.open[&self.member].life.clone();
                if !life.resumes() {
                    let run = Run::new(life.attempt, self.folder.claimed_at().unwrap_or_else(Timestamp::now));
                    life.runs.push(Run { log_start: mirror.log_end(self.member)?, ..run });
                    let remote_id = Some(name.unwrap_or(job.to_string()));
                    (life.state, life.report) =
                        (State::Open, Some(Report { remote_id, ..Report::default() }.into()));
                    mirror.set(self.member, life);
                }
                self.stage = Stage::Running(Instant::now());
            }
        }
        Ok(())
    }

    /// Copies its output, and ends its attempt if that is over. `ending` is how, if bgctl has cancelled it.
    pub fn follow(
        &mut self,
        word: Word,
        ending: Option<&Outcome>,
        options: &Options,
        mirror: &mut Mirror,
    ) -> Result<()> {
        let has_started = self.stage != Stage::Pending;
        let record = self.folder.record().filter(|_| has_started);
        let outcome = match (record, word) {
            (Some(record), _) if self.folder.is_clean_end(&record) => Some(record.outcome),
            (_, Word::Listed(standing)) if standing.is_end() => {
                Some(self.folder.conclude(Some(standing), ending, has_started))
            }
            (_, Word::Forgotten) => Some(self.folder.conclude(None, ending, has_started)),
            // The command's own end need not wait for a controller that is away.
            (Some(record), Word::Unreachable) if !record.was_signalled => {
                Some(self.folder.conclude(None, ending, true))
            }
            (Some(record), _) => {
                self.stage = Stage::Recorded {
                    has_failed: record.outcome.state == Phase::Failed && !record.was_signalled,
                };
                None
            }
            (None, Word::Listed(Standing::Waiting)) if has_started => {
                self.stage = Stage::Running(Instant::now());
                None
            }
            (None, _) => None,
        };
        while has_started && self.copy_piece(mirror)? == PIECE && outcome.is_some() {}
        if let Some(outcome) = outcome {
            let mut life = mirror.open[&self.member].life.clone();
            end_attempt(
                &mut life,
                options,
                outcome,
                self.folder.recorded_at().unwrap_or_else(Timestamp::now),
            );
            mirror.set(self.member, life);
            self.stage = Stage::Concluded;
        }
        Ok(())
    }

    pub fn has_run_for(&self, time: Duration) -> bool {
        matches!(self.stage, Stage::Running(since) if since.elapsed() >= time)
    }

    /// Returns its length.
    fn copy_piece(&self, mirror: &mut Mirror) -> Result<u64> {
        let log_start = mirror.open[&self.member].life.runs.last().map_or(0, |run| run.log_start);
        let end = mirror.log_end(self.member)?;
        let piece = self.folder.output(end.saturating_sub(log_start), PIECE);
        let piece = piece.context(format_args!("cannot read {}", self.folder.0.display()))?;
        mirror.append(self.member, end, &piece)?;
        Ok(piece.len() as u64)
    }
}

/// A task's own machine decides on a retry, as it does when a driver leaves this report.
fn end_attempt(life: &mut Life, options: &Options, outcome: Outcome, at: Timestamp) {
    let attempt = life.attempt;
    if let Some(run) = life.runs.last_mut().filter(|run| run.attempt == attempt) {
        run.duration = between(run.started_at, at);
    }
    let report = Report { attempt, outcome: Some(outcome), ..*life.report.take().unwrap_or_default() };
    let (keeper, unit, slots, seat, share, boot) = Default::default();
    life.state = State::Running(Place { keeper, unit, slots, seat, share, boot });
    machine::step(life, options, Event::Abandoned { rebooted: false, report: Some(report.into()) }, at);
}
