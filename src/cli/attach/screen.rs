//! The user's screen while attached: put into the modes that the task has asked for, and taken out
//! of them again.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::protocol::lines::shown::read;
use crate::protocol::log::LogReader;

/// DEC private modes that change what keys and the mouse send, or which screen shows.
const SWITCHES: [u16; 11] = [1, 47, 1000, 1002, 1003, 1004, 1005, 1006, 1047, 1049, 2004];
const APPLICATION_KEYS: u16 = 1;
const ALTERNATE_SCREENS: [u16; 3] = [47, 1047, 1049];
/// Cancels a half-written escape. Then: plain text, the whole screen, a cursor, wrapping, plain keys.
const RESET: &str = "\x18\x1b[0m\x1b(B\x1b7\x1b[r\x1b8\x1b[?25h\x1b[?7h\x1b>\x1b[>4m\x1b[<99u";
/// How much of each end of a log is searched for modes.
const SEARCHED: u64 = 1 << 20;
const LONGEST_REPLAY: u64 = 64 << 10;
const LONGEST_SWITCH: usize = 64;

static SWITCH: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\x1b\[\?([0-9;]{1,60})([hl])").expect("a valid regex"));
/// What a terminal would answer, as if typed, or act on once more: queries, strings and the bell.
static NOT_FOR_REPLAY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)\x1b\[[0-?]*[ -/]*[cnpqt]|\x1b\[\?u|\x1b[\]P_][^\x07\x1b]*(\x07|\x1b\\)|\x07")
        .expect("a valid regex")
});

/// Rows and columns.
pub fn size() -> Option<(u16, u16)> {
    let size = rustix::termios::tcgetwinsize(io::stdout()).ok()?;
    Some((size.ws_row, size.ws_col)).filter(|&(rows, columns)| rows > 0 && columns > 0)
}

/// Whether the task has asked for the other codes of the cursor keys.
pub fn has_application_keys(log: &LogReader) -> io::Result<bool> {
    Ok(Modes::of(log, log.end()?)?.on.contains(&APPLICATION_KEYS))
}

/// Which switches a stream of output has left on.
#[derive(Default)]
struct Modes {
    on: BTreeSet<u16>,
    /// The end of the output so far, where a switch may have begun.
    recent: Vec<u8>,
}

impl Modes {
    fn of(log: &LogReader, end: u64) -> io::Result<Self> {
        let (mut modes, head) = (Self::default(), end.min(SEARCHED));
        modes.feed(&read(log, 0..head)?);
        modes.feed(&read(log, end.saturating_sub(SEARCHED).max(head)..end)?);
        Ok(modes)
    }

    fn feed(&mut self, output: &[u8]) {
        self.recent.extend(output);
        let mut read = self.recent.len().saturating_sub(LONGEST_SWITCH);
        for found in SWITCH.captures_iter(&self.recent) {
            read = read.max(found.get_match().end());
            let numbers = String::from_utf8_lossy(&found[1]);
            for mode in numbers.split(';').flat_map(str::parse).filter(|mode| SWITCHES.contains(mode)) {
                _ = if &found[2] == b"h" { self.on.insert(mode) } else { self.on.remove(&mode) };
            }
        }
        self.recent.drain(..read);
    }

    fn is_full_screen(&self) -> bool {
        ALTERNATE_SCREENS.iter().any(|mode| self.on.contains(mode))
    }

    fn escapes(&self, letter: char) -> String {
        self.on.iter().map(|mode| format!("\x1b[?{mode}{letter}")).collect()
    }
}

/// Leaves the terminal fit for a shell when dropped.
#[derive(Default)]
pub struct Screen {
    modes: Modes,
    is_mid_line: bool,
}

impl Screen {
    /// Shows where the task has got to, and returns how much of the log that covers.
    pub fn resume(log: Option<&LogReader>) -> io::Result<(Self, u64)> {
        let mut screen = Self::default();
        let Some(log) = log else { return Ok((screen, 0)) };
        let end = log.end()?;
        let modes = Modes::of(log, end)?;
        if !modes.is_full_screen() {
            let lines = size().map_or(24, |(rows, _)| rows).saturating_sub(2).max(1);
            let start = log.start_of_last_lines(lines.into(), end.saturating_sub(LONGEST_REPLAY), end)?;
            screen.show(&NOT_FOR_REPLAY.replace_all(&read(log, start..end)?, b""))?;
        }
        screen.show(modes.escapes('h').as_bytes())?;
        Ok((screen, end))
    }

    /// A full-screen program's picture cannot be replayed; it has to draw it again.
    pub fn needs_redraw(&self) -> bool {
        self.modes.is_full_screen()
    }

    pub fn show(&mut self, output: &[u8]) -> io::Result<()> {
        self.modes.feed(output);
        self.is_mid_line = output.last().map_or(self.is_mid_line, |&last| last != b'\n');
        let mut out = io::stdout().lock();
        out.write_all(output)?;
        out.flush()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let line_end = if self.is_mid_line && !self.modes.is_full_screen() { "\r\n" } else { "\r" };
        let _ = self.show(format!("{RESET}{}{line_end}", self.modes.escapes('l')).as_bytes());
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_replay_keeps_colour_and_asks_nothing() {
        let past = b"\x1b[6n\x1b[>c\x1b]11;?\x1b\\\x1b]52;c;?\x07\x1b[?2026$p\x1b[31mred\x07";
        assert_eq!(&*NOT_FOR_REPLAY.replace_all(past, b""), b"\x1b[31mred");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_last_switch_counts_wherever_the_output_is_split(
            steps in prop::collection::vec(("[^\x1b]{0,40}", prop::sample::select(&SWITCHES[..]), any::<bool>()), 0..12),
            piece in 1..90usize,
        ) {
            let (mut output, mut expected, mut modes) = (String::new(), BTreeSet::new(), Modes::default());
            for (text, mode, on) in steps {
                output += &format!("{text}\x1b[?25;{mode}{}", if on { 'h' } else { 'l' });
                _ = if on { expected.insert(mode) } else { expected.remove(&mode) };
            }
            output.as_bytes().chunks(piece).for_each(|piece| modes.feed(piece));
            prop_assert_eq!(modes.on, expected);
        }
    }
}
