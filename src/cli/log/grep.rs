//! `log --grep`: the lines that match, with those around them.

use std::collections::VecDeque;
use std::io::{self, Write};

use memchr::{memchr_iter, memrchr_iter};

use super::Part;
use crate::model::pattern::Pattern;

const SEPARATOR: &[u8] = b"--\n";

pub struct Grep<'a> {
    pattern: &'a Pattern,
    context: usize,
    /// The last lines that were not printed, as many as a match would want.
    before: Vec<u8>,
    /// How many more lines belong to the last match.
    after: usize,
    has_matched: bool,
    /// More lines were passed over than `before` holds.
    has_gap: bool,
    held: Option<Held>,
}

/// With -n, past matches are held back until it is known which are the last.
struct Held {
    most: usize,
    /// Each match with what follows it, up to the next.
    matches: VecDeque<Vec<u8>>,
    /// The same for what comes before the first of those.
    earlier: Vec<u8>,
}

impl<'a> Grep<'a> {
    pub fn new(part: &'a Part) -> Option<Self> {
        let held = |most| Held { most: most as usize, matches: VecDeque::new(), earlier: Vec::new() };
        Some(Self {
            pattern: part.grep.as_ref()?,
            context: part.context.unwrap_or(0),
            before: Vec::new(),
            after: 0,
            has_matched: false,
            has_gap: false,
            held: part.lines.map(held),
        })
    }

    /// Takes the next whole lines.
    pub fn search(&mut self, text: &[u8], out: &mut impl Write) -> io::Result<()> {
        let mut position = 0;
        for line in self.pattern.lines(text) {
            let start = line.as_ptr().addr() - text.as_ptr().addr();
            self.pass(&text[position..start], out)?;
            position = start + line.len();
            if std::mem::take(&mut self.has_gap) && self.has_matched {
                self.print(SEPARATOR, out)?;
            }
            let before = std::mem::take(&mut self.before);
            self.print(&before, out)?;
            if let Some(held) = &mut self.held {
                held.add_match();
            }
            self.print(line, out)?;
            (self.after, self.has_matched) = (self.context, true);
        }
        self.pass(&text[position..], out)
    }

    /// The past has been searched. Later matches are printed at once.
    pub fn release(&mut self, out: &mut impl Write) -> io::Result<()> {
        let Some(held) = self.held.take() else { return Ok(()) };
        if held.matches.is_empty() {
            (self.after, self.has_matched) = (0, false);
            return Ok(());
        }
        out.write_all(last_lines(&held.earlier, self.context))?;
        held.matches.iter().try_for_each(|lines| out.write_all(lines))
    }

    /// Takes lines that do not match.
    fn pass(&mut self, text: &[u8], out: &mut impl Write) -> io::Result<()> {
        if self.context == 0 {
            return Ok(());
        }
        let ends = [0].into_iter().chain(memchr_iter(b'\n', text).map(|at| at + 1));
        let (after, rest) = text.split_at({ ends }.nth(self.after).unwrap_or(text.len()));
        self.after -= memchr_iter(b'\n', after).count();
        self.print(after, out)?;
        let passed = self.before.len() + rest.len();
        self.before.extend(last_lines(rest, self.context));
        self.before = last_lines(&self.before, self.context).to_vec();
        self.has_gap |= self.before.len() < passed;
        Ok(())
    }

    fn print(&mut self, lines: &[u8], out: &mut impl Write) -> io::Result<()> {
        let Some(held) = &mut self.held else { return out.write_all(lines) };
        held.matches.back_mut().unwrap_or(&mut held.earlier).extend(lines);
        Ok(())
    }
}

impl Held {
    fn add_match(&mut self) {
        if self.matches.len() < self.most {
            return self.matches.push_back(Vec::new());
        }
        // Its room is used again, since every line may match.
        self.earlier.clear();
        self.matches.push_back(std::mem::take(&mut self.earlier));
        self.earlier = self.matches.pop_front().unwrap_or_default();
    }
}

fn last_lines(text: &[u8], count: usize) -> &[u8] {
    &text[memrchr_iter(b'\n', text).nth(count).map_or(0, |end| end + 1)..]
}
