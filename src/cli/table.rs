//! Aligned columns that fit the terminal. Whatever goes into a cell stays text.

use std::fmt::{Display, Write};

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::output;
use crate::error::Result;
use crate::model::column::fit_apart;
use crate::model::text;

const GAP: usize = 2;
const NARROWEST: usize = 8;
/// In a table that is printed in parts, only a wider column is ever cut.
const READABLE: usize = 24;

#[derive(Default)]
pub struct Cell {
    text: String,
    style: Style,
}

impl Cell {
    pub fn styled(text: impl Display, style: Style) -> Self {
        Self { text: text::one_line(&text.to_string()).into_owned(), style }
    }

    pub fn new(text: impl Display) -> Self {
        Self::styled(text, Style::new())
    }

    pub fn optional(text: Option<impl Display>) -> Self {
        text.map(Self::new).unwrap_or_default()
    }
}

#[derive(Default)]
pub struct Table {
    headings: Vec<Cell>,
    rows: Vec<Vec<Cell>>,
}

impl Table {
    /// A column that is empty in every row is left out.
    pub fn new(headings: &[&str]) -> Self {
        Self {
            headings: headings.iter().map(|heading| Cell::styled(heading, output::BOLD)).collect(),
            rows: Vec::new(),
        }
    }

    pub fn add(&mut self, row: impl Into<Vec<Cell>>) {
        self.rows.push(row.into());
    }

    pub fn print(&self) -> Result<()> {
        output::print(&self.render(output::terminal_width(), output::has_colour()))
    }

    /// For a table whose last column must be read whole.
    pub fn print_uncut(&self) -> Result<()> {
        output::print(&self.render(None, output::has_colour()))
    }

    /// For a table that may have any number of columns. Those that do not fit follow below, again
    /// behind the first.
    pub fn print_in_parts(&self) -> Result<()> {
        let Some(available) = output::terminal_width() else { return self.print() };
        let natural = self.natural_widths();
        let first_alone = |column| if column == 0 { natural[0] } else { 0 };
        let (mut parts, mut used) = (Vec::<Vec<usize>>::new(), 0);
        for (column, &width) in natural.iter().enumerate().skip(1).filter(|(_, width)| **width > 0) {
            let needed = GAP + width.min(READABLE);
            if parts.is_empty() || used + needed > available {
                parts.push((0..natural.len()).map(first_alone).collect());
                used = natural[0];
            }
            let last = parts.len() - 1;
            (parts[last][column], used) = (width, used + needed);
        }
        let render = |widths| self.render_columns(&fit(widths, Some(available)), output::has_colour());
        output::print(&parts.into_iter().map(render).collect::<Vec<_>>().join("\n"))
    }

    pub fn render(&self, width: Option<usize>, has_colour: bool) -> String {
        self.render_columns(&fit(self.natural_widths(), width), has_colour)
    }

    /// Leaves out those of no width.
    fn render_columns(&self, widths: &[usize], has_colour: bool) -> String {
        let headings = [&self.headings].into_iter().filter(|headings| !headings.is_empty());
        let rows: Vec<_> = headings.chain(&self.rows).collect();
        let fitted = |(column, &width): (usize, &usize)| {
            let texts: Vec<_> = rows.iter().map(|row| &*row[column].text).collect();
            (column, width, fit_apart(&texts, width))
        };
        let columns: Vec<_> =
            widths.iter().enumerate().filter(|(_, width)| **width > 0).map(fitted).collect();
        let mut rendered = String::new();
        for (index, row) in rows.iter().enumerate() {
            let mut padding = 0;
            for (column, width, texts) in &columns {
                let (shown, style) =
                    (&texts[index], if has_colour { row[*column].style } else { Style::new() });
                if !shown.is_empty() {
                    let _ = write!(
                        rendered,
                        "{:padding$}{style}{shown}{style:#}",
                        "",
                        padding = std::mem::take(&mut padding).min(u16::MAX.into())
                    );
                }
                padding += width.saturating_sub(shown.width()) + GAP;
            }
            rendered.push('\n');
        }
        rendered
    }

    fn natural_widths(&self) -> Vec<usize> {
        let natural = |column: usize| match self.rows.iter().map(|row| row[column].text.width()).max() {
            Some(widest @ 1..) => {
                widest.max(self.headings.get(column).map_or(0, |heading| heading.text.width()))
            }
            _ => 0,
        };
        (0..self.rows.first().map_or(0, Vec::len)).map(natural).collect()
    }
}

/// The widest columns give way first.
fn fit(widths: Vec<usize>, available: Option<usize>) -> Vec<usize> {
    let Some(available) = available else { return widths };
    let mut widths: Vec<_> = widths.into_iter().map(|width| width.min(available)).collect();
    let total =
        |widths: &[usize]| widths.iter().filter(|&&width| width > 0).map(|width| width + GAP).sum::<usize>();
    while total(&widths) > available + GAP {
        match widths.iter_mut().max().filter(|widest| **widest > NARROWEST) {
            Some(widest) => *widest -= 1,
            None => break,
        }
    }
    widths
}
