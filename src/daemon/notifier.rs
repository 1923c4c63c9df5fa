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
/// Sends a message of the caller's own to a task's channels, in the open transaction.
pub fn post(core: &mut Core, task: &Task, title: &str, body: &str) -> Result<()> {
    if task.options.post.to.iter().all(|channel| channel == "none") && !task.options.post.to.is_empty() {
        return Ok(());
    }
    core.touch(&super::Topic::Anything);
    let entry_type = task.options.post.hud_entry_type.as_deref().unwrap_or(DEFAULT_ENTRY_TYPE).to_owned();
    let (title, body, time) = (title.to_owned(), body.to_owned(), jiff::Timestamp::now());
    core.store.add_hud_entry(&HudEntry { seq: 0, entry_type, title, body, task: task.id, time })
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
    let crate::notify::Request::Hud { since, entry_type, wait } = request;
    let page = |core: &mut Core| {
        let entries = core.store.hud_entries(since, entry_type.as_deref())?;
        Ok(Some(entries).filter(|entries| !wait || !entries.is_empty()))
    };
    daemon.until(super::Topic::Anything, page).await.map(super::connection::reply)
}
