//! Laying the dashboard out, on a screen of any size.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::time::Duration;

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Clear, Paragraph, RenderDirection, Row, Sparkline, Table, Wrap};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::app::{App, Prompt, Tab};
use super::board::Scope;
use super::tables::{self, Cells, cell, clock, style_of};
use super::{keys, sweep};
use crate::model::amounts::{short_duration, short_size};
use crate::model::column::fit_apart;
use crate::model::outcome::Phase;
use crate::model::text;
use crate::model::view::TaskView;

const GAP: u16 = 2;
/// What a table's last column gets before the others may be as wide as they like.
const LAST_COLUMN: usize = 16;
const NARROWEST: usize = 6;

pub fn draw(frame: &mut Frame, app: &mut App) {
    let [header, body, footer] = Layout::vertical([Length(1), Fill(1), Length(1)]).areas(frame.area());
    draw_header(frame, header, app);
    let sweep = app.board.sweep.as_ref().filter(|_| app.tab == Tab::Tasks && app.zoomed.is_none());
    let progress = sweep.map(|sweep| sweep::progress(sweep, body.width)).unwrap_or_default();
    let [above, body] = Layout::vertical([Length(progress.len() as u16), Fill(1)]).areas(body);
    frame.render_widget(Paragraph::new(progress), above);
    let has_detail = matches!(app.tab, Tab::Tasks | Tab::Hud) && app.rows() > 0;
    let list_height = match app.zoomed {
        Some(_) => 0,
        None if has_detail => {
            (body.height / 2).min(app.rows().saturating_add(2).try_into().unwrap_or(u16::MAX))
        }
        None => body.height,
    };
    let [list, detail] = Layout::vertical([Length(list_height), Fill(1)]).areas(body);
    if app.zoomed.is_none() {
        draw_list(frame, list, app);
    }
    match (app.task().cloned(), app.board.hud.get(app.row())) {
        (Some(task), _) => draw_task(frame, detail, app, &task),

        (None, Some(entry)) if app.tab == Tab::Hud => {
            let body = text::plain(text::first_chars(&entry.body, detail.area() as usize).as_bytes());
            let body = Paragraph::new(body.replace('\t', "    ")).wrap(Wrap { trim: false });
            frame.render_widget(body.block(rule(&entry.title)), detail);
        }
        _ => {}
    }
    draw_footer(frame, footer, app);
    if matches!(app.prompt, Some(Prompt::Help)) {
        let rows = keys::HELP.map(|(keys, action)| Row::new([keys.bold(), action.into()]));
        frame.render_widget(Clear, body);
        frame.render_widget(Table::new(rows, [Length(14), Fill(1)]).block(rule("Keys")), body);
    }
    if let Some(Prompt::Command { title, text, top }) = &mut app.prompt {
        let (rows, height) = (wrapped(text, body.width.into()), body.height.saturating_sub(1).into());
        *top = rows.len().saturating_sub(height).min(*top);
        let lines: Vec<_> = rows.into_iter().skip(*top).take(height).map(Line::from).collect();
        frame.render_widget(Clear, body);
        frame.render_widget(Paragraph::new(lines).block(rule(title)), body);
    }
}

/// Broken at the edge and not between words, so that no space is lost.
fn wrapped(text: &str, width: usize) -> Vec<String> {
    let mut rows = Vec::new();
    for line in text.lines().map(text::one_line) {
        let (mut row, mut used) = (String::new(), 0);
        for character in line.graphemes(true) {
            used += character.width();
            if used > width {
                rows.push(std::mem::take(&mut row));
                used = character.width();
            }
            row += character;
        }
        rows.push(row);
    }
    rows
}

fn rule(title: impl ToString) -> Block<'static> {
    let title = Line::from_iter(["─ ".dark_gray(), cell(title).bold(), " ".into()]);
    Block::new()
        .borders(Borders::TOP)
        .title(title)
        .border_style(Style::new().fg(Color::DarkGray))
        .title_style(Color::Reset)
}

fn draw_header(frame: &mut Frame, area: Rect, app: &App) {
    let tabs = Tab::ALL.iter().zip(["Tasks", "Groups", "Schedules", "HUD"]).map(|(&tab, name)| {
        let title = Span::from(format!(" {} {name} ", tab as usize + 1));
        if tab == app.tab { title.bold().reversed() } else { title }
    });
    let groups = || app.board.groups.iter();
    let counts = Line::from_iter([
        Span::styled(
            format!("{} running", groups().map(|group| group.running).sum::<usize>()),
            style_of(Phase::Running),
        ),
        format!("  {} queued", groups().map(|group| group.queued).sum::<usize>()).into(),
    ]);
    let [left, right] = Layout::horizontal([Fill(1), Length(counts.width() as u16)]).areas(area);
    frame.render_widget(Line::from_iter(tabs), left);
    frame.render_widget(counts, right);
}

fn draw_list(frame: &mut Frame, area: Rect, app: &mut App) {
    let (count, board) = (app.rows(), &app.board);
    let (title, if_empty) = match app.tab {
        Tab::Tasks if board.scope == Scope::Overview => {
            ("Overview".into(), "No tasks. Start one with: bgctl run -- COMMAND")
        }
        Tab::Tasks => (board.scope.to_string(), "No tasks."),
        Tab::Groups => ("Groups".into(), ""),
        Tab::Schedules => ("Schedules".into(), "No schedules. Make one with: bgctl schedule add"),
        Tab::Hud => ("HUD".into(), "Nothing has been posted."),
    };
    let more = (app.tab == Tab::Tasks && board.more > 0).then(|| format!(", and {} not listed", board.more));
    app.cursor().height = area.height.saturating_sub(2).into();
    let in_sight = app.cursor().in_sight(count);
    if count == 0 {
        return frame.render_widget(Paragraph::new(if_empty).block(rule(title)), area);
    }
    let place = format!(" {} of {count}{} ", app.row() + 1, more.unwrap_or_default());
    let block = rule(title).title(Line::from(place).right_aligned());
    let (headings, mut rows) = (tables::headings(app), tables::rows(app, in_sight.clone()));
    let columns = columns(headings, &rows, area.width.into());
    for &(column, width) in &columns {
        let texts: Vec<_> = rows.iter().map(|row| row.get(column).map_or("", |cell| &cell.content)).collect();
        let fitted: Vec<_> = fit_apart(&texts, width).into_iter().map(Cow::into_owned).collect();
        for (cell, text) in rows.iter_mut().map(|row| row.get_mut(column)).zip(fitted) {
            if let Some(cell) = cell {
                cell.content = text.into();
            }
        }
    }
    let shown = |cells: &Cells| -> Row {
        columns.iter().filter_map(|&(column, _)| cells.get(column).cloned()).collect()
    };
    let rows = rows.iter().zip(in_sight).map(|(cells, index)| match index == app.row() {
        true => shown(&cells.iter().map(|cell| cell.clone().style(Style::new())).collect()).reversed(),
        false => shown(cells),
    });
    let table = Table::new(rows, columns.iter().map(|&(_, width)| width as u16)).column_spacing(GAP);
    let header = shown(&headings.iter().map(|&heading| heading.into()).collect()).bold();
    frame.render_widget(table.header(header).block(block), area);
}

/// The columns that have anything in them, with their widths. The widest give way first.
fn columns(headings: &[&str], rows: &[Cells], available: usize) -> Vec<(usize, usize)> {
    let natural = |(column, heading): (usize, &&str)| {
        let widest = rows.iter().filter_map(|row| row.get(column)).map(Span::width).max()?;
        (widest > 0).then_some((column, widest.max(heading.len())))
    };
    let mut columns: Vec<_> = headings.iter().enumerate().filter_map(natural).collect();
    let Some(((_, last), others)) = columns.split_last_mut() else { return columns };
    let used =
        |others: &[(usize, usize)]| others.iter().map(|(_, width)| width + usize::from(GAP)).sum::<usize>();
    while used(others) + LAST_COLUMN.min(*last) > available
        && let Some(widest) =
            others.iter_mut().map(|(_, width)| width).max().filter(|width| **width > NARROWEST)
    {
        *widest -= 1;
    }
    *last = available.saturating_sub(used(others));
    columns
}

fn draw_task(frame: &mut Frame, area: Rect, app: &mut App, task: &TaskView) {
    let mut block = rule(format!(
        "Task {}: {}",
        task.id,
        text::fit(task.name.as_ref().unwrap_or(&task.command), (area.width / 2).into())
    ));
    let place = app.pane.bottom.zip(app.log().and_then(|log| log.end().ok()));
    let place = place.map(|(bottom, end)| format!(" log at {}% ", bottom * 100 / end.max(1)));
    let state = Span::styled(format!(" {} ", task.state_summary()), style_of(task.state));
    block = block.title(Line::from_iter([place.unwrap_or_default().into(), state]).right_aligned());
    if task.members.is_some() {
        let lines = [
            sweep::progress(task, area.width),
            vec![cell(facts_of(task)).dim().into()],
            sweep::failures(task),
        ];
        return frame.render_widget(Paragraph::new(lines.concat()).block(block), area);
    }
    let history = app.meter.of(task);
    let gauge_height = if history.is_some() && area.height > 14 { 2 } else { 1 };
    let [facts, log] = Layout::vertical([Length(gauge_height), Fill(1)]).areas(block.inner(area));
    frame.render_widget(block, area);
    match history.filter(|_| task.waiting_for.is_none()) {
        Some(history) => {
            let [cpu, memory] = Layout::horizontal([Fill(1); 2]).spacing(GAP).areas(facts);
            let percent = history.percent.front().map(|percent| format!("{percent}%")).unwrap_or_default();
            let size = history.memory.front().copied().map(short_size).unwrap_or_default();
            draw_gauge(frame, cpu, format!("CPU {percent:>5}"), &history.percent, 10, Color::Cyan);
            draw_gauge(frame, memory, format!("Memory {size:>9}"), &history.memory, 1, Color::Magenta);
        }
        None => frame.render_widget(cell(facts_of(task)).dim(), facts),
    }
    draw_log(frame, log, app);
}

fn draw_gauge(
    frame: &mut Frame,
    area: Rect,
    label: String,
    samples: &VecDeque<u64>,
    least_top: u64,
    colour: Color,
) {
    let [left, right] = Layout::horizontal([Length(label.len() as u16 + 1), Fill(1)]).areas(area);
    let shown = || samples.iter().copied().take(right.width.into());
    let sparkline = Sparkline::default().data(shown()).max(shown().max().unwrap_or(0).max(least_top));
    frame.render_widget(label, left);
    frame.render_widget(sparkline.direction(RenderDirection::RightToLeft).fg(colour), right);
}

fn facts_of(task: &TaskView) -> String {
    let facts = [
        task.waiting_for.as_ref().map(|obstacle| format!("waits for {obstacle}")),
        task.detail.clone(),
        task.host.as_ref().map(|host| format!("on {host}")),
        (task.priority != 0 && !task.state.is_end()).then(|| format!("priority {}", task.priority)),
        (task.attempt > 1).then(|| format!("attempt {}", task.attempt)),
        task.ended_at.map(|at| format!("ended {}", clock(at))),
        task.cpu_seconds
            .map(|seconds| format!("CPU time {}", short_duration(Duration::from_secs_f64(seconds)))),
        task.memory_peak.map(|peak| format!("peak memory {}", short_size(peak))),
    ];
    facts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

fn draw_log(frame: &mut Frame, area: Rect, app: &mut App) {
    app.pane.height = area.height;
    let rows = match app.log().map(|log| app.pane.rows(&log)).transpose() {
        Ok(rows) => rows.unwrap_or_default(),
        Err(error) => return frame.render_widget(format!("cannot read the log: {error}").red(), area),
    };
    let line = |row: super::log_pane::Row| {
        let matches =
            app.pattern.as_ref().is_some_and(|pattern| pattern.lines(row.text.as_bytes()).next().is_some());
        match Line::from(row.text) {
            line if row.is_found => line.yellow().reversed(),
            line if matches => line.yellow().bold(),
            line => line,
        }
    };
    let lines: Vec<_> = rows.into_iter().map(line).collect();
    frame.render_widget(Paragraph::new(lines).scroll((0, app.pane.column)), area);
}

fn draw_footer(frame: &mut Frame, area: Rect, app: &App) {
    let line = match (&app.prompt, &app.said) {
        (Some(Prompt::Command { .. }), _) => "↑ ↓ scroll; any other key goes back".dim().into(),
        (Some(Prompt::Help), _) => "Any key goes back".dim().into(),
        (Some(Prompt::Confirm { question, .. }), _) => cell(format!("{question} y/n")).yellow().bold().into(),
        (Some(Prompt::Search(text)), _) => {
            let line = Line::from(cell(format!(
                "Search: {}",
                text::last_chars(text, area.width.saturating_sub(9).into())
            )));
            frame.set_cursor_position((line.width() as u16, area.y));
            line
        }
        (None, Some(Ok(news))) => cell(news).green().into(),
        (None, Some(Err(error))) => cell(error).red().into(),
        (None, None) => {
            let hints = keys::hints(app).split('|').filter_map(|hint| hint.split_once(' '));
            hints.flat_map(|(key, action)| [key.bold(), format!(" {action}  ").dim()]).collect()
        }
    };
    frame.render_widget(line, area);
}
