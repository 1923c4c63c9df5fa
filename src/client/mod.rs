//! The client side of the wire. It starts the daemon when there is none, and repeats a request
//! under the same key when the daemon dies over it.

pub mod caller;
pub mod follow;
pub mod inbox;
mod members;
mod table;
mod zygote;

use std::io::{self, BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use nix::sys::socket::{UnixCredentials, getsockopt, sockopt};
use rustix::fs::{Mode, OFlags};

use crate::config::paths::{self, Paths};
use crate::error::{Context, Error, Kind, Result};
use crate::model::spec::Submission;
use crate::model::view::TaskView;
use crate::model::{Inbox, TaskId};
use crate::protocol::requests::{PAGE, Show, Submit, Submitted};
use crate::protocol::wire::{Call, Envelope, LARGEST_REQUEST, Request};
use crate::protocol::{SOCKET, to_line};
use crate::sys::crash;

/// A daemon that dies this often, each time within a second, is dying of the request.
const MOST_QUICK_DEATHS: u32 = 25;

/// A new daemon dismisses a zygote that has no task yet.
const MOST_ZYGOTES: u32 = 5;

/// Past its limit on open files, a daemon has its clients wait outside.
const BUSY_RETRY: Duration = Duration::from_millis(500);

/// A daemon that has let a deadline pass by this much is stuck.
const STUCK: Duration = Duration::from_secs(5);

pub struct Client {
    pub paths: Paths,
    /// The caller's own.
    pub inbox: Inbox,
    connection: Option<BufReader<SharedSocket>>,
    /// Of the last connection.
    daemon_pid: i32,
    canceller: Canceller,
}

/// Ends a client's current and later calls from another thread.
#[derive(Clone, Default)]
pub struct Canceller(Arc<Mutex<(bool, Option<Arc<UnixStream>>)>>);

struct SharedSocket(Arc<UnixStream>);

impl io::Read for SharedSocket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self.0).read(buffer)
    }
}

impl Canceller {
    pub fn cancel(&self) {
        let mut shared = self.0.lock().expect("nothing panics under this lock");
        shared.0 = true;
        let _ = shared.1.take().map(|socket| socket.shutdown(Shutdown::Both));
    }

    /// False if it is too late.
    fn cover(&self, socket: Option<Arc<UnixStream>>) -> bool {
        let mut shared = self.0.lock().expect("nothing panics under this lock");
        shared.1 = socket;
        !shared.0
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.canceller.cover(None);
    }
}

impl Client {
    /// It connects on the first call.
    pub fn new(paths: Paths, inbox: Inbox) -> Self {
        Self { paths, inbox, connection: None, daemon_pid: 0, canceller: Canceller::default() }
    }

    pub fn from_env() -> Result<Self> {
        Ok(Self::new(Paths::from_env()?, inbox::of_caller()?.inbox))
    }

    /// With a connection of its own, for another thread.
    pub fn another(&self) -> Self {
        Self::new(self.paths.clone(), self.inbox.clone())
    }

    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    pub fn call<R: Request>(&mut self, request: R) -> Result<R::Reply> {
        self.call_until(request, fresh_key(), None)
    }

    /// `None` if the answer has not come by the deadline.
    pub fn call_before<R: Request>(
        &mut self,
        request: R,
        deadline: Option<Instant>,
    ) -> Result<Option<R::Reply>> {
        match self.call_until(request, fresh_key(), deadline) {
            Err(error) if error.kind == Kind::Timeout => Ok(None),
            other => other.map(Some),
        }
    }

    /// Connects only to a daemon that already runs, and says whether there is one.
    pub fn connect_if_running(&mut self) -> Result<bool> {
        if self.connection.is_none() {
            match connect(&self.paths.state) {
                Ok(socket) => self.adopt(socket)?,
                Err(error)
                    if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) => {
                }
                Err(error) => {
                    return Err(error)
                        .context(format_args!("cannot reach the daemon in {}", self.paths.state.display()));
                }
            }
        }
        Ok(self.connection.is_some())
    }

    /// Makes tasks. The caller is to show the reply's `notice`.
    pub fn submit(&mut self, submission: Submission) -> Result<Submitted> {
        self.submit_once(submission, fresh_key())
    }

    /// The same, under a [`fresh_key`] that a repeat from another process has too.
    pub fn submit_once(&mut self, submission: Submission, key: String) -> Result<Submitted> {
        let submitted = self.call_until(Submit(Box::new(submission)), key, None)?;
        caller::anchor_login(&submitted);
        Ok(submitted)
    }

    /// Fetches many tasks, a page at a time.
    pub fn each_task(&mut self, ids: &[TaskId], mut visit: impl FnMut(TaskView) -> Result<()>) -> Result<()> {
        for page in ids.chunks(PAGE) {
            self.call(Show(page.to_vec()))?.into_iter().try_for_each(&mut visit)?;
        }
        Ok(())
    }

    pub fn wait_for_hang_up(&mut self) {
        let _ = self.connection.take().map(|mut connection| io::copy(&mut connection, &mut io::sink()));
    }

    fn call_until<R: Request>(
        &mut self,
        request: R,
        key: String,
        deadline: Option<Instant>,
    ) -> Result<R::Reply> {
        let request = request.into_call();
        let mut envelope = Envelope {
            version: crate::VERSION.into(),
            key,
            inbox: self.inbox.clone(),
            patience: None,
            repeats: 0,
            origin: request.needs_origin().then(zygote::origin).transpose()?,
            request,
        };
        if matches!(envelope.request, Call::Rerun(_) | Call::DryRun(_)) {
            zygote::look_around(&mut envelope)?;
        }
        let (mut quick_deaths, mut zygotes) = (0, 0);
        while quick_deaths < MOST_QUICK_DEATHS {
            let began = Instant::now();
            if !self.connect_if_running()? {
                self.launch_daemon()?;
                self.connect_if_running()?;
            }
            if let Some(origin) = &mut envelope.origin {
                origin.world.confinement.note_landlock(self.daemon_pid);
            }
            envelope.patience = deadline.map(|deadline| deadline.saturating_duration_since(began));
            let line = to_line(&envelope);
            if line.len() > LARGEST_REQUEST {
                return Err(Error::usage(
                    "the request is larger than the limit of 64 MiB; send less at once",
                ));
            }
            if let Some(reply) = self.exchange(&line, envelope.patience) {
                match serde_json::from_slice(&reply).context("cannot read the daemon's reply")? {
                    Err(Error { kind: Kind::Busy, .. }) => {
                        self.connection = None;
                        self.check_not_cancelled(None)?;
                        std::thread::sleep(envelope.patience.unwrap_or(BUSY_RETRY).min(BUSY_RETRY));
                        continue;
                    }
                    Err(Error { kind: Kind::NeedsZygote, message }) if zygotes < MOST_ZYGOTES => {
                        zygotes += 1;
                        zygote::look_around(&mut envelope)?;
                        zygote::start(&self.paths, &envelope.key).context(message)?;
                        continue;
                    }
                    outcome => return outcome,
                }
            }
            self.connection = None;
            self.check_not_cancelled(None)?;
            envelope.repeats += 1;
            if deadline.is_some_and(|deadline| Instant::now() >= deadline + STUCK) {
                return Err(Error::new(Kind::Timeout, "the daemon does not answer"));
            }
            if !self.paths.state.exists() {
                return Err(Error::failed(format!("{} has been removed", self.paths.state.display())));
            }
            quick_deaths = if began.elapsed() < Duration::from_secs(1) { quick_deaths + 1 } else { 0 };
        }
        Err(Error::failed(
            "the daemon keeps dying; its log is in the journal, or in daemon.log in the state folder",
        ))
    }

    fn exchange(&mut self, line: &[u8], patience: Option<Duration>) -> Option<Vec<u8>> {
        let connection = self.connection.as_mut()?;
        crash::point("client-before-send");
        (&*connection.get_ref().0).write_all(line).ok()?;
        crash::point("client-after-send");
        let mut reply = Vec::new();
        let limit = |connection: &BufReader<SharedSocket>, time| {
            patience.map(|_| connection.get_ref().0.set_read_timeout(time))
        };
        limit(connection, patience.map(|patience| patience + STUCK));
        connection.read_until(b'\n', &mut reply).ok()?;
        limit(connection, None);
        crash::point("client-after-reply");
        reply.ends_with(b"\n").then_some(reply)
    }

    fn adopt(&mut self, socket: UnixStream) -> Result<()> {
        // The request carries the caller's environment.
        let daemon = peer(&socket)?;
        self.daemon_pid = daemon.pid();
        if daemon.uid() != rustix::process::geteuid().as_raw() {
            return Err(Error::failed(format!(
                "{} belongs to another user; set HOME or BGCTL_HOME",
                self.paths.state.display()
            )));
        }
        let socket = Arc::new(socket);
        self.check_not_cancelled(Some(socket.clone()))?;
        self.connection = Some(BufReader::with_capacity(32 << 10, SharedSocket(socket)));
        Ok(())
    }

    fn check_not_cancelled(&self, socket: Option<Arc<UnixStream>>) -> Result<()> {
        self.canceller.cover(socket).then_some(()).ok_or_else(|| Error::failed("the request was cancelled"))
    }

    fn launch_daemon(&self) -> Result<()> {
        let mut launcher = Command::new(paths::program("bgctld")?);
        launcher.arg("launch").args([&self.paths.state, &self.paths.config, &self.paths.home]);
        let outcome = launcher.stdin(Stdio::null()).output().context("cannot start bgctld")?;
        // A launcher that was killed has said nothing, and is simply tried again.
        match outcome.status.code() {
            Some(1..) => Err(Error::failed(String::from_utf8_lossy(&outcome.stderr).trim())),
            _ => Ok(()),
        }
    }
}

/// Its pid is 0 if it is outside this process namespace, which rustix cannot represent.
pub fn peer(socket: &UnixStream) -> io::Result<UnixCredentials> {
    Ok(getsockopt(socket, sockopt::PeerCredentials)?)
}

/// Through a descriptor of the folder, since a socket's path holds only 108 bytes.
pub fn connect(state: &Path) -> io::Result<UnixStream> {
    let path = state.join(SOCKET);
    if path.as_os_str().len() < 108 {
        return UnixStream::connect(path);
    }
    let folder = rustix::fs::open(state, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    UnixStream::connect(format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd()))
}

/// Starts with the time, so that the daemon can forget old ones in order.
pub fn fresh_key() -> String {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let random = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), std::process::id());
    format!("{:016x}{random:016x}", now.as_micros())
}
