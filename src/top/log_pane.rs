//! A window on one task's log. It reads only what it shows, so a log may be of any size.

use std::io;

use unicode_width::UnicodeWidthStr;

use crate::model::terminal::rewind::Wanted;
use crate::model::text;
use crate::protocol::lines::shown::{self, travel};
use crate::protocol::log::LogReader;

/// The most text that is read for one screen.
const REACH: u64 = 256 << 10;
const LONGEST_LINE: usize = 4 << 10;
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
    /// The last rows that were read, with their bottom and height. A long-lived bar takes time to read.
    pub read: Option<((u64, u16), Vec<String>)>,
}

pub struct Row {
    pub text: String,
    pub is_found: bool,
}

impl LogPane {
    pub fn rows(&mut self, log: &LogReader) -> io::Result<Vec<Row>> {
        let bottom = self.bottom.map_or_else(|| log.end(), Ok)?;
        let view = (bottom, self.height);
        let texts = match self.read.take().filter(|(read, _)| *read == view) {
            Some((_, texts)) => texts,
            None => last_rows(log, bottom, self.height.into())?,
        };
        let below_found =
            self.found.filter(|&found| found <= bottom).map(|found| rows_below(log, found, bottom));
        let found = below_found.transpose()?.map(|below| texts.len() as i64 - 1 - below);
        let row = |(index, text): (i64, &String)| Row { text: text.clone(), is_found: Some(index) == found };
        let rows = (0..).zip(&texts).map(row).collect();
        self.read = Some((view, texts));
        Ok(rows)
    }

    pub fn scroll(&mut self, log: &LogReader, lines: i64) -> io::Result<()> {
        let from = self.bottom.map_or_else(|| log.end(), Ok)?;
        let to = match lines {
            i64::MIN => 0,
            i64::MAX => u64::MAX,
            _ => travel(log, from, lines)?,
        };
        self.go_to(log, to)
    }

    /// Puts a line that was searched for in the middle.
    pub fn show_found(&mut self, log: &LogReader, line: u64) -> io::Result<()> {
        self.found = Some(line);
        self.go_to(log, travel(log, line, (self.height / 2).into())?)?;
        // New output is not to carry it off.
        self.bottom = Some(self.bottom.map_or_else(|| log.end(), Ok)?);
        Ok(())
    }

    fn go_to(&mut self, log: &LogReader, bottom: u64) -> io::Result<()> {
        let (first_screen, end) = (travel(log, 0, self.height.into())?, log.end()?);
        self.bottom = Some(bottom.max(first_screen)).filter(|&bottom| bottom < end);
        Ok(())
    }
}

fn last_rows(log: &LogReader, bottom: u64, height: usize) -> io::Result<Vec<String>> {
    let wanted = Wanted { rows: height + 1, bytes: REACH as usize };
    let text = shown::transcript(log, 0..bottom, wanted)?.text;
    let lines: Vec<_> = text.lines().collect();
    Ok(lines[lines.len().saturating_sub(height)..].iter().map(|line| without_tabs(line)).collect())
}

/// Between the lines that end at `line` and at `bottom`.
fn rows_below(log: &LogReader, line: u64, bottom: u64) -> io::Result<i64> {
    shown::rows_in(log, line.saturating_sub(1)..bottom.saturating_sub(1))
}

fn without_tabs(line: &str) -> String {
    let mut shown = String::new();
    for (index, part) in text::first_bytes(line, LONGEST_LINE).split('\t').enumerate() {
        if index > 0 {
            shown += &" ".repeat(TAB - shown.width() % TAB);
        }
        shown += part;
    }
    shown
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::model::pattern::Pattern;
    use crate::protocol::lines::search::search;
    use crate::protocol::log::tests::log_of;

    #[test]
    fn tabs_go_to_their_stops() {
        assert_eq!(without_tabs("ab\tc"), "ab      c");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn any_output_shows_as_plain_rows(output: Vec<u8>, steps in prop::collection::vec(-9..9i64, 0..5)) {
            let (log, mut pane) = (log_of(&output), LogPane { height: 3, ..LogPane::default() });
            steps.into_iter().for_each(|lines| pane.scroll(&log, lines).unwrap());
            let rows = pane.rows(&log).unwrap();
            prop_assert!(rows.len() <= 3);
            prop_assert!(rows.iter().all(|row| !row.text.contains(char::is_control)));
        }

        #[test]
        fn searches_visit_each_matching_line_once(output in "[ab\n]{0,40}", backwards: bool) {
            let (log, pattern) = (log_of(output.as_bytes()), Pattern::parse("a").unwrap());
            let next = |from| search(&log, &pattern, if backwards { 0..from } else { from..u64::MAX }, backwards, || true).unwrap();
            let mut visited: Vec<_> = std::iter::successors(next(if backwards { u64::MAX } else { 0 }), |&at| next(at)).collect();
            visited.sort();
            let marked = |found| {
                let rows = LogPane { height: 50, found: Some(found), ..LogPane::default() }.rows(&log).unwrap();
                rows.iter().position(|row| row.is_found).unwrap()
            };
            let matching = output.lines().enumerate().filter(|(_, line)| line.contains('a')).map(|(index, _)| index);
            prop_assert_eq!(visited.into_iter().map(marked).collect::<Vec<_>>(), matching.collect::<Vec<_>>());
        }
    }
}
