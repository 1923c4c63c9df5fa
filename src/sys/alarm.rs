//! Sleeping on what the kernel can report: a time of day, or the end of a process.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use jiff::Timestamp;
use rustix::process::{WaitId, WaitIdOptions, waitid};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create, timerfd_settime,
};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::process::Identity;

pub fn watch(descriptor: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an OwnedFd stays open, and the same, for as long as the AsyncFd owns it.
    Ok(unsafe { AsyncFd::register_with_interest(descriptor, Interest::READABLE) }?)
}

/// It takes its descriptor once, so that setting it cannot fail for want of one.
pub struct Alarm(AsyncFd<OwnedFd>);

impl Alarm {
    pub fn new() -> io::Result<Self> {
        watch(timerfd_create(TimerfdClockId::Realtime, TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK)?)
            .map(Self)
    }

    /// Right across a suspend and a change of the clock. With no time, it sleeps for ever.
    pub async fn sleep_until(&mut self, time: Option<Timestamp>) -> io::Result<()> {
        let Some(time) = time else { return std::future::pending().await };
        let it_value =
            Timespec { tv_sec: time.as_second().max(1), tv_nsec: time.subsec_nanosecond().max(0).into() };
        let once = Itimerspec { it_interval: Timespec::default(), it_value };
        timerfd_settime(&self.0, TimerfdTimerFlags::ABSTIME, &once)?;
        self.0.async_io(Interest::READABLE, |timer| Ok(rustix::io::read(timer, &mut [0; 8]).map(drop)?)).await
    }
}

/// The end of a process, which need not be a child.
pub struct Exit(AsyncFd<OwnedFd>);

impl Exit {
    /// `None` if it has gone already.
    pub fn of(process: Identity) -> io::Result<Option<Self>> {
        Ok(process.open()?.map(watch).transpose()?.map(Self))
    }

    pub async fn wait(&self) -> io::Result<()> {
        self.0.readable().await.map(drop)
    }

    /// For one that may be this process's child. For any other it does nothing.
    pub fn reap(&self) {
        let _ = waitid(WaitId::PidFd(self.0.as_fd()), WaitIdOptions::EXITED | WaitIdOptions::NOHANG);
    }
}
