//! Lines of values or of commands, as editors and other programs write them.

use crate::error::{Error, Result};

/// Visits each line that is not blank, with its number. `source` is for messages, as in "the batch".
pub fn each(text: &[u8], source: &str, mut visit: impl FnMut(usize, &[u8]) -> Result<()>) -> Result<()> {
    for (index, line) in without_mark(text).split(|&byte| byte == b'\n').enumerate() {
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        if line.contains(&0) {
            return Err(fault(index + 1, source, &format!("holds a NUL byte; save {source} as UTF-8")));
        }
        if line.contains(&b'\r') {
            return Err(fault(index + 1, source, "holds a carriage return; end each line with a line feed"));
        }
        if !line.trim_ascii().is_empty() {
            visit(index + 1, line)?;
        }
    }
    Ok(())
}

/// The same for lines for the shell, without those that are comments.
pub fn each_command(
    text: &[u8],
    source: &str,
    mut visit: impl FnMut(usize, &[u8]) -> Result<()>,
) -> Result<()> {
    each(text, source, |number, line| {
        if line.trim_ascii_start().starts_with(b"#") {
            return Ok(());
        }
        if line.iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1 {
            let cause = "ends in a backslash, but each line is a task of its own; join the lines";
            return Err(fault(number, source, cause));
        }
        visit(number, line)
    })
}

/// Without the byte order mark that Windows puts first.
pub fn without_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

pub fn fault(number: usize, source: &str, cause: &str) -> Error {
    Error::usage(format!("line {number} of {source} {cause}"))
}
