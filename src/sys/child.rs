//! Starting and reaping a keeper's children.
#![allow(unsafe_code)]

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::{io, mem};

use nix::unistd::ForkResult;

use super::process::Usage;

/// Runs `child` in a new process, which exits with 127 if that returns. Unlike `Command::spawn`, it
/// does not wait for the exec, which a dead mount could hold up for ever. The caller must have one thread.
pub fn fork(child: impl FnOnce()) -> io::Result<i32> {
    // SAFETY: with one thread, the child inherits no lock that another holds.
    match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Ok(child.as_raw()),
        ForkResult::Child => {
            child();
            // SAFETY: it takes only an integer, and runs none of the parent's exit handlers.
            unsafe { libc::_exit(127) }
        }
    }
}

pub enum Reaped {
    Child { pid: i32, status: ExitStatus, usage: Usage },
    NoneEnded,
    NoChildren,
}

pub fn reap() -> Reaped {
    let mut status = 0;
    // SAFETY: rusage is plain integers, and both pointers are valid for the call.
    let (pid, used) = unsafe {
        let mut used: libc::rusage = mem::zeroed();
        (libc::wait4(-1, &mut status, libc::WNOHANG, &mut used), used)
    };
    let micros = |time: libc::timeval| time.tv_sec as u64 * 1_000_000 + time.tv_usec as u64;
    let usage = Usage {
        cpu_micros: micros(used.ru_utime) + micros(used.ru_stime),
        memory_peak: used.ru_maxrss as u64 * 1024,
    };
    match pid {
        0 => Reaped::NoneEnded,
        ..0 => Reaped::NoChildren,
        _ => Reaped::Child { pid, status: ExitStatus::from_raw(status), usage },
    }
}
