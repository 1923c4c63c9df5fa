//! Copying a command's output from its pipe or terminal to its log.

use std::fs::File;

use rustix::buffer::spare_capacity;
use rustix::io::Errno;
use rustix::pipe::{fcntl_getpipe_size, fcntl_setpipe_size};

use super::log_writer::LogWriter;

const PIPE_SIZE: usize = 256 << 10;
const FIRST_READ: usize = 1 << 10;

pub struct Output {
    pub log: LogWriter,
    /// Until its last writer has closed it.
    pub source: Option<File>,
    buffer: Vec<u8>,
    has_large_pipe: bool,
    tell_beyond: Option<u64>,
}

impl Output {
    pub fn new(log: LogWriter, source: File) -> Self {
        Self { log, source: Some(source), buffer: Vec::new(), has_large_pipe: false, tell_beyond: None }
    }

    /// Returns how many bytes there were.
    pub fn copy(&mut self) -> usize {
        let Some(source) = &self.source else { return 0 };
        // It grows only for a task that fills it.
        let room = match self.buffer.capacity() {
            0 => FIRST_READ,
            _ if self.has_large_pipe => PIPE_SIZE,
            room if room == self.buffer.len() => PIPE_SIZE / 4,
            room => room,
        };
        self.buffer.clear();
        self.buffer.reserve_exact(room);

        match rustix::io::read(source, spare_capacity(&mut self.buffer)) {
            // A terminal says that it is closed with an error.
            Ok(0) | Err(Errno::IO) => {
                self.source = None;
                return 0;
            }
            // After any other error the output is still there for the next read.
            Ok(1..) | Err(_) => {}
        }
        // Large pipes count against a per-user allowance, so only a task that fills its own gets one.
        if !self.has_large_pipe && self.buffer.len() >= 32 << 10 {
            self.has_large_pipe = true;
            let _ = fcntl_setpipe_size(source, PIPE_SIZE);
        }
        self.log.append(&self.buffer);
        self.buffer.len()
    }

    /// Bounded, since a leftover may print without end.
    pub fn drain(&mut self) {
        let capacity = self.source.as_ref().and_then(|pipe| fcntl_getpipe_size(pipe).ok());
        let mut left = capacity.unwrap_or(PIPE_SIZE);
        while left > 0
            && let copied @ 1.. = self.copy()
        {
            left = left.saturating_sub(copied);
        }
        self.log.catch_up();
    }

    pub fn watch_beyond(&mut self, offset: u64) {
        self.tell_beyond = Some(self.tell_beyond.map_or(offset, |earlier| earlier.min(offset)));
    }

    /// The length of the output, once for each time that it has passed what was watched for.
    pub fn take_growth(&mut self) -> Option<u64> {
        self.tell_beyond.take_if(|offset| self.log.end() > *offset).map(|_| self.log.end())
    }
}
