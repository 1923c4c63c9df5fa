//! Making a schedule's tasks.

use jiff::Timestamp;

use crate::backend::Backends;
use crate::daemon::admission::{self, Inspected};
use crate::daemon::engine::{Engine, Transaction};
use crate::error::{Error, Result};
use crate::model::machine::Event;
use crate::model::options::{Dependency, Options};
use crate::model::schedule::{Overlap, Schedule};
use crate::model::spec::{DEFAULT_GRACE, Job, Submission};
use crate::model::{Inbox, TaskId, TaskRef};
use crate::sys::files;

/// A job that is always slower than its period must not pile up without end.
const LONGEST_BACKLOG: usize = 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Trigger {
    User,
    /// Not every tick of a timer is a run.
    Timer,
}

pub fn get(tx: &Transaction, name: &str) -> Result<Schedule> {
    tx.store().schedule(name)?.ok_or_else(|| unknown(name))
}

pub fn unknown(name: &str) -> Error {
    Error::failed(format!("there is no schedule '{name}'; see bgctl schedule list"))
}

/// Returns the new task, or none if the run is skipped or not due. `key` is the request's.
pub async fn fire(
    engine: &Engine,
    backends: &Backends,
    key: &str,
    name: &str,
    trigger: Trigger,
) -> Result<Vec<TaskId>> {
    let inspected = match engine.transact(|tx| tx.store().schedule_submission(name)).await? {
        Some(submission) => admission::inspect(engine, submission).await?,
        None => unreadable(name),
    };
    let fired = engine.transact(|tx| {
        let (mut schedule, now) = (get(tx, name)?, Timestamp::now());
        if trigger == Trigger::Timer {
            let is_due = !schedule.paused && schedule.timing.is_due(schedule.served_until, now);
            if is_due || schedule.served_until > now {
                schedule.served_until = now;
                tx.store().save_schedule(name, &schedule)?;
            }
            if !is_due {
                return Ok(Vec::new());
            }
        }
        tx.once(key, |tx| make_task(tx, backends, name, schedule, inspected))
    });
    fired.await
}

fn make_task(
    tx: &mut Transaction,
    backends: &Backends,
    name: &str,
    schedule: Schedule,
    mut inspected: Inspected,
) -> Result<Vec<TaskId>> {
    let unfinished = tx.store().unfinished_of_schedule(name)?;
    if !unfinished.is_empty() && (schedule.overlap == Overlap::Skip || unfinished.len() > LONGEST_BACKLOG) {
        skip(tx, name, schedule, unfinished[0])?;
        return Ok(Vec::new());
    }
    let refusal = match inspected.judge(tx, backends, &Inbox::default()) {
        Err(error) if files::disk_is_full() => return Err(error),
        judged => judged.err(),
    };
    let options = &mut inspected.submission.options;
    if refusal.is_some() {
        // Nobody is at a terminal to be told, so it becomes a failed task. Its group may be gone.
        (options.group, options.post.to) = (None, schedule.post_to);
    } else {
        options.after =
            unfinished.iter().map(|&id| Dependency { task: TaskRef::Id(id), any_end: true }).collect();
        for &id in unfinished.iter().rev().filter(|_| schedule.overlap == Overlap::Replace) {
            tx.apply(id, Event::Stop { grace: DEFAULT_GRACE })?;
        }
    }
    let post_to = options.post.to.clone();
    let ids = inspected.store(tx)?;
    for &id in &ids {
        // Read again, since a stop above may have added to its record.
        let mut schedule = Schedule { post_to: post_to.clone(), ..get(tx, name)? };
        schedule.record.note_start(id, Timestamp::now());
        tx.store().save_schedule(name, &schedule)?;
        if let Some(refusal) = &refusal {
            tx.apply(id, Event::Refused(refusal.message.clone()))?;
        }
    }
    Ok(ids)
}

fn skip(tx: &mut Transaction, name: &str, mut schedule: Schedule, in_the_way: TaskId) -> Result<()> {
    schedule.record.skips = schedule.record.skips.saturating_add(1);
    tx.store().save_schedule(name, &schedule)?;
    if schedule.record.skips > 1 {
        return Ok(());
    }
    let task = tx.task(in_the_way)?;
    let body = format!("{} has not ended. Further skips in a row are not posted.", task.title());
    tx.post_notice(&task, &format!("Schedule {name} skipped a run"), &body)
}

/// It becomes a failed task, so that people hear of it.
fn unreadable(name: &str) -> Inspected {
    let options = Options { schedule: Some(name.to_owned()), no_exit_wake: true, ..Options::default() };
    Inspected {
        submission: Submission {
            jobs: vec![Job::Line("?".into())],
            options,
            environment: Default::default(),
        },
        findings: Err(Error::failed(format!(
            "the database cannot read the job of schedule {name}; add it again"
        ))),
    }
}
