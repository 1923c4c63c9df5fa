//! Starting keepers: in transient units, as plain processes, or through a zygote. A backend does nothing else.

pub mod autogroups;
pub mod login;
pub mod manager;
pub mod needs;
mod systemd;
pub mod zygote;

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::rc::Rc;

use crate::config::paths::Paths;
use crate::error::{Error, Result};
use crate::model::keeper::Profile;
use crate::model::location::Backend;
use crate::model::options::Limits;
use crate::protocol::claim;
use crate::sys::limits::is_shortage;
use manager::Manager;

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

pub struct Backends {
    pub keeper: PathBuf,
    pub paths: Paths,
    /// Or why there is none.
    pub manager: Result<Rc<Manager>, String>,
}

impl Backends {
    pub fn automatic(&self) -> Backend {
        if self.manager.is_ok() { Backend::Systemd } else { Backend::Process }
    }

    /// `link` becomes the keeper's standard input. It closes when the keeper, or its unit, is gone.
    /// A plain process is this one's child, and is the caller's to reap.
    pub async fn launch(
        &self,
        name: &str,
        profile: Profile,
        link: UnixStream,
    ) -> Result<Option<Child>, Failure> {
        needs::check().map_err(|lack| Failure::Refused(lack.to_string()))?;
        match (profile, &self.manager) {
            (Profile::Process, _) => self.start_process(name, link).map(Some),
            (Profile::Zygote(id, unit), _) => zygote::launch(self, id, name, unit, link).await.map(|()| None),
            (Profile::Unit { gentle, limits }, Ok(manager)) => {
                self.start_unit(manager, name, gentle, limits, &link).await.map(|()| None)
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
        let mut properties = systemd::service(&self.keeper, name, &self.paths.state, link)?;
        properties.extend(systemd::resources(manager, gentle, limits).await?);
        Ok(manager.start_transient(&unit_name(&self.paths, name), properties).await?)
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
        if let (Backend::Systemd, Err(reason)) = (backend, &self.manager) {
            return Err(Error::failed(format!(
                "cannot use systemd: {reason}; leave out --backend, or see bgctl doctor"
            )));
        }
        for (option, controller, _) in limits.controllers() {
            let cause = match &self.manager {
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

pub fn unit_name(paths: &Paths, keeper: &str) -> String {
    format!("bgctl-{}-{}.service", paths.tag(), keeper.trim_start_matches(claim::PREFIX))
}
