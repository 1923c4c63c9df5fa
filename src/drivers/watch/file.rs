//! Following a file by its name, through rotation and truncation.

use std::convert::Infallible;
use std::fs::{self, File};
use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirEntryExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::fs::{SeekFrom, seek};
use rustix::io::{Errno, retry_on_intr};

use crate::error::{Context, Result};
use crate::sys::files;

/// A file that no longer has these bytes before the place reached has been written anew.
const REMEMBERED: usize = 256;
const MOST_LINKS: usize = 40;
/// Another machine's writes make no event.
const SHARED_LOOK: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

/// `inode` and `length` are what the file had when the watch was asked for.
pub fn follow(path: &Path, inode: u64, length: u64) -> Result<Infallible> {
    let events = Events::new().context("cannot watch another file; raise fs.inotify.max_user_instances")?;
    let mut log = Log::default();
    let mut current = original(path, inode).map(|file| Source::at(file, length)).transpose()?;
    // Its writer goes on with a rotated file until it is told to reopen.
    let mut rotated: Option<Source> = None;
    let mut may_be_replaced = true;
    loop {
        if may_be_replaced {
            events.watch_way_to(path).context("cannot watch the file's folder")?;
            let is_new =
                |file: &File| current.as_ref().is_none_or(|known| identity(&known.file) != identity(file));
            if let Some(file) = open(path).filter(is_new) {
                rotated.iter_mut().try_for_each(|oldest| oldest.copy_to(&mut log))?;
                let returned = rotated.take().filter(|known| identity(&known.file) == identity(&file));
                rotated = current.replace(returned.map_or_else(|| Source::at(file, 0), Ok)?);
            }
        }
        for source in rotated.iter_mut().chain(&mut current) {
            if may_be_replaced {
                events.watch_file(&source.file).context("cannot watch the file")?;
            }
            source.copy_to(&mut log)?;
        }
        // Holding a deleted file would keep its space in use.
        rotated.take_if(|old| old.file.metadata().is_ok_and(|status| status.nlink() == 0));
        may_be_replaced = events.wait(files::is_shared(path).then_some(&SHARED_LOOK))?;
    }
}

/// The file that was asked for, even if it has been rotated since.
fn original(path: &Path, inode: u64) -> Option<File> {
    let is_it = |file: &File| identity(file).is_some_and(|(_, found)| found == inode);
    open(path).filter(is_it).or_else(|| {
        // An inode's number is reused, so the name must fit too.
        let stem = path.file_stem()?.as_bytes();
        let mut entries = fs::read_dir(path.parent()?).ok()?.flatten();
        open(
            &entries
                .find(|entry| entry.ino() == inode && entry.file_name().as_bytes().starts_with(stem))?
                .path(),
        )
    })
}

/// Without blocking, in case a pipe has taken the name.
fn open(path: &Path) -> Option<File> {
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?;
    file.metadata().ok()?.is_file().then_some(file)
}

fn identity(file: &File) -> Option<(u64, u64)> {
    file.metadata().ok().map(|status| (status.dev(), status.ino()))
}

/// The task's output, in which the lines of different files never run together.
#[derive(Default)]
struct Log {
    /// The file whose last line is unfinished.
    open_line: Option<i32>,
}

impl Log {
    fn append(&mut self, bytes: &[u8], from: &File, is_its_start: bool) -> io::Result<()> {
        let Some(&last) = bytes.last() else { return Ok(()) };
        let mut out = io::stdout().lock();
        if self.open_line.is_some_and(|file| is_its_start || file != from.as_raw_fd()) {
            out.write_all(b"\n")?;
        }
        self.open_line = (last != b'\n').then_some(from.as_raw_fd());
        out.write_all(bytes)?;
        out.flush()
    }
}

struct Source {
    file: File,
    offset: u64,
    /// What came just before `offset`. Empty until the file has had something to show.
    last: Vec<u8>,
}

impl Source {
    fn at(file: File, offset: u64) -> io::Result<Self> {
        let mut last = vec![0; offset.min(REMEMBERED as u64) as usize];
        let start = offset - last.len() as u64;
        Ok(match file.read_at(&mut last, start)? == last.len() {
            true => Self { file, offset, last },
            false => Self { file, offset: 0, last: Vec::new() },
        })
    }

    fn copy_to(&mut self, log: &mut Log) -> io::Result<()> {
        let mut buffer = vec![0; 64 << 10];
        loop {
            // A writer that does not append keeps its place after a truncation, and leaves a hole.
            let is_start = self.last.is_empty();
            if is_start {
                self.offset = seek(&self.file, SeekFrom::Data(0)).unwrap_or(0);
            }
            let length = match self.file.read_at(&mut buffer, self.offset - self.last.len() as u64) {
                Err(error) if error.kind() == io::ErrorKind::StaleNetworkFileHandle => return Ok(()),
                other => other?,
            };
            let read = &buffer[..length];
            let Some(fresh) = read.strip_prefix(&self.last[..]) else {
                self.last.clear();
                continue;
            };
            if fresh.is_empty() {
                return Ok(());
            }
            let hole = if is_start { fresh.iter().take_while(|&&byte| byte == 0).count() } else { 0 };
            log.append(&fresh[hole..], &self.file, is_start)?;
            self.offset += fresh.len() as u64;
            self.last = read[length.saturating_sub(REMEMBERED)..].into();
        }
    }
}

struct Events(OwnedFd);

impl Events {
    fn new() -> io::Result<Self> {
        Ok(Self(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?))
    }

    /// Any folder or link on the way may be replaced. Outermost first, so that none is missed.
    fn watch_way_to(&self, path: &Path) -> io::Result<()> {
        let target = |link: &std::path::PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
        for name in std::iter::successors(Some(path.to_owned()), target).take(MOST_LINKS) {
            for folder in name.ancestors().skip(1).collect::<Vec<_>>().into_iter().rev() {
                let arrivals =
                    WatchFlags::CREATE | WatchFlags::MOVED_TO | WatchFlags::ATTRIB | WatchFlags::ONLYDIR;
                match inotify::add_watch(&self.0, folder, arrivals) {
                    Ok(_) | Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS | Errno::LOOP) => {}
                    Err(error) => return Err(error.into()),
                }
            }
        }
        Ok(())
    }

    fn watch_file(&self, file: &File) -> io::Result<()> {
        let itself = format!("/proc/self/fd/{}", file.as_raw_fd());
        match inotify::add_watch(&self.0, itself, WatchFlags::MODIFY | WatchFlags::ATTRIB) {
            Ok(_) | Err(Errno::ACCESS | Errno::STALE) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Returns whether more may have happened than writes to the open files.
    fn wait(&self, at_most: Option<&Timespec>) -> io::Result<bool> {
        retry_on_intr(|| poll(&mut [PollFd::new(&self.0, PollFlags::IN)], at_most))?;
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let (mut reader, mut is_more) = (inotify::Reader::new(&self.0, &mut buffer), at_most.is_some());
        loop {
            match reader.next() {
                Ok(event) => is_more |= event.events() != ReadFlags::MODIFY,
                Err(Errno::AGAIN) => return Ok(is_more),
                Err(error) => return Err(error.into()),
            }
        }
    }
}
