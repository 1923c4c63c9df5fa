//! Reading as little of a log as it takes to show its end as a terminal would.

use std::io;
use std::ops::{ControlFlow, Range};

use crate::model::terminal::controls::{self, Control};
use crate::model::terminal::rewind::{Rewind, Wanted};
use crate::model::terminal::{self, Size};
use crate::model::text::ESCAPE;
use crate::protocol::log::LogReader;

/// The most that is gone through, of frames that cover each other.
const REACH: u64 = 256 << 20;
const FIRST_BLOCK: u64 = 16 << 10;
const BLOCK: u64 = 128 << 10;
/// How much is replayed of a full-screen program, from where it began and up to where it is.
const REPLAYED_FOR_TAIL: u64 = 128 << 10;
const REPLAYED_FOR_SCREEN: u64 = 4 << 20;

pub struct Shown {
    /// Where the output starts that it shows.
    pub start: u64,
    pub text: String,
}

/// The end of `range`, from the start of a line unless that is very long.
pub fn transcript(log: &LogReader, range: Range<u64>, wanted: Wanted) -> io::Result<Shown> {
    let (start, output) = output_for(log, range, wanted, REPLAYED_FOR_TAIL)?;
    let size = if controls::needs_screen(&output) { log.terminal_size()? } else { Size::default() };
    Ok(Shown { start, text: terminal::transcript(&output, size) })
}

/// All of `range`, if it ends with the cursor going back up and is not too much to show.
pub fn with_tall_bar(log: &LogReader, range: Range<u64>) -> io::Result<Option<String>> {
    let last = read(log, range.end.saturating_sub(FIRST_BLOCK).max(range.start)..range.end)?;
    if controls::height_of_redraws(&last) == 0 {
        return Ok(None);
    }
    let shown = transcript(log, range.clone(), Wanted { rows: usize::MAX, bytes: usize::MAX })?;
    Ok((shown.start == range.start).then_some(shown.text))
}

/// What a terminal of this size shows after `range`.
pub fn screen(log: &LogReader, range: Range<u64>, size: Size) -> io::Result<String> {
    let wanted = Wanted { rows: usize::from(size.rows) + 1, bytes: usize::MAX };
    Ok(terminal::screen(&output_for(log, range, wanted, REPLAYED_FOR_SCREEN)?.1, size))
}

/// The start of the line so many rows down from `from`, or up. It does not stop among the frames of a bar.
pub fn travel(log: &LogReader, from: u64, rows: i64) -> io::Result<u64> {
    let end = log.end()?;
    let near =
        if rows < 0 { from.saturating_sub(FIRST_BLOCK)..from } else { from..end.min(from + FIRST_BLOCK) };
    let height = controls::height_of_redraws(&read(log, near)?);
    // Going up, the first line end that is met is that of the line before `from`.
    let mut left = rows.abs() + height + i64::from(rows < 0);
    let mut pass = |start: u64, block: &[u8], (place, control): (Range<usize>, Control)| {
        left -= control.rows_down();
        (left <= 0 && block[place.start] == b'\n').then_some(start + place.end as u64)
    };
    match rows {
        0 => Ok(from),
        // The last byte ends a line, whatever it is.
        ..0 => backwards(log, 0..from, |start, block| {
            let mut controls = controls::across_rows(block);
            let is_unended = start + block.len() as u64 == from && !block.ends_with(b"\n");
            let last = is_unended.then_some((block.len() - 1..block.len(), Control::Down(1)));
            let found =
                last.into_iter().chain(controls.by_ref().rev()).find_map(|found| pass(start, block, found));
            found.map_or(ControlFlow::Continue(()), ControlFlow::Break)
        }),
        1.. => forwards(log, from..end, |start, block| {
            let found = controls::across_rows(block).find_map(|found| pass(start, block, found));
            found.map_or(ControlFlow::Continue(()), ControlFlow::Break)
        }),
    }
}

/// How many rows the cursor goes down in `range`.
pub fn rows_in(log: &LogReader, range: Range<u64>) -> io::Result<i64> {
    let mut rows = 0;
    forwards(log, range, |_, block| {
        rows += controls::across_rows(block).map(|(_, control)| control.rows_down()).sum::<i64>();
        ControlFlow::Continue(())
    })?;
    Ok(rows)
}

pub fn read(log: &LogReader, range: Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    log.read_into(range, &mut bytes)?;
    Ok(bytes)
}

/// Output that has the same end on a terminal, and where it starts.
fn output_for(
    log: &LogReader,
    range: Range<u64>,
    wanted: Wanted,
    replayed: u64,
) -> io::Result<(u64, Vec<u8>)> {
    let near = range.end.saturating_sub(FIRST_BLOCK.min(wanted.bytes as u64)).max(range.start);
    let mut last = read(log, near..range.end)?;
    let is_enough = last.len() >= wanted.bytes || memchr::memchr_iter(b'\n', &last).count() > wanted.rows;
    if near == range.start {
        return Ok((near, last));
    } else if is_enough && !controls::redraws(&last) {
        let first_line = memchr::memchr(b'\n', &last[..last.len() / 2]).map_or(0, |end| end + 1);
        return Ok((near + first_line as u64, last.split_off(first_line)));
    }
    if !controls::needs_screen(&last) {
        let (start, output) = rewind(log, range.clone(), wanted)?;
        if !controls::needs_screen(&output) {
            return Ok((start, output));
        }
    }
    // Such a program may draw any part of its screen only once.
    let recent = range.end.saturating_sub(replayed).max(range.start);
    let mut recent_output = read(log, recent..range.end)?;
    let beginning = beginning(log, range.clone(), &recent_output)?;
    let (start, mut output) = rewind(log, range.start..beginning.min(recent), wanted)?;
    log.copy(beginning, recent.min(beginning + replayed), &mut output)?;
    if recent > beginning + replayed {
        let is_control = |byte: &u8| byte.is_ascii_control();
        recent_output.drain(..recent_output.iter().position(is_control).unwrap_or(0));
    }
    output.append(&mut recent_output);
    Ok((start, output))
}

/// Where the picture was begun that `recent` goes on with.
fn beginning(log: &LogReader, range: Range<u64>, recent: &[u8]) -> io::Result<u64> {
    let has_left = controls::escapes(recent).any(|(_, control)| control == Control::LeaveFullScreen);
    let begins = |control| control == Control::EnterFullScreen || (control == Control::Begin && !has_left);
    backwards(log, range, |start, block| {
        let found = controls::escapes(block).rfind(|(_, control)| begins(*control));
        found.map_or(ControlFlow::Continue(()), |(place, _)| ControlFlow::Break(start + place.start as u64))
    })
}

fn rewind(log: &LogReader, range: Range<u64>, wanted: Wanted) -> io::Result<(u64, Vec<u8>)> {
    let mut rewind = Rewind::new(wanted);
    let start = backwards(log, range.clone(), |start, block| {
        rewind.take(block, start == range.start).map_break(|stop| start + stop as u64)
    })?;
    Ok((start, rewind.into_output()))
}

/// Visits blocks that split no escape, each with its offset. Returns what `visit` broke with, or how far it got.
fn backwards(
    log: &LogReader,
    range: Range<u64>,
    mut visit: impl FnMut(u64, &[u8]) -> ControlFlow<u64>,
) -> io::Result<u64> {
    let (mut end, mut size, mut left, mut block) = (range.end, FIRST_BLOCK, REACH, Vec::new());
    while end > range.start && left > 0 {
        let start = log.start_before(end, size)?.max(range.start);
        log.read_into(start..end, &mut block)?;
        let has_more = start > range.start && block.len() as u64 == size;
        let may_be_split = if has_more { &block[..controls::LONGEST] } else { &[] };
        let skipped = may_be_split.iter().take_while(|byte| !b"\x1b\n".contains(byte)).count();
        end = start + skipped as u64;
        // Its log has been emptied.
        if block.is_empty() {
            break;
        } else if let ControlFlow::Break(found) = visit(end, &block[skipped..]) {
            return Ok(found);
        }
        (left, size) = (left.saturating_sub(size), BLOCK);
    }
    Ok(end)
}

fn forwards(
    log: &LogReader,
    range: Range<u64>,
    mut visit: impl FnMut(u64, &[u8]) -> ControlFlow<u64>,
) -> io::Result<u64> {
    let (mut start, mut buffer) = (range.start, vec![0; BLOCK as usize]);
    while start < range.end.min(range.start + REACH) {
        let piece = log.read(start, &mut buffer)?;
        let mut block = &buffer[..piece.length.min(range.end.saturating_sub(piece.start) as usize)];
        if block.len() == buffer.len() {
            let last_escape = block.iter().rev().take(controls::LONGEST).position(|&byte| byte == ESCAPE);
            block = &block[..block.len() - last_escape.map_or(0, |after| after + 1)];
        }
        if block.is_empty() {
            break;
        } else if let ControlFlow::Break(found) = visit(piece.start, block) {
            return Ok(found);
        }
        start = piece.start + block.len() as u64;
    }
    Ok(start)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::protocol::log::tests::log_of;

    fn end_of(output: &str, rows: usize) -> String {
        let wanted = Wanted { rows, bytes: usize::MAX };
        transcript(&log_of(output.as_bytes()), 0..output.len() as u64, wanted).unwrap().text
    }

    /// One frame of a bar of three lines, in the ways that well-known programs draw theirs.
    fn frame(style: usize, count: usize) -> String {
        let row = count % 3;
        match style {
            0 => format!("\r\x1b[Kat {count}"),
            1 => format!("\x1b[3Aa {count:6}\nb {count:6}\nc {count:6}\n"),
            2 => format!("\x1b[{0}A\x1b[2K\rlayer {count}\r\x1b[{0}B", row + 1),
            3 => format!("{}\rbar {count:6}{}", "\n".repeat(row), "\x1b[A".repeat(row)),
            4 => format!("\r\x1b[2K\x1b[1A\x1b[2K\x1b[1A\x1b[2Ka {count}\r\nb {count}\r\nc {count}"),
            5 => format!("\x1b[3F\x1b[Ja {count}\nb\nc {count}\n"),
            _ => format!("\x08\x08\x08\x08\x08\x08{count:6}"),
        }
    }

    #[test]
    fn a_row_that_was_finished_long_ago_stays() {
        let frames: String = (0..9000).map(|count| format!("\x1b[1A\x1b[2K\rb {count}\r\x1b[1B")).collect();
        assert_eq!(
            end_of(&format!("warning\n\n\n\x1b[2Aa done\r\x1b[2B{frames}"), 9),
            "warning\na done\nb 8999\n"
        );
    }

    #[test]
    fn a_spinner_of_one_character_is_passed_over() {
        assert_eq!(end_of(&format!("warning\n\n{}", "\x1b[A|\n".repeat(99_000)), 9), "warning\n|\n");
    }

    #[test]
    fn a_full_screen_program_keeps_what_it_drew_only_at_first() {
        let frames: String = (0..50_000).map(|count| format!("\x1b[2;1H{count}")).collect();
        let running = format!("warning\r\n\x1b[?1049h\x1b[H\x1b[2Jtitle{frames}");
        assert_eq!(end_of(&running, 9).trim_start_matches("warning\n"), "title\n49999");
        assert_eq!(end_of(&format!("{running}\x1b[?1049lend"), 9), "warning\nend");
    }

    #[test]
    fn travel_leaps_over_a_bar() {
        let output = format!("1\n2\n3\n4\n5\n\n\n\n{}6\n7\n8\n9\n10\n", frame(1, 0).repeat(20_000));
        let (log, end) = (log_of(output.as_bytes()), output.len() as u64);
        assert_eq!(travel(&log, end - 11, -1).unwrap(), 8);
        assert_eq!(travel(&log, 13, 1).unwrap(), end - 3);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 48, ..ProptestConfig::default() })]

        #[test]
        fn leaving_frames_out_changes_nothing(bars in prop::collection::vec((0..7usize, 0..2500usize), 1..4)) {
            let mut output = String::new();
            for (style, frames) in bars {
                output += &format!("warning {style}\n\n\n\nlabel:       ");
                output += if style == 6 { "" } else { "\r\x1b[K" };
                output.extend((0..frames).map(|count| frame(style, count)));
                output += "\n\n\n";
            }
            prop_assert_eq!(end_of(&output, 99), terminal::transcript(output.as_bytes(), Size::default()));
        }
    }
}
