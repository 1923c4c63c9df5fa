//! Which zygotes are still needed, and whether a task can be started in its caller's world.

use super::transaction::{Effect, Transaction};
use crate::model::location::ZygoteId;
use crate::model::task::Task;
use crate::protocol::zygote;

/// Who can start a task's keeper.
pub(super) enum Parent {
    Daemon,
    Zygote(ZygoteId),
    /// Only a daemon outside this one's sandbox.
    NextDaemon,
    /// With the cause.
    Nobody(String),
}

impl Transaction {
    pub(super) fn parent_of(&self, task: &Task) -> Parent {
        let home = &self.host.home;
        if let Some(foreign) = &task.options.foreign {
            // After any other error the launch is tried, and tried again.
            if !matches!(zygote::connect(foreign.zygote), Ok(None)) {
                return Parent::Zygote(foreign.zygote);
            } else if !foreign.is_given_by(&home.world) {
                let difference = home.difference(foreign);
                return Parent::Nobody(format!(
                    "it was submitted with {difference}, and the process that held that has ended; start it anew"
                ));
            }
        }
        if home.is_sandboxed { Parent::NextDaemon } else { Parent::Daemon }
    }

    /// For each task that has not ended. A sweep holds it for its members.
    pub(super) fn hold_zygote(&mut self, task: &Task) {
        if let Some(foreign) = task.options.foreign.as_ref().filter(|_| task.options.member.is_none()) {
            *self.zygotes.entry(foreign.zygote).or_default() += 1;
        }
    }

    /// For a task that has just ended.
    pub(super) fn release_zygote(&mut self, task: &Task) {
        if let Some(foreign) = task.options.foreign.as_ref().filter(|_| task.options.member.is_none())
            && let Some(count) = self.zygotes.remove(&foreign.zygote)
        {
            self.zygotes.extend((count > 1).then_some((foreign.zygote, count - 1)));
            self.dismiss_if_unused(foreign.zygote);
        }
    }

    pub fn dismiss_if_unused(&mut self, zygote: ZygoteId) {
        if !self.zygotes.contains_key(&zygote) {
            self.effects.push(Effect::DismissZygote(zygote));
        }
    }
}
