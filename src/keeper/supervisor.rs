//! One attempt of one task, from its claim until its last process has gone.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant, SystemTime};

use nix::sys::signal::Signal::{SIGCHLD, SIGXFSZ};
use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use super::cgroup::Cgroup;
use super::claim::{self, Cause, Claim, Exit, Record, Usage};
use super::input::Input;
use super::log_writer::LogWriter;
use super::orders::{Assignment, DEFAULT_GRACE, Notice, Order, Stdin};
use super::processes::{Identity, Process, Table};
use super::spawn::{self, Streams};
use super::sys::{self, Reaped};
use super::{Keeper, RECONNECT, crash, daemon_launcher};

const PIPE_SIZE: usize = 256 << 10;
/// Most tasks are one process group and end at once, which spares a search of every process.
const GROUP_HEAD_START: Duration = Duration::from_millis(20);
/// A process may fork between being found and being killed.
const KILL_AGAIN: Duration = Duration::from_millis(100);

pub(super) struct Supervisor<'a> {
    keeper: &'a mut Keeper,
    assignment: &'a Assignment,
    cgroup: Option<Cgroup>,
    claim: Claim,
    log: LogWriter,
    output: Option<File>,
    buffer: Vec<u8>,
    has_large_pipe: bool,
    /// Held so that a command that has closed its terminal can open it again, as a password prompt does.
    terminal: Option<std::os::fd::OwnedFd>,
    input: Input,
    /// The main process, until it is reaped.
    command: Option<i32>,
    usage: Usage,
    cause: Option<Cause>,
    tell_beyond: Option<u64>,
    time_left: Option<Duration>,
    timeout_at: Option<Instant>,
    /// When to send SIGTERM to all but this process group, which has had it.
    terminate_rest_at: Option<(Instant, Option<i32>)>,
    kill_at: Option<Instant>,
}

impl<'a> Supervisor<'a> {
    /// Returns whether the keeper is fit to stay: it has no children, and nobody wants it gone.
    pub fn run(keeper: &'a mut Keeper, assignment: &'a Assignment) -> io::Result<bool> {
        let log = LogWriter::open(assignment.task, assignment.log_max).inspect_err(|error| {
            keeper.link.send(&Notice::Unfit(format!("cannot open the log: {error}")));
        })?;
        let claim = Claim {
            version: claim::VERSION,
            task: assignment.task,
            attempt: assignment.attempt,
            boot: keeper.boot.clone(),
            keeper_pid: std::process::id() as i32,
            started_at: SystemTime::now(),
            log_start: log.end(),
            pipe: None,
            command: None,
            paused: false,
            survivors: Vec::new(),
        };
        let mut supervisor = Self {
            keeper,
            assignment,
            cgroup: assignment.own_unit.then(Cgroup::own).flatten(),
            claim,
            log,
            output: None,
            buffer: Vec::new(),
            has_large_pipe: false,
            terminal: None,
            input: Input::default(),
            command: None,
            usage: Usage::default(),
            cause: None,
            tell_beyond: None,
            time_left: assignment.timeout,
            timeout_at: None,
            terminate_rest_at: None,
            kill_at: None,
        };
        let is_childless = !supervisor.start()? || supervisor.supervise()?;
        supervisor.drain_output();
        supervisor.log.sync();
        Ok(is_childless && !matches!(supervisor.cause, Some(Cause::Stop | Cause::External)))
    }

    fn start(&mut self) -> io::Result<bool> {
        let streams = Streams::open(&self.assignment.stdin);
        self.claim.pipe = streams.as_ref().ok().and_then(Streams::output_inode);
        crash::point("keeper-before-claim");
        self.keeper.file.write_claim(&self.claim)?;
        crash::point("keeper-before-claim-sync");
        self.keeper.file.sync()?;
        crash::point("keeper-after-claim-sync");
        let started = Cgroup::check(self.cgroup.as_ref(), &self.assignment.limits).and_then(|()| {
            let spawned = streams.and_then(|streams| streams.spawn(self.assignment));
            spawned.map_err(|error| spawn::explain(self.assignment, &error))
        });
        let (pid, ends) = match started {
            Ok(started) => started,
            Err(cause) => return self.record(Exit::NotStarted(cause)).map(|()| false),
        };
        crash::point("keeper-after-spawn");
        self.command = Some(pid);
        (self.output, self.terminal) = (Some(ends.output), ends.terminal);
        self.input = Input::new(ends.input, self.assignment.stdin == Stdin::Terminal);
        self.run_clock(true);
        self.claim.command = Identity::of(pid);
        self.publish_claim()?;
        crash::point("keeper-after-start");
        Ok(true)
    }

    fn supervise(&mut self) -> io::Result<bool> {
        loop {
            while let Some(order) = self.keeper.link.next_order() {
                self.obey(order)?;
            }
            if std::mem::take(&mut self.keeper.owes_reconnection) {
                self.keeper.link.reconnect(&self.keeper.name);
            }
            let [signalled, link_ready, output_ready, input_ready] = self.wait()?;
            if output_ready {
                self.copy_output();
            }
            if input_ready {
                self.input.flush();
            }
            if link_ready {
                self.keeper.link.receive();
            }
            let mut child_ended = false;
            while signalled && let Some(signal) = self.keeper.next_signal()? {
                match signal {
                    SIGCHLD => child_ended = true,
                    SIGXFSZ => {}
                    RECONNECT => self.keeper.owes_reconnection = true,
                    _ => {
                        self.keeper.is_terminated = true;
                        self.terminate(Cause::External, DEFAULT_GRACE)?;
                    }
                }
            }
            if child_ended && let Some(is_childless) = self.reap()? {
                return Ok(is_childless);
            }
            self.meet_deadlines()?;
            // Leftovers may keep this keeper for days, and the end may not have been taken in.
            if self.command.is_none() && self.keeper.should_revive_daemon() {
                self.keeper.link.forget_crash();
                let _ = daemon_launcher().spawn();
            }
        }
    }

    fn wait(&self) -> io::Result<[bool; 4]> {
        let sources = [
            Some((self.keeper.signals.as_fd(), PollFlags::IN)),
            self.keeper.link.socket().map(|socket| (socket.as_fd(), PollFlags::IN)),
            self.output.as_ref().map(|output| (output.as_fd(), PollFlags::IN)),
            self.input.blocked().map(|input| (input.as_fd(), PollFlags::OUT)),
        ];
        let mut polled: Vec<_> =
            sources.iter().flatten().map(|(fd, flags)| PollFd::new(fd, *flags)).collect();
        let deadlines = [self.timeout_at, self.terminate_rest_at.map(|(at, _)| at), self.kill_at];
        let timeout = deadlines
            .into_iter()
            .flatten()
            .min()
            .and_then(|deadline| deadline.saturating_duration_since(Instant::now()).try_into().ok());
        match poll(&mut polled, timeout.as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let mut ready = polled.iter().map(|source| !source.revents().is_empty());
        Ok(sources.map(|source| source.is_some() && ready.next() == Some(true)))
    }

    fn obey(&mut self, order: Order) -> io::Result<()> {
        match order {
            Order::Stop { grace } => self.terminate(Cause::Stop, grace)?,
            Order::Cancel => {
                if let Some(command) = self.claim.command {
                    command.signal(Signal::USR1);
                }
            }
            Order::Pause(paused) => self.pause(paused && self.kill_at.is_none())?,
            Order::Input { key, bytes, close } => {
                let refusal = self.input.accept(&key, &bytes.0, close).err().map(String::from);
                self.keeper.link.send(&Notice::Took { key, refusal });
            }
            Order::Resize { rows, columns } => {
                let _ = self.output.as_ref().map(|terminal| spawn::resize(terminal, rows, columns));
            }
            Order::TellBeyond(offset) => {
                self.tell_beyond = Some(self.tell_beyond.map_or(offset, |earlier| earlier.min(offset)));
                self.tell_of_growth();
            }
            Order::Run(_) | Order::Farewell => {}
        }
        Ok(())
    }

    /// Returns how many bytes there were.
    fn copy_output(&mut self) -> usize {
        let Some(output) = &self.output else { return 0 };
        self.buffer.clear();
        self.buffer.reserve_exact(if self.has_large_pipe { PIPE_SIZE } else { PIPE_SIZE / 4 });
        match rustix::io::read(output, spare_capacity(&mut self.buffer)) {
            Ok(1..) | Err(Errno::AGAIN | Errno::INTR) => {}

            Ok(0) | Err(_) => {
                self.output = None;
                return 0;
            }
        }
        // Large pipes count against a per-user allowance, so only a task that fills its own gets one.
        if !self.has_large_pipe && self.buffer.len() >= 32 << 10 {
            self.has_large_pipe = true;
            let _ = rustix::pipe::fcntl_setpipe_size(output, PIPE_SIZE);
        }
        self.log.append(&self.buffer);
        self.tell_of_growth();
        self.buffer.len()
    }

    /// Bounded, since a leftover may print without end.
    fn drain_output(&mut self) {
        let capacity = self.output.as_ref().and_then(|pipe| rustix::pipe::fcntl_getpipe_size(pipe).ok());
        let mut left = capacity.unwrap_or(PIPE_SIZE);
        while left > 0
            && let copied @ 1.. = self.copy_output()
        {
            left = left.saturating_sub(copied);
        }
        self.log.retry_refused();
    }

    fn tell_of_growth(&mut self) {
        if self.tell_beyond.take_if(|offset| self.log.end() > *offset).is_some() {
            self.keeper.link.send(&Notice::Grew(self.log.end()));
        }
    }

    /// Once nothing of the task is left, returns whether the keeper has no children at all.
    fn reap(&mut self) -> io::Result<Option<bool>> {
        let mut has_only_strangers = false;
        loop {
            match sys::reap() {
                Reaped::NoChildren => return Ok(Some(true)),
                Reaped::NoneEnded if self.command.is_some() => return Ok(None),
                Reaped::NoneEnded => {
                    self.keeper.file.sync()?;
                    // A search can miss a process that forks and exits meanwhile. So an empty one counts
                    // only if it explains the living child, and no other has ended by the next look.
                    if has_only_strangers || !Table::read().has_only_strangers_below(self.claim.keeper_pid) {
                        return Ok(has_only_strangers.then_some(false));
                    }
                    has_only_strangers = true;
                }
                Reaped::Child { pid, status, usage } => {
                    has_only_strangers = false;
                    self.usage.cpu_micros += usage.cpu_micros;
                    self.usage.memory_peak = self.usage.memory_peak.max(usage.memory_peak);
                    if self.command.take_if(|command| *command == pid).is_some() {
                        self.drain_output();
                        let code = Exit::Code(status.code().unwrap_or_default());
                        self.record(status.signal().map_or(code, Exit::Signal))?;
                        // Nobody can resume a task that has ended.
                        self.pause(false)?;
                    }
                }
            }
        }
    }

    fn record(&mut self, exit: Exit) -> io::Result<()> {
        let cgroup = self.cgroup.as_ref();
        let starved = exit != Exit::Code(0) && cgroup.is_some_and(Cgroup::saw_oom_kill);
        crash::point("keeper-before-record");
        self.keeper.file.write_record(&Record {
            task: self.claim.task,
            attempt: self.claim.attempt,
            ended_at: SystemTime::now(),
            exit,
            cause: self.cause.or(starved.then_some(Cause::OutOfMemory)),
            usage: cgroup.map_or(self.usage, |cgroup| cgroup.usage(self.usage)),
            log_end: self.log.end(),
            dropped: self.log.dropped(),
            has_leftovers: has_children(),
        })?;
        crash::point("keeper-after-record");
        self.keeper.link.send(&Notice::Look);
        crash::point("keeper-after-notice");
        Ok(())
    }

    fn publish_claim(&mut self) -> io::Result<()> {
        self.keeper.file.write_claim(&self.claim)?;
        self.keeper.link.send(&Notice::Look);
        Ok(())
    }

    fn processes(&self) -> Vec<Process> {
        Table::read().below(self.claim.keeper_pid, self.command).into_iter().cloned().collect()
    }

    fn run_clock(&mut self, running: bool) {
        if running {
            self.timeout_at = self.time_left.take().and_then(|left| Instant::now().checked_add(left));
        } else {
            self.time_left = self.timeout_at.take().map(|at| at.saturating_duration_since(Instant::now()));
        }
    }

    fn pause(&mut self, paused: bool) -> io::Result<()> {
        if paused == self.claim.paused {
            return Ok(());
        }
        let signal = if paused { Signal::STOP } else { Signal::CONT };
        let mut signalled = HashSet::new();
        // Parents stop first and resume last, so that none sees a stopped child. A process may fork
        // before it stops, so look again until there are no new ones.
        loop {
            let mut fresh = self.processes();
            fresh.retain(|process| signalled.insert(process.identity));
            if !paused {
                fresh.reverse();
            }
            let reached = fresh.iter().filter(|process| process.identity.signal(signal)).count();
            if !paused || reached == 0 {
                break;
            }
        }
        self.run_clock(!paused);
        self.claim.paused = paused;
        self.publish_claim()
    }

    fn terminate(&mut self, cause: Cause, grace: Duration) -> io::Result<()> {
        self.cause.get_or_insert(cause);
        let now = Instant::now();
        let kill_at = now + grace.min(Duration::from_secs(u32::MAX.into()));
        if let Some(planned) = &mut self.kill_at {
            *planned = kill_at.min(*planned);
            return Ok(());
        }
        self.kill_at = Some(kill_at);
        // The group's number is the command's pid, which cannot be recycled before it is reaped.
        let group = self.command.filter(|&pid| {
            Pid::from_raw(pid).is_some_and(|group| {
                kill_process_group(group, Signal::TERM)
                    .and_then(|()| kill_process_group(group, Signal::CONT))
                    .is_ok()
            })
        });
        self.terminate_rest_at = Some((if group.is_some() { now + GROUP_HEAD_START } else { now }, group));
        self.pause(false)?;
        self.timeout_at = None;
        Ok(())
    }

    fn meet_deadlines(&mut self) -> io::Result<()> {
        let now = Instant::now();
        if self.timeout_at.take_if(|at| *at <= now).is_some() {
            self.terminate(Cause::Timeout, DEFAULT_GRACE)?;
        }
        if let Some((_, group)) = self.terminate_rest_at.take_if(|(at, _)| *at <= now) {
            for process in self.processes().iter().filter(|process| Some(process.group) != group) {
                process.identity.signal(Signal::TERM);
                process.identity.signal(Signal::CONT);
            }
        }
        if self.kill_at.take_if(|at| *at <= now).is_some() {
            let (killed, immune): (Vec<_>, Vec<_>) =
                self.processes().into_iter().partition(|process| process.identity.signal(Signal::KILL));
            if killed.is_empty() && !immune.is_empty() {
                self.claim.survivors = immune.iter().take(50).map(|process| process.identity.pid).collect();
                self.publish_claim()?;
            } else {
                self.kill_at = Some(now + KILL_AGAIN);
            }
        }
        Ok(())
    }
}

fn has_children() -> bool {
    waitid(WaitId::All, WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT).is_ok()
}
