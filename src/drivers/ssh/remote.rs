//! `bgctl remote`: the other host's end of the connection. It is a client of the daemon there, with
//! a thread for each call, and it ends with its input.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::StreamExt;

use super::protocol::{Call, Known, News, Reply, Sent, answer, banner, frame, frames};
use super::sweep::there::Watch;
use crate::client::{Canceller, Client, caller};
use crate::config::paths::{Paths, host_name};
use crate::error::{Context, Error, Result};
use crate::model::claim::Usage;
use crate::model::environment::Environment;
use crate::model::options::{Keep, Options, Posting};
use crate::model::spec::{Job, Submission};
use crate::model::view::TaskView;
use crate::model::{Inbox, TaskId, TaskRef};
use crate::protocol::requests::{Find, GetDaemonStatus, Revision, Selection, Show, Status, Stop};

/// The most output in one answer, so that one chatty task cannot hold up the others.
const PIECE: u64 = 256 << 10;
/// How long an ended task waits here for a caller that is switched off.
const KEEP: Duration = Duration::from_secs(30 * 86_400);
/// A queued task is looked at no more often than this, however busy the host is.
const QUEUE_LOOK: Duration = Duration::from_millis(500);

pub fn serve() -> Result<()> {
    let (paths, environment) = (Paths::from_env()?, Arc::new(caller::environment()));
    let calls = Arc::new(Mutex::new(HashMap::<u64, Canceller>::new()));
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    let mut input = frames(tokio::io::stdin());
    send(banner().as_bytes())?;
    while let Some((number, body)) = runtime.block_on(input.next()) {
        let mut open = calls.lock().expect("nothing panics under this lock");
        if body.is_empty() {
            if let Some(withdrawn) = open.remove(&number) {
                withdrawn.cancel();
            }
            continue;
        }
        let client = Client::new(paths.clone(), Inbox::default());
        open.insert(number, client.canceller());
        let (calls, environment) = (calls.clone(), environment.clone());
        let work = move || {
            let (mut host, mut output) = (Host { client, environment: &environment }, Vec::new());
            let reply = host.answer(&body, &mut output).unwrap_or_else(|error| Reply::Trouble(error.message));
            calls.lock().expect("nothing panics under this lock").remove(&number);
            send(&frame(number, &answer(&reply, &output)))
        };
        if let Err(error) = std::thread::Builder::new().spawn(work) {
            open.remove(&number);
            send(&frame(number, &answer(&Reply::Trouble(format!("cannot start a thread: {error}")), &[])))?;
        }
    }
    Ok(())
}

fn send(bytes: &[u8]) -> io::Result<()> {
    let mut output = io::stdout().lock();
    output.write_all(bytes)?;
    output.flush()
}

struct Host<'a> {
    client: Client,
    environment: &'a Environment,
}

impl Sent {
    /// An inbox of its own marks the task for as long as it is kept, and keeps a bare `clear` off it.
    fn inbox(&self) -> Inbox {
        Inbox(format!("ssh:{}", self.key))
    }

    /// That a task is not here means something only on the machine that it was sent to.
    fn check_machine(&self) -> Result<()> {
        match host_name() {
            here if here == self.machine => Ok(()),
            here => {
                Err(Error::failed(format!("ssh has reached {here}, but the task is on {}", self.machine)))
            }
        }
    }
}

impl Host<'_> {
    fn answer(&mut self, call: &[u8], output: &mut Vec<u8>) -> Result<Reply> {
        // serde's own message could quote an environment value.
        let call =
            serde_json::from_slice(call).map_err(|_| Error::failed("cannot read the call; upgrade bgctl"))?;
        match call {
            Call::Hello | Call::HelloForSweep => {
                self.client.call(GetDaemonStatus)?;
                Ok(Reply::Hello { machine: host_name() })
            }
            Call::Ping => Ok(Reply::Hello { machine: host_name() }),
            Call::Find { sent } => self.find(&sent),
            Call::Start { sent, job, options, env } => {
                let mut environment = self.environment.clone();
                environment.env.extend(env);
                self.start(&sent, job, *options, environment)
            }
            Call::Follow { sent, task, offset, waiting_for } => {
                self.follow(&sent, task, offset, waiting_for, output)
            }
            Call::TablePage { sent, page } => {
                sent.check_machine()?;
                self.client.call(page).map(|()| Reply::Stored)
            }
            Call::FollowSweep { sent, task, known } => self.follow_sweep(&sent, task, &known, output),
            Call::Stop { sent, task, grace } => {
                if self.look(&sent, task)?.is_none() {
                    return Ok(Reply::Gone);
                }
                let tasks = Selection::of(vec![TaskRef::Id(task)]);
                let ends = self.client.call(Stop { tasks, grace, shows_ends: false })?;
                ends.notice.map_or(Ok(Reply::Stopped), |notice| Err(Error::failed(notice)))
            }
        }
    }

    fn find(&mut self, sent: &Sent) -> Result<Reply> {
        let selection = Selection { inbox: Some(sent.inbox()), ..Selection::default() };
        match self.client.call(Find(selection))?.first() {
            Some(&task) => self.started(sent, task, None),
            None => sent.check_machine().map(|()| Reply::Gone),
        }
    }

    /// The key covers a repeat that overtakes the first, and the inbox one that comes days later.
    fn start(
        &mut self,
        sent: &Sent,
        mut job: Job,
        options: Options,
        environment: Environment,
    ) -> Result<Reply> {
        if let found @ Reply::Started { .. } = self.find(sent)? {
            return Ok(found);
        }
        let cwd = options.cwd.as_path();
        let cwd = self.client.paths.home.join(cwd.strip_prefix("~").unwrap_or(cwd));
        if let Job::Sweep(sweep) = &mut job
            && let Some(Ok(below_home)) = sweep.cwd.as_ref().map(|cwd| cwd.as_path().strip_prefix("~"))
        {
            sweep.cwd = Some(Path::new(".").join(below_home).into());
        }
        let options = Options {
            cwd: cwd.components().collect::<PathBuf>().into(),
            inbox: sent.inbox(),
            no_exit_wake: true,
            post: Posting {
                to: vec!["none".into()],
                given: true,
                sentinels: Some(false),
                ..Posting::default()
            },
            keep: Some(Keep::For(KEEP)),
            ..options
        };
        match self.client.submit_once(Submission { jobs: vec![job], options, environment }, sent.key.clone())
        {
            Ok(made) => {
                let task = *made.ids.first().ok_or("it made no task").context("the daemon failed")?;
                self.started(sent, task, made.notice)
            }
            // A daemon that died over the request may have taken it.
            Err(error) => Ok(match self.find(sent)? {
                Reply::Gone => Reply::Rejected(error.message),
                found => found,
            }),
        }
    }

    fn started(&mut self, sent: &Sent, task: TaskId, notice: Option<String>) -> Result<Reply> {
        let waiting_for = self.look(sent, task)?.and_then(|view| view.waiting_for);
        Ok(Reply::Started { task, notice, waiting_for })
    }

    /// `None` if it has been cleared, or its id is another task's.
    fn look(&mut self, sent: &Sent, task: TaskId) -> Result<Option<TaskView>> {
        let view = match self.client.call(Status(TaskRef::Id(task))) {
            Ok(view) => Some(view),
            Err(_) => self.client.call(Show(vec![task]))?.pop(),
        };
        match view.filter(|view| view.inbox == sent.inbox()) {
            None => sent.check_machine().map(|()| None),
            found => Ok(found),
        }
    }

    fn follow(
        &mut self,
        sent: &Sent,
        task: TaskId,
        offset: u64,
        waiting_for: Option<String>,
        output: &mut Vec<u8>,
    ) -> Result<Reply> {
        let mut revision = None;
        loop {
            let Some(view) = self.look(sent, task)? else { return Ok(Reply::Gone) };
            let (start, end) = self.read_log(&view, offset, output)?;
            let is_all = start + output.len() as u64 >= end;
            if view.state.is_end() || end > offset || view.waiting_for != waiting_for {
                return Ok(Reply::News(Box::new(news(view, start, is_all))));
            }
            let deadline = view.waiting_for.is_some().then(|| Instant::now() + QUEUE_LOOK);
            // A task that runs tells of its output, but one that waits does not tell of its start.
            if self.client.await_output(&view, offset, deadline)?.is_none() {
                revision = Some(self.client.call(Revision { seen: revision })?);
            }
        }
    }

    fn follow_sweep(
        &mut self,
        sent: &Sent,
        sweep: TaskId,
        known: &Known,
        output: &mut Vec<u8>,
    ) -> Result<Reply> {
        loop {
            let revision = self.client.call(Revision { seen: None })?;
            let Some(view) = self.look(sent, sweep)? else { return Ok(Reply::Gone) };
            let mut watch = Watch { client: &mut self.client, sweep, log_max: view.log_max, known };
            if let Some(changes) = watch.changes(news(view, 0, true), revision, output)? {
                return Ok(Reply::Changes(changes.into()));
            }
        }
    }

    /// Returns where the piece starts, and where the log ends.
    fn read_log(&self, task: &TaskView, offset: u64, piece: &mut Vec<u8>) -> Result<(u64, u64)> {
        let Some(log) = self.client.open_log(task)? else { return Ok((offset, 0)) };
        let end = log.end()?;
        let mut buffer = vec![0; end.saturating_sub(offset).min(PIECE) as usize];
        let read = log.read(offset, &mut buffer)?;
        buffer.truncate(read.length);
        *piece = buffer;
        Ok((read.start, end))
    }
}

fn news(task: TaskView, start: u64, is_all: bool) -> News {
    let Some(outcome) = task.outcome().filter(|_| is_all) else {
        return News { start, waiting_for: task.waiting_for, ..News::default() };
    };
    let usage = task.cpu_seconds.zip(task.memory_peak);
    News {
        start,
        waiting_for: None,
        outcome: Some(outcome),
        leftovers: task.leftovers,
        usage: usage.map(|(seconds, memory_peak)| Usage { cpu_micros: (seconds * 1e6) as u64, memory_peak }),
        answer: task.prompt.map(|prompt| prompt.answer).unwrap_or_default(),
    }
}
