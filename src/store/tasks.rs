//! Tasks and their environments.

use std::rc::Rc;

use jiff::Timestamp;
use rusqlite::{Row, params_from_iter};
use twox_hash::XxHash3_128;

use super::{Store, json, number, time, to_json};
use crate::error::{Error, Kind, Result};
use crate::model::environment::Environment;
use crate::model::spec::{Job, Keep, Options};
use crate::model::task::{Life, Phase, Task};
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
        let mut sql = format!(
            "FROM tasks {} WHERE 1",
            index.map(|index| format!("INDEXED BY tasks_by_{index}")).unwrap_or_default()
        );
        sql.extend(given.iter().map(|(_, column, _)| format!(" AND {column} = ?")));
        if !self.states.is_empty() {
            let states: Vec<_> = self.states.iter().map(|state| format!("'{state}'")).collect();
            sql += &format!(" AND state IN ({})", states.join(", "));
        }
        if self.not_rerun {
            sql += " AND rerun_as IS NULL";
        }
        (sql, given.into_iter().map(|(.., value)| value).collect())
    }
}

impl Store {
    /// Stores tasks that differ only in their jobs.
    pub fn add_tasks(
        &self,
        jobs: Vec<Job>,
        options: Options,
        environment: &Environment,
        life: &Life,
        now: Timestamp,
    ) -> Result<Vec<Task>> {
        self.restore_ballast()?;
        let environment = self.environment_id(environment)?;
        let (options_json, life_json, state) = (to_json(&options), to_json(life), life.phase().to_string());
        let options = Rc::new(options);
        let tally =
            "INSERT INTO tallies VALUES (0, ?1), (?2, ?1) ON CONFLICT DO UPDATE SET count = count + ?1";
        self.execute(tally, (jobs.len() as i64, environment))?;
        let mut id = self
            .row("SELECT seq FROM sqlite_sequence WHERE name = 'tasks'", [], |row| number(row, 0))?
            .unwrap_or(0);
        let add = |job: Job| {
            // A database that was lost, or restored from a backup, does not know every id that was given out.
            id = (id + 1..).find(|&id| !log::path(id).exists()).unwrap_or(id);
            self.execute(
                "INSERT INTO tasks (id, state, name, inbox, group_name, schedule, surroundings, created_at, life, options, job)
                 VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (TaskId(id), &state, &options.name, &options.inbox.0, options.group(), &options.schedule, environment, now.as_millisecond(), &life_json, &options_json, to_json(&job)),
            )?;
            Ok(Task { id: TaskId(id), job, options: options.clone(), created_at: now, life: life.clone() })
        };
        jobs.into_iter().map(add).collect()
    }

    fn environment_id(&self, environment: &Environment) -> Result<i64> {
        let body = to_json(environment);
        let digest = XxHash3_128::oneshot(body.as_bytes()).to_be_bytes();
        match self.row("SELECT id FROM surroundings WHERE digest = ?", [digest], |row| row.get(0))? {
            Some(id) => Ok(id),
            None => {
                Ok(self.insert("INSERT INTO surroundings (digest, body) VALUES (?, ?)", (digest, body))?
                    as i64)
            }
        }
    }

    pub fn environment(&self, task: TaskId) -> Result<Environment> {
        let sql = "SELECT body FROM tasks JOIN surroundings ON surroundings.id = tasks.surroundings WHERE tasks.id = ?";
        let found = self.row(sql, [task], |row| json(row, 0))?;
        found.ok_or_else(|| {
            Error::new(Kind::Store, format!("the database has lost the environment of task {task}"))
        })
    }

    /// Keeps a copy in memory until [`Self::let_go`].
    pub fn hold(&self, task: &Task) {
        self.held.borrow_mut().insert(task.id, task.clone());
    }

    pub fn let_go(&self, task: TaskId) {
        self.held.borrow_mut().remove(&task);
    }

    pub fn task(&self, id: TaskId) -> Result<Option<Task>> {
        if let Some(held) = self.held.borrow().get(&id) {
            return Ok(Some(held.clone()));
        }
        self.row("SELECT id, job, options, created_at, life FROM tasks WHERE id = ?", [id], read_task)
    }

    /// `earlier` is the phase that is stored now.
    pub fn save_life(&self, task: &Task, earlier: Phase) -> Result<()> {
        self.held.borrow_mut().entry(task.id).and_modify(|held| held.life.clone_from(&task.life));
        let (phase, life) = (task.life.phase(), to_json(&task.life));
        let Some((at, _)) = task.life.end() else {
            // Naming an indexed column rewrites its indexes, changed or not.
            return match phase == earlier {
                true => self.execute("UPDATE tasks SET life = ? WHERE id = ?", (life, task.id)),
                false => self.execute(
                    "UPDATE tasks SET life = ?, state = ? WHERE id = ?",
                    (life, phase.to_string(), task.id),
                ),
            }
            .map(drop);
        };
        if let Some(schedule) = &task.options.schedule {
            let sql = "UPDATE tasks SET is_superseded = 1 WHERE schedule = ? AND is_superseded = 0 AND ended_at IS NOT NULL";
            self.execute(sql, [schedule])?;
        }
        let expires_at = task.options.keep.map(|keep| match keep {
            Keep::Forever => i64::MAX,
            Keep::For(duration) => at.as_millisecond() + duration.as_millis() as i64,
        });
        let sql = "UPDATE tasks SET life = ?, state = ?, ended_at = ?, expires_at = ? WHERE id = ?";
        self.execute(sql, (life, phase.to_string(), at.as_millisecond(), expires_at, task.id)).map(drop)
    }

    pub fn save_options(&self, task: &Task) -> Result<()> {
        self.let_go(task.id);
        let sql = "UPDATE tasks SET options = ?, inbox = ?, group_name = ? WHERE id = ?";
        self.execute(sql, (to_json(&*task.options), &task.options.inbox.0, task.options.group(), task.id))
            .map(drop)
    }

    pub fn move_tasks(&self, from: &Inbox, to: &Inbox) -> Result<()> {
        self.held.borrow_mut().clear();
        let sql = "UPDATE tasks SET inbox = ?1, options = json_set(options, '$.inbox', ?1) WHERE inbox = ?2";
        self.execute(sql, [&to.0, &from.0]).map(drop)
    }

    pub fn save_replacement(&self, task: TaskId, rerun: TaskId) -> Result<()> {
        self.execute("UPDATE tasks SET rerun_as = ? WHERE id = ?", [rerun, task]).map(drop)
    }

    /// The task's latest rerun.
    pub fn replacement(&self, task: TaskId) -> Result<Option<TaskId>> {
        Ok(self.row("SELECT rerun_as FROM tasks WHERE id = ?", [task], |row| row.get(0))?.flatten())
    }

    /// Oldest first.
    pub fn find(&self, filter: Filter) -> Result<Vec<TaskId>> {
        let (clauses, values) = filter.sql();
        let mut ids: Vec<TaskId> =
            self.rows(&format!("SELECT id {clauses}"), params_from_iter(values), |row| row.get(0))?;
        ids.sort();
        Ok(ids)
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
        let sql = "SELECT id, job, options, created_at, life FROM tasks
                   WHERE ended_at IS NOT NULL AND NOT is_superseded ORDER BY ended_at DESC LIMIT ?";
        self.rows(sql, [count], read_task)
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

    /// What they leave in the file is overwritten, since environments hold secrets.
    pub fn remove_tasks(&self, tasks: &[TaskId]) -> Result<()> {
        tasks.iter().for_each(|&task| self.let_go(task));
        // First, or dropping the ballast would overwrite that too, on a full disk.
        self.begin()?;
        self.connection.pragma_update(None, "secure_delete", true)?;
        tasks.iter().try_for_each(|task| self.execute("DELETE FROM tasks WHERE id = ?", [task]).map(drop))?;
        Ok(self.connection.pragma_update(None, "secure_delete", false)?)
    }
}

fn read_task(row: &Row) -> rusqlite::Result<Task> {
    Ok(Task {
        id: row.get(0)?,
        job: json(row, 1)?,
        options: Rc::new(json(row, 2)?),
        created_at: time(row, 3)?,
        life: json(row, 4)?,
    })
}
