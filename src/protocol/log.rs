//! Reading a log, which may lose its middle while it is read.
//!
//! A cut log is its head, a marker of fixed width that counts the dropped bytes, and its tail.
//! Offsets here count the task's output, dropped bytes included, so they stay valid across cuts.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::XattrFlags;
use rustix::io::Errno;

use crate::model::task::Task;
use crate::model::terminal::Size;
use crate::sys::files::unless_missing;

pub const FOLDER: &str = "logs";
const LONGEST_HEAD: u64 = 256 << 10;
const LONGEST_READ: u64 = 128 << 10;
const SIZE_ATTRIBUTE: &str = "user.bgctl.terminal";

/// Relative to the state folder.
pub fn path(task: u64) -> PathBuf {
    format!("{FOLDER}/{task}.log").into()
}

/// Where a task's log would be cut, and how the cut reads.
#[derive(Clone, Copy)]
pub struct Layout {
    task: u64,
    pub head: u64,
}

impl Layout {
    pub fn new(task: u64, log_max: Option<u64>) -> Self {
        Self { task, head: log_max.map_or(LONGEST_HEAD, |most| LONGEST_HEAD.min(most / 4)) }
    }

    pub fn marker(self, dropped: u64) -> String {
        format!("\n[bgctl dropped the middle of task {}'s output: {dropped:>20} bytes]\n", self.task)
    }

    pub fn tail_position(self) -> u64 {
        self.head + self.marker(0).len() as u64
    }

    pub fn dropped(self, file: &File) -> io::Result<Option<u64>> {
        let mut found = vec![0; self.marker(0).len()];
        if file.read_at(&mut found, self.head)? < found.len() {
            return Ok(None);
        }
        let count =
            str::from_utf8(&found).ok().and_then(|text| text.split_whitespace().nth_back(1)?.parse().ok());
        Ok(count.filter(|&count| self.marker(count).as_bytes() == found))
    }

    /// The offset in the output of a position in the file's tail.
    pub fn offset(self, position: u64, dropped: Option<u64>) -> u64 {
        dropped
            .map_or(position, |dropped| position.saturating_sub(self.tail_position()) + self.head + dropped)
    }
}

pub struct LogReader {
    file: File,
    pub layout: Layout,
}

/// One read. It starts later than asked where the output between was dropped.
pub struct Piece {
    pub start: u64,
    pub length: usize,
}

impl Piece {
    pub fn end(&self) -> u64 {
        self.start + self.length as u64
    }
}

impl LogReader {
    /// `None` if the task has no log yet.
    pub fn open(path: &Path, layout: Layout) -> io::Result<Option<Self>> {
        Ok(unless_missing(File::open(path))?.map(|file| Self { file, layout }))
    }

    /// From inside the state folder.
    pub fn of(task: &Task) -> io::Result<Option<Self>> {
        Self::open(&path(task.id.0), Layout::new(task.id.0, task.options.log_max))
    }

    pub fn length_of(task: &Task) -> io::Result<u64> {
        Self::of(task)?.map_or(Ok(0), |log| log.end())
    }

    pub fn end(&self) -> io::Result<u64> {
        self.steadily(|dropped| Ok(self.layout.offset(self.file.metadata()?.len(), dropped)))
    }

    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<Piece> {
        let head = self.layout.head;
        self.steadily(|dropped| {
            let (start, position, room) = match dropped {
                None => (offset, offset, buffer.len()),
                Some(_) if offset < head => (offset, offset, buffer.len().min((head - offset) as usize)),
                Some(dropped) => {
                    let start = offset.max(head + dropped);
                    (start, start - head - dropped + self.layout.tail_position(), buffer.len())
                }
            };
            Ok(Piece { start, length: self.file.read_at(&mut buffer[..room], position)? })
        })
    }

    /// Copies what is kept of `from..to`, with the marker where some is not. Returns how far it got.
    pub fn copy(&self, mut from: u64, to: u64, out: &mut impl io::Write) -> io::Result<u64> {
        let mut buffer = vec![0; to.saturating_sub(from).min(LONGEST_READ) as usize];
        while from < to {
            let piece = self.read(from, &mut buffer)?;
            if piece.start > from {
                out.write_all(self.layout.marker(piece.start - from).as_bytes())?;
            }
            let length = piece.end().min(to).saturating_sub(piece.start);
            out.write_all(&buffer[..length as usize])?;
            from = piece.start + length;
            if length == 0 {
                break;
            }
        }
        Ok(from)
    }

    /// What [`Self::copy`] gives, in place of what `bytes` held.
    pub fn read_into(&self, range: Range<u64>, bytes: &mut Vec<u8>) -> io::Result<()> {
        bytes.resize(range.end.saturating_sub(range.start).min(LONGEST_READ) as usize, 0);
        let piece = self.read(range.start, bytes)?;
        if (piece.start..piece.end()) != range {
            bytes.clear();
            self.copy(range.start, range.end, bytes)?;
        }
        Ok(())
    }

    /// So many bytes before `end`, or where the dropped ones start if it would be among those.
    pub fn start_before(&self, end: u64, bytes: u64) -> io::Result<u64> {
        let start = end.saturating_sub(bytes);
        Ok(if self.read(start, &mut [])?.start > start { self.layout.head } else { start })
    }

    /// That of the last terminal to attach.
    pub fn terminal_size(&self) -> io::Result<Size> {
        let mut value = [0; 4];
        match rustix::fs::fgetxattr(&self.file, SIZE_ATTRIBUTE, &mut value) {
            Err(Errno::NODATA | Errno::NOTSUP) => return Ok(Size::default()),
            read => read?,
        };
        let [rows, columns] = [0, 2].map(|at| u16::from_be_bytes([value[at], value[at + 1]]));
        Ok(Size { rows, columns })
    }

    /// The output makes sense only at that size, so it is kept with it, where the file system can.
    pub fn set_terminal_size(&self, Size { rows, columns }: Size) -> io::Result<()> {
        let value = [rows.to_be_bytes(), columns.to_be_bytes()].concat();
        match rustix::fs::fsetxattr(&self.file, SIZE_ATTRIBUTE, &value, XattrFlags::empty()) {
            Err(Errno::NOTSUP | Errno::NOSPC | Errno::DQUOT) => Ok(()),
            written => Ok(written?),
        }
    }

    /// Where the last `lines` lines of `from..to` start. It reads only those.
    pub fn start_of_last_lines(&self, mut lines: u64, from: u64, to: u64) -> io::Result<u64> {
        let mut buffer = vec![0; 16 << 10];
        // The last byte ends the last line, whatever it is.
        let mut end = to.saturating_sub(1);
        while lines > 0 && end > from {
            let head = self.layout.head;
            let tail = head + self.layout.dropped(&self.file)?.unwrap_or(0);
            end = if end <= tail { end.min(head) } else { end };
            let floor = if end > tail { from.max(tail) } else { from };
            let start = end.saturating_sub(buffer.len() as u64).max(floor).min(end);
            let piece = self.read(start, &mut buffer[..(end - start) as usize])?;
            for index in memchr::memrchr_iter(b'\n', &buffer[..piece.length]) {
                lines -= 1;
                if lines == 0 {
                    return Ok(piece.start + index as u64 + 1);
                }
            }
            end = start;
        }
        Ok(if lines == 0 { to } else { from })
    }

    /// Repeats a read that a cut overtook.
    fn steadily<T>(&self, mut read: impl FnMut(Option<u64>) -> io::Result<T>) -> io::Result<T> {
        loop {
            let dropped = self.layout.dropped(&self.file)?;
            let result = read(dropped)?;
            if self.layout.dropped(&self.file)? == dropped {
                return Ok(result);
            }
        }
    }
}

#[cfg(test)]
pub mod tests {
    use std::io::Write;

    use super::*;

    pub fn log_of(output: &[u8]) -> LogReader {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(output).unwrap();
        LogReader::open(file.path(), Layout::new(1, None)).unwrap().unwrap()
    }
}
