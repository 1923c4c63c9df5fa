//! The rows of each tab.

use std::borrow::Cow;
use std::ops::Range;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use ratatui::style::{Color, Style};
use ratatui::text::Span;

use super::app::{App, Tab};
use crate::model::amounts::{short_duration, short_size};
use crate::model::column::fit_apart;
use crate::model::options::DEFAULT_GROUP;
use crate::model::outcome::Phase;
use crate::model::view::TaskView;
use crate::model::{listing, text};

const LONGEST_CELL: usize = 300;

pub type Cells = Vec<Span<'static>>;

pub fn headings(app: &App) -> &'static [&'static str] {
    match app.tab {
        Tab::Tasks if app.board.sweep.is_some() => {
            &["ID", "STATE", "NAME", "GROUP", "TIME", "CPU", "MEMORY", "PARAMETERS"]
        }
        Tab::Tasks => &["ID", "STATE", "NAME", "GROUP", "TIME", "CPU", "MEMORY", "COMMAND"],
        Tab::Groups => &["GROUP", "SLOTS", "RUNNING", "QUEUED", "STATE"],
        Tab::Schedules => &["NAME", "WHEN", "NEXT", "LAST", "COMMAND"],
        Tab::Hud => &["TIME", "TASK", "TYPE", "TITLE"],
    }
}

pub fn rows(app: &App, in_sight: Range<usize>) -> Vec<Cells> {
    let board = &app.board;
    let command = |index: usize| match app.tab {
        Tab::Tasks => app
            .tasks
            .get(&board.ids[index])
            .map_or("".into(), |task| listing::params_of(task).map_or(Cow::from(&task.command), Cow::from)),
        Tab::Schedules => Cow::from(&board.schedules[index].command),
        Tab::Groups | Tab::Hud => "".into(),
    };
    let commands: Vec<_> = in_sight.clone().map(command).collect();
    let commands = fit_apart(&commands.iter().map(|command| &**command).collect::<Vec<_>>(), LONGEST_CELL);
    let row = |(index, command): (usize, Cow<str>)| match app.tab {
        Tab::Tasks => match app.tasks.get(&board.ids[index]) {
            Some(task) => task_row(app, task, &command),
            None => vec![cell(board.ids[index])],
        },
        Tab::Groups => {
            let group = &board.groups[index];
            vec![
                cell(&group.name),
                group.slots.map_or(cell("no limit"), cell),
                cell(group.running),
                cell(group.queued),
                optional(group.paused.then_some("paused")).style(style_of(Phase::Paused)),
            ]
        }
        Tab::Schedules => {
            let schedule = &board.schedules[index];
            let paused = cell("paused").style(style_of(Phase::Paused));
            vec![
                cell(&schedule.name),
                cell(&schedule.when),
                if schedule.paused { paused } else { optional(schedule.next_run.map(clock)) },
                optional(schedule.last_result.as_ref())
                    .style(schedule.last_state.map(style_of).unwrap_or_default()),
                cell(command),
            ]
        }
        Tab::Hud => {
            let entry = &board.hud[index];
            vec![cell(clock(entry.time)), cell(entry.task), cell(&entry.entry_type), cell(&entry.title)]
        }
    };
    in_sight.zip(commands).map(row).collect()
}

fn task_row(app: &App, task: &TaskView, command: &str) -> Cells {
    let history = app.meter.of(task);
    vec![
        cell(task.id),
        cell(listing::state_of(task)).style(style_of(task.state)),
        optional(task.name.as_ref().or(task.schedule.as_ref())),
        optional(Some(&task.group).filter(|group| *group != DEFAULT_GROUP)),
        optional(task.run_time(Timestamp::now()).map(short_duration)),
        optional(history.and_then(|history| history.percent.front()).map(|percent| format!("{percent}%"))),
        optional(history.and_then(|history| history.memory.front().copied()).map(short_size)),
        cell(command),
    ]
}

/// Whatever goes in stays text.
pub fn cell(value: impl ToString) -> Span<'static> {
    text::one_line(&text::first_chars(&value.to_string(), LONGEST_CELL)).into_owned().into()
}

fn optional(value: Option<impl ToString>) -> Span<'static> {
    value.map(cell).unwrap_or_default()
}

/// Not "3m ago", which would need a timer to stay true.
pub fn clock(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime("%b %d %H:%M").to_string()
}

pub fn style_of(phase: Phase) -> Style {
    match listing::style_of(phase).get_fg_color() {
        Some(anstyle::Color::Ansi(colour)) => Style::new().fg(Color::Indexed(colour as u8)),
        _ => Style::new().dim(),
    }
}
