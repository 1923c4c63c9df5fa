//! What stands for a sweep, which has no log of its own.

use jiff::Timestamp;
use ratatui::style::Stylize;
use ratatui::text::Line;

use super::tables::{cell, style_of};
use crate::model::outcome::Phase;
use crate::model::sweep::tally::Failure;
use crate::model::view::TaskView;

/// Its bar, and the member that holds it up if there is one.
pub fn progress(sweep: &TaskView, width: u16) -> Vec<Line<'static>> {
    let (Some(members), now) = (&sweep.members, Timestamp::now()) else { return Vec::new() };
    let bar = members.progress().line(members.time_left(now), width.into());
    let straggler = members.straggler(now).map(|(_, words)| cell(words).yellow());
    [cell(bar)].into_iter().chain(straggler).map(Line::from).collect()
}

pub fn failures(sweep: &TaskView) -> Vec<Line<'static>> {
    let lines = |failure: &Failure| {
        [cell(failure.headline()).style(style_of(Phase::Failed)), cell(format!("  {}", failure.examples()))]
    };
    sweep.members.iter().flat_map(|members| &members.failures).flat_map(lines).map(Line::from).collect()
}
