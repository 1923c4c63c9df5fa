//! What the daemon cannot tell from the state folder, in which it is started. It is kept there, so
//! that systemd or a keeper can start the daemon too.

use std::{fs, io};

use serde::{Deserialize, Serialize};

use crate::backend::manager::Scope;
use crate::config::paths::Paths;
use crate::error::{Context, Result};
use crate::model::bytes::Bytes;
use crate::sys::files;

pub const FILE: &str = "instance.json";

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Instance {
    state: Bytes,
    config: Bytes,
    home: Bytes,
    /// Or why there is none.
    pub scope: Result<Scope, String>,
}

impl Instance {
    pub fn new(Paths { state, config, home }: Paths, scope: Result<Scope, String>) -> Self {
        Self { state: state.into(), config: config.into(), home: home.into(), scope }
    }

    pub fn read() -> Result<Self> {
        let text = fs::read(FILE).context("bgctld must be started in a state folder, as bgctl does")?;
        serde_json::from_slice(&text).context(format_args!("cannot read {FILE}"))
    }

    pub fn paths(&self) -> Paths {
        Paths {
            state: self.state.as_path().into(),
            config: self.config.as_path().into(),
            home: self.home.as_path().into(),
        }
    }

    /// If its file has been deleted. One that is there may be a later launcher's.
    pub fn restore(&self) -> io::Result<()> {
        if fs::exists(FILE)? { Ok(()) } else { self.save() }
    }

    /// On a full disk the daemon starts as it last did, since `stop` and `clear` need it.
    pub fn save(&self) -> io::Result<()> {
        let saved = Self::read().ok();
        if saved.as_ref() == Some(self) {
            return Ok(());
        }
        match files::replace(FILE.as_ref(), &serde_json::to_vec(self)?, 0o600) {
            Err(error) if error.kind() == io::ErrorKind::StorageFull && saved.is_some() => Ok(()),
            other => other,
        }
    }
}
