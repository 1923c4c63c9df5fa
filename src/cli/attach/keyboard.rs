//! The user's keys while attached, and the one that detaches.

use std::str::FromStr;
use std::{fmt, io, iter};

use memchr::memmem;
use rustix::io::retry_on_intr;
use rustix::stdio::stdin;
use rustix::termios::{LocalModes, OptionalActions, SpecialCodeIndex, Termios, tcgetattr, tcsetattr};

const CTRL_C: u8 = 3;

/// A key that is held with Ctrl, as the control character that it makes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DetachKey(u8);

impl FromStr for DetachKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().to_ascii_lowercase();
        let key = ["ctrl-", "ctrl+", "c-", "^"].iter().find_map(|prefix| text.strip_prefix(prefix));
        match key.map(str::as_bytes) {
            Some(b"h" | b"i" | b"j" | b"m" | b"[") => {
                Err("a terminal sends that for Backspace, Tab, Enter or Escape; pick another")
            }
            Some([key @ (b'a'..=b'z' | b'\\' | b']' | b'^' | b'_')]) => Ok(Self(key & 0x1f)),
            _ => Err("write it like ctrl-q or ctrl-]"),
        }
    }
}

impl fmt::Display for DetachKey {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "Ctrl-{}", char::from(self.0 | 0x40))
    }
}

impl DetachKey {
    /// Where it is in `typed`. An editor may have switched the terminal to kitty's or xterm's way of
    /// spelling out such keys.
    fn find(self, typed: &[u8]) -> Option<usize> {
        let code = (self.0 | 0x40).to_ascii_lowercase();
        [char::from(self.0).to_string(), format!("\x1b[{code};5u"), format!("\x1b[27;5;{code}~")]
            .iter()
            .filter_map(|spelling| memmem::find(typed, spelling.as_bytes()))
            .min()
    }
}

pub enum Typed {
    Bytes(Vec<u8>),
    EndOfInput,
    Detach,
}

/// Puts the terminal's settings back when dropped.
pub struct Keyboard {
    before: Termios,
    is_raw: bool,
    detach_key: DetachKey,
}

impl Keyboard {
    /// A task without a terminal neither echoes nor edits, so this one goes on doing that for it.
    pub fn take(is_raw: bool, detach_key: DetachKey) -> io::Result<Self> {
        let before = tcgetattr(stdin())?;
        let mut settings = before.clone();
        if is_raw {
            settings.make_raw();
        } else {
            use SpecialCodeIndex as Code;
            settings.local_modes -= LocalModes::ISIG;
            for code in [
                Code::VEOF,
                Code::VKILL,
                Code::VWERASE,
                Code::VREPRINT,
                Code::VLNEXT,
                Code::VSTART,
                Code::VSTOP,
            ] {
                if settings.special_codes[code] == detach_key.0 {
                    settings.special_codes[code] = libc::_POSIX_VDISABLE;
                }
            }
            settings.special_codes[Code::VEOL] = detach_key.0;
            settings.special_codes[Code::VEOL2] = CTRL_C;
        }
        tcsetattr(stdin(), OptionalActions::Now, &settings)?;
        Ok(Self { before, is_raw, detach_key })
    }

    /// Blocks for each, and reads nothing after a detach.
    pub fn keys(&self) -> impl Iterator<Item = Typed> + use<> {
        let (is_raw, detach_key) = (self.is_raw, self.detach_key);
        let mut buffer = [0; 4096];
        let read = move || {
            let Ok(length) = retry_on_intr(|| rustix::io::read(stdin(), &mut buffer)) else { return None };
            let typed = &buffer[..length];
            match detach_key.find(typed) {
                // A terminal that has hung up reads as empty too, and must not end the task's input.
                _ if length == 0 => {
                    tcgetattr(stdin()).ok().filter(|_| !is_raw).map(|_| (Typed::EndOfInput, false))
                }
                Some(at) if is_raw => Some((Typed::Bytes(typed[..at].into()), true)),
                Some(_) => None,
                None if !is_raw && typed.ends_with(&[CTRL_C]) => None,
                None => Some((Typed::Bytes(typed.into()), false)),
            }
        };
        let mut reader = Some(read);
        let until_detach = iter::from_fn(move || {
            let (typed, is_last) = reader.as_mut()?()?;
            reader.take_if(|_| is_last);
            Some(typed)
        });
        until_detach.chain([Typed::Detach])
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        let _ = tcsetattr(stdin(), OptionalActions::Now, &self.before);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn the_detach_key_is_found_in_each_spelling() {
        let key: DetachKey = "ctrl-\\".parse().unwrap();
        for typed in ["ab\x1c", "ab\x1b[92;5u", "ab\x1b[27;5;92~\x1c"] {
            assert_eq!(key.find(typed.as_bytes()), Some(2), "{typed:?}");
        }
        assert_eq!(key.find(b"\\\x1b[92;2u"), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_key_reads_back_as_it_is_shown(text in "(Ctrl-|ctrl\\+|C-|\\^)?([ -~]|\\PC{0,3})") {
            if let Ok(key) = text.parse::<DetachKey>() {
                prop_assert!(key.0.is_ascii_control() && !b"\0\x08\t\n\r\x1b".contains(&key.0));
                prop_assert_eq!(key.to_string().parse(), Ok(key));
            }
        }
    }
}
