//! Starting keepers: in transient units, or as plain processes. A backend does nothing else.

pub mod login;
pub mod manager;
mod process;
mod systemd;

use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::rc::Rc;

use crate::error::{Error, Result};
use crate::model::location::Backend;
use crate::model::spec::Limits;
use manager::Manager;

/// What a keeper must be started with.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Shape {
    pub in_unit: bool,
    pub gentle: bool,
    pub limits: Limits,
}

impl Shape {
    pub fn plain(in_unit: bool) -> Self {
        Self { in_unit, ..Self::default() }
    }
}

#[derive(Debug)]
pub enum Failure {
    /// The manager is stopping or briefly unreachable. The task stays queued.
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
    pub state: PathBuf,
    pub tag: String,
    /// Or why there is none.
    pub manager: Result<Rc<Manager>, String>,
}

impl Backends {
    pub fn automatic(&self) -> Backend {
        if self.manager.is_ok() { Backend::Systemd } else { Backend::Process }
    }

    pub fn fresh_unit(&self) -> String {
        format!("bgctl-{}-{:012x}.service", self.tag, fastrand::u64(..1 << 48))
    }

    /// `link` becomes the keeper's standard input. It closes when the keeper, or its unit, is gone.
    pub async fn launch(
        &self,
        name: &str,
        unit: Option<&str>,
        shape: Shape,
        link: UnixStream,
    ) -> Result<(), Failure> {
        match (unit, &self.manager) {
            (None, _) => process::launch(&self.keeper, name, link),
            (Some(unit), Ok(manager)) => systemd::launch(self, manager, name, unit, shape, link).await,
            (Some(_), Err(reason)) => Err(Failure::Refused(format!("systemd cannot be used here: {reason}"))),
        }
    }

    /// Refuses what the chosen backend cannot do.
    pub fn check(&self, backend: Backend, limits: &Limits) -> Result<()> {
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
