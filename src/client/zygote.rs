//! The caller's part where the daemon cannot give tasks its world: it leaves a process there to start them.

use std::process::{Command, Stdio};

use crate::config::paths::{self, Paths};
use crate::error::{Context, Error, Result};
use crate::model::location::ZygoteId;
use crate::programs;
use crate::protocol::wire::{Call, Envelope, Origin};
use crate::sys::world::{self, World};

pub fn origin() -> Result<Box<Origin>> {
    let world = World::own().context("cannot tell from /proc what confines this process")?;
    Ok(Box::new(Origin { world, mount_table: 0, program: Default::default(), findings: Default::default() }))
}

/// Adds what the daemon would have looked up, could it see these files.
pub fn look_around(Envelope { origin, request, .. }: &mut Envelope) -> Result<()> {
    if let Some(origin) = origin {
        origin.mount_table = world::mount_table().context("cannot read the table of mounts")?;
        origin.program = paths::program("bgctld")?.into();
        if let Call::Submit(submit) = request {
            origin.findings = programs::look_for(&submit.0)?;
        }
    }
    Ok(())
}

/// Returns once it listens.
pub fn start(paths: &Paths, key: &str) -> Result<()> {
    let mut zygote = Command::new(paths::program("bgctl-keeper")?);
    zygote
        .arg(ZygoteId::of_request(key).to_string())
        .env_clear()
        .current_dir(&paths.state)
        .stdin(Stdio::null());
    let outcome = zygote.output().context("cannot start bgctl-keeper")?;
    match String::from_utf8_lossy(&outcome.stderr).trim() {
        "" => Ok(()),
        cause => Err(Error::failed(format!(
            "they cannot be kept in {} from here ({cause}); make that folder writable, or set BGCTL_HOME to one that is",
            paths.state.display()
        ))),
    }
}
