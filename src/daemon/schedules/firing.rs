//! Making a schedule's tasks, and telling people only what is new about them.

use jiff::Timestamp;

use super::changes;
use crate::daemon::connection::Caller;
use crate::daemon::{Core, Daemon, notifier};
use crate::error::Result;
use crate::model::machine::Event;
use crate::model::schedule::Overlap;
use crate::model::schedule::record::News;
use crate::model::spec::{DEFAULT_GRACE, Dependency, Kind, PostOn};
use crate::model::task::Task;
use crate::model::{TaskId, TaskRef};

/// A job that is always slower than its period must not pile up without end.
const LONGEST_BACKLOG: usize = 20;

pub async fn tick(daemon: &Daemon, caller: &Caller, name: &str) -> Result<()> {
    let is_wanted = daemon.with(|core| {
        let Some(schedule) = core.schedules.all.get(name).filter(|schedule| !schedule.paused) else {
            return Ok(false);
        };
        let now = Timestamp::now();
        let is_due = schedule.timing.is_due(schedule.served_until, now);
        if is_due || schedule.served_until > now {
            core.change_schedule(name, |schedule| schedule.served_until = now)?;
        }
        if is_due {
            core.once(caller, |core| fire(core, name))?;
        }
        Ok(true)
    })?;
    if is_wanted { Ok(()) } else { changes::remove_stray(daemon, name).await }
}

/// Returns the new task, or none if the run is skipped.
pub fn fire(core: &mut Core, name: &str) -> Result<Vec<TaskId>> {
    let schedule = core.schedule(name)?;
    let (overlap, post_to) = (schedule.overlap, schedule.post_to.clone());
    let unfinished = core.store.unfinished_of_schedule(name)?;
    if !unfinished.is_empty() && (overlap == Overlap::Skip || unfinished.len() > LONGEST_BACKLOG) {
        return skip(core, name, unfinished[0]).map(|()| Vec::new());
    }
    let mut submission = core.store.schedule_submission(name)?;
    let refusal = match core.check(&mut submission, &Default::default()) {
        Err(error) if core.store.disk_is_full() => return Err(error),
        checked => checked.err(),
    };
    let options = &mut submission.options;
    if refusal.is_some() {
        // Nobody is at a terminal to be told, so it becomes a failed task. Its group may be gone.
        (options.group, options.post.to) = (None, post_to);
    } else {
        options.after =
            unfinished.iter().map(|&id| Dependency { task: TaskRef::Id(id), any_end: true }).collect();
        for &id in unfinished.iter().rev().filter(|_| overlap == Overlap::Replace) {
            core.stop(id, DEFAULT_GRACE)?;
        }
    }
    let post_to = options.post.to.clone();
    let ids = core.admit(submission)?;
    for &id in &ids {
        core.change_schedule(name, |schedule| {
            schedule.record.note_start(id, Timestamp::now());
            schedule.post_to.clone_from(&post_to);
        })?;
        if let Some(refusal) = &refusal {
            core.apply(id, Event::Refused(refusal.message.clone()))?;
        }
    }
    Ok(ids)
}

fn skip(core: &mut Core, name: &str, in_the_way: TaskId) -> Result<()> {
    let is_first = core.change_schedule(name, |schedule| {
        schedule.record.skips = schedule.record.skips.saturating_add(1);
        schedule.record.skips == 1
    })?;
    if !is_first {
        return Ok(());
    }
    let task = core.task(in_the_way)?;
    let body = format!("{} has not ended. Further skips in a row are not posted.", task.title());
    notifier::post(core, &task, &format!("Schedule {name} skipped a run"), &body)
}

/// Runs in the transaction that ends any task. Returns whether people are to be told as usual.
pub fn on_end(core: &mut Core, task: &Task) -> Result<bool> {
    let name = task.options.schedule.as_ref().filter(|&name| core.schedules.all.contains_key(name));
    let Some((name, (_, outcome))) = name.zip(task.life.end()) else { return Ok(true) };
    match core.change_schedule(name, |schedule| schedule.record.note_end(task.id, outcome))? {
        News::SameFailure => Ok(false),
        News::Recovery { failures } if task.options.post.on != PostOn::Success => {
            let runs = if failures == 1 { "run" } else { "runs" };
            let body = format!("{} completed, after {failures} failed {runs}.", task.title());
            notifier::post(core, task, &format!("Schedule {name} recovered"), &body)?;
            // A prompt's own message carries its result.
            Ok(task.job.kind() == Kind::Prompt)
        }
        News::Usual | News::Recovery { .. } => Ok(true),
    }
}
