//! Schedules, and resuming after a boot.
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
/// Called for every submission, so it must cost nothing after the first.
pub fn on_new_work(core: &mut Core) {}
/// Runs in the transaction that ends any task. Returns whether people are to be told as usual.
pub fn on_end(core: &mut Core, task: &Task) -> Result<bool> {
    Ok(true)
}
pub async fn checks(daemon: &Daemon) -> Result<Vec<Check>> {
    Ok(Vec::new())
}
pub async fn serve(daemon: &Daemon, caller: &Caller, request: crate::schedule::Request) -> Result<Reply> {
    match request {
        crate::schedule::Request::List => {
            Ok(super::connection::reply(Vec::<crate::schedule::ScheduleView>::new()))
        }
    }
}
