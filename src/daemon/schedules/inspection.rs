//! How the schedules stand: for `list`, `show` and `doctor`.

use std::collections::HashMap;

use futures_util::{StreamExt, stream};
use jiff::tz::Offset;
use jiff::{Timestamp, ZonedDateTime};

use super::changes;
use crate::daemon::{Core, Daemon};
use crate::error::Result;
use crate::model::schedule::timing::Timing;
use crate::model::schedule::{Schedule, ScheduleView};
use crate::model::task::Phase;
use crate::model::view::Check;
use crate::schedule::units::{Units, timer_name};

/// Well under the bus's limit on calls that await a reply.
const CALLS_AT_ONCE: usize = 32;

/// What systemd has said of the timers. Each answer holds until its time, or a change of zone.
#[derive(Default)]
pub struct NextRuns {
    times: HashMap<String, Timestamp>,
    offset: Option<Offset>,
}

impl NextRuns {
    pub fn forget(&mut self, name: &str) {
        self.times.remove(name);
    }

    fn drop_outdated(&mut self) {
        let now = ZonedDateTime::now();
        let is_same_zone = self.offset.replace(now.offset()) == Some(now.offset());
        self.times.retain(|_, time| is_same_zone && *time > now.timestamp());
    }
}

pub async fn list(daemon: &Daemon) -> Result<Vec<ScheduleView>> {
    let unknown = daemon.with(|core| {
        let state = &mut core.schedules;
        state.next_runs.drop_outdated();
        let calendars =
            state.all.iter().filter(|(_, it)| !it.paused && matches!(it.timing, Timing::At { .. }));
        Ok(calendars
            .map(|(name, _)| name)
            .filter(|&name| !state.next_runs.times.contains_key(name))
            .cloned()
            .collect())
    })?;
    learn_next_runs(daemon, unknown).await?;
    daemon.with(|core| core.schedules.all.iter().map(|(name, schedule)| view(core, name, schedule)).collect())
}

pub async fn show(daemon: &Daemon, name: &str) -> Result<(ScheduleView, Timing)> {
    daemon.with(|core| core.schedule(name).map(drop))?;
    learn_next_runs(daemon, vec![name.to_owned()]).await?;
    daemon.with(|core| {
        let schedule = core.schedule(name)?;
        let command = core.store.schedule_submission(name)?.jobs.iter().map(|job| job.describe()).collect();
        Ok((ScheduleView { command, ..view(core, name, schedule)? }, schedule.timing.clone()))
    })
}

async fn learn_next_runs(daemon: &Daemon, names: Vec<String>) -> Result<()> {
    let Ok(units) = daemon.with(|core| core.lasting_units()) else { return Ok(()) };
    let ask = async |name: String| (units.next_elapse(&name).await, name);
    let answers: Vec<_> = stream::iter(names).map(ask).buffer_unordered(CALLS_AT_ONCE).collect().await;
    daemon.with(|core| {
        for (time, name) in answers {
            core.schedules.next_runs.forget(&name);
            core.schedules.next_runs.times.extend(time.map(|time| (name, time)));
        }
        Ok(())
    })
}

fn view(core: &Core, name: &str, schedule: &Schedule) -> Result<ScheduleView> {
    let record = &schedule.record;
    let last = match (&record.last_end, record.last) {
        (None, Some((id, _))) => {
            core.store.task(id)?.map(|task| (task.life.phase(), task.life.phase().to_string()))
        }
        (end, _) => end.clone(),
    };
    let (last_state, last_result): (Option<Phase>, _) = last.unzip();
    Ok(ScheduleView {
        name: name.to_owned(),
        when: schedule.timing.describe(),
        paused: schedule.paused,
        overlap: schedule.overlap,
        kind: schedule.kind,
        command: schedule.command.clone(),
        cwd: schedule.cwd.clone(),
        post_to: schedule.post_to.clone(),
        unit: timer_name(&core.backends.tag, name),
        next_run: match &schedule.timing {
            _ if schedule.paused => None,
            Timing::Every(interval) => interval.next_after(Timestamp::now()),
            Timing::At { .. } => core.schedules.next_runs.times.get(name).copied(),
        },
        last_run: record.last.map(|(_, time)| time),
        last_task: record.last.map(|(id, _)| id),
        last_state,
        last_result,
        failures: record.failures,
        skips: record.skips,
    })
}

/// What is wrong, and the command that mends it.
pub fn lingering_fault(core: &Core) -> Option<(&'static str, String)> {
    let user =
        core.user_without_lingering().filter(|_| core.lasting_units().is_ok_and(|it| it.need_lingering()))?;
    let fault = "schedules will not fire after a reboot or a logout until you log in, since lingering is off";
    Some((fault, format!("sudo loginctl enable-linger {user}")))
}

pub async fn checks(daemon: &Daemon) -> Result<Vec<Check>> {
    let _turn = changes::take_turn(daemon).await;
    let (wanted, units, lingering) = daemon.with(|core| {
        let active = core.schedules.all.iter().filter(|(_, schedule)| !schedule.paused);
        let wanted: Vec<_> = active.map(|(name, schedule)| (name.clone(), schedule.timing.clone())).collect();
        Ok((wanted, core.lasting_units(), lingering_fault(core)))
    })?;
    let checked = match units {
        Ok(units) => check_timers(&units, &wanted).await,
        Err(error) => Err(error),
    };
    let mut checks = match checked {
        Ok(checks) => checks,
        Err(_) if wanted.is_empty() => return Ok(Vec::new()),
        Err(error) => {
            let cause = error.message.trim_end_matches("; see bgctl doctor");
            vec![Check::broken(
                "schedules",
                cause,
                "once systemd is there, bgctl daemon stop makes bgctl look again",
            )]
        }
    };
    checks.extend(
        lingering.filter(|_| !wanted.is_empty()).map(|(fault, fix)| Check::note("schedules", fault, fix)),
    );
    if checks.is_empty() && !wanted.is_empty() {
        checks.push(Check::ok("schedules", format!("every timer is as it was written ({})", wanted.len())));
    }
    Ok(checks)
}

async fn check_timers(units: &Units, wanted: &[(String, Timing)]) -> Result<Vec<Check>> {
    let (survey, mut checks) = (units.survey().await?, Vec::new());
    for (name, timing) in wanted {
        if let Some(drift) = units.drift(name, timing, &survey).await? {
            let fix = format!("bgctl schedule resume {name} writes it afresh");
            checks.push(Check::broken("schedules", format!("{name}: {drift}"), fix));
        }
        if let Some(folder) = units.overrides(name).await? {
            let finding = format!("{name}: its timer is changed by hand, in {}", folder.display());
            checks.push(Check::note(
                "schedules",
                finding,
                "to undo that, remove the folder and reload systemd",
            ));
        }
    }
    let is_stray = |name: &&String| wanted.binary_search_by(|(known, _)| known.cmp(name)).is_err();
    checks.extend(survey.present.iter().filter(is_stray).map(|name| {
        Check::note(
            "schedules",
            format!("{name}: it has a timer but is no active schedule"),
            "it goes when it next elapses",
        )
    }));
    Ok(checks)
}
