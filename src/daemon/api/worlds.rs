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
    if caller.is_outside() {
        return Err(Error::failed(
            "the daemon runs in a container or sandbox, and still has tasks there; wait for those, or set BGCTL_HOME to another folder",
        ));
    } else if wanted.confinement.processes != own.confinement.processes {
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
        shape: wanted.confinement.shape(&own.confinement, origin.mount_table),
        program: origin.program.clone(),
    })))
}

/// For the rerun of a task that had the `earlier` world. It gains the caller's groups, but is never confined
/// otherwise than it was, nor less than its caller is.
pub fn foreign_again(
    caller: &Caller,
    task: TaskId,
    earlier: Option<&Foreign>,
) -> Result<Option<Box<Foreign>>> {
    let (home, now) = (&caller.parts.home, foreign(caller)?);
    let shape = |foreign: &Foreign| foreign.confinement.as_ref().map(|_| foreign.shape);
    let world = now.as_ref().map_or(&home.world, |now| &now.world);
    let had = match (earlier, now.as_deref()) {
        (Some(earlier), now)
            if shape(earlier) != now.and_then(shape) || earlier.world.group_beyond(world).is_some() =>
        {
            format!("with {}", home.difference(earlier))
        }
        (None, Some(now)) if now.confinement.is_some() => format!("without {}", home.difference(now)),
        _ => return Ok(now),
    };
    Err(Error::failed(format!(
        "task {task} was started {had}, and is rerun only from there; start it anew, or clear it"
    )))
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
