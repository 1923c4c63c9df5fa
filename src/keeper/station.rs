//! What a keeper has before, during and between its tasks: its claim file, its link and its signals.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::SigSet;
use nix::sys::signal::Signal::{self, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGXFSZ};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{getpid, set_child_subreaper};

use super::link::Link;
use super::meter::Meter;
use crate::protocol::claim::ClaimFile;
use crate::protocol::keeper::{Assignment, Notice, Order};
use crate::sys::{process, signals};

pub struct Station {
    pub name: String,
    pub boot: String,
    pub file: ClaimFile,
    pub link: Link,
    /// From outside, as at a shutdown.
    pub is_terminated: bool,
    /// How many tasks it has had.
    pub runs: u64,
    pub last_meter: Option<Meter>,
    signals: SignalFd,
}

/// What has happened while it slept, besides orders.
#[derive(Default)]
pub struct Wakeup {
    pub child_ended: bool,
    /// A new daemon asks it to connect.
    pub has_new_daemon: bool,
    pub is_terminated: bool,
    pub output_ready: bool,
}

impl Station {
    pub fn open(name: String) -> io::Result<Self> {
        let handled = SigSet::from_iter([SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGXFSZ, SIGUSR1]);
        handled.thread_block()?;
        signals::restore_internal();
        let signals = SignalFd::with_flags(&handled, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        // Fails only where the keeper already leads a session, as it does in a unit.
        let _ = rustix::process::setsid();
        set_child_subreaper(Some(getpid()))?;
        let (mut link, boot) = (Link::from_stdin()?, process::boot_id()?);
        let file = ClaimFile::create(&name).inspect_err(|error| {
            link.send(&Notice::Trouble(format!("cannot create a claim: {error}")));
        })?;
        Ok(Self { name, boot, file, link, is_terminated: false, runs: 0, last_meter: None, signals })
    }

    /// `None` if it is to leave: it has been dismissed or terminated, or its daemon has gone.
    pub fn next_assignment(&mut self) -> Option<Box<Assignment>> {
        self.link.send(&Notice::Ready);
        loop {
            // Orders meant for the previous task may still be on their way.
            while let Some(order) = self.link.next_order() {
                if let Order::Run(assignment) = order {
                    return Some(assignment);
                }
            }
            self.link.socket()?;
            if self.sleep(None, None, None).has_new_daemon || self.is_terminated {
                return None;
            }
        }
    }

    /// Until a signal or an order comes, the command's `output` or `input` is ready, or the deadline.
    pub fn sleep(
        &mut self,
        output: Option<BorrowedFd>,
        input: Option<BorrowedFd>,
        deadline: Option<Instant>,
    ) -> Wakeup {
        let sources = [
            (Some(self.signals.as_fd()), PollFlags::IN),
            (self.link.socket().map(AsFd::as_fd), PollFlags::IN),
            (self.link.blocked().map(AsFd::as_fd), PollFlags::OUT),
            (output, PollFlags::IN),
            (input, PollFlags::OUT),
        ];
        let mut polled: Vec<_> = sources
            .iter()
            .filter_map(|(source, flags)| Some(PollFd::from_borrowed_fd((*source)?, *flags)))
            .collect();
        let timeout = deadline.and_then(|at| at.saturating_duration_since(Instant::now()).try_into().ok());
        if poll(&mut polled, timeout.as_ref()).is_err() {
            // Short of memory. Nothing reads as ready, so the caller comes back.
            std::thread::sleep(Duration::from_millis(10));
        }
        let mut ready = polled.iter().map(|source| !source.revents().is_empty());
        let [signalled, link_ready, _, output_ready, _] =
            sources.map(|(source, _)| source.is_some() && ready.next() == Some(true));

        self.link.flush();
        if link_ready {
            self.link.receive();
        }
        let mut wakeup = Wakeup { output_ready, ..Wakeup::default() };
        while signalled && let Ok(Some(info)) = self.signals.read_signal() {
            match Signal::try_from(info.ssi_signo as i32) {
                Ok(SIGCHLD) => wakeup.child_ended = true,
                Ok(SIGUSR1) => wakeup.has_new_daemon = true,
                Ok(SIGXFSZ) => {}
                _ => (wakeup.is_terminated, self.is_terminated) = (true, true),
            }
        }
        wakeup
    }

    /// An end must be announced, and the queue must go on, even if no client ever calls again. Only
    /// at a shutdown must the queue stay as it is.
    pub fn should_revive_daemon(&mut self) -> bool {
        !self.is_terminated && self.link.take_crash()
    }
}

pub fn daemon_launcher() -> Command {
    let keeper = std::env::args_os().next().unwrap_or_default();
    let mut launcher = Command::new(std::path::Path::new(&keeper).with_file_name("bgctld"));
    launcher.arg("launch").stdin(Stdio::null());
    launcher
}
