//! Why a command failed, as far as its log tells.

use std::sync::LazyLock;

use regex::Regex;

static ERROR: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i-u)(error|exception)\b|\b(fatal|panicked|fault|abort(ed)?|cannot|no such|not found|denied|failed)\b")
        .expect("it is a valid pattern")
});
/// A word with a slash or a file's ending, a number in hexadecimal, or one in decimal.
static PARTICULAR: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)[\w.~-]*/[\w./~+@%-]*|[\w-]+\.[a-z]\w{0,4}\b|0x[0-9a-f]+|-?\d[\d.]*(e[+-]?\d+)?")
        .expect("it is a valid pattern")
});

/// The line of some plain output that says most: the last that tells of an error, or else the last.
pub fn find(output: &str) -> Option<&str> {
    let lines = || output.lines().map(str::trim).filter(|line| !line.is_empty());
    lines().rfind(|line| ERROR.is_match(line)).or_else(|| lines().next_back())
}

/// What is the same for causes that differ only in numbers, paths or the task's own values.
pub fn kind<'a>(cause: &str, own_values: impl Iterator<Item = &'a str>) -> String {
    let mut words: Vec<_> = cause.split_inclusive(|c: char| !c.is_alphanumeric()).collect();
    let own_values: Vec<_> = own_values.filter(|value| !value.is_empty()).collect();
    for word in &mut words {
        let bare = word.trim_end_matches(|c: char| !c.is_alphanumeric());
        if own_values.contains(&bare) && bare.contains(char::is_alphabetic) {
            *word = &word[bare.len()..];
        }
    }
    PARTICULAR.replace_all(&words.concat(), "").into_owned()
}
