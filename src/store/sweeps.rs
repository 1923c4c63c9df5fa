//! Sweeps and their members. [`Store::task`] and its like come here for an id that is a member's.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::rc::Rc;

use super::{Store, number, phase, time, to_json};
use crate::error::{Error, Result};
use crate::model::TaskId;
use crate::model::change::Change;
use crate::model::options::{Member, Options};
use crate::model::outcome::{Outcome, Phase, Reason};
use crate::model::spec::Job;
use crate::model::sweep::Sweep;
use crate::model::sweep::plan::Plan;
use crate::model::sweep::tally::{Counts, Failure, Tally};
use crate::model::task::{Life, State, Task};

/// Of sweeps that have been read lately.
const MOST_PLANS_KEPT: usize = 64;
const MOST_MEMBERS_KEPT: usize = 256;
const UNFINISHED: &str = "state IN ('queued', 'running', 'paused')";

/// What is looked up too often to ask the database.
#[derive(Default)]
pub(super) struct Known {
    /// Of every sweep.
    last_members: BTreeMap<TaskId, TaskId>,
    plans: BTreeMap<TaskId, Rc<Plan>>,
    /// Some of the unfinished members, as they are stored.
    members: BTreeMap<TaskId, Task>,
    /// Those that have changed in this transaction. Each is written once, at its commit.
    tallies: BTreeMap<TaskId, Tally>,
}

impl Store {
    pub fn learn_sweeps(&mut self) -> Result<()> {
        let all =
            self.rows("SELECT id, last_member FROM sweeps", [], |row| Ok((row.get(0)?, row.get(1)?)))?;
        self.sweeps.get_mut().last_members = all.into_iter().collect();
        Ok(())
    }

    /// The sweep of which this is a member.
    pub fn sweep_of(&self, id: TaskId) -> Option<TaskId> {
        let known = self.sweeps.borrow();
        known.last_members.range(..id).next_back().filter(|(_, last)| id <= **last).map(|(sweep, _)| *sweep)
    }

    /// A task's id, and those of its members if it has any.
    pub fn span(&self, id: TaskId) -> RangeInclusive<TaskId> {
        id..=self.sweeps.borrow().last_members.get(&id).copied().unwrap_or(id)
    }

    pub fn plan(&self, id: TaskId) -> Result<Rc<Plan>> {
        if let Some(plan) = self.sweeps.borrow().plans.get(&id) {
            return Ok(plan.clone());
        }
        let read = self.row("SELECT sweep, options, created_at FROM sweeps WHERE id = ?", [id], |row| {
            let (what, created_at) = (format_args!("sweep {id}"), time(row, 2).unwrap_or_default());
            Ok(self.json(row, 0, what).zip(self.json(row, 1, what)).map(|(sweep, options)| Plan {
                id,
                sweep,
                options,
                created_at,
            }))
        })?;
        let plan = Rc::new(
            read.ok_or_else(|| Error::failed(format!("task {id} is no sweep")))?
                .ok_or_else(|| Error::failed(format!("the database cannot read sweep {id}")))?,
        );
        let plans = &mut self.sweeps.borrow_mut().plans;
        if plans.len() >= MOST_PLANS_KEPT {
            plans.pop_first();
        }
        plans.insert(id, plan.clone());
        Ok(plan)
    }

    /// For a sweep whose row of `tasks` has just been made. Its members' ids are set aside.
    pub(super) fn add_sweep(&mut self, task: &Task, sweep: &Sweep) -> Result<()> {
        let (id, last) = (task.id, TaskId(task.id.0 + u64::from(sweep.total())));
        let original = sweep.remainder.as_ref().map(|remainder| remainder.of);
        self.write(
            Change::Bookkeeping,
            "INSERT INTO sweeps (id, last_member, rerun_of, table_key, created_at, options, sweep) VALUES (?, ?, ?, ?, ?, ?, ?)",
            (id, last, original, sweep.table(), task.created_at.as_millisecond(), to_json(&*task.options), to_json(sweep)),
        )?;
        self.write(Change::Bookkeeping, "UPDATE sqlite_sequence SET seq = ? WHERE name = 'tasks'", [last])?;
        self.sweeps.get_mut().last_members.insert(id, last);
        self.save_tally(id, &Tally { counts: Counts::new(sweep.total()), ..Tally::default() })
    }

    /// Its plan follows its row of `tasks`.
    pub(super) fn save_plan(&mut self, task: &Task, sweep: &Sweep) -> Result<()> {
        let sweep = Sweep { remainder: self.plan(task.id)?.sweep.remainder.clone(), ..sweep.clone() };
        self.sweeps.get_mut().plans.remove(&task.id);
        self.sweeps.get_mut().members.clear();
        self.write(
            Change::Bookkeeping,
            "UPDATE tasks SET job = ? WHERE id = ?",
            (to_json(&task.job), task.id),
        )?;
        let sql = "UPDATE sweeps SET options = ?, sweep = ? WHERE id = ?";
        self.write(Change::Bookkeeping, sql, (to_json(&*task.options), to_json(&sweep), task.id)).map(drop)
    }

    /// One that cannot be read is counted anew.
    pub fn tally(&self, sweep: TaskId) -> Result<Tally> {
        if let Some(tally) = self.sweeps.borrow().tallies.get(&sweep) {
            return Ok(tally.clone());
        }
        let sql = "SELECT tally FROM sweep_tallies WHERE sweep = ?";
        if let Some(tally) = self.value(format_args!("the counts of sweep {sweep}"), sql, [sweep])? {
            return Ok(tally);
        }
        let span = self.span(sweep);
        let mut counts = Counts::new((span.end().0 - sweep.0) as u32);
        for (_, phase) in self.member_states(span)? {
            counts.shift(1, Phase::Queued, phase);
        }
        Ok(Tally { counts, ..Tally::default() })
    }

    pub fn save_tally(&mut self, sweep: TaskId, tally: &Tally) -> Result<()> {
        self.begin()?;
        self.changed(Change::Task(sweep));
        self.sweeps.get_mut().tallies.insert(sweep, tally.clone());
        Ok(())
    }

    pub(super) fn write_tallies(&mut self) -> Result<()> {
        for (sweep, tally) in std::mem::take(&mut self.sweeps.get_mut().tallies) {
            let sql = "INSERT INTO sweep_tallies VALUES (?1, ?2) ON CONFLICT DO UPDATE SET tally = ?2";
            self.write(Change::Bookkeeping, sql, (sweep, to_json(&tally)))?;
        }
        Ok(())
    }

    pub fn member_life(&self, sweep: TaskId, id: TaskId) -> Result<Life> {
        let stored = self.row("SELECT life, state FROM members WHERE id = ?", [id], |row| {
            Ok(self.json(row, 0, format_args!("task {id}")).ok_or_else(|| phase(row, 1)))
        })?;
        let ended = |(at, outcome)| Life { state: State::Ended { at, outcome }, ..Life::new(None) };
        Ok(match stored {
            Some(Ok(life)) => life,
            // Whether it has started is not known, so it must not start now.
            Some(Err(phase)) => {
                let end = if phase.is_end() { phase } else { Phase::Interrupted };
                ended((Default::default(), Outcome::new(end, Reason::Lost)))
            }
            None => self.tally(sweep)?.end.map_or_else(|| Life::new(None), ended),
        })
    }

    /// What cannot be read of its sweep fails it, and no other task.
    pub(super) fn member(&self, sweep: TaskId, id: TaskId) -> Result<Task> {
        if let Some(member) = self.sweeps.borrow().members.get(&id) {
            return Ok(member.clone());
        }
        let life = self.member_life(sweep, id)?;
        let made = self
            .plan(sweep)
            .and_then(|plan| Ok(plan.member(id, self.params(&plan, plan.row(id))?, life.clone())));
        match made {
            Err(error) if error.kind != crate::error::Kind::Store => {
                let options =
                    Options::default().for_member(Member { sweep, params: Default::default() }).into();
                Ok(Task {
                    id,
                    job: Job::Line("?".into()),
                    options,
                    created_at: Default::default(),
                    life,
                    damage: Some("values"),
                })
            }
            other => other,
        }
    }

    /// `earlier` is the phase that it is counted under.
    pub(super) fn save_member(&mut self, sweep: TaskId, task: &Task, earlier: Phase) -> Result<()> {
        let (id, phase) = (task.id, task.life.phase());
        if phase != earlier {
            let mut tally = self.tally(sweep)?;
            tally.counts.shift(1, earlier, phase);
            if phase == Phase::Completed {
                tally.run_time += task.life.runs.iter().map(|run| run.duration).sum();
            }
            self.save_tally(sweep, &tally)?;
        }
        let kept = &mut self.sweeps.get_mut().members;
        if kept.remove(&id).is_none() && kept.len() >= MOST_MEMBERS_KEPT {
            kept.pop_first();
        }
        if phase.is_end() {
            self.changed(Change::Ended(id));
        } else {
            kept.insert(id, task.clone());
        }
        let sql = "INSERT INTO members (id, state, life) VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET state = ?2, life = ?3";
        self.write(Change::Task(id), sql, (id, phase.to_string(), to_json(&task.life))).map(drop)
    }

    pub fn unfinished_members(&self, sweep: TaskId) -> Result<Vec<TaskId>> {
        let (span, index) = (self.span(sweep), "INDEXED BY members_unfinished");
        let sql =
            format!("SELECT id FROM members {index} WHERE id BETWEEN ? AND ? AND {UNFINISHED} ORDER BY id");
        self.rows(&sql, [span.start(), span.end()], |row| row.get(0))
    }

    /// The first of the members that run.
    pub fn running_members(&self, sweep: TaskId, most: u32) -> Result<Vec<(TaskId, Life)>> {
        let condition = format!("INDEXED BY members_unfinished WHERE {UNFINISHED} AND state = 'running'");
        self.some_lives(sweep, &condition, "ASC", most)
    }

    /// The last of the members that have a row and have ended.
    pub fn ended_members(&self, sweep: TaskId, most: u32) -> Result<Vec<(TaskId, Life)>> {
        self.some_lives(sweep, &format!("WHERE NOT {UNFINISHED}"), "DESC", most)
    }

    fn some_lives(
        &self,
        sweep: TaskId,
        condition: &str,
        order: &str,
        most: u32,
    ) -> Result<Vec<(TaskId, Life)>> {
        let span = self.span(sweep);
        let sql = format!(
            "SELECT id, life FROM members {condition} AND id BETWEEN ? AND ? ORDER BY id {order} LIMIT ?"
        );
        let read = self.rows(&sql, (span.start(), span.end(), most), |row| {
            let id = row.get(0)?;
            Ok(self.json(row, 1, format_args!("task {id}")).map(|life| (id, life)))
        })?;
        Ok(read.into_iter().flatten().collect())
    }

    pub fn sweeps_of_group(&self, group: &str, from: TaskId) -> Result<Vec<TaskId>> {
        let sql = "SELECT id FROM sweeps CROSS JOIN tasks USING (id) WHERE id >= ? AND group_name = ?";
        self.rows(sql, (from, group), |row| row.get(0))
    }

    /// Of those among `ids` that have a row.
    pub fn member_states(&self, ids: RangeInclusive<TaskId>) -> Result<Vec<(TaskId, Phase)>> {
        let sql = "SELECT id, state FROM members WHERE id BETWEEN ? AND ? ORDER BY id";
        self.rows(sql, [ids.start(), ids.end()], |row| Ok((row.get(0)?, phase(row, 1))))
    }

    /// Those among `ids` that completed, or were stopped by themselves.
    pub fn members_done(&self, ids: RangeInclusive<TaskId>) -> Result<Vec<TaskId>> {
        let sql = "SELECT id FROM members WHERE id BETWEEN ? AND ?
                   AND (state = 'completed' OR (state = 'stopped' AND json_valid(life) AND life ->> 'is_withdrawn'))";
        self.rows(sql, [ids.start(), ids.end()], |row| row.get(0))
    }

    /// Those among `ids` that were rerun by themselves.
    pub fn members_rerun(&self, ids: RangeInclusive<TaskId>) -> Result<Vec<TaskId>> {
        let sql = "SELECT id FROM members WHERE id BETWEEN ? AND ? AND rerun_as IS NOT NULL";
        self.rows(sql, [ids.start(), ids.end()], |row| row.get(0))
    }

    /// The commonest first.
    pub fn failures(&self, sweep: TaskId) -> Result<Vec<Failure>> {
        let read = self.rows("SELECT failure FROM sweep_failures WHERE sweep = ?", [sweep], |row| {
            Ok(self.json::<Failure>(row, 0, format_args!("a failure of sweep {sweep}")))
        })?;
        let mut failures: Vec<_> = read.into_iter().flatten().collect();
        failures.sort_by_key(|failure| {
            (std::cmp::Reverse(failure.count), failure.members.first().map(|(id, _)| *id))
        });
        Ok(failures)
    }

    pub fn failure(&self, sweep: TaskId, kind: &str) -> Result<Option<Failure>> {
        let sql = "SELECT failure FROM sweep_failures WHERE sweep = ? AND kind = ?";
        self.value(format_args!("a failure of sweep {sweep}"), sql, (sweep, kind))
    }

    pub fn kinds_of_failure(&self, sweep: TaskId) -> Result<u64> {
        Ok(self
            .row("SELECT count(*) FROM sweep_failures WHERE sweep = ?", [sweep], |row| number(row, 0))?
            .unwrap_or(0))
    }

    pub fn save_failure(&mut self, sweep: TaskId, kind: &str, failure: &Failure) -> Result<()> {
        self.write(
            Change::Task(sweep),
            "REPLACE INTO sweep_failures VALUES (?, ?, ?)",
            (sweep, kind, to_json(failure)),
        )
        .map(drop)
    }

    /// One that has been cleared, and from which no rerun has results. With some of its members that have a row.
    pub fn spent_sweep(&self, most_members: usize) -> Result<Option<(TaskId, Vec<TaskId>)>> {
        let sql = "SELECT id FROM sweeps AS spent INDEXED BY sweeps_cleared
                   WHERE is_cleared AND NOT EXISTS (SELECT 1 FROM sweeps WHERE rerun_of = spent.id)";
        let Some(sweep) = self.row(sql, [], |row| row.get(0))? else { return Ok(None) };
        let (sql, span) = ("SELECT id FROM members WHERE id BETWEEN ? AND ? LIMIT ?", self.span(sweep));
        Ok(Some((sweep, self.rows(sql, (span.start(), span.end(), most_members as i64), |row| row.get(0))?)))
    }

    /// These members of a spent sweep or, once there are none, the sweep itself.
    pub fn remove_spent(&mut self, sweep: TaskId, members: &[TaskId]) -> Result<()> {
        for &member in members {
            self.write(Change::Bookkeeping, "DELETE FROM members WHERE id = ?", [member])?;
        }
        if members.is_empty() {
            self.write(Change::Bookkeeping, "DELETE FROM sweep_failures WHERE sweep = ?", [sweep])?;
            self.write(Change::Bookkeeping, "DELETE FROM sweep_tallies WHERE sweep = ?", [sweep])?;
            self.write(Change::Bookkeeping, "DELETE FROM sweeps WHERE id = ?", [sweep])?;
            let known = self.sweeps.get_mut();
            known.last_members.remove(&sweep);
            known.plans.remove(&sweep);
            known.tallies.remove(&sweep);
        }
        Ok(())
    }
}
