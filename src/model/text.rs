//! Keeping a task's text text: no escape, control character or split character gets through.

use std::borrow::Cow;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// One line without its terminal escapes.
pub fn strip_escapes(line: &[u8], into: &mut Vec<u8>) {
    anstream::adapter::strip_bytes(line).for_each(|piece| into.extend_from_slice(piece));
}

/// Output as a reader would see it: valid UTF-8 whose only control characters are `\n` and `\t`.
pub fn plain(output: &[u8]) -> String {
    let mut stripped = Vec::with_capacity(output.len());
    // Line by line, so that an escape that never ends swallows no more than its own line.
    for line in String::from_utf8_lossy(output).split_inclusive('\n') {
        strip_escapes(line.trim_end_matches(['\r', '\n']).as_bytes(), &mut stripped);
        stripped.extend(line.ends_with('\n').then_some(b'\n'));
    }
    let text = String::from_utf8_lossy(&stripped);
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

/// Control characters, line separators, and the marks that reorder text.
fn is_unprintable(c: char) -> bool {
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
    fn cuts_keep_characters_whole() {
        assert_eq!(first_chars("äöüß", 3), "äö…");
        assert_eq!(last_chars("äöüß", 2), "üß");
        assert_eq!(first_bytes("äöüß", 6), "ä…");
        assert_eq!(fit("日本語", 4), "日…");
        assert_eq!(quoted("first\näöü", 8), "> öü");
    }
}
