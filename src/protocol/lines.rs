//! A log as lines and tails: what patterns, wakes and `--grep` read.

pub mod search;
pub mod shown;

use std::io;

use crate::model::terminal::rewind::Wanted;
use crate::model::text;
use crate::protocol::log::LogReader;

/// The most that is searched at once, and so the longest line that is matched as one.
const SLICE: usize = 1 << 20;
/// A match is often near the start, and reading a whole slice would double the time to find it.
const FIRST_SLICE: u64 = 64 << 10;
/// How much of a longer line is searched twice, so that a match may straddle the split.
const OVERLAP: usize = 4 << 10;

/// Walks a growing log in slices of whole lines.
pub struct Lines {
    /// The start of the first line not yet handed out.
    pub offset: u64,
    /// How far the log has been read.
    pub seen: u64,
    buffer: Vec<u8>,
}

impl Lines {
    pub fn from(offset: u64) -> Self {
        Self { offset, seen: offset, buffer: Vec::new() }
    }

    /// The next whole lines before `end`, or `None` if at most an unfinished one is left.
    pub fn next(&mut self, log: &LogReader, end: u64) -> io::Result<Option<&[u8]>> {
        let is_first = self.buffer.capacity() == 0 && end.saturating_sub(self.offset) > FIRST_SLICE;
        let has_lines = is_first && {
            self.fill(log, self.offset + FIRST_SLICE)?;
            self.buffer.contains(&b'\n')
        };
        let is_more = has_lines || self.fill(log, end)?;
        let (length, advance) = match memchr::memrchr(b'\n', &self.buffer) {
            Some(last) => (last + 1, last + 1),
            None if self.buffer.len() == SLICE => (SLICE, SLICE - OVERLAP),
            // The head of a cut log ends in the middle of a line.
            None if is_more => (self.buffer.len(), self.buffer.len()),
            None => return Ok(None),
        };
        self.offset += advance as u64;
        Ok(Some(&self.buffer[..length]))
    }

    /// The last line, after [`Self::next`] has returned `None`.
    pub fn unfinished(&self) -> &[u8] {
        &self.buffer
    }

    /// Returns whether the read stopped short of `end` for another reason than the end of the file.
    fn fill(&mut self, log: &LogReader, end: u64) -> io::Result<bool> {
        self.buffer.resize(end.saturating_sub(self.offset).min(SLICE as u64) as usize, 0);
        let piece = log.read(self.offset, &mut self.buffer)?;
        self.buffer.truncate(piece.length);
        (self.offset, self.seen) = (piece.start, piece.end());
        Ok(piece.length > 0 && piece.end() < end && log.read(piece.end(), &mut [0])?.start > piece.end())
    }
}

/// The last `chars` characters of `from..to`, as a terminal would show them.
pub fn tail(log: &LogReader, from: u64, to: u64, chars: usize) -> io::Result<String> {
    Ok(text::last_chars(last_lines(log, from, to, chars)?.trim_end(), chars).to_owned())
}

/// At least such a tail, from the start of a line unless that is longer.
pub fn last_lines(log: &LogReader, from: u64, to: u64, chars: usize) -> io::Result<String> {
    // With room for wide characters, and for escapes that will be removed.
    let wanted = Wanted { rows: chars + 1, bytes: chars * 8 };
    Ok(shown::transcript(log, from..to, wanted)?.text)
}
