//! The values in a member's log. Only as much of its end is read as it takes to find them.

use std::io;
use std::ops::Range;

use crate::client::Client;
use crate::model::pattern::Pattern;
use crate::model::sweep::results::{self, Value};
use crate::model::sweep::view::MemberView;
use crate::model::text;
use crate::protocol::lines::search::search;
use crate::protocol::lines::shown::read;
use crate::protocol::log::LogReader;

const USUAL_LINE: u64 = 4 << 10;
const LONGEST_LINE: u64 = 1 << 20;

/// A pattern's groups come even where it has no match, so that they have their columns.
pub fn values(
    client: &Client,
    member: &MemberView,
    patterns: &[Pattern],
) -> io::Result<Vec<(String, Value)>> {
    let attempt = match member.attempt_offsets.last() {
        Some(&start) => client.open_log_of(member.id, member.log_max)?.map(|log| (log, start)),
        None => None,
    };
    if patterns.is_empty() {
        let Some((log, start)) = attempt else { return Ok(Vec::new()) };
        let line = last_line(&log, start..log.end()?)?;
        // A progress bar may have had the line before.
        return Ok(results::fields(text::plain(&line).lines().next_back().unwrap_or_default()));
    }
    let mut values = Vec::new();
    for pattern in patterns {
        let mut line = None;
        if let Some((log, start)) = &attempt
            && let Some(end) = search(log, pattern, *start..u64::MAX, true, || true)?
        {
            line = Some(last_line(log, *start..end)?);
        }
        let groups = pattern.groups(line.as_deref()).into_iter();
        values.extend(
            groups.map(|(name, text)| (name, text.map_or(Value::Missing, |text| Value::Text(text.into())))),
        );
    }
    Ok(values)
}

/// The last that is not blank, without its escapes.
fn last_line(log: &LogReader, range: Range<u64>) -> io::Result<Vec<u8>> {
    let mut reach = USUAL_LINE;
    loop {
        let start = range.end.saturating_sub(reach).max(range.start);
        let bytes = read(log, start..range.end)?;
        let bytes = text::strip_escapes(&bytes);
        let before = memchr::memrchr(b'\n', bytes.trim_ascii_end());
        if before.is_some() || start == range.start || reach == LONGEST_LINE {
            let mut lines = bytes[before.map_or(0, |end| end + 1)..].split(|&byte| byte == b'\n');
            return Ok(lines.next().unwrap_or_default().to_vec());
        }
        reach = LONGEST_LINE;
    }
}
