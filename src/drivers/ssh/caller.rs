//! A driver's calls to its host: one connection to the relay for each, and a relay if there is none.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use twox_hash::XxHash3_64;
use zbus::{Fd, Variant};

use super::Handle;
use super::protocol::{Call, PROTOCOL, Reply, Route, parse_answer};
use crate::backend::Failure;
use crate::backend::manager::{Manager, Scope, service};
use crate::client::caller::environment;
use crate::config::paths::{self, Paths};
use crate::drivers::away::{Away, Woken};
use crate::drivers::driver::Brief;
use crate::error::{Context, Result};
use crate::model::environment::Environment;
use crate::model::options::Options;
use crate::protocol::to_line;
use crate::sys::cgroup::Cgroup;

const FOLDER: &str = "relays";
/// A relay may end, of idleness, just as it is called. One that ends this often does not work.
const MOST_HANG_UPS: u32 = 3;

/// Why a call has no answer.
pub enum Setback {
    /// A stop was asked for meanwhile.
    Stop,
    Unreachable(String),
    /// Trying again is unlikely to help.
    Refused(String),
}

impl From<io::Error> for Setback {
    fn from(error: io::Error) -> Self {
        Self::Refused(format!("cannot relay to ssh: {error}"))
    }
}

pub struct Caller {
    route: Route,
    /// Relative to the state folder, since a socket's path holds only 108 bytes.
    socket: PathBuf,
    paths: Paths,
    /// The manager that is to run a new relay.
    scope: Option<Scope>,
}

impl Caller {
    pub(super) fn of_driver(brief: &Brief) -> Result<Self> {
        std::env::set_current_dir(&brief.paths.state)
            .context(format_args!("cannot use {}", brief.paths.state.display()))?;
        // A driver outside a unit, as when the manager refuses descriptors, takes no relay with it.
        let is_in_unit = Cgroup::own()?.is_none_or(|cgroup| cgroup.is_a_keepers());
        let scope = brief.scope.clone().filter(|_| is_in_unit);
        Ok(Self::new(&brief.options, environment(), brief.paths.clone(), scope))
    }

    /// For a process in the state folder, and in the task's world.
    pub fn new(options: &Options, environment: Environment, paths: Paths, scope: Option<Scope>) -> Self {
        let host = options.location.host().unwrap_or_default().to_owned();
        // The relay's ssh must be confined as the task is, and as no other task is.
        let world = options.foreign.as_ref().map_or(0, |foreign| foreign.zygote.0);
        let route = XxHash3_64::oneshot_with_seed(world, host.as_bytes());
        let socket = Path::new(FOLDER).join(format!("{PROTOCOL}-{route:016x}"));
        let scope = scope.filter(|_| options.foreign.is_none());
        Self { route: Route { host, env: environment.env, is_urgent: true }, socket, paths, scope }
    }

    pub fn host(&self) -> &str {
        &self.route.host
    }

    pub(super) fn misunderstood(&self) -> Setback {
        Setback::Refused(format!("cannot read the answer of bgctl on {}; upgrade both sides", self.host()))
    }

    /// Returns the reply, and the output that came with it. After `slow`, the report says that the
    /// host does not answer.
    pub(super) fn call(
        &mut self,
        away: &mut Away<Handle>,
        call: &Call,
        slow: Option<Duration>,
    ) -> Result<(Reply, Vec<u8>), Setback> {
        for _ in 0..MOST_HANG_UPS {
            let answer = self.exchange(away, call, slow).inspect_err(|setback| {
                self.route.is_urgent = matches!(setback, Setback::Stop);
            })?;
            self.route.is_urgent = away.handle.is_none();
            if let Some(answer) = self.read(&answer)? {
                return Ok(answer);
            }
        }
        Err(self.keeps_ending())
    }

    /// For one who follows no task.
    pub(super) fn call_once(&self, call: &Call, patience: Duration) -> Result<Reply, Setback> {
        for _ in 0..MOST_HANG_UPS {
            let (mut relay, mut answer) = (self.send(call)?, Vec::new());
            relay.set_read_timeout(Some(patience))?;
            if relay.read_to_end(&mut answer).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
                return Err(Setback::Unreachable(format!("{} does not answer", self.host())));
            }
            if let Some((reply, _)) = self.read(&answer)? {
                return Ok(reply);
            }
        }
        Err(self.keeps_ending())
    }

    /// `None` if the relay has hung up.
    fn read(&self, answer: &[u8]) -> Result<Option<(Reply, Vec<u8>)>, Setback> {
        match parse_answer(answer) {
            None => Ok(None),
            Some((Reply::Unreachable { cause, is_refusal: true }, _)) => Err(Setback::Refused(cause)),
            Some((Reply::Unreachable { cause, .. }, _)) => Err(Setback::Unreachable(cause)),
            Some((Reply::Trouble(cause), _)) => Err(Setback::Refused(format!("on {}: {cause}", self.host()))),
            Some((reply, output)) => Ok(Some((reply, output.to_vec()))),
        }
    }

    fn keeps_ending(&self) -> Setback {
        Setback::Refused(format!("the relay to {} keeps ending", self.host()))
    }

    /// A write that fails shows as a hang-up.
    fn send(&self, call: &Call) -> Result<UnixStream, Setback> {
        let mut relay = self.connect()?;
        let _ = relay.write_all(&[to_line(&self.route), to_line(call)].concat());
        Ok(relay)
    }

    fn exchange(
        &self,
        away: &mut Away<Handle>,
        call: &Call,
        slow: Option<Duration>,
    ) -> Result<Vec<u8>, Setback> {
        let mut relay = self.send(call)?;
        let mut deadline = slow.map(|slow| Instant::now() + slow);
        loop {
            match away.wait(Some(relay.as_fd()), deadline.take())? {
                Woken::Ready => break,
                // A start that was given up could still arrive, after the stop had found nothing.
                Woken::Stop if matches!(call, Call::Start { .. }) => {
                    deadline = slow.map(|slow| Instant::now() + slow)
                }
                Woken::Stop => return Err(Setback::Stop),
                Woken::Late if away.drive.report.unreachable.is_some() => {}
                Woken::Late => away.set_unreachable(Some(format!("{} does not answer", self.host()))),
            }
        }
        let mut answer = Vec::new();
        let _ = relay.read_to_end(&mut answer);
        Ok(answer)
    }

    fn connect(&self) -> Result<UnixStream, Setback> {
        if let Ok(relay) = UnixStream::connect(&self.socket) {
            return Ok(relay);
        }
        fs::create_dir_all(FOLDER)?;
        let one_at_a_time = File::create(self.socket.with_extension("lock"))?;
        one_at_a_time.lock()?;
        if let Ok(relay) = UnixStream::connect(&self.socket) {
            return Ok(relay);
        }
        let _ = fs::remove_file(&self.socket);
        let listener = OwnedFd::from(UnixListener::bind(&self.socket)?);
        let relay = UnixStream::connect(&self.socket)?;
        let program = paths::program("bgctld").map_err(|error| Setback::Refused(error.message))?;
        match &self.scope {
            None => start_process(&program, listener)?,
            Some(scope) => tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?
                .block_on(start_unit(scope, &program, &self.paths, listener))
                .map_err(|failure| match failure {
                    Failure::Away(cause) => Setback::Unreachable(cause),
                    Failure::Refused(cause) => Setback::Refused(cause),
                })?,
        }
        Ok(relay)
    }
}

/// In the unit of the task that happened to start it, the relay would end with that task.
async fn start_unit(scope: &Scope, program: &Path, paths: &Paths, listener: OwnedFd) -> Result<(), Failure> {
    let mut properties = service("bgctl ssh connection", program, "relay", &paths.state)?;
    properties.push(("StandardInputFileDescriptor", Variant::Fd(Fd::from(listener.as_fd()))));
    let unit = format!("bgctl-relay-{}-{:08x}.service", paths.tag(), fastrand::u32(..));
    Ok(Manager::new(scope.clone()).start_transient(&unit, properties).await?)
}

fn start_process(program: &Path, listener: OwnedFd) -> io::Result<()> {
    let mut relay = Command::new(program);
    relay.arg("relay").env_clear().stdin(listener).stdout(Stdio::null()).stderr(Stdio::null());
    let mut relay = relay.spawn()?;
    std::thread::spawn(move || relay.wait());
    Ok(())
}
