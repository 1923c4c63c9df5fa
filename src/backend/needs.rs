//! What a daemon must have of its machine, or no task could ever start.

use rustix::io::Errno;
use rustix::process::{PidfdFlags, Resource, Signal, getpid, getrlimit, pidfd_open, pidfd_send_signal};

use crate::sys::limits::is_shortage;

/// The daemon's own, and those of a few keepers and clients.
const FEWEST_OPEN_FILES: u64 = 64;

pub struct Lack {
    pub cause: String,
    pub fix: &'static str,
}

impl std::fmt::Display for Lack {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}; {}", self.cause, self.fix)
    }
}

/// Of this process, and so of any that it starts.
pub fn check() -> Result<(), Lack> {
    if let Some(most) = getrlimit(Resource::Nofile).maximum.filter(|&most| most < FEWEST_OPEN_FILES) {
        return Err(Lack {
            cause: format!(
                "the hard limit on open files is {most}, and the daemon needs {FEWEST_OPEN_FILES}"
            ),
            fix: "raise it (ulimit -Hn, or LimitNOFILE in a unit)",
        });
    }
    match try_pidfd() {
        Err(error) if !is_shortage(&error.into()) => Err(Lack {
            cause: format!("processes cannot be watched through a pidfd: {error}"),
            fix: "that needs Linux 5.9, and a seccomp filter that allows pidfd_open and pidfd_send_signal",
        }),
        _ => Ok(()),
    }
}

/// With a signal that does nothing to a running process.
fn try_pidfd() -> Result<(), Errno> {
    pidfd_send_signal(pidfd_open(getpid(), PidfdFlags::empty())?, Signal::CONT)
}
