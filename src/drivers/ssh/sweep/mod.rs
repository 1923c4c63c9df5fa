//! A sweep on another host. It is a sweep of that host's daemon, and the driver mirrors its members.

pub mod there;

use std::time::Duration;

use twox_hash::XxHash3_64;

use super::Handle;
use super::caller::{Caller, Setback};
use super::protocol::{Call, Changes, Known, KnownMember, MemberChange, News, Reply, Sent};
use crate::client::fresh_key;
use crate::drivers::away::{Away, SLOW};
use crate::drivers::driver::Brief;
use crate::drivers::mirror::{Mirror, member_of, position_in};
use crate::error::{Context, Error};
use crate::model::TaskId;
use crate::model::bytes::Bytes;
use crate::model::spec::Job;
use crate::model::sweep::placeholder::NUMBER;
use crate::model::sweep::{Axis, Params, Sweep};
use crate::model::task::Life;
use crate::protocol::requests::{AddTablePage, PAGE};
use crate::protocol::to_line;

/// What happens within this time goes in one answer.
const GATHERING: Duration = Duration::from_millis(100);

fn digest(life: &Life) -> u64 {
    XxHash3_64::oneshot(&to_line(life))
}

/// Trouble on this machine, which the host waits out.
fn setback(error: Error) -> Setback {
    Setback::Unreachable(error.message)
}

pub struct SweepFollower {
    sweep: Sweep,
    mirror: Mirror,
}

impl SweepFollower {
    /// `None` if the task is no sweep.
    pub fn new(brief: &Brief) -> Option<Self> {
        let Job::Sweep(sweep) = &brief.job else { return None };
        Some(Self { sweep: (**sweep).clone(), mirror: Mirror::new(brief) })
    }

    /// The job for the host. If its values are not all in it, they go ahead as a table.
    pub(super) fn send_values(
        &mut self,
        caller: &mut Caller,
        away: &mut Away<Handle>,
        sent: &Sent,
    ) -> Result<Job, Setback> {
        let is_rerun = away.drive.brief.options.rerun_of.is_some();
        if self.sweep.table().is_none() && !is_rerun {
            return Ok(Job::Sweep(self.sweep.clone().into()));
        }
        // A rerun's rows keep their numbers.
        let names =
            self.sweep.axes.iter().flat_map(Axis::names).cloned().chain(is_rerun.then(|| NUMBER.into()));
        let row = |Params { number, values }| -> Vec<Bytes> {
            values
                .into_iter()
                .map(|(_, value)| value)
                .chain(is_rerun.then(|| number.to_string().into()))
                .collect()
        };
        // The host may have dropped part of an earlier try's table, so each has its own.
        let (key, mut sent_rows) = (fresh_key(), 0);
        loop {
            let page = self.mirror.page(sent_rows, u32::MAX).map_err(setback)?;
            if page.is_empty() {
                let axes = vec![Axis::Table { names: names.collect(), key, rows: sent_rows }];
                return Ok(Job::Sweep(Sweep { axes, ..self.sweep.clone() }.into()));
            }
            let rows: Vec<_> = page.into_iter().map(|member| row(member.params)).collect();
            let json =
                serde_json::value::to_raw_value(&rows).context("cannot encode the table").map_err(setback)?;
            let page = AddTablePage { key: key.clone(), first_row: sent_rows, rows: json };
            if caller.call(away, &Call::TablePage { sent: sent.clone(), page }, Some(SLOW))?.0
                != Reply::Stored
            {
                return Err(caller.misunderstood());
            }
            sent_rows += rows.len() as u32;
        }
    }

    /// Answers as [`Call::Follow`] does, with the end only once every member's is stored.
    pub(super) fn follow(
        &mut self,
        caller: &mut Caller,
        away: &mut Away<Handle>,
        sent: &Sent,
        task: TaskId,
    ) -> Result<Reply, Setback> {
        let (here, waiting_for) = (away.drive.brief.task, away.drive.report.waiting_for.clone());
        let known = self.known(here, waiting_for).map_err(setback)?;
        match caller.call(away, &Call::FollowSweep { sent: sent.clone(), task, known }, None)? {
            (Reply::Changes(changes), output) => {
                let has_backlog = changes.is_behind || changes.sweep.outcome.is_some();
                let news = self.apply(here, *changes, &output).map_err(setback)?;
                if !has_backlog {
                    away.rest(GATHERING)?;
                }
                Ok(Reply::News(Box::new(News { start: away.copied, ..news })))
            }
            (other, _) => Ok(other),
        }
    }

    fn known(&mut self, sweep: TaskId, waiting_for: Option<String>) -> Result<Known, Error> {
        self.mirror.commit()?;
        let mut open = Vec::new();
        for (&id, member) in &self.mirror.open {
            let (position, offset) = (position_in(sweep, id), self.mirror.log_end(id)?);
            open.push(KnownMember { position, digest: digest(&member.life), offset });
        }
        Ok(Known { loaded: self.mirror.loaded, open, waiting_for })
    }

    fn apply(&mut self, sweep: TaskId, changes: Changes, mut output: &[u8]) -> Result<News, Error> {
        for MemberChange { position, life, start, length } in changes.members {
            let id = member_of(sweep, position);
            let piece = output.split_off(..length).filter(|_| self.mirror.open.contains_key(&id));
            self.mirror.append(
                id,
                start,
                piece.ok_or("upgrade both sides").context("cannot read the host's answer")?,
            )?;
            if let Some(life) = life {
                self.mirror.set(id, life);
            }
        }
        self.mirror.commit()?;
        if !changes.is_behind && self.mirror.loaded < changes.reached {
            self.mirror.load(PAGE, changes.reached)?;
        }
        // Those that never had their turn end with the sweep here, as they did there.
        let is_all = self.mirror.open.is_empty() && self.mirror.loaded >= changes.reached;
        Ok(News { outcome: changes.sweep.outcome.filter(|_| is_all), ..changes.sweep })
    }
}
