//! Keepers that a zygote starts. They cannot be services, so each is moved into a scope, as is the zygote.

use std::os::unix::net::UnixStream;
use std::time::Duration;

use futures_util::StreamExt;

use super::manager::{Manager, error_name};
use super::{Backends, Failure, systemd, unit_name};
use crate::config::paths::Paths;
use crate::model::location::ZygoteId;
use crate::model::options::Limits;
use crate::protocol::zygote;
use crate::sys::limits::is_shortage;

/// A manager that executes itself anew may never say that a job is done.
const JOB_PATIENCE: Duration = Duration::from_secs(10);

pub fn scope_name(paths: &Paths, keeper: &str) -> String {
    unit_name(paths, keeper).replace(".service", ".scope")
}

pub(super) async fn launch(
    backends: &Backends,
    id: ZygoteId,
    name: &str,
    unit: Option<(bool, Limits)>,
    link: UnixStream,
) -> Result<(), Failure> {
    let keeper = name.to_owned();
    let launched = tokio::task::spawn_blocking(move || zygote::launch(id, &keeper, link)).await;
    let pid = launched.unwrap_or_else(|error| Err(error.into())).map_err(|error| {
        let cause = format!("{id} cannot start a keeper: {error}");
        if is_shortage(&error) { Failure::Away(cause) } else { Failure::Refused(cause) }
    })?;
    match (unit, &backends.manager) {
        (None, _) => Ok(()),
        (Some((gentle, limits)), Ok(manager)) => {
            move_into(manager, &scope_name(&backends.paths, name), pid, gentle, limits).await
        }
        (Some(_), Err(reason)) => Err(Failure::Refused(format!("systemd cannot be used here: {reason}"))),
    }
}

/// Takes a zygote out of its caller's unit or login, with which it would end.
pub async fn secure(backends: &Backends, id: ZygoteId, pid: u32) -> Result<(), Failure> {
    let Ok(manager) = &backends.manager else { return Ok(()) };
    let scope = scope_name(&backends.paths, &id.to_string());
    move_into(manager, &scope, pid, false, Limits::default()).await
}

/// Returns once the process is in the scope, so that all that it starts is too.
async fn move_into(
    manager: &Manager,
    scope: &str,
    pid: u32,
    gentle: bool,
    limits: Limits,
) -> Result<(), Failure> {
    let mut properties = systemd::resources(manager, gentle, limits).await?;
    properties.extend([
        ("Description", "bgctl task".into()),
        ("PIDs", vec![pid].into()),
        ("CollectMode", "inactive-or-failed".into()),
        // A scope that is delegated outlives what the OOM killer takes, on every version.
        ("Delegate", true.into()),
    ]);
    let mut done = manager.proxy().await?.receive_job_removed_with_args(&[(2, scope)]).await?;
    match manager.start_transient(scope, properties).await {
        Ok(()) => drop(tokio::time::timeout(JOB_PATIENCE, done.next()).await),
        // A request is repeated after a crash.
        Err(error) if error_name(&error).as_deref() == Some("UnitExists") => {}
        Err(error) => return Err(error.into()),
    }
    match std::fs::read_to_string(format!("/proc/{pid}/cgroup")) {
        Ok(groups) if groups.contains(scope) => Ok(()),
        Ok(_) => Err(Failure::Refused(format!("systemd did not move process {pid} into {scope}"))),
        Err(error) => Err(Failure::Refused(format!("cannot find process {pid}: {error}"))),
    }
}
