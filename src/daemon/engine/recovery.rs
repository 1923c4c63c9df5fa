//! Rebuilding the queue and the pool. It only says where each keeper stood; what has happened since
//! is then read from its file, as in live running.

use std::collections::HashMap;

use jiff::Timestamp;

use super::transaction::{Effect, Transaction};
use crate::error::{Context, Result};
use crate::model::TaskId;
use crate::model::claim::{Claim, Status};
use crate::model::keeper::{Keeper, Origin, RunId};
use crate::model::machine::Event;
use crate::model::outcome::Phase;
use crate::model::task::{Place, Share, State, Task};
use crate::protocol::zygote;
use crate::store::tasks::Filter;

impl Transaction {
    pub(super) fn recover(&mut self, files: &HashMap<String, Status>) -> Result<()> {
        self.store.set_up_erasure()?;
        self.store.learn_sweeps()?;
        self.refresh_settings();
        for (name, rules) in self.store.groups()? {
            self.queue.set_group(&name, rules);
        }
        let mut claims: HashMap<_, Vec<_>> = HashMap::new();
        for (keeper, claim) in
            files.iter().filter_map(|(keeper, status)| Some((keeper, status.claim.as_ref()?)))
        {
            claims.entry(claim.task).or_default().push((keeper, claim));
        }
        let (now, mut unreadable) = (Timestamp::now(), Vec::new());
        for id in self.unfinished()? {
            let mut task = self.task(id)?;
            self.queue.update(&task, now);
            self.hold_zygote(&task);
            if let Some(other) =
                self.failed_dependency(&task.options)?.filter(|_| task.life.place().is_none())
            {
                self.queue.doom(id, other);
            }
            for (keeper, claim) in claims.remove(&id.0).unwrap_or_default() {
                self.restore_place(&mut task, keeper, claim)?;
            }
            self.adopt_placed(&mut task, files)?;
            unreadable.extend(task.damage().map(|damage| (id, damage)));
        }
        for (name, status) in files {
            if self.pool.get(name).is_none() {
                self.pool.insert(name.clone(), Keeper::unplaced(self.origin(None, status), status));
            }
        }
        self.recover_shares()?;
        // Nothing says when these were to start. Those that run go on to their end.
        for (id, damage) in unreadable {
            self.apply(id, Event::Refused(damage))?;
        }
        for zygote in zygote::all().context("cannot find the zygotes")? {
            self.dismiss_if_unused(zygote);
        }
        self.effects.extend(self.store.lanes()?.into_iter().map(Effect::Send));
        self.effects.extend(self.store.drafts()?.into_iter().map(Effect::Judge));
        Ok(())
    }

    /// Oldest first, with the members that are this machine's to run.
    fn unfinished(&self) -> Result<Vec<TaskId>> {
        let mut ids = Vec::new();
        for id in self.store.find(Filter { states: &Phase::UNFINISHED, ..Filter::default() })? {
            ids.push(id);
            if *self.store.span(id).end() != id && self.task(id)?.options.location.is_here() {
                ids.extend(self.store.unfinished_members(id)?);
            }
        }
        Ok(ids)
    }

    /// For a run that the database does not know of: its row is damaged or from a backup, or version
    /// 0.1.0 started it ahead of the commit.
    fn restore_place(&mut self, task: &mut Task, keeper: &str, claim: &Claim) -> Result<()> {
        if task.life.run_number() != claim.run {
            return Ok(());
        }
        let (slots, boot) = (claim.slot.into_iter().collect(), Some(claim.boot.clone()));
        self.step(
            task,
            Event::Placed(Place {
                keeper: keeper.to_owned(),
                unit: None,
                slots,
                seat: None,
                share: Share::default(),
                boot,
            }),
        )
    }

    fn adopt_placed(&mut self, task: &mut Task, files: &HashMap<String, Status>) -> Result<()> {
        let Some(place) = task.life.place().cloned() else { return Ok(()) };
        let status = files.get(&place.keeper).cloned().unwrap_or_default();
        let run = RunId { task: task.id, number: task.life.run_number() };
        let has_started = matches!(task.life.state, State::Running(_));
        // Version 0.1.0 placed a task before its keeper had a file.
        if place.boot.is_none() && !has_started && !status.is_intact {
            return self.step(task, Event::Unplaced);
        }
        self.pool.insert(
            place.keeper.clone(),
            Keeper::placed(self.origin(place.boot.as_ref(), &status), run, has_started),
        );
        Ok(())
    }

    fn origin(&self, placed_in: Option<&String>, status: &Status) -> Origin {
        let mut boots = placed_in.into_iter().chain(status.claim.as_ref().map(|claim| &claim.boot));
        if boots.any(|boot| *boot != self.host.boot) { Origin::EarlierBoot } else { Origin::Adopted }
    }
}
