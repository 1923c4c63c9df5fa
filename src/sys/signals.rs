//! Signals: the dispositions that a process inherits, and those that a terminal program waits for.
#![allow(unsafe_code)]

use std::{io, mem, ptr, thread};

use nix::sys::signal::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGWINCH, Signal};

/// Hands each resize, and each signal that would end the program, to `tell`, until that fails.
/// Call it before any other thread is started, so that all block these signals.
pub fn watch_terminal<E>(tell: impl Fn(Signal) -> Result<(), E> + Send + 'static) -> io::Result<()> {
    let signals = SIGWINCH | SIGHUP | SIGINT | SIGQUIT | SIGTERM;
    signals.thread_block()?;
    thread::spawn(move || while signals.wait().is_ok_and(|signal| tell(signal).is_ok()) {});
    Ok(())
}

/// The keeper ignores SIGPIPE, which a command must not inherit.
pub fn restore_sigpipe() {
    // SAFETY: the default disposition involves no handler.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
}

/// The kernel then reaps them.
pub fn ignore_children() {
    // SAFETY: ignoring a signal involves no handler.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
}

/// glibc's `posix_spawn` leaves its two internal signals ignored, and only the kernel will undo that.
pub fn restore_internal() {
    let default_action = [0u64; 4];
    for signal in [32, 33] {
        // SAFETY: all zeros is the default action, and this is large enough for any architecture's.
        unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, &default_action, 0usize, 8usize) };
    }
}

/// Undoes what `nohup`, a shell's `&` or a careless parent left behind, descriptors too.
/// Call it before opening anything.
pub fn forget_inheritance() {
    // SAFETY: default dispositions involve no handler, and no descriptor above 2 has an owner yet.
    unsafe {
        for signal in (1..libc::SIGRTMAX()).filter(|&signal| signal != libc::SIGPIPE) {
            libc::signal(signal, libc::SIG_DFL);
        }
        let mut none = mem::zeroed();
        libc::sigemptyset(&mut none);
        libc::sigprocmask(libc::SIG_SETMASK, &none, ptr::null_mut());
        libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0);
    }
}
