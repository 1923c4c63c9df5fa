//! Keepers in transient units. Nothing of a task is in its unit but its limits.

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use zbus::{Fd, Variant};

use super::Failure;
use super::manager::{Properties, own_unit, service};
use crate::model::options::Limits;

const GENTLE_WEIGHT: u64 = 10;
/// Longer than the keeper's own grace, so that it gets to write the record.
const STOP_TIMEOUT_MICROS: u64 = 15_000_000;

pub fn properties<'a>(
    keeper: &Path,
    name: &str,
    state: &Path,
    gentle: bool,
    limits: Limits,
    link: &'a UnixStream,
) -> Result<Properties<'a>, Failure> {
    let mut properties: Properties = service("bgctl task", keeper, name, state)?;
    properties.extend([
        ("Slice", "bgctl.slice".into()),
        // The keeper passes a SIGTERM on itself, and must outlive what the OOM killer takes.
        ("KillMode", "mixed".into()),
        ("OOMPolicy", "continue".into()),
        ("TimeoutStopUSec", STOP_TIMEOUT_MICROS.into()),
        // The manager holds this until the unit is dead, so its end tells of a keeper that never ran.
        ("StandardInputFileDescriptor", Variant::Fd(Fd::from(link.as_fd()))),
        ("StandardOutput", "null".into()),
        ("StandardError", "null".into()),
        // The default counts threads, and would fail a command that runs in the caller's shell.
        ("TasksMax", limits.max_procs.map_or(u64::MAX, |most| most.saturating_add(1)).into()),
    ]);
    // Units stop in reverse: at a shutdown the daemon goes first, and starts nothing in freed slots.
    properties.extend(own_unit().map(|daemon| ("Before", vec![daemon].into())));
    if gentle {
        properties.extend([("CPUWeight", GENTLE_WEIGHT.into()), ("IOWeight", GENTLE_WEIGHT.into())]);
    }
    if let Some(bytes) = limits.memory {
        properties.extend([("MemoryMax", bytes.into()), ("MemorySwapMax", 0u64.into())]);
    }
    properties.extend(limits.cpus.map(|cpus| ("CPUQuotaPerSecUSec", ((cpus * 1e6).round() as u64).into())));
    Ok(properties)
}
