//! A task runs in its caller's world, or is refused. Nearly every caller's is the daemon's own. Any other
//! is foreign: the caller leaves a zygote in it, which starts that submission's keepers.

use super::caller::Caller;
use crate::error::{Context, Error, Kind, Result};
use crate::model::TaskId;
use crate::model::location::{Foreign, ZygoteId};
use crate::protocol::zygote;
use crate::{backend, client};

/// `None` if the daemon can give tasks the caller's world.
pub fn foreign(caller: &Caller) -> Result<Option<Box<Foreign>>> {
    let Some(origin) = &caller.origin else { return Ok(None) };
    let (wanted, own) = (&origin.world, &caller.parts.home.world);
    if wanted.confinement.processes != own.confinement.processes {
        return Err(Error::failed(
            "this process is in another process namespace than the daemon, as in a container or sandbox, where a task could not be kept; run bgctl outside it, or set BGCTL_HOME to a folder of its own",
        ));
    }
    // A daemon in a sandbox gives way to one outside, which must not then run its tasks.
    let confinement =
        wanted.confinement.beyond(&own.confinement).or(caller.parts.home.is_sandboxed.then_some("a sandbox"));
    if confinement.is_none() && wanted.group_beyond(own).is_none() {
        return Ok(None);
    }
    Ok(Some(Box::new(Foreign {
        zygote: ZygoteId::of_request(&caller.key),
        world: wanted.clone(),
        confinement: confinement.map(String::from),
        program: origin.program.clone(),
    })))
}

/// For the rerun of a task that was foreign.
pub fn foreign_again(caller: &Caller, task: TaskId, earlier: &Foreign) -> Result<Option<Box<Foreign>>> {
    if earlier.is_given_by(&caller.parts.home.world) && !caller.parts.home.is_sandboxed {
        return Ok(None);
    }
    let is_the_same = |now: &Foreign| {
        earlier.world.group_beyond(&now.world).is_none()
            && (earlier.confinement.is_none() || earlier.world.confinement == now.world.confinement)
    };
    match foreign(caller)? {
        Some(now) if is_the_same(&now) => Ok(Some(now)),
        _ => Err(Error::failed(format!(
            "task {task} was started with {}, and is rerun only from there; start it anew, or clear it",
            caller.parts.home.difference(earlier)
        ))),
    }
}

/// A zygote would not last through a reboot.
pub fn check_schedule(caller: &Caller) -> Result<()> {
    let Some(foreign) = foreign(caller)? else { return Ok(()) };
    let fix = match foreign.confinement {
        Some(_) => "add it from outside, and have its command enter the sandbox",
        None => "the user manager takes on new groups at a reboot",
    };
    Err(Error::failed(format!(
        "this process has {}, and a schedule's runs would not; {fix}",
        caller.parts.home.difference(&foreign)
    )))
}

/// Returns once the caller's zygote listens, and can outlive the caller's own unit or login.
pub async fn secure_zygote(caller: &Caller, foreign: &Foreign) -> Result<()> {
    caller.zygote.set(Some(foreign.zygote));
    let cause = format!(
        "this process has {}, so its tasks must start from it",
        caller.parts.home.difference(foreign)
    );
    let socket =
        zygote::connect(foreign.zygote).context(&cause)?.ok_or(Error::new(Kind::NeedsZygote, &cause))?;
    let pid = client::peer(&socket).context(&cause)?.pid();
    let moved = backend::zygote::secure(&caller.parts.backends, foreign.zygote, pid as u32).await;
    moved.map_err(Error::from).context(format_args!("{cause}, and could not outlive it"))
}
