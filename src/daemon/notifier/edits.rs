//! Noticing an edit of the files that a channel is made from, since a held message has no client
//! whose next command would have them read.

use std::cell::OnceCell;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::Notify;

use crate::sys::alarm;
use crate::sys::files::unless_missing;

/// Some files, as they were at one time.
#[derive(Default)]
pub struct Snapshot(Vec<(PathBuf, Option<Stamp>)>);

/// Inode, length and time of change.
type Stamp = (u64, u64, i64, i64);

impl Snapshot {
    pub fn of(files: impl IntoIterator<Item = PathBuf>) -> Self {
        Self(files.into_iter().map(|file| (file.clone(), stamp(&file))).collect())
    }

    fn is_outdated(&self) -> bool {
        self.0.iter().any(|(file, then)| stamp(file) != *then)
    }
}

fn stamp(file: &Path) -> Option<Stamp> {
    fs::metadata(file).ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

/// All lanes share one inotify instance, since a user has few.
#[derive(Default)]
pub struct Edits {
    inotify: OnceCell<AsyncFd<OwnedFd>>,
    /// The lane that reads an event tells the others.
    event: Notify,
}

impl Edits {
    /// Returns once one of the files has changed. If there are none, or they cannot be watched, it never does.
    pub async fn since(&self, snapshot: &Snapshot) {
        if snapshot.0.is_empty() {
            return std::future::pending().await;
        }
        if let Err(error) = self.follow(snapshot).await {
            tracing::warn!("cannot watch the settings, so held messages wait for their next try: {error}");
            std::future::pending().await
        }
    }

    async fn follow(&self, snapshot: &Snapshot) -> io::Result<()> {
        let inotify = self.inotify()?;
        let read = |inotify: &OwnedFd| Ok(rustix::io::read(inotify, &mut [0; 4096])?);
        loop {
            let event = self.event.notified();
            for (file, _) in &snapshot.0 {
                watch(inotify.get_ref(), file)?;
            }
            if snapshot.is_outdated() {
                return Ok(());
            }
            tokio::select! {
                () = event => {}
                length = inotify.async_io(Interest::READABLE, read) => {
                    length?;
                    self.event.notify_waiters();
                }
            }
        }
    }

    fn inotify(&self) -> io::Result<&AsyncFd<OwnedFd>> {
        if let Some(inotify) = self.inotify.get() {
            return Ok(inotify);
        }
        let inotify = alarm::watch(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?)?;
        Ok(self.inotify.get_or_init(|| inotify))
    }
}

/// Editors replace a file, so it is its folder that is watched, and for a link that of its target too.
fn watch(inotify: &OwnedFd, file: &Path) -> io::Result<()> {
    let target = unless_missing(fs::canonicalize(file))?;
    for folder in [Some(file), target.as_deref()].into_iter().flatten().filter_map(Path::parent) {
        let edits = WatchFlags::CLOSE_WRITE | WatchFlags::MOVED_TO | WatchFlags::CREATE;
        inotify::add_watch(inotify, folder, edits)?;
    }
    Ok(())
}
