//! Keepers as plain processes.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, Stdio};

use super::Failure;

pub fn launch(keeper: &Path, name: &str, link: UnixStream) -> Result<(), Failure> {
    let mut command = tokio::process::Command::from(Command::new(keeper));
    command.arg(name).env_clear().stdin(OwnedFd::from(link)).stdout(Stdio::null());
    let mut child = command
        .spawn()
        .map_err(|error| Failure::Refused(format!("cannot start {}: {error}", keeper.display())))?;
    tokio::task::spawn_local(async move { child.wait().await });
    Ok(())
}
