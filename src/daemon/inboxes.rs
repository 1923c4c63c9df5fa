//! Who holds a wake. A holder is named after its process and connection, so that a reader keeps its
//! wakes through a restart of the daemon.

use std::rc::Rc;

use super::engine::{Engine, Transaction};
use super::trouble::retry;
use crate::error::{Context, Result};
use crate::model::Inbox;
use crate::model::wake::Wake;
use crate::protocol::requests::PAGE;
use crate::sys::alarm::Exit;
use crate::sys::process::Identity;

#[derive(Clone)]
pub struct Holder(String);

impl Holder {
    pub async fn of_connection(boot: &str, pid: Option<i32>) -> Result<Self> {
        let identity = retry("identify a client", async || pid.map_or(Ok(None), Identity::of)).await?;
        let process = serde_json::to_string(&(boot, identity)).context("cannot name a client")?;
        Ok(Self(format!("{process} {}", fastrand::u64(..))))
    }

    pub fn name(&self) -> &str {
        &self.0
    }

    /// The name under which its process holds what it had from an earlier daemon.
    pub fn process(&self) -> &str {
        self.0.split(' ').next().unwrap_or(&self.0)
    }

    /// The inbox's oldest wakes that are free or its process's own, a page at most.
    pub fn take_wakes(&self, tx: &Transaction, inbox: &Inbox, most: usize) -> Result<Vec<Wake>> {
        tx.store().take_wakes(inbox, self.name(), self.process(), most.min(PAGE))
    }
}

/// An earlier daemon's connections are gone, so what each held stays with its process until that ends.
pub async fn adopt_holders(engine: &Rc<Engine>, boot: &str) -> Result<()> {
    for holder in engine.transact(|tx| tx.store().wake_holders()).await?.into_iter().map(Holder) {
        engine
            .transact(|tx| {
                tx.store().free_unsent_wakes(holder.name())?;
                tx.store().rename_holder(holder.name(), holder.process())
            })
            .await?;
        let process = serde_json::from_str::<(String, Identity)>(holder.process()).ok();
        let process = process.filter(|(its_boot, _)| its_boot == boot).map(|(_, process)| process);
        let exit = retry("watch a client", async || process.map_or(Ok(None), Exit::of)).await?;
        let free =
            async move |engine: &Engine| engine.transact(|tx| tx.store().free_wakes(holder.process())).await;
        match exit {
            None => free(engine).await?,
            Some(exit) => {
                let watcher = engine.clone();
                engine.spawn(async move { exit.wait().await.map(|()| free(&watcher))?.await });
            }
        }
    }
    Ok(())
}
