//! One keeper, from its launch or adoption until it has gone. A notice or a death is only a reason to
//! read its file.

use std::io;
use std::os::unix::net::UnixStream as BlockingStream;
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::mpsc::{Sender, UnboundedReceiver};

use super::remains::Remains;
use crate::backend::autogroups::Autogroups;
use crate::backend::manager::{Manager, own_unit};
use crate::backend::{Backends, Failure, Started};
use crate::daemon::engine::{Engine, News};
use crate::daemon::follower::Follower;
use crate::daemon::journal_copy::Copies;
use crate::daemon::trouble::{self, retry};
use crate::drivers::needs_driver;
use crate::error::{Context, Result};
use crate::model;
use crate::model::claim::{Cause, Claim, Record, Usage};
use crate::model::keeper::{Chore, Event, Fault, Presence, Profile};
use crate::protocol::keeper::{Notice, Order, RECONNECT};
use crate::protocol::{claim, report, to_line};
use crate::sys::alarm::Exit;
use crate::sys::cgroup::{Cgroup, Held};
use crate::sys::process::Identity;
use crate::sys::{crash, files};

/// An adopted keeper may have been unable to connect when it was first asked.
const ASK_AGAIN: Duration = Duration::from_secs(1);

pub type Socket = BufReader<UnixStream>;

pub enum Message {
    Order(Order),
    Connected(Socket),
    /// Say farewell and hang up. The sender is dropped once that is done.
    Close(Sender<()>),
}

/// What all links have in common.
pub struct Shared {
    pub engine: Rc<Engine>,
    remains: Remains,
    journal_copies: Copies,
    autogroups: Autogroups,
}

pub struct Link {
    shared: Rc<Shared>,
    name: String,
    messages: UnboundedReceiver<Message>,
    connection: Connection,
    unsent: Vec<u8>,
    /// Known once it holds its lock. Until then, the end of the socket is the only sign of its own.
    exit: Option<Exit>,
    /// That of its unit, if it has one.
    cgroup: Option<Held>,
    /// The manager that has taken its unit, until it is heard from.
    awaited_from: Option<Rc<Manager>>,
    follower: Option<Follower>,
    /// Unless its run is known to have no driver.
    may_have_report: bool,
    /// How long it has said that its task's output is.
    output_length: u64,
    /// The last thing that it has complained of.
    complaint: Option<String>,
}

enum Connection {
    /// An adopted keeper has been asked to connect.
    Awaited(Identity),
    /// With as much of a line as has come.
    Open(Socket, Vec<u8>),
    Closed,
}

enum Heard {
    Line(Vec<u8>),
    HangUp,
}

impl Shared {
    pub fn new(engine: Rc<Engine>) -> Self {
        Self {
            engine,
            remains: Remains::default(),
            journal_copies: Copies::default(),
            autogroups: Autogroups::default(),
        }
    }

    fn make_gentle(self: &Rc<Self>, command: Identity) {
        let shared = self.clone();
        tokio::task::spawn_local(async move {
            if let Err(error) = shared.autogroups.lower(command).await {
                trouble::report(format!("cannot lower the priority of session {}: {error}", command.pid));
            }
        });
    }
}

impl Link {
    pub fn new(shared: Rc<Shared>, name: String, messages: UnboundedReceiver<Message>) -> Self {
        let (connection, unsent) = (Connection::Closed, Vec::new());
        Self {
            shared,
            name,
            messages,
            connection,
            unsent,
            exit: None,
            cgroup: None,
            awaited_from: None,
            follower: None,
            may_have_report: true,
            output_length: 0,
            complaint: None,
        }
    }

    pub async fn launch(&mut self, backends: Rc<Backends>, profile: Profile) -> Result<()> {
        let fault = match start(&backends, &self.name, profile).await {
            Ok((socket, started)) => {
                self.connection = Connection::Open(socket, Vec::new());
                let child = match started {
                    Started::Elsewhere => {
                        let is_service = matches!(profile, Profile::Unit { .. });
                        self.awaited_from = backends.manager.clone().ok().filter(|_| is_service);
                        None
                    }
                    Started::Child(child) => Some(child),
                    Started::StandIn(child, cause) => {
                        self.shared.engine.observe(&self.name, &Event::StandsIn(cause))?;
                        Some(child)
                    }
                };
                self.serve().await?;
                if let (Some(manager), None) = (self.awaited_from.take(), excuse(&backends)) {
                    let cause = format!("{} does not run in a unit", backends.keeper.display());
                    manager.outage.note(&Failure::Refused(cause), Instant::now());
                }
                if let (Some(mut child), None) = (child, &self.exit) {
                    child.kill().and_then(|()| child.wait()).context("cannot reap a keeper")?;
                }
                Fault::Lasting(
                    self.complaint
                        .take()
                        .unwrap_or("its keeper ended before it could start the command".into()),
                )
            }
            Err(Failure::Away(cause)) => Fault::Passing(cause),
            Err(Failure::Refused(cause)) => Fault::Lasting(cause),
        };
        self.read_file(Presence::Gone(excuse(&backends).map_or(fault, Fault::Passing))).await
    }

    /// Whoever waits for `unread` to be dropped then finds what the file says in the engine.
    pub async fn adopt(&mut self, process: Option<Identity>, unread: Sender<()>) -> Result<()> {
        if let Some(process) = process {
            (self.exit, self.cgroup) = retry("watch a keeper", async || watch(process)).await?;
            self.connection = Connection::Awaited(process);
        }
        // The waiter runs only when this task yields, which it does not before the engine has the file.
        // Dropping it later would keep clients waiting while a dead keeper's processes are ended.
        drop(unread);
        if self.exit.is_some() {
            self.read_file(Presence::Busy).await?;
            self.serve().await?;
        }
        self.read_file(Presence::Gone(Fault::Passing("its daemon had died".into()))).await
    }

    /// For when the engine takes nothing more in. The keeper is still owed the last commit's orders, and
    /// a farewell, without which it would start the daemon again.
    pub async fn take_leave(&mut self) {
        while let Some(message) = self.messages.recv().await {
            // What fails here is the engine's refusal.
            let _ = self.pass_on(message).await;
        }
    }

    /// Returns when the keeper has gone.
    async fn serve(&mut self) -> Result<()> {
        while self.exit.is_some() || !matches!(self.connection, Connection::Closed) {
            tokio::select! {
                biased;
                heard = self.connection.listen() => match heard? {
                    Heard::Line(line) => self.hear(&line).await?,
                    Heard::HangUp => self.connection = Connection::Closed,
                },
                ended = wait_for(self.exit.as_ref()) => {
                    self.exit.iter().for_each(Exit::reap);
                    return Ok(ended?);
                }
                Some(message) = self.messages.recv() => self.pass_on(message).await?,
            }
        }
        Ok(())
    }

    async fn hear(&mut self, line: &[u8]) -> Result<()> {
        if let Some(manager) = self.awaited_from.take() {
            manager.outage.end();
        }
        let news = match serde_json::from_slice(line) {
            Ok(Notice::Ready) => return self.on_ready().await,
            // A keeper of another version may have a word of its own for that.
            Ok(Notice::Changed) | Err(_) => return self.read_file(Presence::Busy).await,
            Ok(Notice::Trouble(complaint)) => {
                trouble::report(format!("{}: {complaint}", self.name));
                self.complaint = Some(complaint);
                return Ok(());
            }
            Ok(Notice::Grew(length)) => {
                self.output_length = length;
                News::Grew
            }
            Ok(Notice::Took { key, refusal }) => News::Took { key, refusal },
        };
        self.shared.engine.hear(&self.name, news)
    }

    async fn on_ready(&mut self) -> Result<()> {
        if self.exit.is_none() {
            let find = async || claim::holder(&self.name)?.map_or(Ok((None, None)), watch);
            match retry("watch a keeper", find).await {
                Ok(watched) => (self.exit, self.cgroup) = watched,
                Err(error) => self.complaint = Some(error.message),
            }
        }
        if self.exit.is_none() {
            self.connection = Connection::Closed;
            return Ok(());
        }
        (self.output_length, self.complaint) = (0, None);
        self.read_file(Presence::Ready).await
    }

    /// Tells the engine what the file says, and does the chores that follow from it.
    async fn read_file(&mut self, presence: Presence) -> Result<()> {
        let read =
            retry(format_args!("read {}/{}", claim::FOLDER, self.name), async || claim::read(&self.name))
                .await;
        let (mut status, shared) = (or_report(read), self.shared.clone());
        if matches!(presence, Presence::Gone(_))
            && self.cgroup.as_ref().is_some_and(Held::was_killed_by_oomd)
            && let (Some(claim), None) = (&status.claim, &status.record)
        {
            shared.remains.end(claim).await?;
            status.record = Some(starved(claim));
        }
        let command = status.claim.as_ref().and_then(|claim| claim.command);
        let seen = Event::Seen(presence, status.into());
        loop {
            let mut has_settled = false;
            for chore in shared.engine.observe(&self.name, &seen)? {
                match chore {
                    Chore::Follow(task) => {
                        let task = shared.engine.task_of_chore(task)?;
                        if let Some(command) = command
                            && task.options.gentle
                            && task.options.location.is_here()
                            && Autogroups::are_enabled()
                        {
                            shared.make_gentle(command);
                        }
                        self.may_have_report = needs_driver(&task.job, &task.options);
                        shared.journal_copies.start(&shared.engine, &task);
                        self.follower = Follower::start(&shared.engine, task);
                    }
                    Chore::Settle { task, orphaned, log_end } => {
                        if let Some(claim) = orphaned {
                            shared.remains.end(&claim).await?;
                        }
                        if let Some(follower) = self.follower.take() {
                            follower.finish(log_end).await;
                        }
                        let report = match std::mem::replace(&mut self.may_have_report, true) {
                            true => retry("read a report", async || report::read(Path::new("."), task)).await,
                            false => Ok(None),
                        };
                        shared
                            .engine
                            .observe(&self.name, &Event::Settled(or_report(report).map(Box::new)))?;
                        has_settled = true;
                    }
                }
            }
            // An ending keeper passes over what is seen, so it is shown the same again.
            if !has_settled {
                return Ok(());
            }
        }
    }

    async fn pass_on(&mut self, message: Message) -> Result<()> {
        match message {
            // If someone has cut the log short, the keeper's count is ahead of the file's, and asking
            // for less than that would be answered at once, again and again.
            Message::Order(Order::TellBeyond(offset)) => {
                self.send(&Order::TellBeyond(offset.max(self.output_length))).await
            }
            Message::Order(order) => self.send(&order).await,
            Message::Connected(socket) => {
                self.connection = Connection::Open(socket, Vec::new());
                self.shared.engine.hear(&self.name, News::Connected)?;
                self.flush().await?;
                self.read_file(Presence::Busy).await
            }
            Message::Close(_unsaid) => {
                self.send(&Order::Farewell).await?;
                self.connection = Connection::Closed;
                Ok(())
            }
        }
    }

    async fn send(&mut self, order: &Order) -> Result<()> {
        if matches!(order, Order::Run(_)) {
            crash::point("daemon-before-assignment");
        }
        self.unsent.extend(to_line(order));
        self.flush().await?;
        crash::point("daemon-after-order");
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        let socket = match &mut self.connection {
            Connection::Awaited(_) => return Ok(()),
            Connection::Open(socket, _) => Some(socket),
            Connection::Closed => None,
        };
        let unsent = std::mem::take(&mut self.unsent);
        let (Some(socket), mut rest) = (socket, &unsent[..]) else { return Ok(()) };
        // What it said before it hung up is still to be read.
        retry("write to a keeper", async || unless_hung_up(socket.write_all_buf(&mut rest).await).map(drop))
            .await
    }
}

impl Connection {
    async fn listen(&mut self) -> Result<Heard> {
        match self {
            Self::Open(socket, line) => {
                retry("hear from a keeper", async || unless_hung_up(socket.read_until(b'\n', line).await))
                    .await?;
                Ok(if line.ends_with(b"\n") { Heard::Line(std::mem::take(line)) } else { Heard::HangUp })
            }
            Self::Awaited(keeper) => loop {
                tokio::time::sleep(ASK_AGAIN).await;
                retry("signal a keeper", async || keeper.signal(RECONNECT)).await?;
            },
            Self::Closed => std::future::pending().await,
        }
    }
}

pub async fn start(backends: &Backends, name: &str, profile: Profile) -> Result<(Socket, Started), Failure> {
    let pair = BlockingStream::pair().and_then(|(ours, theirs)| {
        ours.set_nonblocking(true)?;
        Ok((UnixStream::from_std(ours)?, theirs))
    });
    let (ours, theirs) = pair.map_err(|error| Failure::Away(format!("cannot make a socket: {error}")))?;
    let started = backends.launch(name, profile, theirs).await?;
    Ok((BufReader::with_capacity(256, ours), started))
}

/// Only a daemon in a unit has a descriptor to spare for the cgroup.
fn watch(keeper: Identity) -> io::Result<(Option<Exit>, Option<Held>)> {
    let unit = match own_unit() {
        Some(_) => Cgroup::of(keeper.pid)?.filter(Cgroup::is_a_keepers),
        None => None,
    };
    Ok((Exit::of(keeper)?, unit.map_or(Ok(None), |unit| unit.hold())?))
}

/// The record that a keeper could not write, since systemd-oomd kills a whole unit.
fn starved(claim: &Claim) -> Record {
    Record {
        task: claim.task,
        run: claim.run,
        ended_at: SystemTime::now(),
        exit: model::claim::Exit::Signal(libc::SIGKILL),
        cause: Some(Cause::OutOfMemory),
        usage: Usage::default(),
        log_end: u64::MAX,
        dropped: 0,
        has_leftovers: false,
    }
}

/// What is not the task's doing, and will pass, does not count against it.
fn excuse(backends: &Backends) -> Option<String> {
    if files::disk_is_full() {
        return Some("the disk is full".into());
    }
    (!backends.keeper.exists()).then(|| format!("{} is missing", backends.keeper.display()))
}

async fn wait_for(exit: Option<&Exit>) -> io::Result<()> {
    match exit {
        Some(exit) => exit.wait().await,
        None => std::future::pending().await,
    }
}

fn unless_hung_up<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset) => {
            Ok(None)
        }
        other => other.map(Some),
    }
}

/// A file that cannot be read counts as missing, which harms its own task at most.
fn or_report<T: Default>(read: Result<T>) -> T {
    read.inspect_err(|error| trouble::report(error)).unwrap_or_default()
}
