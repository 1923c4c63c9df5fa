//! Keeping a task's text text: no escape, control character or split character gets through.

use std::borrow::Cow;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub const ESCAPE: u8 = 0x1b;

/// Output without its terminal escapes, and with all of its line ends: an escape that never ends
/// swallows no more than its own line. It leaps from escape to escape, several times faster than
/// the terminal parsers, which step through every byte.
pub fn strip_escapes(output: &[u8]) -> Cow<'_, [u8]> {
    let (mut stripped, mut rest) = (Vec::new(), output);
    while let Some(at) = memchr::memchr(ESCAPE, rest) {
        stripped.reserve(rest.len());
        stripped.extend_from_slice(&rest[..at]);
        rest = after_escape(&rest[at + 1..]);
    }
    if rest.len() == output.len() {
        return output.into();
    }
    stripped.extend_from_slice(rest);
    stripped.into()
}

/// Passes over what follows an [`ESCAPE`]: ECMA-48's control sequence, control string or plain escape.
pub fn after_escape(sequence: &[u8]) -> &[u8] {
    let (body, last_of_middle) = match sequence {
        [b'[', body @ ..] => (body, b'?'),
        [b']' | b'P' | b'X' | b'^' | b'_', body @ ..] => {
            // It ends with BEL, or with an escape of its own.
            let rest = &body[memchr::memchr3(0x07, ESCAPE, b'\n', body).unwrap_or(body.len())..];
            return rest.strip_prefix(b"\x07").unwrap_or(rest);
        }
        body => (body, b'/'),
    };
    match &body[body.iter().take_while(|byte| (b' '..=last_of_middle).contains(*byte)).count()..] {
        [b'0'..=b'~', rest @ ..] | rest => rest,
    }
}

/// Valid UTF-8 whose only control characters are `\n` and `\t`. Nothing is overwritten: for that, see
/// [`super::terminal`].
pub fn plain(output: &[u8]) -> String {
    let stripped = strip_escapes(output);
    let text = String::from_utf8_lossy(&stripped).replace("\r\n", "\n");
    let unified = text.chars().map(|c| if matches!(c, '\r' | '\u{2028}' | '\u{2029}') { '\n' } else { c });
    unified.filter(|&c| matches!(c, '\n' | '\t') || !is_unprintable(c)).collect()
}

/// Text for one line of a terminal or a message, with control characters spelt out.
pub fn one_line(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return text.into();
    }
    let spelt = |c: char| if is_unprintable(c) { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(spelt).collect::<String>().into()
}

/// One harmless line of at most `chars` characters, with single spaces.
pub fn squeezed(words: &str, chars: usize) -> String {
    let plain = plain(first_chars(words.trim(), chars * 4).as_bytes());
    first_chars(&plain.split_whitespace().collect::<Vec<_>>().join(" "), chars).into_owned()
}

/// Control characters, line separators, and the marks that reorder text.
pub fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// At most `chars` characters, the last of them `…` if there were more.
pub fn first_chars(text: &str, chars: usize) -> Cow<'_, str> {
    match text.char_indices().nth(chars) {
        None => text.into(),
        Some(_) => (text.chars().take(chars.saturating_sub(1)).collect::<String>() + "…").into(),
    }
}

pub fn last_chars(text: &str, chars: usize) -> &str {
    let start = text.char_indices().rev().take(chars).last();
    &text[start.map_or(text.len(), |(index, _)| index)..]
}

/// At most `bytes` bytes, ending in `…` if there were more.
pub fn first_bytes(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return text.into();
    }
    let end = (0..=bytes.saturating_sub('…'.len_utf8())).rfind(|&index| text.is_char_boundary(index));
    format!("{}…", &text[..end.unwrap_or(0)]).into()
}

/// At most `columns` columns of a terminal, ending in `…` if there were more.
pub fn fit(text: &str, columns: usize) -> Cow<'_, str> {
    if text.width() <= columns {
        return text.into();
    }
    let mut used = 0;
    let fitting = text.chars().take_while(|c| {
        used += c.width().unwrap_or(0);
        used < columns
    });
    (fitting.collect::<String>() + "…").into()
}

/// One line of at most about `bytes` bytes, marked so that an agent does not take it for bgctl's own.
pub fn as_data(text: &str, bytes: usize) -> String {
    format!(
        "(quoted data) \"{}\"",
        first_bytes(&one_line(&first_bytes(text, bytes)).replace('"', "'"), bytes)
    )
}

/// The end of `text` with `> ` before each line, in at most `bytes` bytes.
pub fn quoted(text: &str, bytes: usize) -> String {
    let mut room = bytes;
    let mut lines = Vec::new();
    for line in text.lines().rev() {
        let Some(left) = room.checked_sub("> \n".len()) else { break };
        let start = (line.len().saturating_sub(left)..).find(|&index| line.is_char_boundary(index));
        let kept = &line[start.unwrap_or(0)..];
        room = left - kept.len();
        lines.push(format!("> {kept}"));
    }
    lines.reverse();
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_text_has_no_escapes_or_controls() {
        assert_eq!(
            plain(b"\x1b[1mbold\x1b[0m\r\n50%\r100%\0\xff\x1b]0;title\nnext"),
            "bold\n50%\n100%\u{fffd}\nnext"
        );
    }

    #[test]
    fn each_form_of_escape_goes_whole() {
        let output = b"\x1b[?25la\x1b]8;;url\x1b\\b\x1b]0;title\x07c\x1b(Bd\x1b7e\x1b[1\nf\x1b";
        assert_eq!(*strip_escapes(output), *b"abcde\nf");
    }

    #[test]
    fn cuts_keep_characters_whole() {
        assert_eq!(first_chars("äöüß", 3), "äö…");
        assert_eq!(last_chars("äöüß", 2), "üß");
        assert_eq!(first_bytes("äöüß", 6), "ä…");
        assert_eq!(fit("日本語", 4), "日…");
        assert_eq!(quoted("first\näöü", 8), "> öü");
    }
}
