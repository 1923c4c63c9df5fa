//! The supervisor of one task, and the formats that it shares with the daemon. It is why the
//! daemon may die: it owns the command's output, its timeout and its exit record.
//!
//! A keeper runs in the state folder, with its link to the daemon as standard input.

mod cgroup;
mod input;
mod link;
mod log_writer;
mod output;
mod spawn;
mod supervisor;

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{getpid, set_child_subreaper};

use crate::protocol::claim::ClaimFile;
use crate::protocol::keeper::{Assignment, Notice, Order};
use crate::sys::{process, raw};
use link::Link;
use supervisor::Supervisor;

/// From a daemon that has just started: connect to it, and start nothing that an earlier one assigned.
pub const RECONNECT: Signal = Signal::SIGUSR1;

/// What a keeper has before, and between, its tasks.
struct Keeper {
    name: String,
    boot: String,
    file: ClaimFile,
    link: Link,
    signals: SignalFd,
    has_new_daemon: bool,
    /// From outside, as at a shutdown.
    is_terminated: bool,
}

pub fn main() -> u8 {
    let Some(name) = std::env::args().nth(1).filter(|name| !name.starts_with('-')) else {
        eprintln!("bgctl-keeper is started by bgctld; see bgctl(1)");
        return 2;
    };
    match Keeper::enlist(name).and_then(Keeper::serve) {
        Ok(()) => 0,
        Err(error) => {
            eprintln!("bgctl-keeper: {error}");
            1
        }
    }
}

impl Keeper {
    fn enlist(name: String) -> io::Result<Self> {
        use Signal::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};
        let handled = SigSet::from_iter([SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGXFSZ, RECONNECT]);
        handled.thread_block()?;
        raw::restore_internal_signals();
        let signals = SignalFd::with_flags(&handled, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        // Fails only where the keeper already leads a session, as it does in a unit.
        let _ = rustix::process::setsid();
        set_child_subreaper(Some(getpid()))?;
        let mut link = Link::from_stdin()?;
        let file = ClaimFile::open(&name).inspect_err(|error| {
            link.send(&Notice::Unfit(format!("cannot create a claim: {error}")));
        })?;
        Ok(Self {
            name,
            boot: process::boot_id()?,
            file,
            link,
            signals,
            has_new_daemon: false,
            is_terminated: false,
        })
    }

    fn serve(mut self) -> io::Result<()> {
        while let Some(assignment) = self.next_assignment()? {
            if !Supervisor::run(&mut self, *assignment)? {
                break;
            }
        }
        self.file.sync()?;
        if self.should_revive_daemon() {
            set_child_subreaper(None)?;
            return Err(daemon_launcher().exec());
        }
        Ok(())
    }

    /// An end must be announced, and the queue must go on, even if no client ever calls again. Only
    /// at a shutdown must the queue stay as it is.
    fn should_revive_daemon(&mut self) -> bool {
        !self.is_terminated && self.link.daemon_crashed() && self.file.awaits_a_daemon()
    }

    fn next_assignment(&mut self) -> io::Result<Option<Box<Assignment>>> {
        self.link.send(&Notice::Ready);
        loop {
            // Orders meant for the previous task may still be on their way.
            while let Some(order) = self.link.next_order() {
                if let Order::Run(assignment) = order {
                    return Ok(Some(assignment));
                }
            }
            let Some(link) = self.link.socket() else { return Ok(None) };
            let mut sources = [PollFd::new(link, PollFlags::IN), PollFd::new(&self.signals, PollFlags::IN)];
            rustix::io::retry_on_intr(|| poll(&mut sources, None))?;
            let [link_ready, signalled] = sources.map(|source| !source.revents().is_empty());
            if signalled && self.is_called_off()? {
                return Ok(None);
            }
            if link_ready {
                self.link.receive();
            }
        }
    }

    /// Whether it is to start nothing more: it has been told to end, or a new daemon has taken over.
    fn is_called_off(&mut self) -> io::Result<bool> {
        while let Some(signal) = self.next_signal()? {
            match signal {
                Signal::SIGCHLD | Signal::SIGXFSZ => {}
                RECONNECT => self.has_new_daemon = true,
                _ => self.is_terminated = true,
            }
        }
        Ok(self.has_new_daemon || self.is_terminated)
    }

    fn next_signal(&mut self) -> io::Result<Option<Signal>> {
        let info = self.signals.read_signal()?;
        Ok(info.and_then(|info| Signal::try_from(info.ssi_signo as i32).ok()))
    }
}

fn daemon_launcher() -> Command {
    let keeper = std::env::args_os().next().unwrap_or_default();
    let mut launcher = Command::new(std::path::Path::new(&keeper).with_file_name("bgctld"));
    launcher.arg("launch").stdin(Stdio::null());
    launcher
}
