//! Starting keepers: in transient units, as plain processes, or through a zygote. A backend does nothing else.

pub mod autogroups;
pub mod login;
pub mod manager;
pub mod needs;
mod outage;
mod systemd;
pub mod zygote;

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::rc::Rc;
use std::time::Instant;

use crate::config::paths::Paths;
use crate::error::{Error, Result};
use crate::model::keeper::Profile;
use crate::model::location::Backend;
use crate::model::options::Limits;
use crate::protocol::claim;
use crate::sys::limits::is_shortage;
use manager::{Manager, is_hang_up};

#[derive(Debug)]
pub enum Failure {
    /// The manager is stopping or briefly unreachable, or the machine is short of something. The task stays queued.
    Away(String),
    Refused(String),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let (Failure::Away(cause) | Failure::Refused(cause)) = failure;
        Self::failed(cause)
    }
}

/// What a keeper has been started as.
pub enum Started {
    /// By the manager, or by a zygote.
    Elsewhere,
    /// This process's child, which is the caller's to reap.
    Child(Child),
    /// The same, in place of a unit that could not be had, for this reason.
    StandIn(Child, String),
}

pub struct Backends {
    pub keeper: PathBuf,
    pub paths: Paths,
    /// Or why there is none.
    pub manager: Result<Rc<Manager>, String>,
}

impl Backends {
    pub fn automatic(&self) -> Backend {
        if self.units().is_ok() { Backend::Systemd } else { Backend::Process }
    }

    /// The manager, or why it is known to start no keepers.
    pub fn units(&self) -> Result<&Manager, String> {
        let manager = self.manager.as_ref()?;
        manager.outage.refusal().map_or(Ok(manager), Err)
    }

    /// `link` becomes the keeper's standard input. It closes when the keeper, or its unit, is gone.
    pub async fn launch(&self, name: &str, profile: Profile, link: UnixStream) -> Result<Started, Failure> {
        needs::check().map_err(|lack| Failure::Refused(lack.to_string()))?;
        match (profile, &self.manager) {
            (Profile::Process, _) => self.start_process(name, link).map(Started::Child),
            (Profile::Zygote(id, unit), _) => {
                zygote::launch(self, id, name, unit, link).await.map(|()| Started::Elsewhere)
            }
            (Profile::Unit { gentle, limits }, Ok(manager)) => {
                let began = Instant::now();
                if let Some(failure) = obstacle(manager).await {
                    if limits != Limits::default()
                        || !manager.outage.has_lasted()
                        || manager.is_stopping().await
                    {
                        return Err(failure);
                    }
                    let cause = Error::from(failure).message;
                    return self.start_process(name, link).map(|child| Started::StandIn(child, cause));
                }
                let Err(failure) = self.start_unit(manager, name, gentle, limits, &link).await else {
                    return Ok(Started::Elsewhere);
                };
                // A refusal of one task's limits says nothing of the next task.
                if limits == Limits::default() || matches!(failure, Failure::Away(_)) {
                    manager.outage.note(&failure, began);
                }
                Err(failure)
            }
            (Profile::Unit { .. }, Err(reason)) => {
                Err(Failure::Refused(format!("systemd cannot be used here: {reason}")))
            }
        }
    }

    async fn start_unit(
        &self,
        manager: &Manager,
        name: &str,
        gentle: bool,
        limits: Limits,
        link: &UnixStream,
    ) -> Result<(), Failure> {
        let has_just_answered = manager.outage.is_on();
        let mut properties = systemd::service(&self.keeper, name, &self.paths.state, link)?;
        properties.extend(systemd::resources(manager, gentle, limits).await?);
        match manager.start_transient(&unit_name(&self.paths, name), properties).await {
            // Whoever may not receive a descriptor gets a broken message, and closes the connection.
            Err(error) if has_just_answered && is_hang_up(&error) => Err(Failure::Refused(format!(
                "the {}'s bus hangs up when it is passed a descriptor (SELinux may forbid that)",
                manager.scope
            ))),
            other => Ok(other?),
        }
    }

    fn start_process(&self, name: &str, link: UnixStream) -> Result<Child, Failure> {
        let mut command = Command::new(&self.keeper);
        command.arg(name).env_clear().stdin(OwnedFd::from(link)).stdout(Stdio::null());
        command.spawn().map_err(|error| {
            let cause = format!("cannot start {}: {error}", self.keeper.display());
            if is_shortage(&error) { Failure::Away(cause) } else { Failure::Refused(cause) }
        })
    }

    /// Refuses what the chosen backend cannot do.
    pub fn check(&self, backend: Backend, limits: &Limits) -> Result<()> {
        needs::check().map_err(|lack| Error::failed(format!("no task can start: {lack}")))?;
        if let (Backend::Systemd, Err(reason)) = (backend, self.units()) {
            return Err(Error::failed(format!(
                "cannot use systemd: {reason}; leave out --backend, or see bgctl doctor"
            )));
        }
        for (option, controller, _) in limits.controllers() {
            let cause = match self.units() {
                _ if backend == Backend::Process => "the process backend has no limits".into(),
                Err(reason) => format!("limits need systemd, and {reason}"),
                Ok(manager) if manager.controllers().iter().any(|has| has == controller) => continue,
                Ok(manager) => format!("the {} has no {controller} controller", manager.scope),
            };
            return Err(Error::failed(format!("cannot enforce {option}: {cause} (see bgctl doctor)")));
        }
        Ok(())
    }
}

/// Why not to ask for a unit, after the last try has failed. A stand-in never follows a request that
/// may yet be carried out, since two keepers would then have one name.
async fn obstacle(manager: &Manager) -> Option<Failure> {
    if !manager.outage.is_on() {
        return None;
    }
    match manager.outage.refusal() {
        Some(cause) => Some(Failure::Refused(cause)),
        None => manager.state().await.err().map(Failure::Away),
    }
}

pub fn unit_name(paths: &Paths, keeper: &str) -> String {
    format!("bgctl-{}-{}.service", paths.tag(), keeper.trim_start_matches(claim::PREFIX))
}
