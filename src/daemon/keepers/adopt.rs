//! Taking over the keepers of an earlier daemon.

use std::collections::HashMap;

use rustix::process::{Signal, pidfd_send_signal};

use super::Keeper;
use crate::daemon::Core;
use crate::daemon::sightings::Duty;
use crate::error::Result;
use crate::keeper;
use crate::model::TaskId;
use crate::model::claim::Claim;
use crate::model::machine::Event;
use crate::model::task::Place;
use crate::protocol::claim;

impl Core {
    /// Takes every keeper that has a file or was given a task, living or not, with that task and run.
    pub fn adopt_keepers(&mut self, keepers: HashMap<String, Option<(TaskId, u32)>>) -> Result<()> {
        let mut found = Vec::new();
        for (name, placed) in keepers {
            if self.keepers.all.contains_key(&name) {
                continue;
            }
            self.keepers.all.insert(name.clone(), Keeper::default());
            let pidfd = self.watch_keeper(&name)?;
            // The signal comes before the look. A keeper checks for it after writing a claim, so it
            // starts nothing that this look has missed.
            if let Some((pidfd, signal)) =
                pidfd.as_ref().zip(Signal::from_named_raw(keeper::RECONNECT as i32))
            {
                let _ = pidfd_send_signal(pidfd, signal);
            }
            found.push((claim::look(&name)?, pidfd.is_some(), name, placed));
        }
        // A keeper may have died just as it was withdrawing a claim, which another has made since.
        found.sort_by_key(|(seen, lives, ..)| {
            !lives && seen.record.is_none() && seen.claim.as_ref().is_none_or(|claim| claim.command.is_none())
        });
        for (seen, lives, name, placed) in found {
            let claimed = seen.claim.as_ref().map(|claim| (TaskId(claim.task), claim.attempt));
            if let Some((task, run)) = placed.or(claimed) {
                self.keepers.give(&name, Duty::adopted(task, run));
            }
            if let Some(claim) = seen.claim.filter(|_| placed.is_none()) {
                self.recover_place(&name, &claim)?;
            }
            if lives { self.look(&name)? } else { self.keeper_went(&name)? }
        }
        Ok(())
    }

    /// In a flood a task starts before its place is committed.
    fn recover_place(&mut self, keeper: &str, claim: &Claim) -> Result<()> {
        let id = TaskId(claim.task);
        if !self.queue.contains(id) || self.task(id)?.life.run_number() != claim.attempt {
            return Ok(());
        }
        let slots = claim.slot.into_iter().collect();
        self.apply(id, Event::Placed(Place { keeper: keeper.to_owned(), unit: None, slots }))
    }
}
