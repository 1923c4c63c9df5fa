//! One attempt of one task, from its claim until its last process has gone.

mod control;

use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant, SystemTime};

use nix::sys::signal::Signal::{SIGCHLD, SIGXFSZ};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::process::{Signal, WaitId, WaitIdOptions, waitid};

use super::cgroup::Cgroup;
use super::input::Input;
use super::log_writer::LogWriter;
use super::output::Output;
use super::spawn::{self, Streams};
use super::{Keeper, RECONNECT, daemon_launcher};
use crate::model::claim::{Cause, Claim, Exit, Record, Usage};
use crate::model::spec::{DEFAULT_GRACE, Stdin};
use crate::protocol::claim;
use crate::protocol::keeper::{Assignment, Notice, Order};
use crate::sys::crash;
use crate::sys::process::{Identity, Table};
use crate::sys::raw::{self, Reaped};
use control::Deadlines;

const BRIEF: Duration = Duration::from_millis(5);

pub(super) struct Supervisor<'a> {
    keeper: &'a mut Keeper,
    cgroup: Option<Cgroup>,
    claim: Claim,
    output: Output,
    /// Held so that a command that has closed its terminal can open it again, as a password prompt does.
    terminal: Option<std::os::fd::OwnedFd>,
    input: Input,
    /// The main process, until it is reaped.
    command: Option<i32>,
    usage: Usage,
    cause: Option<Cause>,
    is_awaited: bool,
    tell_of_start_at: Option<Instant>,
    deadlines: Deadlines,
}

impl<'a> Supervisor<'a> {
    /// Returns whether the keeper is fit to stay: it has no children, and nobody wants it gone.
    pub fn run(keeper: &'a mut Keeper, assignment: Assignment) -> io::Result<bool> {
        let log = LogWriter::open(assignment.task, assignment.log_max).inspect_err(|error| {
            keeper.link.send(&Notice::Unfit(format!("cannot open the log: {error}")));
        })?;
        let claim = Claim {
            version: claim::VERSION,
            task: assignment.task,
            attempt: assignment.attempt,
            slot: assignment.slot,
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
            cgroup: assignment.own_unit.then(Cgroup::own).flatten(),
            claim,
            output: Output::new(log),
            terminal: None,
            input: Input::default(),
            command: None,
            usage: Usage::default(),
            cause: None,
            is_awaited: false,
            tell_of_start_at: None,
            deadlines: Deadlines::new(assignment.timeout),
        };
        let Some(streams) = supervisor.claim(&assignment.stdin)? else { return Ok(false) };
        let has_started = supervisor.start(streams, assignment)?;
        let is_childless = !has_started || supervisor.supervise()?;
        supervisor.output.drain();
        supervisor.output.log.sync();
        Ok(is_childless && !matches!(supervisor.cause, Some(Cause::Stop | Cause::External)))
    }

    /// `None` if the start has been called off.
    fn claim(&mut self, stdin: &Stdin) -> io::Result<Option<io::Result<Streams>>> {
        let streams = Streams::open(stdin);
        self.claim.pipe = streams.as_ref().ok().and_then(Streams::output_inode);
        crash::point("keeper-before-claim");
        self.keeper.file.write_claim(&self.claim)?;
        // Only now: a new daemon that has not signalled by now will see the claim.
        if self.keeper.is_called_off()? {
            return self.keeper.file.withdraw_claim().map(|()| None);
        }
        crash::point("keeper-before-claim-sync");
        self.keeper.file.sync()?;
        crash::point("keeper-after-claim-sync");
        Ok(Some(streams))
    }

    fn start(&mut self, streams: io::Result<Streams>, assignment: Assignment) -> io::Result<bool> {
        let started = Cgroup::check(self.cgroup.as_ref(), &assignment.limits).and_then(|()| {
            let spawned = streams.and_then(|streams| streams.spawn(&assignment));
            spawned.map_err(|error| spawn::explain(&assignment, &error))
        });
        let (pid, ends) = match started {
            Ok(started) => started,
            Err(cause) => return self.record(Exit::NotStarted(cause)).map(|()| false),
        };
        crash::point("keeper-after-spawn");
        self.command = Some(pid);
        (self.output.source, self.terminal) = (Some(ends.output), ends.terminal);
        self.input = Input::new(ends.input, assignment.stdin == Stdin::Terminal);
        self.deadlines.run_clock(true);
        self.claim.command = Identity::of(pid);
        self.keeper.file.write_claim(&self.claim)?;
        self.tell_of_start_at =
            Some(Instant::now() + if assignment.may_be_brief { BRIEF } else { Duration::ZERO });
        crash::point("keeper-after-start");
        Ok(true)
    }

    fn supervise(&mut self) -> io::Result<bool> {
        loop {
            while let Some(order) = self.keeper.link.next_order() {
                self.obey(order)?;
            }
            if self.tell_of_start_at.take_if(|at| *at <= Instant::now()).is_some() {
                self.keeper.link.send(&Notice::Look);
                raw::return_free_memory();
            }
            if let Some(end) = self.output.take_growth() {
                self.keeper.link.send(&Notice::Grew(end));
            }
            let [signalled, link_ready, output_ready, input_ready] = self.wait()?;
            if output_ready {
                self.output.copy();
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
                    RECONNECT => {
                        self.keeper.has_new_daemon = true;
                        self.keeper.link.reconnect(&self.keeper.name);
                    }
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
            self.output.source.as_ref().map(|output| (output.as_fd(), PollFlags::IN)),
            self.input.blocked().map(|input| (input.as_fd(), PollFlags::OUT)),
        ];
        let mut polled: Vec<_> =
            sources.iter().flatten().map(|(fd, flags)| PollFd::new(fd, *flags)).collect();
        let timeout = [self.deadlines.next(), self.tell_of_start_at]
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
            Order::Pause(paused) => self.pause(paused)?,
            Order::Awaited => {
                self.is_awaited = true;
                crash::point("keeper-after-awaited");
            }
            Order::Input { key, bytes, close } => {
                let refusal = self.input.accept(&key, &bytes.0, close).err().map(String::from);
                self.keeper.link.send(&Notice::Took { key, refusal });
            }
            Order::Resize { rows, columns } => {
                let _ = self.output.source.as_ref().map(|terminal| spawn::resize(terminal, rows, columns));
            }
            Order::TellBeyond(offset) => self.output.watch_beyond(offset),
            Order::Run(_) | Order::Farewell => {}
        }
        Ok(())
    }

    /// Once nothing of the task is left, returns whether the keeper has no children at all.
    fn reap(&mut self) -> io::Result<Option<bool>> {
        let mut has_only_strangers = false;
        loop {
            match raw::reap() {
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
                        self.output.drain();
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
            log_end: self.output.log.end(),
            dropped: self.output.log.dropped(),
            has_leftovers: has_children(),
        })?;
        crash::point("keeper-after-record");
        self.keeper.link.send(if self.is_awaited { &Notice::Syncing } else { &Notice::Look });
        crash::point("keeper-after-notice");
        if self.is_awaited {
            self.keeper.file.sync()?;
            crash::point("keeper-after-record-sync");
            self.keeper.link.send(&Notice::Synced);
        }
        Ok(())
    }

    fn publish_claim(&mut self) -> io::Result<()> {
        self.keeper.file.write_claim(&self.claim)?;
        self.keeper.link.send(&Notice::Look);
        Ok(())
    }
}

fn has_children() -> bool {
    waitid(WaitId::All, WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT).is_ok()
}
