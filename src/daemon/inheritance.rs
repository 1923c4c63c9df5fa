//! What a daemon without a unit has inherited from the client that started it, and would pass on to
//! every task.

use std::sync::LazyLock;

use rustix::process::{Pid, getpriority_process, setpriority_process};
use rustix::thread::{CpuSet, sched_setaffinity};

use crate::backend::manager::own_unit;
use crate::model::environment::Environment;
use crate::sys::limits;

/// Undoes what can be undone: soft limits, the choice of CPUs and, for root, niceness.
pub fn shed() {
    for (resource, _, hard) in limits::ulimits() {
        // An unlimited stack would change how programs are laid out in memory.
        if ![libc::RLIMIT_STACK, libc::RLIMIT_CORE].contains(&(resource as _)) {
            limits::set_ulimit(resource, hard, hard);
        }
    }
    if own_unit().is_none() {
        let mut all = CpuSet::new();
        (0..CpuSet::MAX_CPU).for_each(|cpu| all.set(cpu));
        let _ = sched_setaffinity(None, &all);
        let _ = getpriority_process(None).map(|niceness| setpriority_process(None, niceness.min(0)));
    }
}

/// Whether this caller would start a daemon that gives its tasks more: hard limits and niceness
/// cannot be undone.
pub fn falls_short(caller: &Environment, pid: Option<i32>) -> bool {
    static OWN: LazyLock<Vec<(u32, u64, u64)>> = LazyLock::new(limits::ulimits);
    let is_stricter =
        |(own, wanted): (&(u32, u64, u64), &(u32, u64, u64))| own.0 == wanted.0 && own.2 < wanted.2;
    let niceness = |pid| getpriority_process(pid).unwrap_or(0).max(0);
    own_unit().is_none()
        && (OWN.iter().zip(&caller.ulimits).any(is_stricter)
            || niceness(None) > niceness(pid.and_then(Pid::from_raw)))
}
