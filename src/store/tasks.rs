//! Tasks and their environments.

use std::ops::RangeInclusive;
use std::rc::Rc;

use jiff::Timestamp;
use rusqlite::{Row, params_from_iter};
use twox_hash::XxHash3_128;

use super::erasure::erasable;
use super::open::highest_logged_id;
use super::{Store, number, phase, time, to_json};
use crate::error::Result;
use crate::model::change::Change;
use crate::model::environment::Environment;
use crate::model::options::{Keep, Options};
use crate::model::outcome::{Outcome, Phase, Reason};
use crate::model::spec::Job;
use crate::model::sweep::Sweep;
use crate::model::task::{Life, State, Task};
use crate::model::{Inbox, TaskId};
use crate::protocol::log;

/// Conditions on tasks. An empty one is met by all.
#[derive(Clone, Copy, Default)]
pub struct Filter<'a> {
    pub states: &'a [Phase],
    pub group: Option<&'a str>,
    pub inbox: Option<&'a Inbox>,
    pub schedule: Option<&'a str>,
    pub name: Option<&'a str>,
    /// Leave out tasks that `rerun` has replaced.
    pub not_rerun: bool,
}

impl Filter<'_> {
    pub fn is_empty(&self) -> bool {
        self.states.is_empty() && self.sql().1.is_empty()
    }

    /// The `FROM` and `WHERE` clauses. The index is named, since SQLite has no statistics to go by.
    fn sql(&self) -> (String, Vec<&str>) {
        let (index, conditions, values) = self.parts();
        let index = index.map(|index| format!("INDEXED BY tasks_by_{index}")).unwrap_or_default();
        (format!("FROM tasks {index} WHERE {conditions}"), values)
    }

    /// The best index, the conditions, and their values.
    fn parts(&self) -> (Option<&str>, String, Vec<&str>) {
        let inbox = self.inbox.map(|inbox| &*inbox.0);
        let columns = [
            ("name", "name", self.name),
            ("schedule", "schedule", self.schedule),
            ("group", "group_name", self.group),
            ("inbox", "inbox", inbox),
        ];
        let given: Vec<_> =
            columns.into_iter().filter_map(|(index, column, value)| Some((index, column, value?))).collect();
        let index = given.first().map(|(index, ..)| *index).or((!self.states.is_empty()).then_some("state"));
        let mut sql = String::from("1");
        sql.extend(given.iter().map(|(_, column, _)| format!(" AND {column} = ?")));
        if !self.states.is_empty() {
            let states: Vec<_> = self.states.iter().map(|state| format!("'{state}'")).collect();
            sql += &format!(" AND state IN ({})", states.join(", "));
        }
        if self.not_rerun {
            sql += " AND rerun_as IS NULL";
        }
        (index, sql, given.into_iter().map(|(.., value)| value).collect())
    }
}

/// An environment that is stored. It stays for as long as a task or a notification has it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct EnvironmentId(i64);

const COLUMNS: &str = "id, job, options, created_at, life, state, ended_at, name, inbox, group_name";

impl Store {
    /// Stores tasks that differ only in their jobs.
    pub fn add_tasks(
        &mut self,
        jobs: Vec<Job>,
        mut options: Options,
        EnvironmentId(environment): EnvironmentId,
        life: &Life,
        now: Timestamp,
    ) -> Result<Vec<Task>> {
        self.restore_ballast()?;
        let tally =
            "INSERT INTO tallies VALUES (0, ?1), (?2, ?1) ON CONFLICT DO UPDATE SET count = count + ?1";
        self.write(Change::Group(options.group().to_owned()), tally, (jobs.len() as i64, environment))?;
        let mut ids = self.unused_ids(options.is_sweep)?.peekable();
        if jobs.len() > 1 {
            options.batch = ids.peek().copied();
        }
        let (options_json, life_json, state) = (to_json(&options), to_json(life), life.phase().to_string());
        let options = Rc::new(options);
        let add = |(mut job, id): (Job, TaskId)| {
            let remainder = if let Job::Sweep(sweep) = &mut job { sweep.remainder.take() } else { None };
            self.write(
                Change::Anything,
                "INSERT INTO tasks (id, state, name, inbox, group_name, schedule, surroundings, created_at, life, options, job)
                 VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (id, &state, &options.name, &options.inbox.0, options.group(), &options.schedule, environment, now.as_millisecond(), &life_json, &options_json, to_json(&job)),
            )?;
            let task =
                Task { id, job, options: options.clone(), created_at: now, life: life.clone(), damage: None };
            if let Job::Sweep(sweep) = &task.job {
                self.add_sweep(&task, &Sweep { remainder, ..(**sweep).clone() })?;
            }
            Ok(task)
        };
        jobs.into_iter().zip(ids).map(add).collect()
    }

    /// A database that was lost, or restored from a backup, does not know every id that was given out.
    fn unused_ids(&self, are_for_sweep: bool) -> Result<impl Iterator<Item = TaskId> + use<>> {
        const LOOKED_AHEAD: u64 = 64;
        let sql = "SELECT seq FROM sqlite_sequence WHERE name = 'tasks'";
        let mut last = self.row(sql, [], |row| number(row, 0))?.unwrap_or(0);
        if are_for_sweep && (1..=LOOKED_AHEAD).any(|ahead| log::path(last + ahead).exists()) {
            last = last.max(highest_logged_id()?);
        }
        Ok((last + 1..).filter(|&id| !log::path(id).exists()).map(TaskId))
    }

    /// Equal environments are stored once.
    pub fn add_environment(&self, environment: &Environment) -> Result<EnvironmentId> {
        let body = erasable(environment);
        let digest = XxHash3_128::oneshot(body.as_bytes()).to_be_bytes();
        let intact = "SELECT id FROM surroundings WHERE digest = ? AND body = ?";
        if let Some(id) = self.row(intact, (digest, &body), |row| row.get(0))? {
            return Ok(EnvironmentId(id));
        }
        // A damaged copy would fail every later task of this caller.
        self.write(
            Change::Bookkeeping,
            "UPDATE surroundings SET digest = randomblob(16) WHERE digest = ?",
            [digest],
        )?;
        let sql = "INSERT INTO surroundings (digest, body) VALUES (?, ?)";
        Ok(EnvironmentId(self.insert(Change::Bookkeeping, sql, (digest, body))? as i64))
    }

    pub fn environment_id(&self, task: TaskId) -> Result<Option<EnvironmentId>> {
        let task = self.sweep_of(task).unwrap_or(task);
        self.row("SELECT surroundings FROM tasks WHERE id = ?", [task], |row| row.get(0).map(EnvironmentId))
    }

    /// `None` if it cannot be read.
    pub fn environment(&self, task: TaskId) -> Result<Option<Environment>> {
        let task = self.sweep_of(task).unwrap_or(task);
        let sql = "SELECT body FROM tasks JOIN surroundings ON surroundings.id = tasks.surroundings WHERE tasks.id = ?";
        self.value(format_args!("the environment of task {task}"), sql, [task])
    }

    pub fn task(&self, id: TaskId) -> Result<Option<Task>> {
        if let Some(sweep) = self.sweep_of(id) {
            return self.member(sweep, id).map(Some);
        }
        self.row(&format!("SELECT {COLUMNS} FROM tasks WHERE id = ?"), [id], |row| self.read_task(row))
    }

    /// Without reading the rest of it.
    pub fn phase(&self, id: TaskId) -> Result<Option<Phase>> {
        if let Some(sweep) = self.sweep_of(id) {
            return Ok(Some(self.member_life(sweep, id)?.phase()));
        }
        self.row("SELECT state FROM tasks WHERE id = ?", [id], |row| Ok(phase(row, 0)))
    }

    /// `earlier` is the phase that is stored now.
    pub fn save_life(&mut self, task: &Task, earlier: Phase) -> Result<()> {
        self.changed(Change::Group(task.options.group().to_owned()));
        if let Some(sweep) = task.options.sweep() {
            return self.save_member(sweep, task, earlier);
        }
        let (phase, life, change) = (task.life.phase(), to_json(&task.life), Change::Task(task.id));
        let Some((at, _)) = task.life.end() else {
            // Naming an indexed column rewrites its indexes, changed or not.
            if phase == earlier {
                return self
                    .write(change, "UPDATE tasks SET life = ? WHERE id = ?", (life, task.id))
                    .map(drop);
            }
            let sql = "UPDATE tasks SET life = ?, state = ? WHERE id = ?";
            return self.write(change, sql, (life, phase.to_string(), task.id)).map(drop);
        };
        self.changed(Change::Ended(task.id));
        self.changed(Change::Expiry);
        if let Some(schedule) = &task.options.schedule {
            let sql = "UPDATE tasks SET is_superseded = 1 WHERE schedule = ? AND is_superseded = 0 AND ended_at IS NOT NULL";
            self.write(Change::Anything, sql, [schedule])?;
        }
        let expires_at = task.options.keep.map(|keep| match keep {
            Keep::Forever => i64::MAX,
            Keep::For(duration) => at.as_millisecond() + duration.as_millis() as i64,
        });
        let sql = "UPDATE tasks SET life = ?, state = ?, ended_at = ?, expires_at = ? WHERE id = ?";
        self.write(change, sql, (life, phase.to_string(), at.as_millisecond(), expires_at, task.id)).map(drop)
    }

    pub fn save_options(&mut self, task: &Task, earlier_group: &str) -> Result<()> {
        let group = task.options.group();
        self.changed(Change::Group(earlier_group.to_owned()));
        self.changed(Change::Group(group.to_owned()));
        if let Job::Sweep(sweep) = &task.job {
            self.save_plan(task, sweep)?;
        }
        let sql = "UPDATE tasks SET options = ?, group_name = ? WHERE id = ?";
        self.write(Change::Task(task.id), sql, (to_json(&*task.options), group, task.id)).map(drop)
    }

    pub fn move_task(&mut self, task: TaskId, to: &Inbox) -> Result<()> {
        let sql = "UPDATE tasks SET inbox = ?1, options = iif(json_valid(options), json_set(options, '$.inbox', ?1), options)
                   WHERE id = ?2";
        self.write(Change::Task(task), sql, (&to.0, task))?;
        match self.task(task)? {
            Some(ref task @ Task { job: Job::Sweep(ref sweep), .. }) => self.save_plan(task, sweep),
            _ => Ok(()),
        }
    }

    pub fn save_replacement(&mut self, task: TaskId, rerun: TaskId) -> Result<()> {
        if let Some(sweep) = self.sweep_of(task) {
            // It may have had no row.
            let member = self.member(sweep, task)?;
            self.save_member(sweep, &member, member.life.phase())?;
        }
        let sql = format!("UPDATE {} SET rerun_as = ? WHERE id = ?", self.table_of(task));
        self.write(Change::Task(task), &sql, [rerun, task]).map(drop)
    }

    /// The task's latest rerun.
    pub fn replacement(&self, task: TaskId) -> Result<Option<TaskId>> {
        let sql = format!("SELECT rerun_as FROM {} WHERE id = ?", self.table_of(task));
        Ok(self.row(&sql, [task], |row| row.get(0))?.flatten())
    }

    fn table_of(&self, task: TaskId) -> &'static str {
        if self.sweep_of(task).is_some() { "members" } else { "tasks" }
    }

    pub fn matches(&self, filter: Filter, task: TaskId) -> Result<bool> {
        let ((_, conditions, values), id) = (filter.parts(), task.to_string());
        let sql = format!("SELECT 1 FROM tasks WHERE {conditions} AND id = ?");
        Ok(self.row(&sql, params_from_iter(values.into_iter().chain([&*id])), |_| Ok(()))?.is_some())
    }

    /// Oldest first.
    pub fn find(&self, filter: Filter) -> Result<Vec<TaskId>> {
        let (clauses, values) = filter.sql();
        let mut ids: Vec<TaskId> =
            self.rows(&format!("SELECT id {clauses}"), params_from_iter(values), |row| row.get(0))?;
        ids.sort();
        Ok(ids)
    }

    pub fn find_between(&self, ids: RangeInclusive<TaskId>) -> Result<Vec<TaskId>> {
        let sql = "SELECT id FROM tasks WHERE id BETWEEN ? AND ? ORDER BY id";
        self.rows(sql, [ids.start(), ids.end()], |row| row.get(0))
    }

    /// At most `most`, in the index's order: cheap however many there are.
    pub fn find_some(&self, filter: Filter, most: usize) -> Result<Vec<TaskId>> {
        let (clauses, values) = filter.sql();
        self.rows(&format!("SELECT id {clauses} LIMIT {most}"), params_from_iter(values), |row| row.get(0))
    }

    /// Newest first. It goes state by state, which is the order of the indexes.
    pub fn find_newest(&self, filter: Filter, most: usize) -> Result<Vec<TaskId>> {
        let all = <Phase as clap::ValueEnum>::value_variants();
        let mut ids = Vec::<TaskId>::new();
        for states in (if filter.states.is_empty() { all } else { filter.states }).chunks(1) {
            let filter = Filter { states, ..filter };
            let (clauses, values) = filter.sql();
            let sql = format!("SELECT id {clauses} ORDER BY id DESC LIMIT {most}");
            ids.extend(self.rows(&sql, params_from_iter(values), |row| row.get::<_, TaskId>(0))?);
        }
        ids.sort_by(|one, other| other.cmp(one));
        ids.truncate(most);
        Ok(ids)
    }

    /// The latest to end, with only the last of each schedule.
    pub fn recently_ended(&self, count: u32) -> Result<Vec<Task>> {
        let clauses = "WHERE ended_at IS NOT NULL AND NOT is_superseded ORDER BY ended_at DESC LIMIT ?";
        self.rows(&format!("SELECT {COLUMNS} FROM tasks {clauses}"), [count], |row| self.read_task(row))
    }

    pub fn task_count(&self) -> Result<u64> {
        Ok(self.row("SELECT count FROM tallies WHERE id = 0", [], |row| number(row, 0))?.unwrap_or(0))
    }

    /// The next tasks to expire, and when. `keep` is the setting.
    pub fn expiring(&self, keep: Keep, most: u32) -> Result<Vec<(Timestamp, TaskId)>> {
        let read = |row: &Row| Ok((time(row, 0)?, row.get(1)?));
        let own = "SELECT expires_at, id FROM tasks WHERE expires_at < 9223372036854775807 ORDER BY expires_at LIMIT ?";
        let mut found = self.rows(own, [most], read)?;
        if let Keep::For(duration) = keep {
            let by_setting = "SELECT ended_at + ?, id FROM tasks INDEXED BY tasks_by_end
                              WHERE ended_at IS NOT NULL AND NOT is_superseded AND expires_at IS NULL ORDER BY ended_at LIMIT ?";
            found.extend(self.rows(by_setting, (duration.as_millis() as i64, most), read)?);
        }
        found.sort();
        Ok(found)
    }

    pub fn remove_tasks(&mut self, tasks: &[TaskId]) -> Result<()> {
        for &task in tasks {
            self.write(Change::Task(task), "DELETE FROM tasks WHERE id = ?", [task])?;
        }
        Ok(())
    }

    /// For JSON that cannot be read, the columns that repeat it stand in.
    fn read_task(&self, row: &Row) -> rusqlite::Result<Task> {
        let id = row.get(0)?;
        let what = format_args!("task {id}");
        let (job, options, life) =
            (self.json(row, 1, what), self.json(row, 2, what), self.json(row, 4, what));
        let parts = [("command", job.is_none()), ("options", options.is_none()), ("state", life.is_none())];
        let damage = parts.into_iter().find_map(|(part, is_lost)| is_lost.then_some(part));
        let options = options.unwrap_or_else(|| Options {
            name: row.get(7).unwrap_or_default(),
            inbox: row.get(8).map(Inbox).unwrap_or_default(),
            group: row.get(9).unwrap_or_default(),
            ..Options::default()
        });
        let life = life.unwrap_or_else(|| match (phase(row, 5), time(row, 6)) {
            (end, Ok(at)) if end.is_end() => Life {
                state: State::Ended { at, outcome: Outcome::new(end, Reason::Lost) },
                ..Life::new(None)
            },
            _ => Life::new(None),
        });
        let (job, created_at) = (job.unwrap_or(Job::Line("?".into())), time(row, 3).unwrap_or_default());
        Ok(Task { id, job, options: Rc::new(options), created_at, life, damage })
    }
}
