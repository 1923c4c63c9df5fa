//! Keys by name, and what xterm sends for each.

use std::str::FromStr;

const HINT: &str = "write it like enter, tab, esc, backspace, up, pagedown, f5, ctrl-c, alt-x or y";

#[derive(Clone, Debug, PartialEq)]
pub struct Key {
    pub name: String,
    code: Code,
    /// As xterm counts them: 1 for Shift, 2 for Alt and 4 for Ctrl.
    modifiers: u8,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Code {
    Enter,
    Character(char),
    /// With the last letter of its escape.
    Cursor(char),
    Function(char),
    Numbered(u8),
}

/// Who reads the keys.
#[derive(Clone, Copy, PartialEq)]
pub enum Reader {
    Pipe,
    Terminal,
    /// A program that has asked for the other codes of the cursor keys, as those on curses do.
    Application,
}

const SHIFT: u8 = 1;
const ALT: u8 = 2;
const CTRL: u8 = 4;

impl FromStr for Key {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let (mut rest, mut modifiers) = (name.trim(), 0);
        while let Some((modifier, key)) = rest.split_once(['-', '+']).filter(|(_, key)| !key.is_empty()) {
            modifiers |= match &*modifier.to_ascii_lowercase() {
                "shift" | "s" => SHIFT,
                "alt" | "meta" | "m" => ALT,
                "ctrl" | "c" => CTRL,
                _ => break,
            };
            rest = key;
        }
        let code = match &*rest.to_ascii_lowercase().replace(['-', '_'], "") {
            _ if rest.chars().count() == 1 => Code::Character(rest.parse().map_err(|_| HINT)?),
            "enter" | "return" => Code::Enter,
            "tab" => Code::Character('\t'),
            "esc" | "escape" => Code::Character('\x1b'),
            "space" => Code::Character(' '),
            "comma" => Code::Character(','),
            "backspace" => Code::Character('\x7f'),
            "up" => Code::Cursor('A'),
            "down" => Code::Cursor('B'),
            "right" => Code::Cursor('C'),
            "left" => Code::Cursor('D'),
            "home" => Code::Cursor('H'),
            "end" => Code::Cursor('F'),
            "insert" => Code::Numbered(2),
            "delete" | "del" => Code::Numbered(3),
            "pageup" | "pgup" => Code::Numbered(5),
            "pagedown" | "pgdn" => Code::Numbered(6),
            other => match other.strip_prefix('f').and_then(|number| number.parse::<u8>().ok()) {
                Some(number @ 1..=4) => Code::Function(char::from(b'O' + number)),
                Some(number @ 5..=12) => {
                    Code::Numbered([15, 17, 18, 19, 20, 21, 23, 24][usize::from(number) - 5])
                }
                _ => return Err(HINT),
            },
        };
        match code {
            Code::Character(key) if modifiers & CTRL != 0 && with_ctrl(key).is_none() => {
                Err("a terminal has no code for that key with Ctrl")
            }
            _ => Ok(Self { name: name.into(), code, modifiers }),
        }
    }
}

impl Key {
    pub fn sent_to(&self, reader: Reader) -> String {
        let (held, alt) = (self.modifiers + 1, if self.modifiers & ALT == 0 { "" } else { "\x1b" });
        match self.code {
            Code::Enter => format!("{alt}{}", if reader == Reader::Pipe { '\n' } else { '\r' }),
            Code::Character('\t') if self.modifiers & SHIFT != 0 => format!("{alt}\x1b[Z"),
            Code::Character(key) if self.modifiers & CTRL != 0 => {
                format!("{alt}{}", with_ctrl(key).unwrap_or(key))
            }
            Code::Character(key) if self.modifiers & SHIFT != 0 => format!("{alt}{}", key.to_uppercase()),
            Code::Character(key) => format!("{alt}{key}"),
            Code::Cursor(letter) | Code::Function(letter) if self.modifiers != 0 => {
                format!("\x1b[1;{held}{letter}")
            }
            Code::Cursor(letter) if reader != Reader::Application => format!("\x1b[{letter}"),
            Code::Cursor(letter) | Code::Function(letter) => format!("\x1bO{letter}"),
            Code::Numbered(number) if self.modifiers != 0 => format!("\x1b[{number};{held}~"),
            Code::Numbered(number) => format!("\x1b[{number}~"),
        }
    }

    /// It is the terminal that makes a signal or an end of input of these.
    pub fn needs_terminal(&self) -> bool {
        matches!(&*self.sent_to(Reader::Pipe), "\x03" | "\x04" | "\x1a" | "\x1c")
    }

    pub fn is_for_cursor(&self) -> bool {
        matches!(self.code, Code::Cursor(_))
    }
}

fn with_ctrl(key: char) -> Option<char> {
    match key.to_ascii_uppercase() {
        key @ '@'..='_' => Some(char::from(key as u8 & 0x1f)),
        ' ' => Some('\0'),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_have_the_codes_of_xterm() {
        let sent = |name: &str| name.parse::<Key>().map(|key| key.sent_to(Reader::Terminal));
        let names = ["Ctrl-C", "alt+x", "shift-tab", "ctrl-left", "f1", "f5", "page-down", "G", "-", "c-["];
        let codes =
            ["\x03", "\x1bx", "\x1b[Z", "\x1b[1;5D", "\x1bOP", "\x1b[15~", "\x1b[6~", "G", "-", "\x1b"];
        assert_eq!(names.map(|name| sent(name).unwrap()), codes);
        assert!(["", "f13", "ctrl-", "ctrl-1", "entr"].iter().all(|name| sent(name).is_err()));
    }
}
