//! The daemon's life: its lock and socket, its start, and its end.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::time::Duration;

use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::spawn_local;

use super::instance::Instance;
use super::launch::answers;
use super::{Core, Daemon, Topic, connection, inheritance, journal, recovery};
use crate::config::paths;
use crate::error::{Context, Result};
use crate::protocol::SOCKET;
use crate::sys::crash;

/// The exit status on which systemd starts the daemon again, unless it was stopping it.
pub const RESTART_STATUS: i32 = 75;

/// How the daemon is to end.
#[derive(Clone, Debug)]
pub enum Ending {
    Stop,
    /// By SIGTERM, which is no wish to hold up the queue: systemd or a keeper starts the next daemon.
    Terminated,
    /// Its program was replaced, and the new one takes over this process.
    Upgrade,
    /// The database failed. What was not committed is found again by the next daemon.
    Failure(crate::error::Error),
}

pub async fn serve() -> Result<()> {
    let instance = Instance::read()?;
    let Some(_lock) = take_lock().await? else { return Ok(()) };
    inheritance::shed();
    let mut terminate = signal(SignalKind::terminate())?;
    let listener = listen().context("cannot listen in the state folder")?;
    journal::start();
    let program = paths::program("bgctld")?;
    let installed = identity(Path::new("/proc/self/exe"));
    let daemon = match recovery::start(&instance).await {
        Ok(daemon) => daemon,
        Err(error) => {
            connection::refuse_one(&listener, &error).await;
            return Err(error);
        }
    };
    tracing::info!("bgctld {} serves {}", crate::VERSION, instance.paths().state.display());
    let mut ending = std::pin::pin!(daemon.until(Topic::Ending, |core| Ok(core.ending.clone())));
    let ending = loop {
        tokio::select! {
            biased;
            ending = &mut ending => break ending?,
            _ = terminate.recv() => break Ending::Terminated,
            accepted = listener.accept() => match accepted {
                _ if identity(&program).is_some_and(|now| Some(now) != installed) => break Ending::Upgrade,
                Ok((socket, _)) => drop(spawn_local(connection::serve(daemon.clone(), socket))),
                Err(error) => {
                    tracing::warn!("cannot accept a client: {error}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            },
        }
    };
    drop(listener);
    crash::point("daemon-before-stop");
    finish(&daemon, &ending).await?;
    match ending {
        Ending::Stop => Ok(()),
        Ending::Terminated => std::process::exit(RESTART_STATUS),
        Ending::Upgrade => Err(std::process::Command::new(program).arg("serve").exec().into()),
        Ending::Failure(error) => Err(error),
    }
}

/// `None` if another daemon serves this folder.
async fn take_lock() -> Result<Option<File>> {
    let lock =
        File::options().append(true).create(true).open("lock").context("cannot open the daemon's lock")?;
    loop {
        match lock.try_lock() {
            Ok(()) => return Ok(Some(lock)),
            Err(TryLockError::WouldBlock) if answers() => return Ok(None),
            // The holder is just starting or just ending, and either may come first.
            Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(5)).await,
            Err(TryLockError::Error(error)) => return Err(error).context("cannot lock the state folder"),
        }
    }
}

/// The socket gets its name only once it listens.
fn listen() -> std::io::Result<UnixListener> {
    const DRAFT: &str = "socket.new";
    let _ = fs::remove_file(DRAFT);
    let listener = UnixListener::bind(DRAFT)?;
    fs::rename(DRAFT, SOCKET)?;
    Ok(listener)
}

fn identity(program: &Path) -> Option<(u64, i64, i64)> {
    fs::metadata(program).ok().map(|file| (file.ino(), file.mtime(), file.mtime_nsec()))
}

async fn finish(daemon: &Daemon, ending: &Ending) -> Result<()> {
    daemon.with(|core| {
        core.ending.get_or_insert(ending.clone());
        Ok(())
    })?;
    if daemon.committed().await.is_ok() {
        daemon.with(|core| {
            if matches!(ending, Ending::Stop) {
                core.keepers.say_farewell();
            }
            core.store.checkpoint()
        })?;
    }
    // Lets the last replies and farewells be written.
    tokio::task::yield_now().await;
    tokio::task::yield_now().await;
    daemon.with(Core::do_chores)?;
    journal::flush();
    Ok(())
}
