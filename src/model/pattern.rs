//! Patterns: a substring in any letter case, or `/regex/flags`, matched against single lines with
//! their terminal escapes removed.

use std::ops::Range;

use memchr::{memchr, memchr_iter, memrchr};
use regex::bytes::{Regex, RegexBuilder};

use super::terminal::{self, Size};
use super::text;

const LONGEST: usize = 4096;

#[derive(Clone, Debug)]
pub struct Pattern {
    regex: Regex,
    /// It is anchored to the whole text, so it must see each line alone.
    needs_single_lines: bool,
}

impl Pattern {
    pub fn parse(source: &str) -> Result<Self, String> {
        Self::build(source, || (regex::escape(source), "i"))
    }

    /// One that has named groups. It is a regex even without its slashes.
    pub fn parse_with_groups(source: &str) -> Result<Self, String> {
        let pattern = Self::build(source, || (source.to_owned(), ""))?;
        if pattern.groups(None).is_empty() {
            return Err("it has no named group; write it like 'loss=(?<loss>[0-9.]+)'".into());
        }
        Ok(pattern)
    }

    /// `bare` gives the regex and the flags of a source that has no slashes.
    fn build<'a>(source: &'a str, bare: impl FnOnce() -> (String, &'a str)) -> Result<Self, String> {
        if source.trim().is_empty() || source.len() > LONGEST {
            return Err(format!("a pattern must have from 1 to {LONGEST} bytes"));
        }
        // `/usr/bin` is a path to look for: only known flags make a regex.
        let slashed = source.strip_prefix('/').and_then(|rest| rest.rsplit_once('/'));
        let written = slashed
            .filter(|(body, flags)| !body.is_empty() && flags.chars().all(|flag| "gimsuxy".contains(flag)));
        let (body, flags) = written.map_or_else(bare, |(body, flags)| (body.to_owned(), flags));
        let regex = RegexBuilder::new(&body)
            .case_insensitive(flags.contains('i'))
            .ignore_whitespace(flags.contains('x'))
            .multi_line(true)
            .crlf(true)
            .build()
            .map_err(|error| {
                let error = error.to_string();
                let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
                format!("'{source}' is not a valid regex: {cause}")
            })?;
        Ok(Self {
            regex,
            needs_single_lines: ["\\A", "\\z", "(?-"].iter().any(|anchor| body.contains(anchor)),
        })
    }

    /// The lines that match, as they are in `text`, each with its line end.
    pub fn lines<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        let stripped = text::strip_escapes(text);
        let mut position = 0;
        // The start of one line, in the stripped text and in the original.
        let mut anchor = (0, 0);
        std::iter::from_fn(move || {
            let line = self.next_line(&stripped, position)?;
            position = line.end;
            if stripped.len() == text.len() {
                return Some(&text[line]);
            }
            let passed = memchr_iter(b'\n', &stripped[anchor.0..line.start]).count();
            let line_end = memchr_iter(b'\n', &text[anchor.1..]).take(passed).last();
            anchor = (line.start, line_end.map_or(anchor.1, |index| anchor.1 + index + 1));
            Some(&text[line_around(text, anchor.1)])
        })
    }

    /// Searches many lines at once. A match may span lines, so those that it touches are checked singly.
    fn next_line(&self, text: &[u8], mut position: usize) -> Option<Range<usize>> {
        let mut unchecked_end = if self.needs_single_lines { text.len() } else { 0 };
        while position < text.len() {
            if position >= unchecked_end {
                let end = position + self.regex.shortest_match(&text[position..])?;
                unchecked_end = line_around(text, end.min(text.len() - 1)).end;
                position += self.regex.find(&text[position..unchecked_end]).map_or(0, |found| found.start());
                position = position.min(unchecked_end - 1);
            }
            let line = line_around(text, position);
            if self.regex.is_match(without_line_end(&text[line.clone()])) {
                return Some(line);
            }
            position = line.end;
        }
        None
    }

    /// Each named group, with what it holds in the last match of a line that has no escapes.
    pub fn groups(&self, line: Option<&[u8]>) -> Vec<(String, Option<String>)> {
        let last = line.and_then(|line| self.regex.captures_iter(without_line_end(line)).last());
        let held = |name| Some(String::from_utf8_lossy(last.as_ref()?.name(name)?.as_bytes()).into_owned());
        self.regex.capture_names().flatten().map(|name| (name.to_owned(), held(name))).collect()
    }

    /// A matching line as plain text, cut to `chars` characters around the match.
    pub fn excerpt(&self, line: &[u8], chars: usize) -> String {
        let line = &*text::strip_escapes(without_line_end(line));
        // A progress bar redraws its line; only the last drawing that matched is of interest.
        let mut drawings = line.rsplit(|&byte| byte == b'\r').filter(|drawing| !drawing.is_empty());
        let last = drawings.clone().next().unwrap_or_default();
        let found = drawings.find_map(|drawing| Some((drawing, self.regex.find(drawing)?.start())));
        let (drawing, at) = found.unwrap_or((last, 0));
        let start = if drawing.len() > chars { at.saturating_sub(chars / 4) } else { 0 };
        let near = &drawing[start..drawing.len().min(start + chars * 4 + 4)];
        text::first_chars(&terminal::transcript(near, Size::default()), chars).into_owned()
    }
}

fn line_around(text: &[u8], index: usize) -> Range<usize> {
    let start = memrchr(b'\n', &text[..index]).map_or(0, |before| before + 1);
    start..memchr(b'\n', &text[index..]).map_or(text.len(), |after| index + after + 1)
}

fn without_line_end(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matching(pattern: &str, text: &str) -> Vec<String> {
        let pattern = Pattern::parse(pattern).unwrap();
        pattern.lines(text.as_bytes()).map(|line| pattern.excerpt(line, 20)).collect()
    }

    #[test]
    fn a_substring_matches_in_any_case_and_through_colour() {
        assert_eq!(
            matching("Ready (1)", "no\nREADY (1)\n\x1b[1mrea\x1b[0mdy (1)"),
            ["READY (1)", "ready (1)"]
        );
        assert_eq!(matching("/usr/bin", "in /USR/bin\n"), ["in /USR/bin"]);
    }

    #[test]
    fn a_regex_sees_one_line_at_a_time() {
        assert_eq!(matching(r"/a\s+b/", "a\nb\na b\n"), ["a b"]);
        assert_eq!(matching("/^ok$/i", "not ok\r\nOK\r\n1%\rok\n"), ["OK", "ok"]);
        assert_eq!(matching("/^$/", "a\n\nb\n"), [""]);
        assert!(Pattern::parse("/(/").unwrap_err().contains("unclosed group"));
    }

    #[test]
    fn of_a_redrawn_line_the_last_drawing_that_matches_is_shown() {
        assert_eq!(matching("%", "1%\r2%\rdone\r\n"), ["2%"]);
    }

    #[test]
    fn a_long_line_is_cut_around_its_match() {
        let line = format!("{}needle{}", "x".repeat(9000), "y".repeat(9000));
        assert_eq!(matching("needle", &line), ["xxxxxneedleyyyyyyyy…"]);
    }
}
