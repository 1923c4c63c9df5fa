//! Resource limits and priorities.
#![allow(unsafe_code)]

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

/// Descriptors, memory or processes have run out, which says nothing of what was tried.
pub fn is_shortage(error: &std::io::Error) -> bool {
    matches!(
        error.raw_os_error(),
        Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM | libc::ENOBUFS | libc::EAGAIN)
    )
}
