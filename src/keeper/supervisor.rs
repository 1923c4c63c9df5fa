//! One run of one task, from its claim until its last process has gone.
//!
//! Once the command has started, no error ends the keeper. What failed is tried again, and the daemon is told.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant, SystemTime};

use super::control::Control;
use super::input::Input;
use super::link::Link;
use super::log_writer::LogWriter;
use super::meter::Meter;
use super::output::Output;
use super::sampler::Sampler;
use super::spawn::{self, Command, Streams};
use super::station::{Station, daemon_launcher};
use super::timers::Timers;
use crate::error::twice;
use crate::model::claim::{Cause, Claim, Exit, Record};
use crate::model::options::Stdin;
use crate::model::spec::DEFAULT_GRACE;
use crate::protocol::claim;
use crate::protocol::keeper::{Assignment, Notice, Order};
use crate::sys::child::{self, Reaped};
use crate::sys::crash;
use crate::sys::process::{self, Identity, Process};

/// A record is synced unless the daemon says within this time that it has committed the end.
const COMMIT_PATIENCE: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, PartialEq)]
pub enum Afterwards {
    /// It has no children, and may take another task.
    Stay,
    Leave,
}

enum Stage {
    Running(Command),
    Exited(Exit),
    /// A power cut could still lose the record.
    Recorded {
        record: Record,
        sync_at: Instant,
    },
    /// It is synced, or committed by the daemon.
    Safe(Record),
}

#[derive(Clone, Copy, PartialEq)]
enum Children {
    OfTask,
    /// Some have ended since the command did, and the rest have not been looked at.
    Unchecked,
    /// Only a daemon that the task happened to start.
    Strangers,
    None,
}

struct Supervisor<'a> {
    station: &'a mut Station,
    stage: Stage,
    children: Children,
    claim: Claim,
    /// What the file holds: a claim, and whether it has the record.
    written: Option<(Claim, bool)>,
    output: Output,
    input: Input,
    /// Held so that a command that has closed its terminal can open it again, as a password prompt does.
    _terminal: Option<std::os::fd::OwnedFd>,
    control: Control,
    meter: Meter,
    sampler: Sampler,
    /// What has failed and is being tried again.
    trouble: Option<String>,
}

/// After an error the command has not started.
pub fn run(station: &mut Station, assignment: Assignment) -> io::Result<Afterwards> {
    let trouble = match Supervisor::start(station, assignment) {
        Ok(supervisor) => return Ok(supervisor.supervise()),
        Err(error) => error,
    };
    station.link.send(&Notice::Trouble(format!("cannot start the command: {trouble}")));
    // A blank claim has the task queued again.
    twice(|| station.file.write(None, None))?;
    Ok(Afterwards::Leave)
}

impl<'a> Supervisor<'a> {
    fn start(station: &'a mut Station, assignment: Assignment) -> io::Result<Self> {
        let log = LogWriter::open(&assignment)?;
        let streams = Streams::open(&assignment.stdin)?;
        let meter = match station.last_meter.take() {
            Some(last) => last.next(),
            None if assignment.own_unit => Meter::of_unit()?,
            None => Meter::default(),
        };
        let claim = Claim {
            version: claim::VERSION,
            task: assignment.task,
            run: assignment.run,
            slot: assignment.slot,
            boot: station.boot.clone(),
            keeper_pid: std::process::id() as i32,
            started_at: SystemTime::now(),
            log_start: log.end(),
            pipe: Some(streams.output_inode()?),
            command: None,
            paused: false,
            has_stalled: false,
            survivors: Vec::new(),
            peak: 0,
        };
        crash::point("keeper-before-claim");
        station.file.write(Some(&claim), None)?;
        crash::point("keeper-after-claim");
        let (command, ends) = streams.spawn(&assignment, &meter)?;
        crash::point("keeper-after-spawn");
        Ok(Self {
            station,
            stage: Stage::Running(command),
            children: Children::OfTask,
            claim,
            written: None,
            output: Output::new(log, ends.output),
            input: Input::new(ends.input, assignment.stdin == Stdin::Terminal),
            _terminal: ends.terminal,
            control: Control::new(Timers::new(&assignment)),
            meter,
            sampler: Sampler::new(&assignment),
            trouble: None,
        })
    }

    fn supervise(mut self) -> Afterwards {
        loop {
            while let Some(order) = self.station.link.next_order() {
                self.obey(order);
            }
            self.advance();
            if matches!(self.stage, Stage::Safe(_)) && self.trouble.is_none() {
                match self.children {
                    Children::None if !self.station.is_terminated => return self.finish(Afterwards::Stay),
                    Children::None | Children::Strangers => return self.finish(Afterwards::Leave),
                    // Leftovers may keep this keeper for days, and no daemon may know of the end.
                    Children::OfTask if self.station.should_revive_daemon() => {
                        drop(daemon_launcher().spawn())
                    }
                    Children::OfTask | Children::Unchecked => {}
                }
            }
            self.sleep();
        }
    }

    fn finish(mut self, afterwards: Afterwards) -> Afterwards {
        self.output.drain();
        if let Err(error) = self.output.log.sync() {
            self.station.link.send(&Notice::Trouble(format!("cannot sync the log: {error}")));
        }
        self.station.last_meter = Some(self.meter);
        afterwards
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Stop { grace } => self.control.end(Cause::Stop, grace),
            Order::Cancel => self.control.wants_cancel = true,
            Order::Pause(paused) => self.control.wants_pause = paused,
            Order::Timeout(timeout) => self.control.timers.timeout = timeout,
            Order::Input { key, bytes, close } => {
                let refusal = self.input.accept(&key, &bytes.0, close).err().map(String::from);
                self.station.link.send(&Notice::Took { key, refusal });
            }
            Order::Resize { rows, columns } => {
                // Only a terminal has a size.
                let _ = self.output.source.as_ref().map(|terminal| spawn::resize(terminal, rows, columns));
            }
            Order::TellBeyond(offset) => self.output.watch_beyond(offset),
            Order::Committed => {
                if let Stage::Recorded { record, .. } = &self.stage {
                    self.stage = Stage::Safe(record.clone());
                }
            }
            Order::Run(_) | Order::Farewell => {}
        }
    }

    /// Does whatever is due. A step that fails holds up no other.
    fn advance(&mut self) {
        let command = match &self.stage {
            Stage::Running(command) => Some(command.pid),
            Stage::Exited(_) | Stage::Recorded { .. } | Stage::Safe(_) => None,
        };
        // Afterwards, `clear` may delete the log.
        let can_print = matches!(self.stage, Stage::Exited(_)) || self.children == Children::OfTask;
        let steps = [
            ("find the command", self.identify(command)),
            ("signal its processes", self.control.enforce(&mut self.claim, command)),
            ("restore its log", if can_print { self.output.log.restore() } else { Ok(()) }),
            ("measure it", self.record_exit()),
            ("sample its memory", self.sampler.sample_if_due(&mut self.claim, command)),
            ("write its claim", self.publish()),
            ("find its leftovers", self.check_children()),
        ];
        let trouble =
            steps.into_iter().find_map(|(step, outcome)| Some(format!("cannot {step}: {}", outcome.err()?)));
        if let Some(new) = trouble.as_ref().filter(|&new| Some(new) != self.trouble.as_ref()) {
            self.station.link.send(&Notice::Trouble(new.clone()));
        }
        self.trouble = trouble;
        if let Some(end) = self.output.take_growth() {
            self.station.link.send(&Notice::Grew(end));
        }
    }

    fn identify(&mut self, command: Option<i32>) -> io::Result<()> {
        if let (Some(pid), None) = (command, self.claim.command) {
            self.claim.command = Identity::of(pid)?;
        }
        Ok(())
    }

    fn record_exit(&mut self) -> io::Result<()> {
        let Stage::Exited(exit) = &self.stage else { return Ok(()) };
        self.output.drain();
        let (usage, oom_kills) = self.meter.read()?;
        self.sampler.finish(&mut self.claim, self.meter.largest_process());
        let was_starved = oom_kills > 0 && *exit != Exit::Code(0);
        let record = Record {
            task: self.claim.task,
            run: self.claim.run,
            ended_at: SystemTime::now(),
            exit: exit.clone(),
            cause: self.control.cause.or(was_starved.then_some(Cause::OutOfMemory)),
            usage,
            log_end: self.output.log.end(),
            dropped: self.output.log.dropped(),
            has_leftovers: self.children != Children::None,
        };
        self.stage = Stage::Recorded { record, sync_at: Instant::now() + COMMIT_PATIENCE };
        crash::point("keeper-before-record");
        Ok(())
    }

    /// Brings the file up to date, and tells the daemon.
    fn publish(&mut self) -> io::Result<()> {
        let record = match &self.stage {
            Stage::Running(_) | Stage::Exited(_) => None,
            Stage::Recorded { record, .. } | Stage::Safe(record) => Some(record),
        };
        if self
            .written
            .as_ref()
            .is_none_or(|(claim, has_record)| *claim != self.claim || *has_record != record.is_some())
        {
            self.station.file.write(Some(&self.claim), record)?;
            self.written = Some((self.claim.clone(), record.is_some()));
            crash::point(if record.is_some() { "keeper-after-record" } else { "keeper-after-start" });
            self.station.link.send(&Notice::Changed);
            crash::point("keeper-after-notice");
        }
        if let Stage::Recorded { record, sync_at } = &self.stage
            && (*sync_at <= Instant::now() || self.station.link.socket().is_none())
        {
            // A failed sync may drop what it was to write.
            self.station.file.sync().inspect_err(|_| self.written = None)?;
            self.stage = Stage::Safe(record.clone());
            crash::point("keeper-after-record-sync");
        }
        Ok(())
    }

    fn check_children(&mut self) -> io::Result<()> {
        if self.children == Children::Unchecked {
            let are_strangers = process::children(self.claim.keeper_pid)?.iter().all(Process::serves_others);
            self.children = if are_strangers { Children::Strangers } else { Children::OfTask };
        }
        Ok(())
    }

    fn sleep(&mut self) {
        let sync_at = match self.stage {
            Stage::Recorded { sync_at, .. } => Some(sync_at),
            Stage::Running(_) | Stage::Exited(_) | Stage::Safe(_) => None,
        };
        let retry_at =
            (self.trouble.is_some() || self.output.log.is_behind()).then(|| Instant::now() + RETRY);
        let deadline = match self.trouble {
            Some(_) => retry_at,
            None => [self.control.deadline(), self.sampler.deadline(), sync_at, retry_at]
                .into_iter()
                .flatten()
                .min(),
        };
        let (output, input) =
            (self.output.source.as_ref().map(AsFd::as_fd), self.input.blocked().map(AsFd::as_fd));
        let wakeup = self.station.sleep(output, input, deadline);

        if !wakeup.output_ready {
            self.output.log.catch_up();
        } else if self.output.copy() > 0 {
            self.control.timers.note_output();
        }
        self.input.flush();
        if wakeup.is_terminated {
            self.control.end(Cause::External, DEFAULT_GRACE);
        }
        // If this fails, the daemon asks again.
        if wakeup.has_new_daemon
            && let Ok(link) = Link::connect(&self.station.name)
        {
            (self.station.link, self.written) = (link, None);
        }
        if wakeup.child_ended {
            self.reap();
        }
    }

    fn reap(&mut self) {
        self.children = loop {
            let (pid, status) = match child::reap() {
                Reaped::NoChildren => break Children::None,
                Reaped::NoneEnded if matches!(self.stage, Stage::Running(_)) => break Children::OfTask,
                Reaped::NoneEnded => break Children::Unchecked,
                Reaped::Child { pid, status, usage } => {
                    self.meter.add(usage);
                    (pid, status)
                }
            };
            if let Stage::Running(command) = &mut self.stage
                && command.pid == pid
            {
                self.control.timers.note_exit();
                self.stage = Stage::Exited(match (command.failure(), status.signal()) {
                    (Some(cause), _) => Exit::NotStarted(cause),
                    (None, Some(signal)) => Exit::Signal(signal),
                    (None, None) => Exit::Code(status.code().unwrap_or_default()),
                });
            }
        };
    }
}
