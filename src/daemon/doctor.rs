//! What works here, what does not, and how to mend it.

use super::{Core, Daemon, journal, logout, notifier, schedules};
use crate::error::Result;
use crate::model::view::Check;

pub async fn checks(daemon: &Daemon) -> Result<Vec<Check>> {
    let mut checks =
        daemon.with(|core| Ok(vec![backend(core), limits(core), state(core)?, settings(core), journal()]))?;
    checks.push(logout::check(daemon).await?);
    checks.extend(daemon.with(notifier::checks)?);
    checks.extend(schedules::checks(daemon).await?);
    Ok(checks)
}

fn backend(core: &Core) -> Check {
    match &core.backends.manager {
        Ok(manager) => Check::ok("backend", format!("systemd: the {} starts transient units", manager.scope)),
        Err(reason) => Check::note(
            "backend",
            format!("process: {reason}"),
            "only limits and schedules need systemd; once it is there, bgctl daemon stop makes bgctl look again",
        ),
    }
}

fn limits(core: &Core) -> Check {
    let Ok(manager) = &core.backends.manager else {
        return Check::note(
            "limits",
            "--memory, --cpus and --max-procs are refused",
            "they need the systemd backend",
        );
    };
    let present = manager.controllers();
    let missing: Vec<_> =
        ["memory", "cpu", "pids"].into_iter().filter(|name| !present.iter().any(|has| has == name)).collect();
    if missing.is_empty() {
        return Check::ok("limits", "--memory, --cpus and --max-procs are enforced");
    }
    let finding = format!(
        "the {} lacks these cgroup controllers, so their limits are refused: {}",
        manager.scope,
        missing.join(", ")
    );
    Check::note(
        "limits",
        finding,
        "use cgroup v2, and give user@.service a drop-in with Delegate=cpu memory pids",
    )
}

fn state(core: &Core) -> Result<Check> {
    let folder = core.paths.state.display();
    Ok(match core.store.disk_is_full() {
        true => Check::broken(
            "state",
            format!("the disk of {folder} is full, so new tasks are refused"),
            "make room, with bgctl clear --all for one",
        ),
        false => Check::ok("state", format!("{folder} holds {} tasks", core.store.task_count()?)),
    })
}

fn settings(core: &Core) -> Check {
    match core.settings.current() {
        Ok(_) if core.paths.config.exists() => Check::ok("settings", core.paths.config.display().to_string()),
        Ok(_) => Check::ok("settings", format!("the defaults; there is no {}", core.paths.config.display())),
        Err(fault) => {
            Check::broken("settings", fault.message, "mend that line; new tasks are refused until then")
        }
    }
}

fn journal() -> Check {
    match journal::is_available() {
        true => Check::ok("journal", "changes of state go to journald"),
        false => Check::ok(
            "journal",
            "there is no journald, so changes of state go to daemon.log in the state folder",
        ),
    }
}
