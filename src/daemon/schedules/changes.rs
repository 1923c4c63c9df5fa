//! Adding, pausing and removing schedules. The database changes first, marking the timer as stale
//! in the same transaction; then the timer follows. The next daemon finishes what a crash cut short.

use std::rc::Rc;

use jiff::Timestamp;
use tokio::sync::OwnedMutexGuard;

use super::inspection;
use crate::daemon::connection::Caller;
use crate::daemon::{Core, Daemon, Topic, logout};
use crate::error::{Context, Error, Result};
use crate::model::schedule::record::Record;
use crate::model::schedule::{Schedule, ScheduleView};
use crate::model::spec::Submission;
use crate::model::text;
use crate::protocol::requests::AddSchedule;
use crate::schedule::units::Units;

const MOST_SCHEDULES: usize = 10_000;
/// `show` gives the whole command.
const LISTED_CHARS: usize = 500;

type Turn = Rc<OwnedMutexGuard<()>>;

pub async fn add(
    daemon: &Daemon,
    caller: &Caller,
    addition: AddSchedule,
) -> Result<(ScheduleView, Option<String>)> {
    let name = crate::model::schedule::name(&addition.name).map_err(Error::usage)?;
    let turn = take_turn(daemon).await;
    let earlier = daemon.with(|core| {
        let earlier = core.schedules.all.get(&name).cloned();
        let earlier =
            earlier.map(|schedule| Ok::<_, Error>((schedule, core.store.schedule_submission(&name)?)));
        core.once(caller, |core| admit(core, caller, addition))?;
        earlier.transpose()
    })?;
    if let Err(error) = update_timer(daemon, &name, &turn).await {
        daemon.with(|core| put(core, &name, earlier))?;
        let _ = update_timer(daemon, &name, &turn).await;
        return Err(error);
    }
    drop(turn);
    let notice = logout::try_lingering(daemon).await?;
    let notice = notice.or(daemon
        .with(|core| Ok(inspection::lingering_fault(core)))?
        .map(|(fault, fix)| format!("{fault}; to mend that, run: {fix}")));
    Ok((inspection::show(daemon, &name).await?.0, notice))
}

fn admit(core: &mut Core, caller: &Caller, addition: AddSchedule) -> Result<()> {
    let AddSchedule { name, timing, overlap, submission, replaces } = addition;
    let submission = *submission;
    let mut checked = submission.clone();
    core.check(&mut checked, &caller.inbox)?;
    core.lasting_units()?;
    let earlier = core.schedules.all.get(&name);
    if earlier.is_some() && !replaces {
        return Err(Error::failed(format!(
            "there is a schedule '{name}' already; choose another name, or replace it with --force"
        )));
    } else if earlier.is_none() && core.schedules.all.len() >= MOST_SCHEDULES {
        return Err(Error::failed(format!("the limit is {MOST_SCHEDULES} schedules; remove one first")));
    }
    let [job] = &submission.jobs[..] else {
        return Err(Error::usage("a schedule runs one command; join the lines, and give them with -c"));
    };
    let schedule = Schedule {
        timing,
        overlap,
        paused: earlier.is_some_and(|earlier| earlier.paused),
        kind: job.kind(),
        command: text::first_chars(&job.describe(), LISTED_CHARS).into_owned(),
        cwd: submission.options.cwd.lossy().into_owned(),
        post_to: checked.options.post.to,
        served_until: Timestamp::now(),
        // What was said of the earlier job says nothing of this one, or to its channels.
        record: earlier
            .map(|earlier| Record { failure: None, skips: 0, ..earlier.record.clone() })
            .unwrap_or_default(),
    };
    put(core, &name, Some((schedule, submission)))
}

fn put(core: &mut Core, name: &str, contents: Option<(Schedule, Submission)>) -> Result<()> {
    core.store.mark_timer(name, true)?;
    let Some((schedule, submission)) = contents else {
        core.schedules.all.remove(name);
        core.touch(&Topic::Anything);
        return core.store.remove_schedule(name);
    };
    core.store.save_schedule_submission(name, &submission)?;
    core.save_schedule(name, schedule)
}

pub async fn pause(daemon: &Daemon, name: &str) -> Result<()> {
    let turn = take_turn(daemon).await;
    daemon.with(|core| {
        core.change_schedule(name, |schedule| schedule.paused = true)?;
        core.store.mark_timer(name, true)
    })?;
    retire_timer(daemon, name, &turn).await
}

/// It also mends a timer that was changed by hand.
pub async fn resume(daemon: &Daemon, name: &str) -> Result<()> {
    let turn = take_turn(daemon).await;
    let (schedule, units) = daemon.with(|core| Ok((core.schedule(name)?.clone(), core.lasting_units()?)))?;
    if !schedule.paused && units.drift(name, &schedule.timing, &units.survey().await?).await?.is_none() {
        return Ok(());
    }
    daemon.with(|core| {
        core.change_schedule(name, |schedule| {
            (schedule.paused, schedule.served_until) = (false, Timestamp::now())
        })?;
        core.store.mark_timer(name, true)
    })?;
    update_timer(daemon, name, &turn).await
}

pub async fn remove(daemon: &Daemon, caller: &Caller, name: &str) -> Result<()> {
    let turn = take_turn(daemon).await;
    daemon.with(|core| {
        core.once(caller, |core| {
            core.schedule(name)?;
            put(core, name, None)
        })
    })?;
    retire_timer(daemon, name, &turn).await
}

/// For a timer that has elapsed though no schedule wants it.
pub async fn remove_stray(daemon: &Daemon, name: &str) -> Result<()> {
    retire_timer(daemon, name, &take_turn(daemon).await).await
}

pub async fn finish_interrupted(daemon: Daemon, units: Rc<Units>) -> Result<()> {
    let turn = take_turn(&daemon).await;
    for name in daemon.with(|core| core.store.stale_timers())? {
        update_timer(&daemon, &name, &turn).await.unwrap_or_else(|error| tracing::error!("{error}"));
    }
    if daemon.with(|core| Ok(has_timers(core)))? { units.refresh_template().await } else { Ok(()) }
}

pub async fn take_turn(daemon: &Daemon) -> Turn {
    let turn = daemon.0.borrow().schedules.turn.clone();
    Rc::new(turn.lock_owned().await)
}

fn has_timers(core: &Core) -> bool {
    core.schedules.all.values().any(|schedule| !schedule.paused)
}

/// A timer that cannot be removed just now does no harm: its ticks make no task, and try again.
async fn retire_timer(daemon: &Daemon, name: &str, turn: &Turn) -> Result<()> {
    update_timer(daemon, name, turn).await.unwrap_or_else(|error| tracing::warn!("{error}"));
    Ok(())
}

/// It goes on, holding the turn, if the client hangs up.
async fn update_timer(daemon: &Daemon, name: &str, turn: &Turn) -> Result<()> {
    let (daemon, name, turn) = (daemon.clone(), name.to_owned(), turn.clone());
    let update = async move {
        let _turn = turn;
        daemon.committed().await?;
        let (units, timing, has_timers) = daemon.with(|core| {
            let wanted = core.schedules.all.get(&name).filter(|schedule| !schedule.paused);
            Ok((core.lasting_units()?, wanted.map(|schedule| schedule.timing.clone()), has_timers(core)))
        })?;
        units.set_timer(&name, timing.as_ref()).await?;
        if !has_timers {
            units.remove_template().await?;
        }
        daemon.with(|core| {
            core.schedules.next_runs.forget(&name);
            core.touch(&Topic::Anything);
            core.store.mark_timer(&name, false)
        })
    };
    tokio::task::spawn_local(update).await.context("cannot change the timer")?
}
