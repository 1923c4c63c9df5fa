//! `bgctl schedule list` and `bgctl schedule show`.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

use crate::cli::output;
use crate::cli::table::{Cell, Table};
use crate::client::Client;
use crate::error::Result;
use crate::model::amounts::relative;
use crate::model::listing::style_of;
use crate::model::schedule::ScheduleView;
use crate::model::schedule::timing::Timing;
use crate::model::spec::Kind;
use crate::model::{name_of, text};
use crate::protocol::requests::ShowSchedule;
use crate::schedule::calendar;

pub const TIMES_SHOWN: usize = 3;

pub fn list(schedules: &[ScheduleView], json: bool) -> Result<()> {
    if json {
        return output::print_json(&schedules);
    } else if schedules.is_empty() {
        output::say("there are no schedules; see bgctl schedule add --help");
        return Ok(());
    }
    let now = Timestamp::now();
    let mut table = Table::new(&["NAME", "WHEN", "NEXT", "LAST", "TASK", "RESULT", "COMMAND"]);
    for schedule in schedules {
        let next = schedule.next_run.map(|time| relative(time, now));
        table.add([
            Cell::new(&schedule.name),
            Cell::new(&schedule.when),
            Cell::new(next.as_deref().unwrap_or(without_next(schedule))),
            Cell::optional(schedule.last_run.map(|time| relative(time, now))),
            Cell::optional(schedule.last_task),
            result(schedule),
            Cell::new(text::first_chars(&schedule.command, 200)),
        ]);
    }
    table.print()
}

pub fn show(client: &mut Client, name: String, json: bool) -> Result<()> {
    let (view, timing): (ScheduleView, Timing) = client.call(ShowSchedule(name))?;
    let times =
        view.next_run.map(|_| calendar::times_after(&timing, Timestamp::now(), TIMES_SHOWN)).transpose()?;
    describe(view, times.unwrap_or_default(), json)
}

pub fn describe(mut schedule: ScheduleView, mut next_runs: Vec<Timestamp>, json: bool) -> Result<()> {
    next_runs.retain(|_| !schedule.paused);
    if json {
        #[derive(Serialize)]
        struct Described {
            #[serde(flatten)]
            schedule: ScheduleView,
            next_runs: Vec<Timestamp>,
        }
        schedule.next_run = next_runs.first().copied();
        return output::print_json(&Described { schedule, next_runs });
    }
    let (now, zone) = (Timestamp::now(), TimeZone::system());
    let time = |at: Timestamp| {
        Cell::new(format_args!(
            "{} ({})",
            at.to_zoned_datetime(zone.clone()).strftime("%a %F %T %Z"),
            relative(at, now)
        ))
    };
    let mut table = Table::default();
    let mut add = |label: &str, value| table.add([Cell::styled(label, output::DIM), value]);
    add("Schedule", Cell::styled(&schedule.name, output::BOLD));
    add("When", Cell::new(&schedule.when));
    add("Next", next_runs.first().map_or(Cell::new(without_next(&schedule)), |&next| time(next)));
    next_runs.iter().skip(1).for_each(|&later| add("", time(later)));
    if let Some((task, at)) = schedule.last_task.zip(schedule.last_run) {
        add("Last", time(at));
        add("Task", Cell::new(task));
        add("Result", result(&schedule));
    }
    let label = if schedule.kind == Kind::Prompt { "Prompt" } else { "Command" };
    add(label, Cell::new(text::first_chars(&schedule.command, 2000)));
    add("Folder", Cell::new(&schedule.cwd));
    add("Overlap", Cell::new(name_of(&schedule.overlap)));
    add("Posts to", Cell::new(schedule.post_to.join(", ")));
    add("Timer", Cell::new(&schedule.unit));
    table.print_uncut()
}

fn without_next(schedule: &ScheduleView) -> &'static str {
    if schedule.paused { "paused" } else { "never" }
}

fn result(schedule: &ScheduleView) -> Cell {
    let Some((state, mut result)) = schedule.last_state.zip(schedule.last_result.clone()) else {
        return Cell::default();
    };
    result.extend((schedule.failures > 1).then(|| format!(", {} failures in a row", schedule.failures)));
    result.extend((schedule.skips > 0).then(|| format!(", {} skipped", schedule.skips)));
    Cell::styled(result, style_of(state))
}
