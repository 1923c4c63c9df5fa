//! System calls that no safe wrapper offers.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_void};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::{io, mem, ptr};

use crate::model::claim::Usage;

const CHILD_STACK: usize = 64 << 10;

unsafe extern "C" {
    static mut environ: *const *const c_char;
}

/// Starts a program as `execvp` finds it with `env`, and returns its pid. `prepare` runs in the child
/// first. The child borrows this process's memory until then, as with `posix_spawn`, which is
/// faster than a fork but could not set limits. So the caller must have one thread and no signal handler.
pub fn spawn(argv: &[CString], env: &[CString], prepare: impl Fn() -> io::Result<()>) -> io::Result<i32> {
    let pointers = |strings: &[CString]| {
        strings.iter().map(|string| string.as_ptr()).chain([ptr::null()]).collect::<Vec<_>>()
    };
    let program = argv.first().ok_or(io::ErrorKind::InvalidInput)?;
    let (argv, env) = (pointers(argv), pointers(env));
    let mut failure = None;
    let mut child: &mut dyn FnMut() = &mut || {
        failure = Some(prepare().err().unwrap_or_else(|| {
            // SAFETY: both lists end in null, and outlive the call.
            unsafe { libc::execvp(program.as_ptr(), argv.as_ptr()) };
            io::Error::last_os_error()
        }));
    };
    extern "C" fn enter(child: *mut c_void) -> c_int {
        // SAFETY: this is the pointer to `child`, whose owner sleeps.
        unsafe { (*child.cast::<&mut dyn FnMut()>())() };
        127
    }
    // execvp copies the arguments to its stack for a script with no `#!`.
    let mut stack = Vec::<u128>::with_capacity((CHILD_STACK + size_of_val(&argv[..])) / size_of::<u128>());
    let top = stack.spare_capacity_mut().as_mut_ptr_range().end.cast();
    // SAFETY: this thread is the only one, and sleeps until the child has executed or exited. So nothing
    // else sees the borrowed environment, or touches the memory that the child uses.
    let pid = unsafe {
        let own = environ;
        environ = env.as_ptr();
        let pid = libc::clone(
            enter,
            top,
            libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD,
            (&raw mut child).cast(),
        );
        environ = own;
        nix::errno::Errno::result(pid)
    }?;
    match failure {
        Some(error) => nix::sys::wait::waitpid(nix::unistd::Pid::from_raw(pid), None)
            .map_err(io::Error::from)
            .and(Err(error)),
        None => Ok(pid),
    }
}

/// A keeper may stay for days, and needs little of what the start of its command took.
pub fn return_free_memory() {
    // SAFETY: it touches only memory that is free.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0)
    };
}

/// The keeper ignores SIGPIPE, which a command must not inherit.
pub fn restore_sigpipe() {
    // SAFETY: the default disposition involves no handler.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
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

/// Every resource limit of this process, by number.
pub fn ulimits() -> Vec<(u32, u64, u64)> {
    const RESOURCES: u32 = 16;
    (0..RESOURCES)
        .filter_map(|resource| ulimit(resource).map(|(soft, hard)| (resource, soft, hard)))
        .collect()
}

fn ulimit(resource: u32) -> Option<(u64, u64)> {
    let mut limit = libc::rlimit64 { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointer is valid for the call.
    let failed = unsafe { libc::getrlimit64(resource as _, &mut limit) };
    (failed == 0).then_some((limit.rlim_cur, limit.rlim_max))
}

/// Comes as close to the limit as this process's own hard limit allows.
pub fn set_ulimit(resource: u32, soft: u64, hard: u64) {
    // SAFETY: the pointer is valid for the call.
    let set = |rlim_cur, rlim_max| unsafe {
        libc::setrlimit64(resource as _, &libc::rlimit64 { rlim_cur, rlim_max })
    };
    if set(soft, hard) != 0
        && let Some((_, allowed)) = ulimit(resource)
    {
        set(soft.min(allowed), hard.min(allowed));
    }
}

/// The lowest best-effort I/O priority. The idle class could starve a task for good.
pub fn lower_io_priority() {
    const THIS_PROCESS: (libc::c_long, libc::c_long) = (1, 0);
    const BEST_EFFORT_LOWEST: libc::c_long = (2 << 13) | 7;
    // SAFETY: the call takes only integers.
    unsafe { libc::syscall(libc::SYS_ioprio_set, THIS_PROCESS.0, THIS_PROCESS.1, BEST_EFFORT_LOWEST) };
}

/// glibc's `posix_spawn` leaves its two internal signals ignored, and only the kernel will undo that.
pub fn restore_internal_signals() {
    let default_action = [0u64; 4];
    for signal in [32, 33] {
        // SAFETY: all zeros is the default action, and this is large enough for any architecture's.
        unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, &default_action, 0usize, 8usize) };
    }
}

/// Undoes what `nohup`, a shell's `&` or a careless parent left behind. Call it before opening anything.
pub fn forget_inherited_signals_and_descriptors() {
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
