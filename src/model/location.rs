//! Where a task's real work runs: on which machine, and in whose world.

use clap::ValueEnum;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::bytes::Bytes;
use crate::sys::world::World;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Fields", into = "Fields")]
pub enum Location {
    /// Never with [`Backend::Slurm`].
    Here(Backend),
    /// With its arguments for sbatch.
    Slurm(Vec<String>),
    /// A host, and where that host runs it.
    Ssh(String, Box<Location>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ValueEnum, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Backend {
    #[default]
    Auto,
    Systemd,
    Process,
    Slurm,
}

/// A zygote is a process that a caller leaves in its own world, to start the keepers of one submission.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ZygoteId(pub u64);

/// A caller's world that the daemon could not give its tasks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Foreign {
    pub zygote: ZygoteId,
    pub world: World,
    /// What confined it, if more than its groups differed. Such a task never runs without a zygote.
    pub confinement: Option<String>,
    /// Tells whether a later caller is confined alike.
    pub shape: u64,
    /// Where `bgctld` is in that world, for drivers.
    pub program: Bytes,
}

impl Foreign {
    /// It differed only in groups, which the daemon has by now.
    pub fn is_given_by(&self, daemon: &World) -> bool {
        self.confinement.is_none() && self.world.group_beyond(daemon).is_none()
    }
}

impl Default for Location {
    fn default() -> Self {
        Self::Here(Backend::Auto)
    }
}

impl Location {
    /// From `--backend`, `--slurm` and `--on`.
    pub fn new(backend: Backend, slurm_args: Vec<String>, host: Option<String>) -> Self {
        match (host, backend) {
            (Some(host), _) => Self::Ssh(host, Box::new(Self::new(backend, slurm_args, None))),
            (None, Backend::Slurm) => Self::Slurm(slurm_args),
            (None, backend) => Self::Here(backend),
        }
    }

    /// Work elsewhere outlives this machine's reboot, and only its driver runs here.
    pub fn is_here(&self) -> bool {
        matches!(self, Self::Here(_))
    }

    pub fn host(&self) -> Option<&str> {
        match self {
            Self::Ssh(host, _) => Some(host),
            Self::Here(_) | Self::Slurm(_) => None,
        }
    }

    /// On whichever machine runs it.
    pub fn backend(&self) -> Backend {
        match self {
            Self::Here(backend) => *backend,
            Self::Slurm(_) => Backend::Slurm,
            Self::Ssh(_, there) => there.backend(),
        }
    }

    pub fn slurm_args(&self) -> &[String] {
        match self {
            Self::Here(_) => &[],
            Self::Slurm(arguments) => arguments,
            Self::Ssh(_, there) => there.slurm_args(),
        }
    }
}

/// The stored form, which is the three options.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Fields {
    backend: Backend,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    slurm_args: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    host: Option<String>,
}

impl From<Fields> for Location {
    fn from(Fields { backend, slurm_args, host }: Fields) -> Self {
        Self::new(backend, slurm_args, host)
    }
}

impl From<Location> for Fields {
    fn from(location: Location) -> Self {
        let host = location.host().map(String::from);
        Self { backend: location.backend(), slurm_args: location.slurm_args().into(), host }
    }
}
