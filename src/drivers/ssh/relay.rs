//! `bgctld relay`: carries the calls of all the drivers for one host over one ssh session, since
//! sshd allows a connection only ten. It holds nothing that would be missed if it died.
//!
//! Its standard input is the socket that it listens on.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep, sleep_until};

use super::link::Link;
use super::protocol::{Call, Reply, Route, answer};
use crate::error::{Context, Result};
use crate::model::bytes::Bytes;
use crate::protocol::to_line;

/// How long it waits for another task, which then needs no new connection.
const LINGER: Duration = Duration::from_secs(30);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A silent connection is asked for a sign of life this often, and given up after three.
const HEARTBEAT: Duration = Duration::from_secs(15);
const HEARTBEAT_NUMBER: u64 = 0;

enum Event {
    Called(u64, Pending),
    Done(u64),
}

struct Pending {
    route: Route,
    call: Vec<u8>,
    answer: oneshot::Sender<Vec<u8>>,
}

struct Relay {
    events: mpsc::UnboundedReceiver<Event>,
    pending: BTreeMap<u64, Pending>,
    last_event: Instant,
}

pub async fn serve() -> Result<()> {
    let listener = std::os::unix::net::UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    listener.set_nonblocking(true)?;
    let listener = UnixListener::from_std(listener).context("bgctld relay is started by a driver")?;
    // One descriptor for each task.
    let most = rustix::process::getrlimit(rustix::process::Resource::Nofile).maximum;
    let limit = rustix::process::Rlimit { current: most, maximum: most };
    let _ = rustix::process::setrlimit(rustix::process::Resource::Nofile, limit);
    let (sender, events) = mpsc::unbounded_channel();
    spawn_local(async move {
        for number in HEARTBEAT_NUMBER + 1.. {
            match listener.accept().await {
                Ok((driver, _)) => drop(spawn_local(attend(driver, number, sender.clone()))),
                Err(_) => sleep(SHORTEST_PAUSE).await,
            }
        }
    });
    Relay { events, pending: BTreeMap::new(), last_event: Instant::now() }.run().await;
    Ok(())
}

async fn attend(driver: UnixStream, number: u64, events: mpsc::UnboundedSender<Event>) -> Option<()> {
    driver.peer_cred().ok().filter(|peer| peer.uid() == rustix::process::geteuid().as_raw())?;
    let (mut driver, mut route, mut call) = (BufReader::new(driver), Vec::new(), Vec::new());
    driver.read_until(b'\n', &mut route).await.ok()?;
    driver.read_until(b'\n', &mut call).await.ok()?;
    let route = serde_json::from_slice(&route).ok().filter(|_| call.ends_with(b"\n"))?;
    let (answer, answered) = oneshot::channel();
    events.send(Event::Called(number, Pending { route, call, answer })).ok()?;
    let answer = tokio::select! {
        answer = answered => answer.ok(),
        // A driver sends nothing while it waits, so this is its hang-up.
        _ = driver.fill_buf() => None,
    };
    events.send(Event::Done(number)).ok()?;
    driver.write_all(&answer?).await.ok()
}

impl Relay {
    async fn run(&mut self) -> Option<()> {
        let (mut pause, mut earliest) = (Duration::ZERO, Instant::now());
        loop {
            let route = self.await_turn(Instant::now() + pause).await?;
            sleep_until(earliest).await;
            let (cause, is_refusal) = match Link::open(&route).await {
                Ok(link) => {
                    pause = Duration::ZERO;
                    (self.carry(link).await?, false)
                }
                Err(cause) => (cause, true),
            };
            while let Ok(event) = self.events.try_recv() {
                self.note(event);
            }
            for pending in std::mem::take(&mut self.pending).into_values() {
                let is_refusal = is_refusal && agent(&pending.route) == agent(&route);
                let _ = pending
                    .answer
                    .send(answer(&Reply::Unreachable { cause: cause.clone(), is_refusal }, &[]));
            }
            pause = (pause * 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            earliest = Instant::now() + SHORTEST_PAUSE;
        }
    }

    /// Whose environment to connect with, once it is time. The drivers take turns, since an old
    /// one's ssh agent may be gone. `None` if none calls any more.
    async fn await_turn(&mut self, due: Instant) -> Option<Route> {
        loop {
            let routes = || self.pending.values().map(|pending| &pending.route);
            let any = || fastrand::choice(routes()).filter(|_| Instant::now() >= due);
            if let Some(route) = routes().rfind(|route| route.is_urgent).or_else(any) {
                return Some(route.clone());
            }
            let is_awaited = !self.pending.is_empty();
            tokio::select! {
                event = self.next_event() => self.note(event?),
                () = sleep_until(due), if is_awaited => {}
            }
        }
    }

    /// Returns why the connection ended, or `None` if no driver calls any more.
    async fn carry(&mut self, mut link: Link) -> Option<String> {
        self.pending.iter().for_each(|(number, pending)| link.send(*number, &pending.call));
        let (mut next_beat, mut unanswered) = (Instant::now() + HEARTBEAT, 0);
        loop {
            tokio::select! {
                event = self.next_event() => {
                    match &event {
                        Some(Event::Called(number, pending)) => link.send(*number, &pending.call),
                        Some(Event::Done(number)) if self.pending.contains_key(number) => link.send(*number, &[]),
                        _ => {}
                    }
                    self.note(event?);
                }
                frame = link.receive() => {
                    let Some((number, answer)) = frame else { return Some(link.explain_end().await) };
                    (next_beat, unanswered) = (Instant::now() + HEARTBEAT, 0);
                    let _ = self.pending.remove(&number).map(|pending| pending.answer.send(answer));
                }
                () = sleep_until(next_beat) => {
                    if unanswered == 3 {
                        return Some(format!("{} has stopped answering", link.host));
                    }
                    link.send(HEARTBEAT_NUMBER, &to_line(&Call::Ping));
                    (next_beat, unanswered) = (Instant::now() + HEARTBEAT, unanswered + 1);
                }
            }
        }
    }

    async fn next_event(&mut self) -> Option<Event> {
        tokio::select! {
            biased;
            event = self.events.recv() => event,
            () = sleep_until(self.last_event + LINGER), if self.pending.is_empty() => None,
        }
    }

    fn note(&mut self, event: Event) {
        self.last_event = Instant::now();
        match event {
            Event::Called(number, pending) => self.pending.insert(number, pending),
            Event::Done(number) => self.pending.remove(&number),
        };
    }
}

/// The variables that say where a login keeps its keys and tickets.
fn agent(route: &Route) -> [Option<&Bytes>; 2] {
    let var = |wanted: &str| route.env.iter().find(|(name, _)| name.0 == wanted.as_bytes());
    ["SSH_AUTH_SOCK", "KRB5CCNAME"].map(|name| var(name).map(|(_, value)| value))
}
