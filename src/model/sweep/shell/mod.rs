//! Keeping a value text in a line for the shell. Each place in the line has its quoting. Where no
//! quoting would do, it also has a guard, which admits only values that mean nothing there.

mod commands;
mod lexer;

pub use commands::{Role, roles};
pub use lexer::places;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place {
    quoting: Quoting,
    guard: Option<Guard>,
    /// Ends of here-documents that a value here could spell.
    delimiters: Vec<Vec<u8>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Quoting {
    #[default]
    None,
    /// Outside quotes, where a plain value needs none.
    Argument,
    /// Outside quotes, where even a plain value could be a keyword, a descriptor or part of a name.
    Bare,
    Single,
    Double,
    /// In double quotes, after `$name`.
    DoubleAfterName,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Guard {
    /// As in "… cannot stay text in backticks".
    place: &'static str,
    admits: Admits,
}

/// From the most to the fewest values.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Admits {
    Plain,
    Name,
    Number,
    Nothing,
}

impl Guard {
    const fn new(place: &'static str, admits: Admits) -> Self {
        Self { place, admits }
    }
}

impl Place {
    pub fn is_guarded(&self) -> bool {
        self.guard.is_some()
    }

    /// Adds a guard to the placeholder at `start` in `line`. The strictest holds.
    pub fn restrict(&mut self, mut guard: Guard, line: &[u8], start: usize) {
        let before = &line[..start];
        // Whatever reads the value next sees no quotes around it, and so joins it to what comes before.
        if before.ends_with(b"\\") {
            guard = Guard::new("after a backslash", Admits::Nothing);
        } else if ends_in_variable(before) && matches!(self.quoting, Quoting::None | Quoting::Single) {
            guard = Guard::new("right after a variable's name (write ${name})", Admits::Nothing);
        }
        if self.guard.is_none_or(|known| known.admits < guard.admits) {
            self.guard = Some(guard);
        }
        self.delimiters = delimiters_within_reach(before);
    }

    /// Why the value cannot stand here, as in "… cannot stay text in backticks, where only …".
    pub fn objection(&self, value: &[u8]) -> Option<String> {
        let Guard { place, admits } = self.guard?;
        let (is_admitted, admitted) = match admits {
            Admits::Plain => (is_plain(value), "only letters, digits and _ . / : @ + = , - are safe"),
            Admits::Name => (
                !value.is_empty() && value.iter().all(|&byte| is_name(byte) || byte == b'.'),
                "only letters, digits, _ and . are safe",
            ),
            Admits::Number => (is_number(value), "only whole numbers with no leading zero are safe"),
            Admits::Nothing => (false, "no value is safe"),
        };
        if !is_admitted {
            return Some(format!("{place}, where {admitted}"));
        }
        let could_end = self.delimiters.iter().any(|end| memchr::memmem::find(end, value).is_some());
        could_end.then(|| "in a here-document, which it could end".to_owned())
    }

    pub fn write(&self, value: &[u8], line: &mut Vec<u8>) {
        let (open, close) = match self.quoting {
            Quoting::None => return line.extend(value),
            Quoting::Argument if is_plain(value) => return line.extend(value),
            Quoting::Double if !value.iter().any(|byte| b"$`\"\\!".contains(byte)) => {
                return line.extend(value);
            }
            Quoting::Argument | Quoting::Bare => ("'", "'"),
            Quoting::Single => ("", ""),
            // Not backslashes: in GBK and Shift JIS, the byte before one could swallow it.
            Quoting::Double | Quoting::DoubleAfterName => ("\"'", "'\""),
        };
        line.extend(open.bytes());
        for &byte in value {
            match byte {
                b'\'' => line.extend(br"'\''"),
                _ => line.push(byte),
            }
        }
        line.extend(close.bytes());
    }
}

fn is_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

fn is_plain(value: &[u8]) -> bool {
    let is_harmless = |c: char| c.is_alphanumeric() || "_./:@+=,-".contains(c);
    !value.is_empty() && str::from_utf8(value).is_ok_and(|text| text.chars().all(is_harmless))
}

/// With a leading zero, the shell would read it as octal.
fn is_number(value: &[u8]) -> bool {
    match value.strip_prefix(b"-").unwrap_or(value) {
        [] | [b'0', _, ..] => false,
        digits => digits.iter().all(u8::is_ascii_digit),
    }
}

fn ends_in_variable(text: &[u8]) -> bool {
    let start = text.iter().rposition(|&byte| !is_name(byte));
    start.is_some_and(|start| text[start] == b'$' && !text.get(start + 1).is_some_and(u8::is_ascii_digit))
}

/// The words after each `<<` that the last line of `before` may be the start of. They are looked for
/// without regard to quotes, since a here-document may be for a shell further in.
fn delimiters_within_reach(before: &[u8]) -> Vec<Vec<u8>> {
    let Some(newline) = memchr::memrchr(b'\n', before) else { return Vec::new() };
    let line = before[newline + 1..].trim_ascii_start();
    let fixed = &line[..memchr::memchr(b'{', line).unwrap_or(line.len())];
    let delimiter = |start: usize| -> Vec<u8> {
        let rest = &before[start + 2..];
        let word = rest.strip_prefix(b"-").unwrap_or(rest).trim_ascii_start().iter().copied();
        word.take_while(|byte| !b" \t\n;&|<>()".contains(byte))
            .filter(|byte| !b"'\"\\".contains(byte))
            .collect()
    };
    let delimiters = memchr::memmem::find_iter(&before[..newline], "<<").map(delimiter);
    delimiters.filter(|delimiter| delimiter.starts_with(fixed)).collect()
}
