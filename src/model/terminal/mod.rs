//! Output as a terminal would show it, as plain text: a line that is redrawn appears once. The
//! terminal is avt, asciinema's.

pub mod controls;
pub mod rewind;

use avt::ansi::{DecMode, EdScope, Function};
use avt::{Observation, Observer, Parser, Row, ScreenKind, Terminal};

use super::text;
use controls::Control;

/// A longer line is wrapped and joined again, so only its last part can be redrawn.
const WIDEST: usize = 2048;
/// Leaves room for output that moves to a column of its own choice.
const NARROWEST: usize = 160;
/// How many cells may be touched for each byte of output, and besides. Four bytes can ask for a whole
/// screen to be filled.
const WORK_PER_BYTE: usize = 32;
const WORK: usize = 8 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size {
    pub rows: u16,
    pub columns: u16,
}

impl Default for Size {
    /// That of a task's terminal until somebody attaches.
    fn default() -> Self {
        Self { rows: 24, columns: 80 }
    }
}

/// All the lines, however long. `size` counts only for output that addresses the screen.
pub fn transcript(output: &[u8], size: Size) -> String {
    if !controls::redraws(output) {
        // Any carriage return stands at the end of a line.
        let mut output = output.to_vec();
        if output.contains(&b'\r') {
            output.retain(|&byte| byte != b'\r');
        }
        return text::plain(&output);
    }
    let mut emulator = if controls::needs_screen(output) {
        let has_terminal = memchr::memmem::find(output, b"\r\n").is_some()
            || controls::escapes(output).any(|(_, control)| control == Control::EnterFullScreen);
        let columns = if has_terminal { size.columns.into() } else { width_for(output) };
        Emulator::new(columns, size.rows.into(), LineFeed::NewLine)
    } else {
        let rows = controls::height_of_redraws(output) as usize + 1;
        let mut emulator = Emulator::new(width_for(output), rows, LineFeed::NewLine);
        // The output may begin in the middle of a bar, and go up from there.
        emulator.terminal.execute(Function::Cup(rows as u16, 1));
        emulator
    };
    let blank_rows = emulator.terminal.cursor().row;
    emulator.feed(output);
    let text = emulator.into_transcript();
    let padding = text.bytes().take(blank_rows).take_while(|&byte| byte == b'\n').count();
    text[padding..].to_owned()
}

/// The rows of a task's own terminal, down to the last that has anything on it.
pub fn screen(output: &[u8], size: Size) -> String {
    let mut emulator = Emulator::new(size.columns.into(), size.rows.into(), LineFeed::Down);
    emulator.feed(output);
    let mut rows = Text::default();
    for row in emulator.terminal.screen().visible_rows() {
        rows.add(row);
        rows.end_line();
    }
    rows.0.trim_end().to_owned()
}

/// No drawing is to be wrapped, since a carriage return would not get back to its start.
fn width_for(output: &[u8]) -> usize {
    let stripped = text::strip_escapes(output);
    let width = |drawing: &[u8]| {
        let count = |byte| memchr::memchr_iter(byte, drawing).count();
        (drawing.len() + 7 * count(b'\t')).saturating_sub(2 * count(controls::BACKSPACE))
    };
    let widest = stripped.split(|byte| matches!(byte, b'\r' | b'\n')).map(width).max();
    (widest.unwrap_or(0) + 1).clamp(NARROWEST, WIDEST)
}

#[derive(PartialEq)]
enum LineFeed {
    Down,
    /// As in output to a pipe. A full-screen program still means only to go down.
    NewLine,
}

struct Emulator {
    terminal: Terminal,
    line_feed: LineFeed,
    scrolled_off: Text,
}

impl Emulator {
    fn new(columns: usize, rows: usize, line_feed: LineFeed) -> Self {
        let (columns, rows) = (columns.clamp(2, WIDEST), rows.clamp(1, 4 * controls::TALLEST as usize));
        let terminal = Terminal::new(columns, rows).expect("neither is zero");
        Self { terminal, line_feed, scrolled_off: Text::default() }
    }

    /// Passes over the start of output that would take too long.
    fn feed(&mut self, output: &[u8]) {
        let (columns, rows) = self.terminal.size();
        let output = with_ended_strings(output);
        let cost = |function: &Function| cost(function, columns, rows);
        let total: usize = Parser::new().feed(&output).map(|function| cost(&function)).sum();
        let mut excess = total.saturating_sub(WORK + WORK_PER_BYTE * output.len());
        for function in Parser::new().feed(&output) {
            if excess > 0 {
                excess = excess.saturating_sub(cost(&function));
                continue;
            }
            let is_full_screen = self.terminal.active_screen_kind() == ScreenKind::Alternate;
            let function = match function {
                Function::Lf if self.line_feed == LineFeed::NewLine && !is_full_screen => Function::Nel,
                Function::Rep(count) => Function::Rep(count.min(columns as u16)),
                // avt would keep the cleared screen, and so each frame, in its history.
                Function::Ed(EdScope::All) => {
                    self.terminal.execute(Function::Ed(EdScope::Above));
                    Function::Ed(EdScope::Below)
                }
                other => other,
            };
            self.terminal.execute_with(function, &mut self.scrolled_off);
        }
    }

    /// It ends in a line end only if the cursor stands below the last line.
    fn into_transcript(self) -> String {
        let mut text = self.scrolled_off;
        if self.terminal.active_screen_kind() == ScreenKind::Alternate {
            self.terminal.primary_screen().visible_rows().for_each(|row| text.add_line(row));
            text.0.truncate(text.0.trim_end().len());
            if !text.0.is_empty() {
                text.end_line();
            }
        }
        let rows: Vec<_> = self.terminal.screen().visible_rows().collect();
        let last_written = rows.iter().rposition(|row| row.chars().any(|c| c != ' '));
        let last = last_written.unwrap_or(0).max(self.terminal.cursor().row);
        rows[..last].iter().for_each(|row| text.add_line(row));
        text.add(rows[last]);
        text.trim_line();
        text.0
    }
}

/// In cells that it may touch.
fn cost(function: &Function, columns: usize, rows: usize) -> usize {
    let is_screen =
        |mode: &DecMode| matches!(mode, DecMode::AltScreenBuffer | DecMode::SaveCursorAltScreenBuffer);
    match function {
        Function::Print(text) => text.len(),
        Function::Sgr(_)
        | Function::Cr
        | Function::Bs
        | Function::Cup(..)
        | Function::Cuu(_)
        | Function::Cud(_) => 1,
        Function::Decset(modes) | Function::Decrst(modes) => {
            1 + modes.as_slice().iter().filter(|mode| is_screen(mode)).count() * columns * rows
        }
        Function::Il(count) | Function::Dl(count) | Function::Su(count) | Function::Sd(count) => {
            columns * rows.min(usize::from(*count) + 1)
        }
        Function::Ed(_) | Function::Ris | Function::Decaln => columns * rows,
        _ => columns,
    }
}

/// A title or the like that never ends is to swallow no more than its own line.
fn with_ended_strings(output: &[u8]) -> String {
    let mut ended = Vec::with_capacity(output.len());
    for line in output.split_inclusive(|&byte| byte == b'\n') {
        match line.strip_suffix(b"\n").filter(|line| line.contains(&text::ESCAPE)) {
            Some(line) => ended.extend([line, b"\x18\n"].into_iter().flatten()),
            None => ended.extend(line),
        }
    }
    // These would be taken for the controls of a terminal that knows no UTF-8.
    String::from_utf8_lossy(&ended).replace(|c| ('\u{80}'..='\u{9f}').contains(&c), "")
}

#[derive(Default)]
struct Text(String);

impl Text {
    fn add(&mut self, row: &Row) {
        let cells = row.cells();
        // A wide character that did not fit has left the last cell of the row above empty.
        if cells[0].width() == 2 && self.0.ends_with(' ') {
            self.0.pop();
        }
        let last = cells.iter().rposition(|cell| cell.char() != ' ');
        let length = if row.wraps_to_next() { cells.len() } else { last.map_or(0, |last| last + 1) };
        let shown = cells[..length].iter().filter(|cell| cell.width() > 0).map(|cell| cell.char());
        self.0.extend(shown.filter(|&c| !text::is_unprintable(c)));
    }

    fn add_line(&mut self, row: &Row) {
        self.add(row);
        if !row.wraps_to_next() {
            self.end_line();
        }
    }

    fn trim_line(&mut self) {
        self.0.truncate(self.0.trim_end_matches(' ').len());
    }

    fn end_line(&mut self) {
        self.trim_line();
        self.0.push('\n');
    }
}

impl Observer for Text {
    type Output = ();

    fn evicted(&mut self, _: &mut Observation, row: &Row) {
        self.add_line(row);
    }

    fn end(&mut self, _: &mut Observation) {}
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn shown(output: &str) -> String {
        transcript(output.as_bytes(), Size::default())
    }

    #[test]
    fn a_redrawn_line_shows_once() {
        assert_eq!(shown("warning\n10%\r\x1b[1m99%\x1b[0m\r\nend"), "warning\n99%\nend");
        assert_eq!(shown("a long one\rshort\n"), "shortg one\n");
        assert_eq!(shown("a long one\r\x1b[Kshort\n"), "short\n");
        assert_eq!(shown("wait |\x08/\x08-\x08done"), "wait done");
        assert_eq!(shown("a 1\nb 1\n\x1b[2Aa 2\nb 2\n"), "a 2\nb 2\n");
        assert_eq!(shown("b 1\n\x1b[2Aa 2\nb 2\n"), "a 2\nb 2\n");
        assert_eq!(shown("x\n1\n2\n\x1b[2F\x1b[J3\n"), "x\n3\n");
        assert_eq!(shown("\x1b[H\x1b[2J1\n\x1b[H\x1b[2J2\n"), "2\n");
        assert_eq!(shown("one\r\r\ntwo\r"), "one\ntwo");
    }

    #[test]
    fn text_beside_a_bar_stays_whole() {
        for line in
            ["word ".repeat(2000) + "end", "x".to_owned() + &"日本".repeat(2000), "é น้ำ e\u{301} 👩‍🔬".into()]
        {
            assert_eq!(shown(&format!("{line}\n1\r2\n")), format!("{line}\n2\n"));
        }
        let wide = "=".repeat(900);
        assert_eq!(shown(&format!("1{wide}\r2{wide}")), format!("2{wide}"));
        assert_eq!(shown("\x1b]0;title\nnext\n1\r2"), "\nnext\n2");
    }

    #[test]
    fn a_full_screen_program_shows_only_while_it_runs() {
        let running = "before\r\n\x1b[?1049h\x1b[H\x1b[2J\x1b[2;3Hmenu";
        assert_eq!(shown(running), "before\n\n  menu");
        assert_eq!(screen(running.as_bytes(), Size::default()), "\n  menu");
        assert_eq!(shown(&format!("{running}\x1b[?1049lafter\r\n")), "before\nafter\n");
    }

    #[test]
    fn output_that_asks_for_endless_work_still_shows_its_end() {
        for costly in
            ["x\x1b[65535b", "\x1b[2J", "\x1b#8", "\x1b[999S", "\x1bc", "\x1b[?1049h\x1b[?1049l", "\n"]
        {
            let output = format!("{}\x1b[200A{}\r\x1b[Kend", "x".repeat(3000), costly.repeat(20_000));
            assert!(shown(&output).contains("end"), "{costly:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 500, ..ProptestConfig::default() })]

        #[test]
        fn any_output_shows_as_plain_text(
            output in "(\x1b\\[\\??([0-9]{0,5};?){0,3}[@-~]|\x1b[ -~]|\x1b\\[\\?1049[hl]|[\0-\x1f]|[ab日\u{301}\u{9b}\u{202e}]{1,9}){0,60}",
            rows in 0..5u16,
            columns in 0..9u16,
        ) {
            let size = Size { rows, columns };
            for text in [transcript(output.as_bytes(), size), screen(output.as_bytes(), size)] {
                prop_assert!(!text.contains(|c| !matches!(c, '\n' | '\t') && text::is_unprintable(c)));
            }
        }
    }
}
