//! Keepers in transient units. Nothing of a task is in its unit but its limits.

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use zbus::{Fd, Variant};

use super::Failure;
use super::manager::{self, Manager, Properties, Scope, own_unit, uncached};
use crate::model::options::Limits;

const SLICE: &str = "bgctl.slice";
/// A weight counts only among siblings, so this one is beside the desktop's slices. A dash would nest it.
const GENTLE_SLICE: &str = "bgctl_gentle.slice";
const GENTLE_WEIGHT: u64 = 10;
/// Longer than the keeper's own grace, so that it gets to write the record.
const STOP_TIMEOUT_MICROS: u64 = 15_000_000;

#[zbus::proxy(interface = "org.freedesktop.systemd1.Slice", default_service = "org.freedesktop.systemd1")]
trait Slice {
    #[zbus(property, name = "CPUWeight")]
    fn cpu_weight(&self) -> zbus::Result<u64>;
}

/// What runs a keeper.
pub fn service<'a>(
    keeper: &Path,
    name: &str,
    state: &Path,
    link: &'a UnixStream,
) -> Result<Properties<'a>, Failure> {
    let mut properties: Properties = manager::service("bgctl task", keeper, name, state)?;
    properties.extend([
        // The keeper passes a SIGTERM on itself, and must outlive what the OOM killer takes.
        ("KillMode", "mixed".into()),
        ("OOMPolicy", "continue".into()),
        // The manager holds this until the unit is dead, so its end tells of a keeper that never ran.
        ("StandardInputFileDescriptor", Variant::Fd(Fd::from(link.as_fd()))),
        ("StandardOutput", "null".into()),
        ("StandardError", "null".into()),
    ]);
    Ok(properties)
}

/// Where a keeper's unit lies, what it may use and how it ends, be it a service or a scope.
pub async fn resources(
    manager: &Manager,
    gentle: bool,
    limits: Limits,
) -> Result<Properties<'static>, Failure> {
    if gentle {
        weigh_gentle_slice(manager).await?;
    }
    let mut properties = vec![
        ("Slice", if gentle { GENTLE_SLICE } else { SLICE }.into()),
        ("TimeoutStopUSec", STOP_TIMEOUT_MICROS.into()),
        // The default counts threads, and would fail a command that runs in the caller's shell.
        ("TasksMax", limits.max_procs.map_or(u64::MAX, |most| most.saturating_add(1)).into()),
    ];
    // After an upgrade, needrestart restarts every other system service that has an old library.
    // This also refuses `systemctl stop`, so it is set only where it is needed.
    if manager.scope == Scope::System && Path::new("/etc/needrestart").exists() {
        properties.push(("RefuseManualStop", true.into()));
    }
    // Units stop in reverse: at a shutdown the daemon goes first, and starts nothing in freed slots.
    properties.extend(own_unit().map(|daemon| ("Before", vec![daemon].into())));
    if let Some(bytes) = limits.memory {
        properties.extend([("MemoryMax", bytes.into()), ("MemorySwapMax", 0u64.into())]);
    }
    properties.extend(limits.cpus.map(|cpus| ("CPUQuotaPerSecUSec", ((cpus * 1e6).round() as u64).into())));
    Ok(properties)
}

/// Unless it has a weight, which may be the user's own.
async fn weigh_gentle_slice(manager: &Manager) -> zbus::Result<()> {
    let systemd = manager.proxy().await?;
    let path = systemd.load_unit(GENTLE_SLICE).await?;
    let slice: SliceProxy = uncached(&manager.connection().await?).path(path).build().await?;
    if slice.cpu_weight().await? == u64::MAX {
        let weights = [("CPUWeight", GENTLE_WEIGHT.into()), ("IOWeight", GENTLE_WEIGHT.into())];
        systemd.set_unit_properties(GENTLE_SLICE, true, &weights).await?;
    }
    Ok(())
}
