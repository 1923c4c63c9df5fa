//! A task as a row of `list`. A row is small however long the task's command or prompt is.

use anstyle::{AnsiColor, Style};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::amounts::{relative, short_duration};
use super::column::fit_apart;
use super::options::DEFAULT_GROUP;
use super::outcome::Phase;
use super::sweep::Params;
use super::text;
use super::view::{Overview, TaskView};

pub const HEADINGS: [&str; 8] = ["ID", "STATE", "NAME", "GROUP", "HOST", "STARTED", "TIME", "COMMAND"];
const LONGEST_COMMAND: usize = 200;

#[derive(Debug, Serialize, Deserialize)]
pub struct Row(pub Phase, pub [String; HEADINGS.len()]);

impl Row {
    pub fn all(tasks: &[&TaskView], now: Timestamp) -> Vec<Self> {
        let commands: Vec<_> = tasks.iter().map(|task| &*task.command).collect();
        let commands = fit_apart(&commands, LONGEST_COMMAND);
        tasks.iter().zip(commands).map(|(task, command)| Self::new(task, command.into_owned(), now)).collect()
    }

    fn new(task: &TaskView, command: String, now: Timestamp) -> Self {
        let cells = [
            Some(task.id.to_string()),
            Some(state_of(task)),
            task.name.as_ref().or(task.schedule.as_ref()).cloned(),
            (task.group != DEFAULT_GROUP).then(|| task.group.clone()),
            task.host.clone(),
            task.started_at.map(|at| relative(at, now)),
            task.run_time(now).map(short_duration),
            Some(command),
        ];
        Self(task.state, cells.map(Option::unwrap_or_default))
    }
}

impl Overview {
    /// As many rows of each kind as fit a screen together.
    pub fn on_one_screen(self, now: Timestamp) -> Overview<Row> {
        let Self { tasks, mut more_unfinished, mut more_finished } = self;
        let (mut running, mut queued, mut paused, mut with_leftovers) = (30u8, 10, 10, 10);
        let fits = |task: &&TaskView| {
            let (room, more) = match task.state {
                Phase::Running => (&mut running, &mut more_unfinished),
                Phase::Queued => (&mut queued, &mut more_unfinished),
                Phase::Paused => (&mut paused, &mut more_unfinished),
                _ if task.leftovers > 0 => (&mut with_leftovers, &mut more_finished),
                _ => return true,
            };
            *more += u64::from(*room == 0);
            std::mem::replace(room, room.saturating_sub(1)) > 0
        };
        let tasks = Row::all(&tasks.iter().filter(fits).collect::<Vec<_>>(), now);
        Overview { tasks, more_unfinished, more_finished }
    }
}

/// With a sweep's progress: `running 12/60 (2 failed)`, `failed (3 of 60)`.
pub fn state_of(task: &TaskView) -> String {
    let Some(counts) = task.members.as_ref().map(|members| members.counts) else {
        return task.state_summary();
    };
    let (state, total, failed) = (task.state, counts.total, counts.failures() + counts.interrupted);
    let ended = if state.is_end() { counts.completed + failed } else { total - counts.unfinished() };
    let progress = match (state, failed) {
        (Phase::Failed, 1..) => format!("failed ({failed} of {total})"),
        (Phase::Failed | Phase::Interrupted | Phase::Skipped, 0) => return task.state_summary(),
        (_, 0) => format!("{state} {ended}/{total}"),
        (_, 1..) => format!("{state} {ended}/{total} ({failed} failed)"),
    };
    match task.rerun_as.filter(|_| state != Phase::Completed) {
        Some(rerun) => format!("{progress}, rerun as {rerun}"),
        None => progress,
    }
}

/// What there is to say of a sweep's end: that it is held up, or how far off it is.
pub fn outlook_of(sweep: &TaskView, now: Timestamp) -> Option<String> {
    match (sweep.state, &sweep.waiting_for) {
        (Phase::Paused, _) => Some("paused".into()),
        (_, Some(obstacle)) => Some(format!("waits for {}", text::one_line(obstacle))),
        (_, None) => sweep.members.as_ref()?.time_left(now),
    }
}

/// A member's parameters, as [`Params::describe`] has them.
pub fn params_of(task: &TaskView) -> Option<String> {
    let values = task.params.iter().map(|(name, value)| (name.clone(), value.as_str().into())).collect();
    task.sweep.map(|_| Params { values, ..Params::default() }.describe())
}

/// How a state is shown, wherever it is.
pub fn style_of(phase: Phase) -> Style {
    match phase {
        Phase::Running => AnsiColor::Cyan.on_default(),
        Phase::Completed => AnsiColor::Green.on_default(),
        Phase::Failed | Phase::TimedOut | Phase::Interrupted => AnsiColor::Red.on_default(),
        Phase::Paused | Phase::Stopped => AnsiColor::Yellow.on_default(),
        Phase::Queued | Phase::Skipped => Style::new().dimmed(),
    }
}
