//! A window on one task's log. It reads only what it shows, so a log may be of any size.

use std::io;

use crate::model::pattern::Pattern;
use crate::model::text;
use crate::protocol::lines::Lines;
use crate::protocol::log::LogReader;

/// The most that is read for one screen, or for one step of scrolling.
const REACH: u64 = 256 << 10;
const LONGEST_LINE: usize = 4 << 10;
/// A search backwards reads this much at a time.
const SEARCH_STEP: u64 = 4 << 20;
const TAB: usize = 8;

/// Places are the offsets at which lines end.
#[derive(Default)]
pub struct LogPane {
    /// The last line shown; `None` follows the log.
    pub bottom: Option<u64>,
    pub found: Option<u64>,
    /// How far it is scrolled to the right.
    pub column: u16,
    /// As last drawn.
    pub height: u16,
}

pub struct Row {
    pub text: String,
    pub end: u64,
}

impl LogPane {
    pub fn rows(&self, log: &LogReader) -> io::Result<Vec<Row>> {
        let bottom = self.bottom.map_or_else(|| log.end(), Ok)?;
        let mut bytes = Vec::new();
        let mut end = log.copy(back(log, bottom, self.height.into())?, bottom, &mut bytes)?;
        let lines: Vec<_> = bytes.split_inclusive(|&byte| byte == b'\n').collect();
        let row = |line: &&[u8]| {
            let row = Row { text: as_shown(line), end };
            end = end.saturating_sub(line.len() as u64);
            row
        };
        let mut rows: Vec<_> = lines.iter().rev().take(self.height.into()).map(row).collect();
        rows.reverse();
        Ok(rows)
    }

    pub fn scroll(&mut self, log: &LogReader, lines: i64) -> io::Result<()> {
        let from = self.bottom.map_or_else(|| log.end(), Ok)?;
        let to = match lines {
            i64::MIN => 0,
            i64::MAX => u64::MAX,
            _ if lines < 0 => back(log, from, lines.unsigned_abs())?,
            _ => forward(log, from, lines.unsigned_abs())?,
        };
        self.go_to(log, to)
    }

    /// Puts a line that was searched for in the middle.
    pub fn show_found(&mut self, log: &LogReader, line: u64) -> io::Result<()> {
        self.found = Some(line);
        self.go_to(log, forward(log, line, (self.height / 2).into())?)?;
        // New output is not to carry it off.
        self.bottom = Some(self.bottom.map_or_else(|| log.end(), Ok)?);
        Ok(())
    }

    fn go_to(&mut self, log: &LogReader, bottom: u64) -> io::Result<()> {
        let (first_screen, end) = (forward(log, 0, self.height.into())?, log.end()?);
        self.bottom = Some(bottom.max(first_screen)).filter(|&bottom| bottom < end);
        Ok(())
    }
}

fn back(log: &LogReader, from: u64, lines: u64) -> io::Result<u64> {
    log.start_of_last_lines(lines, from.saturating_sub(REACH), from)
}

fn forward(log: &LogReader, from: u64, lines: u64) -> io::Result<u64> {
    let Some(skipped) = lines.checked_sub(1) else { return Ok(from) };
    let mut buffer = vec![0; REACH as usize];
    let piece = log.read(from, &mut buffer)?;
    let line_end = memchr::memchr_iter(b'\n', &buffer[..piece.length]).nth(skipped as usize);
    Ok(line_end.map_or(piece.end(), |index| piece.start + index as u64 + 1))
}

/// Of a line that redraws itself, as a progress bar does, the last drawing.
fn as_shown(line: &[u8]) -> String {
    let plain = |drawing: &[u8]| text::plain(&drawing[..drawing.len().min(LONGEST_LINE)]).replace('\n', "");
    let drawing = line.rsplit(|&byte| byte == b'\r').map(plain).find(|drawing| !drawing.is_empty());
    let mut shown = String::new();
    for (index, part) in drawing.unwrap_or_default().split('\t').enumerate() {
        if index > 0 {
            shown += &" ".repeat(TAB - unicode_width::UnicodeWidthStr::width(&*shown) % TAB);
        }
        shown += part;
    }
    shown
}

/// The nearest line that matches and ends before `from`, or after it. It gives up when `is_wanted` is false.
pub fn search(
    log: &LogReader,
    pattern: &Pattern,
    from: u64,
    backwards: bool,
    is_wanted: impl Fn() -> bool,
) -> io::Result<Option<u64>> {
    let end = log.end()?;
    let scan = |start: u64, stop: u64| {
        let (mut lines, mut last) = (Lines::from(start), None);
        loop {
            let whole = lines.next(log, stop)?.map(Vec::from);
            let (text, text_end) =
                whole.as_deref().map_or((lines.unfinished(), lines.seen), |text| (text, lines.offset));
            let after =
                |line: &[u8]| (text.as_ptr_range().end.addr() - line.as_ptr_range().end.addr()) as u64;
            let mut ends = pattern.lines(text).map(|line| text_end.saturating_sub(after(line)));
            last = if backwards { ends.filter(|&end| end < from).last().or(last) } else { ends.next() };
            if whole.is_none() || (last.is_some() && !backwards) || !is_wanted() {
                return io::Result::Ok(last);
            }
        }
    };
    if !backwards {
        return scan(from.min(end), end);
    }
    let mut stop = from.min(end);
    while stop > 0 && is_wanted() {
        let start = back(log, stop.saturating_sub(SEARCH_STEP), 1)?;
        if let Some(found) = scan(start, stop)? {
            return Ok(Some(found));
        }
        stop = start;
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::protocol::log::Layout;

    fn log_of(output: &[u8]) -> LogReader {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(output).unwrap();
        LogReader::open(file.path(), Layout::new(1, None)).unwrap().unwrap()
    }

    #[test]
    fn a_line_shows_as_a_terminal_would_leave_it() {
        assert_eq!(as_shown(b"10%\r\x1b[1m99%\x1b[0m\r\x1b[K\r\n"), "99%");
        assert_eq!(as_shown(b"ab\tc\n"), "ab      c");
    }

    #[test]
    fn a_search_backwards_crosses_its_steps() {
        let log = log_of(format!("needle\n{}", format!("{:999}\n", "hay").repeat(9000)).as_bytes());
        assert_eq!(
            search(&log, &Pattern::parse("/needle/").unwrap(), u64::MAX, true, || true).unwrap(),
            Some(7)
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn any_output_shows_as_plain_rows(output: Vec<u8>, steps in prop::collection::vec(-9..9i64, 0..5)) {
            let (log, mut pane) = (log_of(&output), LogPane { height: 3, ..LogPane::default() });
            steps.into_iter().for_each(|lines| pane.scroll(&log, lines).unwrap());
            let rows = pane.rows(&log).unwrap();
            prop_assert_eq!(rows.len(), output.split_inclusive(|&byte| byte == b'\n').count().min(3));
            prop_assert!(rows.iter().all(|row| !row.text.contains(char::is_control)));
        }

        #[test]
        fn searches_visit_each_matching_line_once(output in "[ab\n]{0,40}", backwards: bool) {
            let (log, pattern) = (log_of(output.as_bytes()), Pattern::parse("a").unwrap());
            let next = |from| search(&log, &pattern, from, backwards, || true).unwrap();
            let mut visited: Vec<_> = std::iter::successors(next(if backwards { u64::MAX } else { 0 }), |&at| next(at)).collect();
            visited.sort();
            let rows = LogPane { height: 50, ..LogPane::default() }.rows(&log).unwrap();
            let matching: Vec<_> = rows.iter().filter(|row| row.text.contains('a')).map(|row| row.end).collect();
            prop_assert_eq!(visited, matching);
        }
    }
}
