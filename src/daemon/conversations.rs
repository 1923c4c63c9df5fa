//! Agents' conversations.
#![allow(unused)]

use super::connection::{Caller, Reply};
use super::{Core, Daemon};
use crate::error::Result;
use crate::model::{TaskId, notice::*, spec::*, task::Task, view::Check};

pub async fn serve(
    daemon: &Daemon,
    caller: &Caller,
    request: crate::model::conversation::Request,
) -> Result<Reply> {
    match request {}
}
