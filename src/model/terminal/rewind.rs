//! Going through output from its end, and leaving out the frames that later ones cover. What remains
//! is little enough for a terminal, however often a bar was drawn.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use super::controls::{self, Control, TALLEST};

/// So much of what was last drawn on a row is taken to cover all before it.
const COVER: usize = 1 << 10;
const MOST_KEPT: usize = 256 << 10;

/// It has enough once it has either.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub rows: usize,
    /// Of the last drawing of each row.
    pub bytes: usize,
}

/// Rows are counted from the one on which the output ends, and those above it are negative.
pub struct Rewind {
    wanted: Wanted,
    /// Last first.
    kept: Vec<Vec<u8>>,
    kept_bytes: usize,
    shown_bytes: usize,
    rows: BTreeMap<i64, Drawn>,
    /// Where the cursor is, before the output that has been gone through.
    row: i64,
    highest: i64,
    /// Of the tallest bar. Any row of it may have been drawn last long ago.
    height: i64,
    /// Where the cursor was when enough had been found.
    enough_at: Option<i64>,
    erased_below: i64,
    gap: Gap,
}

#[derive(Default)]
struct Drawn {
    bytes: usize,
    has_last_drawing: bool,
    is_covered: bool,
}

/// What has been left out since something was last kept.
#[derive(Clone, Copy)]
enum Gap {
    None,
    /// Drawings on this row.
    InRow,
    /// Moves too. What was kept starts on the row given.
    Before(i64),
}

impl Rewind {
    pub fn new(wanted: Wanted) -> Self {
        let (kept, rows) = Default::default();
        Self {
            wanted,
            kept,
            kept_bytes: 0,
            shown_bytes: 0,
            rows,
            row: 0,
            highest: 0,
            height: 0,
            enough_at: None,
            erased_below: i64::MAX,
            gap: Gap::None,
        }
    }

    /// Takes the output before that which it has had. Once that is enough, it says where in `block` it stopped.
    pub fn take(&mut self, block: &[u8], is_first: bool) -> ControlFlow<usize> {
        let mut end = block.len();
        for (place, control) in controls::across_rows(block).rev() {
            match control {
                // An escape that was broken off by the next.
                _ if place.end > end => {}
                Control::Down(rows) => {
                    self.draw(&block[place.end..end], true);
                    if self.has_enough() && block[place.start] == b'\n' {
                        return ControlFlow::Break(place.end);
                    }
                    self.go_back_over(&block[place.clone()], rows);
                    end = place.start;
                }
                Control::EraseBelow => self.erased_below = self.erased_below.min(self.row),
                _ => {}
            }
            if self.kept_bytes >= MOST_KEPT {
                return ControlFlow::Break(end);
            }
        }
        self.draw(&block[..end], is_first);
        let is_in_long_line = self.rows.get(&self.row).is_some_and(|row| !row.has_last_drawing);
        if self.kept_bytes >= MOST_KEPT || (is_in_long_line && self.has_enough()) {
            return ControlFlow::Break(0);
        }
        ControlFlow::Continue(())
    }

    /// Output that leaves a terminal as all that it took would.
    pub fn into_output(mut self) -> Vec<u8> {
        self.bridge();
        self.kept.reverse();
        self.kept.concat()
    }

    fn has_enough(&mut self) -> bool {
        if self.shown_bytes >= self.wanted.bytes
            || usize::try_from(1 - self.row).is_ok_and(|rows| rows >= self.wanted.rows.min(self.wanted.bytes))
        {
            self.enough_at.get_or_insert(self.row);
        }
        self.enough_at.is_some_and(|row| self.row <= row - self.height)
    }

    /// `text` was written with the cursor on one row: from when it got there, if `is_start`.
    fn draw(&mut self, text: &[u8], is_start: bool) {
        // The cursor has only passed through.
        let is_blank = matches!(text, b"" | b"\r");
        if (is_blank && !matches!(self.gap, Gap::None)) || self.row > self.erased_below {
            return self.leave_out();
        }
        let row = self.rows.entry(self.row).or_default();
        if row.is_covered {
            // A label before a counter is written only once.
            match self.gap {
                Gap::InRow if is_start => self.keep(&text[..controls::drawings(text).next().unwrap_or(0)]),
                Gap::InRow => {}
                Gap::None | Gap::Before(_) => self.leave_out(),
            }
            return;
        }
        let mut drawings = controls::drawings(text).rev().peekable();
        if !row.has_last_drawing {
            self.shown_bytes += text.len() - drawings.peek().unwrap_or(&0);
            row.has_last_drawing = drawings.peek().is_some() || (is_start && !is_blank);
        }
        let cut = drawings.find(|start| row.bytes + text.len() - start >= COVER);
        row.bytes += if is_blank { 0 } else { text.len() };
        row.is_covered = cut.is_some() || (is_start && row.bytes >= COVER);
        self.keep(&text[cut.unwrap_or(0)..]);
        if let Some(cut) = cut {
            self.gap = Gap::InRow;
            self.draw(&text[..text.len().min(cut + controls::LONGEST)], is_start);
        }
    }

    fn go_back_over(&mut self, control: &[u8], rows_down: i64) {
        if !matches!(self.gap, Gap::Before(_)) {
            self.keep(control);
        }
        self.row -= rows_down;
        self.highest = self.highest.min(self.row);
        self.height = self.height.max(self.row - self.highest).min(TALLEST);
    }

    fn leave_out(&mut self) {
        if !matches!(self.gap, Gap::Before(_)) {
            self.gap = Gap::Before(self.row);
        }
    }

    fn keep(&mut self, output: &[u8]) {
        self.bridge();
        self.kept_bytes += output.len() + 1;
        self.kept.push(output.to_vec());
    }

    /// Moves the cursor as what was left out did.
    fn bridge(&mut self) {
        let Gap::Before(next) = std::mem::replace(&mut self.gap, Gap::None) else { return };
        let moves = match next - self.row {
            down @ 0.. => format!("\r{}", "\n".repeat((down as usize).min(MOST_KEPT))),
            up => format!("\x1b[{}F", -up),
        };
        self.kept_bytes += moves.len();
        self.kept.push(moves.into());
    }
}
