//! Ending the processes that a killed keeper has left.

use std::io;
use std::rc::Rc;
use std::time::Instant;

use rustix::process::Signal;
use tokio::sync::Mutex;

use crate::daemon::trouble::retry;
use crate::error::Result;
use crate::model::claim::Claim;
use crate::sys::alarm::Exit;
use crate::sys::census::Census;

/// Keepers that die together share one search of the machine.
#[derive(Default)]
pub struct Remains {
    /// The latest, and when it was begun.
    census: Mutex<Option<(Instant, Rc<Census>)>>,
}

impl Remains {
    /// A process may fork before it dies, so it looks again until there is none.
    pub async fn end(&self, claim: &Claim) -> Result<()> {
        loop {
            let round = async || {
                let remains = self.census().await?.remains(claim.command, claim.pipe);
                for process in &remains {
                    process.signal(Signal::KILL)?;
                }
                for &process in &remains {
                    if let Some(exit) = Exit::of(process)? {
                        exit.wait().await?;
                    }
                }
                Ok(remains.len())
            };
            if retry(format_args!("end what is left of task {}", claim.task), round).await? == 0 {
                return Ok(());
            }
        }
    }

    /// One that was begun after this call.
    async fn census(&self) -> io::Result<Rc<Census>> {
        let asked = Instant::now();
        let mut latest = self.census.lock().await;
        if let Some((_, census)) = latest.as_ref().filter(|(begun, _)| *begun >= asked) {
            return Ok(census.clone());
        }
        let begun = Instant::now();
        let census = Rc::new(tokio::task::spawn_blocking(Census::take).await??);
        *latest = Some((begun, census.clone()));
        Ok(census)
    }
}
