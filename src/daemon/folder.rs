//! The daemon's hold on its state folder: the lock, the socket, and noticing what is deleted from it.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use tokio::io::Interest;
use tokio::net::UnixListener;
use tokio::time::{Instant, sleep, timeout};

use super::instance;
use super::launch::answers;
use crate::error::{Context, Error, Result};
use crate::protocol::SOCKET;
use crate::store::FILES;
use crate::sys::alarm;
use crate::sys::files::unless_missing;

const LOCK: &str = "lock";
const LOCK_PATIENCE: Duration = Duration::from_secs(30);
/// Nothing is made again until the folder has been quiet this long, so that `rm -r` can finish.
pub const QUIET: Duration = Duration::from_millis(200);
/// Editors use up a user's inotify instances.
const LOOK_WITHOUT_INOTIFY: Duration = Duration::from_secs(2);

/// While it is kept, no other daemon serves the folder.
pub struct Lock {
    _files: [File; 2],
}

/// `None` if another daemon serves this folder.
pub async fn lock() -> Result<Option<Lock>> {
    let deadline = Instant::now() + LOCK_PATIENCE;
    loop {
        match try_lock() {
            Ok(lock) => return Ok(Some(lock)),
            Err(TryLockError::WouldBlock) if answers() => return Ok(None),
            // The holder is just starting or just ending, and either may come first.
            Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                sleep(Duration::from_millis(5)).await
            }
            Err(TryLockError::WouldBlock) => {
                return Err(Error::failed("another bgctld holds the lock, and does not answer"));
            }
            Err(TryLockError::Error(error)) => return Err(error).context("cannot lock the state folder"),
        }
    }
}

/// The file can be deleted, and some network file systems cannot lock a folder. So it locks both.
fn try_lock() -> Result<Lock, TryLockError> {
    let folder = File::open(".").map_err(TryLockError::Error)?;
    if let Err(held @ TryLockError::WouldBlock) = folder.try_lock() {
        return Err(held);
    }
    let file = File::options().append(true).create(true).open(LOCK).map_err(TryLockError::Error)?;
    file.try_lock()?;
    Ok(Lock { _files: [folder, file] })
}

/// The socket gets its name only once it listens.
pub fn listen() -> io::Result<UnixListener> {
    const DRAFT: &str = "socket.new";
    unless_missing(fs::remove_file(DRAFT))?;
    let listener = UnixListener::bind(DRAFT)?;
    fs::rename(DRAFT, SOCKET)?;
    Ok(listener)
}

pub fn is_deleted() -> bool {
    fs::metadata(".").map_or(true, |folder| folder.nlink() == 0)
}

/// Returns the name of a file that the daemon cannot do without, once it has gone. Keepers see to their own.
pub async fn await_deletion() -> &'static str {
    let changes = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)
        .map_err(io::Error::from)
        .and_then(|changes| {
            inotify::add_watch(&changes, ".", WatchFlags::DELETE | WatchFlags::MOVED_FROM)?;
            alarm::watch(changes)
        });
    let changes = changes
        .inspect_err(|error| tracing::warn!("cannot watch the state folder, so it is polled: {error}"));
    let next_change = async || match &changes {
        Ok(changes) => drop(
            changes
                .async_io(Interest::READABLE, |changes| Ok(rustix::io::read(changes, &mut [0; 4096])?))
                .await,
        ),
        Err(_) => sleep(LOOK_WITHOUT_INOTIFY).await,
    };
    loop {
        let needed = [LOCK, SOCKET, instance::FILE].into_iter().chain(FILES);
        if let Some(name) = needed.into_iter().find(|name| fs::exists(name).is_ok_and(|exists| !exists)) {
            while timeout(QUIET, next_change()).await.is_ok() {}
            return name;
        }
        next_change().await;
    }
}
