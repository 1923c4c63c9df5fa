//! Finding the first or the last line of a log that matches, without reading the rest.

use std::io;
use std::ops::Range;

use super::Lines;
use crate::model::pattern::Pattern;
use crate::protocol::log::LogReader;

/// A search backwards reads this much at first, and then twice as much each time.
const FIRST_STEP: u64 = 16 << 10;
const LONGEST_STEP: u64 = 4 << 20;
/// How much further back it looks for the start of a line.
const REACH: u64 = 256 << 10;

/// The end of the first line that matches and ends within `range`, or of the last. It gives up when
/// `is_wanted` is false.
pub fn search(
    log: &LogReader,
    pattern: &Pattern,
    range: Range<u64>,
    backwards: bool,
    is_wanted: impl Fn() -> bool,
) -> io::Result<Option<u64>> {
    let scan = |start: u64, stop: u64| {
        let (mut lines, mut last) = (Lines::from(start), None);
        loop {
            let whole = lines.next(log, stop)?.map(Vec::from);
            let (text, text_end) =
                whole.as_deref().map_or((lines.unfinished(), lines.seen), |text| (text, lines.offset));
            let after =
                |line: &[u8]| (text.as_ptr_range().end.addr() - line.as_ptr_range().end.addr()) as u64;
            let mut ends = pattern.lines(text).map(|line| text_end.saturating_sub(after(line)));
            last = if backwards { ends.filter(|&end| end < range.end).last().or(last) } else { ends.next() };
            if whole.is_none() || (last.is_some() && !backwards) || !is_wanted() {
                return io::Result::Ok(last);
            }
        }
    };
    let (mut stop, mut step) = (range.end.min(log.end()?), FIRST_STEP);
    if !backwards {
        return scan(range.start.min(stop), stop);
    }
    while stop > range.start && is_wanted() {
        let start = match stop.saturating_sub(step) {
            near if near <= range.start => range.start,
            near => log.start_of_last_lines(1, near.saturating_sub(REACH).max(range.start), near)?,
        };
        if let Some(found) = scan(start, stop)? {
            return Ok(Some(found));
        }
        (stop, step) = (start, LONGEST_STEP.min(step * 2));
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::log::tests::log_of;

    #[test]
    fn a_search_backwards_crosses_its_steps_and_keeps_to_its_range() {
        let log = log_of(format!("needle\n{}", format!("{:999}\n", "hay").repeat(9000)).as_bytes());
        let last = |range| search(&log, &Pattern::parse("/needle/").unwrap(), range, true, || true).unwrap();
        assert_eq!((last(0..u64::MAX), last(7..u64::MAX)), (Some(7), None));
    }
}
