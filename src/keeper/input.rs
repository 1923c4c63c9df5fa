//! What `send` and `attach` type to the command, held until it reads.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;

const MOST_UNREAD: usize = 16 << 20;
const KEYS_REMEMBERED: usize = 64;
const END_OF_TRANSMISSION: u8 = 4;

pub struct Input {
    file: Option<File>,
    is_terminal: bool,
    unwritten: VecDeque<u8>,
    is_closing: bool,
    is_mid_line: bool,
    keys: VecDeque<String>,
}

impl Input {
    pub fn new(file: Option<File>, is_terminal: bool) -> Self {
        let (unwritten, keys) = Default::default();
        Self { file, is_terminal, unwritten, is_closing: false, is_mid_line: false, keys }
    }

    pub fn accept(&mut self, key: &str, bytes: &[u8], close: bool) -> Result<(), &'static str> {
        if self.keys.iter().any(|known| known == key) {
            return Ok(());
        }
        if self.file.is_none() || self.is_closing {
            return Err("its input is closed");
        }
        if self.unwritten.len() + bytes.len() > MOST_UNREAD {
            return Err("it would have over 16 MiB of unread input");
        }
        self.keys.truncate(KEYS_REMEMBERED);
        self.keys.push_front(key.to_owned());
        self.unwritten.extend(bytes);
        self.is_mid_line = bytes.last().map_or(self.is_mid_line, |last| !b"\r\n\x04".contains(last));
        if close && self.is_terminal {
            // In the middle of a line, the first one only hands that line over.
            let count = 1 + usize::from(std::mem::take(&mut self.is_mid_line));
            self.unwritten.extend(std::iter::repeat_n(END_OF_TRANSMISSION, count));
        } else {
            self.is_closing = close;
        }
        self.flush();
        Ok(())
    }

    /// The descriptor to wait on, while there is something to write.
    pub fn blocked(&self) -> Option<&File> {
        self.file.as_ref().filter(|_| !self.unwritten.is_empty())
    }

    pub fn flush(&mut self) {
        while let Some(mut file) = self.blocked() {
            match file.write(self.unwritten.as_slices().0) {
                Ok(written) => drop(self.unwritten.drain(..written)),
                // A terminal says that it is closed with EIO.
                Err(error) if matches!(error.raw_os_error(), Some(libc::EPIPE | libc::EIO)) => {
                    self.file = None
                }
                Err(_) => return,
            }
        }
        if self.is_closing {
            self.file = None;
        }
    }
}
