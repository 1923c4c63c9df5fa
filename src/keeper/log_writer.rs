//! Writing a log. It never fails and never blocks the task: at `--log-max`, or before the disk is
//! full, the log gives up its middle.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

use rustix::fs::{Mode, OFlags};

use crate::protocol::keeper::Assignment;
use crate::protocol::log::{self, Layout};
use crate::sys::files;

/// The end that survives when the disk is short of room.
const SHORT_TAIL: u64 = 256 << 10;
const BYTES_BETWEEN_DISK_CHECKS: u64 = 256 << 10;
/// A longer write has the kernel cache it in a larger block of memory. A virtual machine has often
/// handed such blocks back to its host, and getting them again cuts a log's speed to a third.
const PAGE: u64 = 4 << 10;

pub struct LogWriter {
    path: PathBuf,
    /// `None` until there is output, for a log that is made only then.
    file: Option<File>,
    layout: Layout,
    most: u64,
    length: u64,
    cut: Option<u64>,
    unchecked: u64,
    /// The latest output that the disk refused, and how much came before it.
    refused: Vec<u8>,
    lost: u64,
    lost_earlier: u64,
}

impl LogWriter {
    pub fn open(&Assignment { task, run, log_max, may_have_no_log, .. }: &Assignment) -> io::Result<Self> {
        let path = log::path(task);
        let file = if may_have_no_log && (run == 1 || !path.try_exists()?) {
            None
        } else {
            Some(files::open_or_create(&path)?)
        };
        let layout = Layout::new(task, log_max);
        let length = file.as_ref().map(File::metadata).transpose()?.map_or(0, |file| file.len());
        let cut =
            file.as_ref().filter(|_| length > layout.head).map_or(Ok(None), |file| layout.dropped(file))?;
        let most = log_max.unwrap_or(u64::MAX);
        Ok(Self {
            path,
            file,
            layout,
            most,
            length,
            cut,
            unchecked: 0,
            refused: Vec::new(),
            lost: 0,
            lost_earlier: 0,
        })
    }

    pub fn end(&self) -> u64 {
        self.layout.offset(self.length, self.cut)
    }

    pub fn dropped(&self) -> u64 {
        self.cut.unwrap_or(0) + self.lost_earlier + self.lost + self.refused.len() as u64
    }

    pub fn append(&mut self, bytes: &[u8]) {
        self.catch_up();
        let rest = if self.refused.is_empty() { self.write(bytes) } else { bytes };
        self.refused.extend(rest);
        let excess = self.refused.len().saturating_sub(SHORT_TAIL as usize);
        self.refused.drain(..excess);
        self.lost += excess as u64;
    }

    /// The disk has refused some output, which [`Self::catch_up`] would try again.
    pub fn is_behind(&self) -> bool {
        !self.refused.is_empty()
    }

    pub fn catch_up(&mut self) {
        if self.lost > 0 {
            let note = format!("\n[bgctl dropped {} bytes here: the disk was full]\n", self.lost);
            let length = self.length;
            let Ok(file) = self.file() else { return };
            if file.write_all_at(note.as_bytes(), length).is_err() {
                let _ = file.set_len(length);
                return;
            }
            self.length += note.len() as u64;
            self.lost_earlier += std::mem::take(&mut self.lost);
        }
        let refused = std::mem::take(&mut self.refused);
        self.refused = self.write(&refused).to_vec();
    }

    pub fn sync(&self) -> io::Result<()> {
        self.file.as_ref().filter(|_| self.length > 0).map_or(Ok(()), File::sync_data)
    }

    /// Makes a deleted log again. Whoever deleted it may want the room, so a long one loses its middle.
    pub fn restore(&mut self) -> io::Result<()> {
        if self.file.as_ref().map(File::metadata).transpose()?.is_none_or(|file| file.nlink() > 0) {
            return Ok(());
        }
        self.make_room();
        // Nobody will ask once the whole state folder has gone.
        let Some(mut file) = files::unless_missing(files::open_or_create(&self.path))? else { return Ok(()) };
        let mut deleted = self.file()?;
        deleted.rewind()?;
        io::copy(&mut deleted, &mut file)?;
        self.file = Some(file);
        Ok(())
    }

    fn file(&mut self) -> io::Result<&File> {
        let file = self.file.take().map_or_else(|| files::open_or_create(&self.path), Ok)?;
        Ok(self.file.insert(file))
    }

    /// Returns what the disk would not take.
    fn write<'a>(&mut self, mut bytes: &'a [u8]) -> &'a [u8] {
        while !bytes.is_empty() {
            if self.length >= self.most {
                self.cut_middle((self.most - self.layout.tail_position()) / 2);
            }
            let room =
                self.most.saturating_sub(self.length).min(PAGE - self.length % PAGE).min(bytes.len() as u64);
            let length = self.length;
            match self.file().and_then(|file| file.write_at(&bytes[..room as usize], length)) {
                Ok(written @ 1..) => {
                    self.length += written as u64;
                    self.unchecked += written as u64;
                    bytes = &bytes[written..];
                }
                Err(error) if is_out_of_room(&error) && self.make_room() => {}
                _ => break,
            }
        }
        if self.unchecked >= BYTES_BETWEEN_DISK_CHECKS {
            self.unchecked = 0;
            if self.file.as_ref().is_some_and(files::disk_is_nearly_full) {
                self.make_room();
            }
        }
        bytes
    }

    fn make_room(&mut self) -> bool {
        self.length > self.layout.tail_position() + 2 * SHORT_TAIL && self.cut_middle(SHORT_TAIL)
    }

    /// Truncates, marks, then refills, so that a reader never sees bytes at a wrong offset.
    fn cut_middle(&mut self, keep: u64) -> bool {
        let Some(mut file) = self.file.as_ref() else { return false };
        let Ok((mut tail, kept)) =
            self.copy_of_tail(file, keep).or_else(|_| self.copy_of_tail(file, keep.min(SHORT_TAIL)))
        else {
            return false;
        };
        let dropped = self.end() - self.layout.head - kept;
        if file.set_len(self.layout.tail_position()).is_err() {
            return false;
        }
        let _ = file.write_all_at(self.layout.marker(dropped).as_bytes(), self.layout.head);
        let _ = file.seek(SeekFrom::End(0)).and_then(|_| io::copy(&mut tail, &mut file));
        self.length = file.metadata().map_or(self.layout.tail_position(), |file| file.len());
        self.cut = Some(dropped);
        true
    }

    fn copy_of_tail(&self, mut file: &File, length: u64) -> io::Result<(File, u64)> {
        let mut copy = File::from(if length <= SHORT_TAIL {
            rustix::fs::memfd_create("tail", rustix::fs::MemfdFlags::CLOEXEC)?
        } else {
            rustix::fs::open(log::FOLDER, OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC, Mode::RUSR)?
        });
        file.seek(SeekFrom::Start(self.length - length))?;
        io::copy(&mut file.take(length), &mut copy)?;
        copy.flush()?;
        copy.rewind()?;
        Ok((copy, length))
    }
}

fn is_out_of_room(error: &io::Error) -> bool {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge)
}
