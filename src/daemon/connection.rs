//! One client's connection: reading its requests, routing them, and replying after the commit.

use std::cell::OnceCell;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{UnixListener, UnixStream};

use super::serve::Ending;
use super::{
    Core, Daemon, Topic, clear, control, conversations, doctor, inheritance, keepers, logout, lookup,
    notifier, schedules, waiting, wakes,
};
use crate::error::{Error, Kind, Result};
use crate::model::Inbox;
use crate::protocol::keeper::GREETING;
use crate::protocol::requests::*;
use crate::protocol::to_line;
use crate::protocol::wire::{Call, Envelope, LARGEST_REQUEST};
use crate::sys::crash;

/// Another client may win the race to start the next daemon, but not for ever.
const MOST_HAND_OVERS: u32 = 5;

/// An empty line, which is sent back.
pub const PING: &[u8] = b"\n";

/// Who asks, and under which key.
pub struct Caller {
    pub key: String,
    pub inbox: Inbox,
    pub pid: Option<i32>,
    boot: String,
    holder: OnceCell<String>,
}

/// A reply, already in its form for the wire.
pub struct Reply {
    line: Vec<u8>,
    /// All that it says is on disk, so it need not wait for a commit.
    pub is_on_disk: bool,
}

pub fn reply(answer: impl Serialize) -> Reply {
    Reply { line: to_line(&Ok::<_, Error>(answer)), is_on_disk: false }
}

impl Caller {
    /// The name under which this connection holds wakes.
    pub fn holder(&self) -> &str {
        self.holder.get_or_init(|| wakes::holder_name(&self.boot, self.pid))
    }
}

impl Core {
    /// Runs `change` unless a repeat of this request already has, and gives the same answer.
    pub fn once<T: Serialize + DeserializeOwned>(
        &mut self,
        caller: &Caller,
        change: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        if let Some(answer) = self.store.reply_to(&caller.key)? {
            return Ok(answer);
        }
        let answer = change(self)?;
        self.store.remember_reply(&caller.key, &answer)?;
        Ok(answer)
    }
}

pub async fn serve(daemon: Daemon, socket: UnixStream) {
    let Some(peer) = socket.peer_cred().ok().filter(|peer| peer.uid() == rustix::process::geteuid().as_raw())
    else {
        return;
    };
    let boot = daemon.0.borrow().boot.clone();
    let mut caller = Caller {
        key: String::new(),
        inbox: Inbox::default(),
        pid: peer.pid(),
        boot,
        holder: OnceCell::new(),
    };
    let (requests, mut replies) = socket.into_split();
    let mut requests = BufReader::new(requests);
    while let Some(line) = read_line(&mut requests, &mut replies).await {
        if let Some(name) = line.strip_prefix(GREETING.as_bytes()) {
            let name = String::from_utf8_lossy(name).trim().to_owned();
            return daemon.0.borrow().spawn(|daemon| keepers::tend(daemon, name, (requests, replies)));
        }
        let outcome = tokio::select! {
            biased;
            outcome = answer(&daemon, &mut caller, line) => outcome,
            // A client sends nothing while it waits, so this is its hang-up.
            _ = requests.fill_buf() => break,
        };
        let Some(outcome) = outcome else { break };
        let outcome = match outcome {
            Ok(reply) if reply.is_on_disk => Ok(reply),
            _ => daemon.committed().await.and(outcome),
        };
        let line = match outcome {
            Ok(reply) => reply.line,
            Err(error) => to_line(&Err::<(), _>(error)),
        };
        crash::point("daemon-before-reply");
        if replies.write_all(&line).await.is_err() {
            break;
        }
        crash::point("daemon-after-reply");
    }
    if let Some(holder) = caller.holder.get() {
        let _ =
            daemon.with(|core| if core.ending.is_none() { core.free_wakes(holder, false) } else { Ok(()) });
    }
}

async fn read_line(requests: &mut BufReader<OwnedReadHalf>, replies: &mut OwnedWriteHalf) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    requests.take(LARGEST_REQUEST as u64).read_until(b'\n', &mut line).await.ok()?;
    if line == PING {
        return replies.write_all(PING).await.ok().and(None);
    }
    line.ends_with(b"\n").then_some(line)
}

/// Tells one client why the daemon cannot start. The next one tries afresh.
pub async fn refuse_one(listener: &UnixListener, error: &Error) {
    let refusal = async {
        while let Ok((socket, _)) = listener.accept().await {
            let (requests, mut replies) = socket.into_split();
            if read_line(&mut BufReader::new(requests), &mut replies).await.is_some() {
                let _ = std::fs::remove_file(crate::protocol::SOCKET);
                return drop(replies.write_all(&to_line(&Err::<(), _>(error))).await);
            }
        }
    };
    let _ = tokio::time::timeout(Duration::from_secs(5), refusal).await;
}

/// `None` if the client is to repeat its request to the next daemon.
async fn answer(daemon: &Daemon, caller: &mut Caller, line: Vec<u8>) -> Option<Result<Reply>> {
    let envelope = serde_json::from_slice::<Envelope>(&line);
    let version = match &envelope {
        Ok(envelope) => Some(envelope.version.clone()),
        Err(_) => serde_json::from_slice::<Envelope<serde::de::IgnoredAny>>(&line)
            .ok()
            .map(|envelope| envelope.version),
    };
    drop(line);
    let numbers =
        |version: &str| version.split('.').map(|part| part.parse().unwrap_or(0)).collect::<Vec<u32>>();
    if version.is_some_and(|version| numbers(&version) > numbers(crate::VERSION)) {
        daemon.0.borrow_mut().end(Ending::Stop);
    }
    if daemon.0.borrow().ending.is_some() {
        return None;
    }
    // serde's own message could quote an environment value.
    let Ok(envelope) = envelope else {
        return Some(Err(Error::failed("the daemon cannot read this request")));
    };
    (caller.key, caller.inbox) = (envelope.key, envelope.inbox);
    daemon.0.borrow_mut().refresh_settings();
    crash::point("daemon-after-request");
    if matches!(&envelope.request, Call::Submit(Submit(submission)) if envelope.repeats < MOST_HAND_OVERS && inheritance::falls_short(&submission.environment, caller.pid))
    {
        daemon.0.borrow_mut().end(Ending::Stop);
        return None;
    }
    let shows_ends = matches!(
        envelope.request,
        Call::Wait(Wait { shows_ends: true, .. }) | Call::Stop(Stop { shows_ends: true, .. })
    );
    let work = route(daemon, caller, envelope.request);
    let outcome = match envelope.patience {
        None => work.await,
        Some(patience) => tokio::time::timeout(patience, work)
            .await
            .unwrap_or_else(|_| Err(Error::new(Kind::Timeout, "still going"))),
    };
    // What was held for it and is not being shown belongs to the next reader.
    let freed = if shows_ends { daemon.with(|core| core.free_wakes(caller.holder(), true)) } else { Ok(()) };
    Some(freed.and(outcome))
}

async fn route(daemon: &Daemon, caller: &Caller, request: Call) -> Result<Reply> {
    match request {
        Call::Submit(Submit(submission)) => {
            logout::making_tasks(daemon, caller, |core| core.submit(*submission, &caller.inbox))
                .await
                .map(reply)
        }
        Call::Rerun(Rerun(tasks)) => {
            logout::making_tasks(daemon, caller, |core| core.rerun(&tasks, &caller.inbox)).await.map(reply)
        }
        Call::Overview => lookup::overview(daemon).await.map(reply),
        Call::Listing => lookup::overview(daemon).await.map(|all| reply(all.on_one_screen(Timestamp::now()))),
        Call::Find(Find(tasks)) => lookup::find(daemon, caller, &tasks).await.map(reply),
        Call::Newest(Newest { tasks, most }) => {
            daemon.with(|core| core.store.find_newest(core.filter(&tasks)?, most.min(PAGE))).map(reply)
        }
        Call::Show(Show(ids)) => daemon.with(|core| core.views(&ids)).map(reply),
        Call::Status(Status(task)) => lookup::status(daemon, caller, &task).await.map(reply),
        Call::Output(AwaitOutput { task, beyond }) => lookup::output(daemon, task, beyond).await.map(reply),
        Call::Wait(Wait { tasks, any, shows_ends }) => {
            waiting::wait(daemon, caller, &tasks, any, shows_ends).await
        }
        Call::GroupChange(AwaitGroup { group, unfinished }) => {
            lookup::group_change(daemon, &group, unfinished).await.map(reply)
        }
        Call::Stop(Stop { tasks, grace, shows_ends }) => {
            control::stop(daemon, caller, &tasks, grace, shows_ends).await.map(reply)
        }
        Call::Pause(Pause { tasks, paused }) => {
            control::pause(daemon, caller, tasks, paused).await.map(reply)
        }
        Call::Set(Set { task, setting }) => {
            daemon.with(|core| core.set(&task, &caller.inbox, setting)).map(reply)
        }
        Call::Send(SendInput { task, bytes, close }) => {
            control::send(daemon, caller, &task, bytes, close).await.map(reply)
        }
        Call::Resize(Resize { task, rows, columns }) => {
            control::resize(daemon, task, rows, columns).await.map(reply)
        }
        Call::Clear(Clear(tasks)) => clear::clear(daemon, caller, &tasks).await.map(reply),
        Call::TakeWakes(TakeWakes { inbox, wait, most }) => {
            wakes::take(daemon, caller, inbox, wait, most).await.map(reply)
        }
        Call::Ack(Ack(wakes)) => daemon.with(|core| core.acknowledge(&wakes)).map(reply),
        Call::Release(Release(wakes)) => daemon.with(|core| core.release(caller, &wakes)).map(reply),
        Call::Events(Events { since, wait }) => lookup::events(daemon, since, wait).await.map(reply),
        Call::Revision(Revision { seen }) => daemon
            .until(Topic::Anything, |core| Ok(Some(core.revision).filter(|&now| Some(now) != seen)))
            .await
            .map(reply),
        Call::Groups => daemon.with(|core| Ok(core.group_views())).map(reply),
        Call::Group(ChangeGroup { name, change }) => {
            daemon.with(|core| core.once(caller, |core| core.change_group(&name, &change))).map(reply)
        }
        Call::Reported(Reported(task)) => daemon.with(|core| {
            core.touch_task(task);
            Ok(reply(()))
        }),
        Call::Grace(Grace(task)) => daemon.with(|core| Ok(reply(core.task(task)?.life.stop))),
        Call::Anchor => logout::anchor(daemon).await.map(reply),
        Call::Doctor => doctor::checks(daemon).await.map(reply),
        Call::DaemonStatus => daemon.with(|core| {
            let state = core.paths.state.display().to_string();
            Ok(reply(DaemonStatus {
                pid: std::process::id(),
                version: crate::VERSION.into(),
                backend: core.backends.automatic(),
                state,
            }))
        }),
        Call::DaemonStop => daemon.with(|core| {
            core.end(Ending::Stop);
            Ok(reply(core.group_views().iter().map(|group| group.queued).sum::<usize>()))
        }),
        Call::Notify(request) => notifier::serve(daemon, request).await,
        Call::Schedule(request) => schedules::serve(daemon, caller, request).await,
        Call::Conversation(request) => conversations::serve(daemon, caller, request).await,
    }
}
