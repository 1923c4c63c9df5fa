//! The members of a sweep that runs elsewhere. They are never in the queue: its driver says how they stand.

use super::transaction::Transaction;
use crate::error::{Error, Result};
use crate::model::TaskId;
use crate::model::change::Change;
use crate::model::outcome::Phase;
use crate::model::sweep::tally::Counts;
use crate::model::task::Life;

impl Transaction {
    /// News that comes twice changes nothing, and an end is final.
    pub fn mirror_members(&mut self, sweep: TaskId, mut lives: Vec<(TaskId, Life)>) -> Result<Counts> {
        let is_mirrored = self.is_unfinished(sweep)? && !self.store.plan(sweep)?.options.location.is_here();
        let is_fit =
            |(id, life): &(TaskId, Life)| self.store.sweep_of(*id) == Some(sweep) && life.place().is_none();
        if !is_mirrored || !lives.iter().all(is_fit) {
            return Err(Error::failed(format!("these are no members that sweep {sweep} runs elsewhere")));
        }
        // A failure makes a wake only if others have still to end.
        lives.sort_by_key(|(_, life)| matches!(life.phase(), Phase::Failed | Phase::TimedOut));
        let reached = lives.iter().map(|(id, _)| (id.0 - sweep.0) as u32).max().unwrap_or(0);
        for (id, life) in lives {
            self.changes.push(Change::Output(id));
            let mut member = self.task(id)?;
            if member.life.end().is_some() || member.life == life {
                continue;
            }
            let earlier = std::mem::replace(&mut member.life, life).phase();
            self.store.save_life(&member, earlier)?;
            if let Some((_, outcome)) = member.life.end() {
                self.note_member_end(sweep, &member, outcome)?;
            }
        }
        let mut tally = self.store.tally(sweep)?;
        if reached > tally.cursor {
            tally.cursor = reached;
            self.store.save_tally(sweep, &tally)?;
        }
        Ok(tally.counts)
    }
}
