//! `bgctld boot` and `bgctld tick`: what the lasting units run. Both are clients of the daemon.

use std::ffi::OsStr;
use std::path::Path;
use std::rc::Rc;

use super::instance::Instance;
use crate::backend::manager::{Manager, Scope};
use crate::client::Client;
use crate::config::paths::Paths;
use crate::error::{Context, Error, Result};
use crate::model::Inbox;
use crate::protocol::requests::{GetDaemonStatus, Tick};
use crate::protocol::wire::Request;
use crate::schedule::units::Units;

pub async fn boot(state: &Path) -> Result<()> {
    call(state, GetDaemonStatus).await
}

pub async fn tick(state: &Path, name: &OsStr) -> Result<()> {
    let name = crate::model::schedule::name(&name.to_string_lossy()).map_err(Error::usage)?;
    call(state, Tick(name)).await
}

async fn call(state: &Path, request: impl Request) -> Result<()> {
    // The units of an instance whose folder was removed clear themselves away.
    if !state.try_exists()? {
        let paths = Paths { state: state.into(), config: state.into(), home: state.into() };
        let manager = Manager::new(Scope::find().map_err(Error::failed)?);
        return Units::new(Rc::new(manager), &paths).remove_all().await;
    }
    std::env::set_current_dir(state).context(format_args!("cannot use {}", state.display()))?;
    Client::new(Instance::read()?.paths(), Inbox::default()).call(request).map(drop)
}
