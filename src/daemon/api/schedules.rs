//! Adding, pausing, removing and showing schedules. The database changes first, marking the timer as
//! stale in the same transaction; then the timer follows.

use jiff::Timestamp;

use super::caller::Caller;
use super::worlds;
use crate::daemon::admission::{self, Inspected};
use crate::daemon::clearing;
use crate::daemon::engine::Transaction;
use crate::daemon::schedules::{self, Trigger};
use crate::error::{Error, Result};
use crate::model::schedule::record::Record;
use crate::model::schedule::timing::Timing;
use crate::model::schedule::{self, Schedule, ScheduleView};
use crate::model::spec::Submission;
use crate::model::text;
use crate::protocol::requests::{
    AddSchedule, FireSchedule, ListSchedules, PauseSchedule, RemoveSchedule, ShowSchedule, Submitted, Tick,
};
use crate::schedule::units::timer_name;

const MOST_SCHEDULES: u64 = 10_000;
/// `show` gives the whole command.
const LISTED_CHARS: usize = 500;

pub async fn add(caller: &Caller, request: AddSchedule) -> Result<(ScheduleView, Option<String>)> {
    let parts = &caller.parts;
    let name = schedule::name(&request.name).map_err(Error::usage)?;
    worlds::check_schedule(caller)?;
    let inspected = admission::inspect(&parts.engine, (*request.submission).clone()).await?;
    let turn = parts.timers.take_turn().await;
    let earlier = caller
        .transact(|tx| {
            let earlier = tx.store().schedule(&name)?.zip(tx.store().schedule_submission(&name)?);
            tx.once(&caller.key, |tx| admit(tx, caller, request, inspected))?;
            Ok(earlier)
        })
        .await?;
    if let Err(error) = parts.timers.update(&name, &turn).await {
        caller.transact(|tx| put(tx, &name, earlier)).await?;
        parts.timers.retire(&name, &turn).await;
        return Err(error);
    }
    drop(turn);
    let notice = parts.logout.try_lingering(&parts.engine).await?;
    let fault = parts
        .timers
        .lingering_fault(&parts.logout)
        .map(|(fault, fix)| format!("{fault}; to mend that, run: {fix}"));
    Ok((show(caller, ShowSchedule(name)).await?.0, notice.or(fault)))
}

fn admit(
    tx: &mut Transaction,
    caller: &Caller,
    request: AddSchedule,
    mut inspected: Inspected,
) -> Result<()> {
    let AddSchedule { name, timing, overlap, submission, replaces } = request;
    inspected.judge(tx, &caller.parts.backends, &caller.inbox)?;
    caller.parts.timers.units()?;
    let earlier = tx.store().schedule(&name)?;
    if earlier.is_some() && !replaces {
        return Err(Error::failed(format!(
            "there is a schedule '{name}' already; choose another name, or replace it with --force"
        )));
    } else if earlier.is_none() && tx.store().schedule_count()? >= MOST_SCHEDULES {
        return Err(Error::failed(format!("the limit is {MOST_SCHEDULES} schedules; remove one first")));
    }
    let [job] = &submission.jobs[..] else {
        return Err(Error::usage("a schedule runs one command; join the lines, and give them with -c"));
    };
    let schedule = Schedule {
        timing,
        overlap,
        paused: earlier.as_ref().is_some_and(|earlier| earlier.paused),
        kind: job.kind(),
        command: text::first_chars(&job.describe(), LISTED_CHARS).into_owned(),
        cwd: submission.options.cwd.lossy().into_owned(),
        post_to: inspected.submission.options.post.to,
        served_until: Timestamp::now(),
        // What was said of the earlier job says nothing of this one, or to its channels.
        record: earlier
            .map(|earlier| Record { failure: None, skips: 0, ..earlier.record })
            .unwrap_or_default(),
    };
    put(tx, &name, Some((schedule, *submission)))
}

fn put(tx: &Transaction, name: &str, contents: Option<(Schedule, Submission)>) -> Result<()> {
    tx.store().mark_timer_stale(name)?;
    let Some((schedule, submission)) = contents else { return tx.store().remove_schedule(name).map(drop) };
    tx.store().save_schedule_submission(name, &submission)?;
    tx.store().save_schedule(name, &schedule)
}

/// Resuming also mends a timer that was changed by hand.
pub async fn pause(caller: &Caller, PauseSchedule { name, paused }: PauseSchedule) -> Result<Option<String>> {
    let timers = &caller.parts.timers;
    let turn = timers.take_turn().await;
    let known = caller.transact(|tx| schedules::get(tx, &name)).await?;
    if !paused && !timers.has_drifted(&name, &known.timing).await? && !known.paused {
        return Ok(Some(format!("schedule {name} is not paused")));
    }
    caller
        .transact(|tx| {
            let schedule = schedules::get(tx, &name)?;
            let served_until = if paused { schedule.served_until } else { Timestamp::now() };
            tx.store().save_schedule(&name, &Schedule { paused, served_until, ..schedule })?;
            tx.store().mark_timer_stale(&name)
        })
        .await?;
    if !paused {
        return timers.update(&name, &turn).await.map(|()| None);
    }
    timers.retire(&name, &turn).await;
    Ok(known.paused.then(|| format!("schedule {name} was paused already")))
}

pub async fn remove(caller: &Caller, RemoveSchedule(name): RemoveSchedule) -> Result<()> {
    let turn = caller.parts.timers.take_turn().await;
    let remove = |tx: &mut Transaction| {
        if tx.store().remove_schedule(&name)? {
            tx.store().mark_timer_stale(&name)
        } else {
            Err(schedules::unknown(&name))
        }
    };
    caller.transact(|tx| tx.once(&caller.key, remove)).await?;
    caller.parts.timers.retire(&name, &turn).await;
    clearing::remove_spent(&caller.parts.engine).await
}

pub async fn fire(caller: &Caller, FireSchedule(name): FireSchedule) -> Result<Submitted> {
    let parts = &caller.parts;
    let ids = schedules::fire(&parts.engine, &parts.backends, &caller.key, &name, Trigger::User).await?;
    caller.submitted(ids).await
}

pub async fn tick(caller: &Caller, Tick(name): Tick) -> Result<()> {
    let parts = &caller.parts;
    if caller.transact(|tx| tx.store().schedule(&name)).await?.is_some_and(|schedule| !schedule.paused) {
        schedules::fire(&parts.engine, &parts.backends, &caller.key, &name, Trigger::Timer).await?;
    } else {
        parts.timers.retire(&name, &parts.timers.take_turn().await).await;
    }
    Ok(())
}

pub async fn list(caller: &Caller, _: ListSchedules) -> Result<Vec<ScheduleView>> {
    let all = caller.transact(|tx| tx.store().schedules()).await?;
    caller.parts.timers.learn_next_runs(&all).await;
    caller
        .transact(|tx| all.into_iter().map(|(name, schedule)| view(tx, caller, name, schedule)).collect())
        .await
}

pub async fn show(caller: &Caller, ShowSchedule(name): ShowSchedule) -> Result<(ScheduleView, Timing)> {
    let one = [(name.clone(), caller.transact(|tx| schedules::get(tx, &name)).await?)];
    caller.parts.timers.forget_next_run(&name);
    caller.parts.timers.learn_next_runs(&one).await;
    let [(_, mut schedule)] = one;
    let shown = caller.transact(|tx| {
        if let Some(submission) = tx.store().schedule_submission(&name)? {
            schedule.command = submission.jobs.iter().map(|job| job.describe()).collect();
        }
        let timing = schedule.timing.clone();
        Ok((view(tx, caller, name, schedule)?, timing))
    });
    shown.await
}

fn view(tx: &Transaction, caller: &Caller, name: String, schedule: Schedule) -> Result<ScheduleView> {
    let next_run = caller.parts.timers.next_run(&name, &schedule);
    let Schedule { timing, overlap, paused, kind, command, cwd, post_to, record, .. } = schedule;
    let last = match (record.last_end, record.last) {
        (None, Some((id, _))) => tx.store().phase(id)?.map(|phase| (phase, phase.to_string())),
        (end, _) => end,
    };
    let ((last_state, last_result), (last_task, last_run)) = (last.unzip(), record.last.unzip());
    Ok(ScheduleView {
        unit: timer_name(&tx.host().paths.tag(), &name),
        name,
        when: timing.describe(),
        paused,
        overlap,
        kind,
        command,
        cwd,
        post_to,
        next_run,
        last_run,
        last_task,
        last_state,
        last_result,
        failures: record.failures,
        skips: record.skips,
    })
}
