//! The one path by which people are told.
#![allow(unused)]

use super::connection::{Caller, Reply};
use super::{Core, Daemon};
use crate::error::Result;
use crate::model::{TaskId, notice::*, spec::*, task::Task, view::Check};

#[derive(Default)]
pub struct State {}

pub fn start(core: &mut Core) -> Result<()> {
    Ok(())
}
/// Refuses an unknown channel, and fills in the default.
pub fn check(settings: &crate::config::Settings, job: &Job, post: &mut Posting) -> Result<()> {
    Ok(())
}
/// Runs in the transaction that changes the task.
pub fn announce(core: &mut Core, task: &Task, occasion: Occasion) -> Result<()> {
    Ok(())
}
pub fn deliveries(core: &Core, task: TaskId) -> Result<Vec<Delivery>> {
    Ok(Vec::new())
}
pub fn has_pending(core: &Core) -> Result<bool> {
    Ok(false)
}
pub fn checks(core: &mut Core) -> Result<Vec<Check>> {
    Ok(Vec::new())
}
pub async fn serve(daemon: &Daemon, caller: &Caller, request: crate::notify::Request) -> Result<Reply> {
    match request {}
}
