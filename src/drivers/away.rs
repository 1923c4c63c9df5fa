//! What the drivers of work on another machine share: a handle that outlives the driver, a copy of
//! the output that resumes at its byte, and hearing of a stop.

use std::io::{self, Write};
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags, poll};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::driver::Drive;
use crate::error::{Context, Result};
use crate::model::outcome::{Outcome, Phase, Reason};
use crate::model::report::Report;
use crate::model::text;

/// After this long without an answer, `status` and `stop` say so.
pub const SLOW: Duration = Duration::from_secs(5);

pub struct Away<'a, H> {
    pub drive: &'a mut Drive,
    /// How to find the work. It is saved before the work is sent, so without one nothing was.
    pub handle: Option<H>,
    /// How much of the work's output is in the log.
    pub copied: u64,
    /// A stop was asked for, and has not been passed on.
    pub owes_stop: bool,
    anchor: Anchor,
    published: Report,
    stops: SignalFd,
}

/// A place in the log, and the place in the work's output that it holds.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Anchor {
    log: u64,
    output: u64,
}

#[derive(PartialEq)]
pub enum Woken {
    Ready,
    Stop,
    Late,
}

impl<'a, H: Serialize + DeserializeOwned> Away<'a, H> {
    /// Call it before any thread is started, so that all block the signal for a stop.
    pub fn resume(drive: &'a mut Drive) -> Result<Self> {
        let stop = SigSet::from(Signal::SIGUSR1);
        let stops = stop
            .thread_block()
            .and_then(|()| SignalFd::with_flags(&stop, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC))
            .context("cannot listen for a stop")?;
        let log_start = drive.brief.log_start;
        let (handle, anchor): (Option<H>, Anchor) = match drive.report.handle.clone() {
            Some(saved) => serde_json::from_value(saved).context("cannot read where the task was sent")?,
            None => (None, Anchor { log: log_start, output: 0 }),
        };
        let mut away = Self {
            handle,
            copied: anchor.output + log_start.saturating_sub(anchor.log),
            owes_stop: drive.brief.stop.is_some(),
            anchor: Anchor { log: anchor.log.min(log_start), ..anchor },
            published: drive.report.clone(),
            stops,
            drive,
        };
        if log_start < anchor.log {
            away.publish();
        }
        Ok(away)
    }

    /// Puts the handle on disk.
    pub fn save(&mut self) -> Result<()> {
        self.note_handle();
        self.drive.save()
    }

    /// Saves the handle and the report if they have changed, and tells the daemon. The work goes on
    /// whether or not this disk has room, so a failure waits for the next call.
    pub fn publish(&mut self) {
        self.note_handle();
        if self.drive.report != self.published && self.drive.publish().is_ok() {
            self.published = self.drive.report.clone();
        }
    }

    pub fn set_unreachable(&mut self, cause: Option<String>) {
        self.drive.report.unreachable = cause;
        self.publish();
    }

    fn note_handle(&mut self) {
        let saved = self.handle.as_ref().and_then(|handle| serde_json::to_value((handle, self.anchor)).ok());
        self.drive.report.handle = saved;
    }

    /// Adds output that starts at `start` to the log, with a note if some before it is gone.
    pub fn copy(&mut self, start: u64, output: &[u8]) -> io::Result<()> {
        let mut log = io::stdout().lock();
        if start > self.copied {
            let note = format!("\n[bgctl dropped {} bytes here, on the other host]\n", start - self.copied);
            self.anchor = Anchor { log: self.log_end() + note.len() as u64, output: start };
            self.publish();
            log.write_all(note.as_bytes())?;
        }
        log.write_all(output)?;
        self.copied = start + output.len() as u64;
        log.flush()
    }

    /// Where the log ends, once the keeper has written all that was copied.
    pub fn log_end(&self) -> u64 {
        self.anchor.log + (self.copied - self.anchor.output)
    }

    /// Sleeps until `source` can be read, a stop is asked for, or the deadline.
    pub fn wait(&mut self, source: Option<BorrowedFd>, deadline: Option<Instant>) -> io::Result<Woken> {
        let mut sources = vec![PollFd::new(&self.stops, PollFlags::IN)];
        sources.extend(source.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN)));
        let left = || deadline?.saturating_duration_since(Instant::now()).try_into().ok();
        let ready = rustix::io::retry_on_intr(|| poll(&mut sources, left().as_ref()))?;
        if self.stops.read_signal()?.is_some() {
            self.owes_stop = true;
            return Ok(Woken::Stop);
        }
        Ok(if ready > 0 { Woken::Ready } else { Woken::Late })
    }

    pub fn rest(&mut self, time: Duration) -> io::Result<()> {
        self.wait(None, Some(Instant::now() + time)).map(drop)
    }
}

pub fn stopped() -> Outcome {
    Outcome::new(Phase::Stopped, Reason::User)
}

/// The last lines that a program wrote to its standard error, as one.
pub fn complaint(stderr: &[u8]) -> String {
    let text = text::plain(stderr);
    let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let last = lines[lines.len().saturating_sub(2)..].join("; ");
    text::first_chars(last.trim_end_matches('.'), 300).into_owned()
}
