//! Requests about the daemon itself. `doctor` says what works here, what does not, and how to mend it.

use jiff::Timestamp;

use super::caller::Caller;
use crate::backend::{Backends, needs};
use crate::daemon::engine::{Ending, Transaction};
use crate::daemon::{journal, notifier, trouble};
use crate::error::Result;
use crate::model::amounts::relative;
use crate::model::change::Change;
use crate::model::view::{Check, Health};
use crate::protocol::requests::{Anchor, DaemonStatus, Doctor, GetDaemonStatus, StopDaemon};
use crate::sys::files;

pub async fn status(caller: &Caller, _: GetDaemonStatus) -> Result<DaemonStatus> {
    let backends = &caller.parts.backends;
    let state = backends.paths.state.display().to_string();
    Ok(DaemonStatus {
        pid: std::process::id(),
        version: crate::VERSION.into(),
        backend: backends.automatic(),
        state,
    })
}

pub async fn stop(caller: &Caller, _: StopDaemon) -> Result<usize> {
    let queued = caller
        .transact(|tx| Ok(tx.queue().groups().map(|(_, group)| group.unfinished - group.running).sum()))
        .await;
    caller.parts.engine.end(Ending::Stop);
    queued
}

pub async fn anchor(caller: &Caller, _: Anchor) -> Result<()> {
    let Some(_role) = caller.parts.logout.take_anchor() else { return Ok(()) };
    caller.until([Change::Anything], |tx| Ok((!tx.has_pending_work()?).then_some(()))).await
}

pub async fn doctor(caller: &Caller, _: Doctor) -> Result<Vec<Check>> {
    let parts = &caller.parts;
    let backend = backend(&parts.backends).await;
    let can_ask_systemd = backend.verdict != Health::Broken;
    let mut checks = vec![backend, limits(&parts.backends)];
    checks.extend(caller.transact(|tx| Ok([state(tx)?, settings(tx), journal()])).await?);
    checks.push(parts.logout.check().await);
    checks.extend(caller.transact(|tx| notifier::checks(tx)).await?);
    if can_ask_systemd {
        checks.extend(parts.timers.checks(&parts.logout).await?);
    }
    checks.extend(caller.transact(|tx| Ok(errors(tx))).await?);
    Ok(checks)
}

fn errors(tx: &Transaction) -> Vec<Check> {
    let (mut checks, now) = (Vec::new(), Timestamp::now());
    let is_retried = "it is tried again until it works";
    checks.extend(
        tx.hold_up().map(|cause| Check::broken("daemon", format!("tasks cannot start: {cause}"), is_retried)),
    );
    checks.extend(trouble::ongoing().into_iter().map(|error| Check::broken("daemon", error, is_retried)));
    for (time, error) in trouble::past() {
        let fix = "the daemon's log has more: the journal, or daemon.log in the state folder";
        checks.push(Check::note("daemon", format!("{}: {error}", relative(time, now)), fix));
    }
    if let damage @ [_, ..] = &tx.store().damage()[..] {
        let finding = format!("the database could not read {}", damage.join(", "));
        checks.push(Check::note(
            "state",
            finding,
            "all else is whole; clear such a task, or add such a schedule again",
        ));
    }
    checks
}

async fn backend(backends: &Backends) -> Check {
    if let Err(lack) = needs::check() {
        return Check::broken("backend", format!("no task can start: {}", lack.cause), lack.fix);
    }
    match backends.units() {
        Ok(manager) => match manager.state().await {
            Ok(_) => Check::ok("backend", format!("systemd: the {} starts transient units", manager.scope)),
            Err(cause) => Check::broken(
                "backend",
                cause,
                format!("limits and schedules wait for it; see to the {} and its D-Bus", manager.scope),
            ),
        },
        Err(reason) if backends.manager.is_ok() => Check::note(
            "backend",
            format!("process: {reason}"),
            "only limits need units, which are tried again now and then, or after bgctl daemon stop",
        ),
        Err(reason) => Check::note(
            "backend",
            format!("process: {reason}"),
            "only limits and schedules need systemd; once it is there, bgctl daemon stop makes bgctl look again",
        ),
    }
}

fn limits(backends: &Backends) -> Check {
    let Ok(manager) = backends.units() else {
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

fn state(tx: &Transaction) -> Result<Check> {
    let folder = tx.host().paths.state.display();
    Ok(match files::disk_is_full() {
        true => Check::broken(
            "state",
            format!("the disk of {folder} is full, so new tasks are refused"),
            "make room, with bgctl clear --all for one",
        ),
        false => Check::ok("state", format!("{folder} holds {} tasks", tx.store().task_count()?)),
    })
}

fn settings(tx: &Transaction) -> Check {
    match tx.settings().current() {
        Ok(_) if tx.host().paths.config.exists() => {
            Check::ok("settings", tx.host().paths.config.display().to_string())
        }
        Ok(_) => {
            Check::ok("settings", format!("the defaults; there is no {}", tx.host().paths.config.display()))
        }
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
