//! Sleeping on what the kernel can report: a time of day, or the end of a process.

use std::io;
use std::os::fd::OwnedFd;

use jiff::Timestamp;
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create, timerfd_settime,
};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Right across a suspend and a change of the clock. With no time, it sleeps for ever.
pub async fn sleep_until(time: Option<Timestamp>) -> io::Result<()> {
    let Some(time) = time else { return std::future::pending().await };
    let timer = timerfd_create(TimerfdClockId::Realtime, TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK)?;
    let it_value =
        Timespec { tv_sec: time.as_second().max(1), tv_nsec: time.subsec_nanosecond().max(0).into() };
    timerfd_settime(
        &timer,
        TimerfdTimerFlags::ABSTIME,
        &Itimerspec { it_interval: Timespec::default(), it_value },
    )?;
    readable(timer).await.map(drop)
}

/// A pidfd is readable once its process has ended.
pub async fn readable(descriptor: OwnedFd) -> io::Result<OwnedFd> {
    #[allow(unsafe_code)]
    // SAFETY: an OwnedFd stays open, and the same, for as long as the AsyncFd owns it.
    let registered = unsafe { AsyncFd::register_with_interest(descriptor, Interest::READABLE) }?;
    drop(registered.readable().await?);
    Ok(registered.into_inner())
}
