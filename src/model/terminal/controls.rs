//! Finding the controls that move the cursor, at the speed of `memchr`. That tells which output needs
//! a terminal, and which of it; only the terminal says what it looks like.

use std::ops::Range;

use memchr::{memchr2_iter, memchr3_iter};

use crate::model::text::{ESCAPE, after_escape};

pub const BACKSPACE: u8 = 8;
/// The height of the tallest bar that is followed.
pub const TALLEST: i64 = 200;
/// No control that matters here is longer.
pub const LONGEST: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Control {
    /// A line feed, or a move by so many rows: up if negative.
    Down(i64),
    /// What follows may overwrite what the row has.
    Back,
    EraseBelow,
    /// It counts on a screen of a certain size.
    Address,
    /// The same, and what follows builds on it: the screen is cleared, or the cursor's place is saved.
    Begin,
    EnterFullScreen,
    LeaveFullScreen,
}

impl Control {
    pub fn needs_screen(self) -> bool {
        !matches!(self, Self::Down(_) | Self::Back | Self::EraseBelow)
    }

    pub fn rows_down(self) -> i64 {
        if let Self::Down(rows) = self { rows } else { 0 }
    }
}

/// Line feeds and escapes, with their places. It leaps over carriage returns and backspaces.
pub fn across_rows(output: &[u8]) -> impl DoubleEndedIterator<Item = (Range<usize>, Control)> {
    memchr2_iter(b'\n', ESCAPE, output).filter_map(|at| control_at(output, at))
}

/// Where a drawing may start over an earlier one, within a row.
pub fn drawings(row: &[u8]) -> impl DoubleEndedIterator<Item = usize> {
    let starts = |&at: &usize| match row[at] {
        b'\r' => !matches!(row.get(at + 1), None | Some(b'\r' | b'\n')),
        BACKSPACE => !row[..at].ends_with(&[BACKSPACE]),
        _ => matches!(control_at(row, at), Some((_, Control::Back))),
    };
    memchr3_iter(b'\r', BACKSPACE, ESCAPE, row).filter(starts)
}

/// False of output that only has colours and line ends.
pub fn redraws(output: &[u8]) -> bool {
    drawings(output).next().is_some() || escapes(output).next().is_some()
}

pub fn needs_screen(output: &[u8]) -> bool {
    escapes(output).any(|(_, control)| control.needs_screen())
}

pub fn escapes(output: &[u8]) -> impl DoubleEndedIterator<Item = (Range<usize>, Control)> {
    memchr::memchr_iter(ESCAPE, output).filter_map(|at| control_at(output, at))
}

/// The most rows by which the cursor goes back up.
pub fn height_of_redraws(output: &[u8]) -> i64 {
    let (mut above_lowest, mut height) = (0, 0);
    for (_, control) in across_rows(output) {
        above_lowest = (above_lowest - control.rows_down()).max(0);
        height = height.max(above_lowest);
    }
    height.min(TALLEST)
}

fn control_at(output: &[u8], at: usize) -> Option<(Range<usize>, Control)> {
    if output[at] == b'\n' {
        return Some((at..at + 1, Control::Down(1)));
    }
    let rest = &output[at + 1..output.len().min(at + LONGEST)];
    let sequence = &rest[..rest.len() - after_escape(rest).len()];
    let control = match sequence {
        [b'[', .., b'm'] => return None,
        b"[?1049h" | b"[?1047h" | b"[?47h" => Control::EnterFullScreen,
        b"[?1049l" | b"[?1047l" | b"[?47l" => Control::LeaveFullScreen,
        [b'[', b'<'..=b'?', ..] => return None,
        b"[2J" | b"c" | b"7" | b"[s" => Control::Begin,
        b"[J" | b"[0J" => Control::EraseBelow,
        b"[2K" | b"[1K" | [b'[', .., b'D' | b'G' | b'`'] => Control::Back,
        b"M" => Control::Down(-1),
        [b'[', count @ .., b'A' | b'F'] => Control::Down(-rows(count)),
        [b'[', count @ .., b'B' | b'E'] => Control::Down(rows(count)),
        b"8" | [b'[', .., b'H' | b'f' | b'd' | b'r' | b'u' | b'L' | b'M' | b'S' | b'T'] => Control::Address,
        _ => return None,
    };
    Some((at..at + 1 + sequence.len(), control))
}

fn rows(digits: &[u8]) -> i64 {
    let digits = digits.iter().take_while(|digit| digit.is_ascii_digit());
    digits.fold(0, |count, digit| (count * 10 + i64::from(digit - b'0')).min(TALLEST)).max(1)
}
