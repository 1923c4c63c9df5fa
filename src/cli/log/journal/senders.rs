//! Which task an entry of the journal is from.
//!
//! journald looks a sender up only when it reads the message. Of a process that has gone by then, as
//! `logger` often has, it knows just the user, the pid and the time.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;

use super::Entry;
use crate::client::Client;
use crate::error::Result;
use crate::model::TaskId;
use crate::model::amounts::between;
use crate::model::view::{RunView, TaskView};
use crate::protocol::requests::GetDaemonStatus;
use crate::sys::files::unless_missing;

/// A task that takes longer has its unit to itself from then on.
const SHORT_TASK: Duration = Duration::from_secs(1);
/// How long after its sender's end journald may read a line of a stream.
const LAG: Duration = Duration::from_secs(1);
const NEIGHBOURS: u64 = 50;

#[derive(Clone, Copy, PartialEq)]
pub enum Certainty {
    Certain,
    /// It came while the task ran, from a process that is younger, and not known to be elsewhere.
    Likely,
}

pub struct Senders {
    instance: String,
    asked: BTreeSet<TaskId>,
    /// With their neighbours, which may have sent an entry instead.
    tasks: BTreeMap<TaskId, TaskView>,
    /// By their start.
    runs: Vec<Run>,
    /// Tasks without a unit are in the cgroup of the daemon that started them.
    daemon_cgroups: HashSet<String>,
    /// For each tag, the task that last used it for certain, or none if a stranger did.
    tags: HashMap<String, Option<TaskId>>,
}

struct Run {
    task: TaskId,
    pid: i64,
    unit: Option<String>,
    started_at: Timestamp,
    ended_at: Timestamp,
    /// Its leftovers may go on sending.
    keeps_unit: bool,
}

impl Senders {
    pub fn new(client: &mut Client, tasks: Vec<TaskView>) -> Result<Self> {
        let daemon = client.call(GetDaemonStatus)?.pid;
        let cgroups = unless_missing(std::fs::read_to_string(format!("/proc/{daemon}/cgroup")))?;
        let cgroup =
            cgroups.iter().flat_map(|cgroups| cgroups.lines()).filter_map(|line| line.strip_prefix("0::"));
        let mut senders = Self {
            instance: client.paths.tag(),
            asked: tasks.iter().map(|task| task.id).collect(),
            tasks: neighbours(client, &tasks)?.into_iter().map(|task| (task.id, task)).collect(),
            runs: Vec::new(),
            daemon_cgroups: cgroup.map(String::from).collect(),
            tags: HashMap::new(),
        };
        senders.list_runs();
        Ok(senders)
    }

    /// A task that is followed may have started or ended before this entry.
    pub fn refresh(&mut self, client: &mut Client, entry: &Entry) -> Result<()> {
        let subject = self.subject(entry);
        let is_stale = |task: &&TaskView| match subject {
            Some(subject) => subject == task.id,
            None => task.pid.is_none(),
        };
        let stale = self.tasks.values().filter(|task| !task.state.is_end()).filter(is_stale);
        let stale: Vec<_> = stale.map(|task| task.id).collect();
        if !stale.is_empty() {
            self.tasks.extend(client.tasks(&stale)?.into_iter().map(|task| (task.id, task)));
            self.list_runs();
        }
        Ok(())
    }

    /// `None` if one of the tasks has yet to end.
    pub fn last_end(&self) -> Option<Timestamp> {
        let ends: Option<Vec<_>> =
            self.asked.iter().filter_map(|&id| self.asked(id)).map(|task| task.ended_at).collect();
        ends?.into_iter().max()?.checked_add(LAG).ok()
    }

    /// For journalctl: the entries that name one of the tasks or of their units.
    pub fn certain_matches(&self) -> Vec<String> {
        let ids = self.asked.iter().map(|id| format!("BGCTL_TASK_ID={id}"));
        let own = [user(), format!("BGCTL_INSTANCE={}", self.instance)];
        own.into_iter().chain(ids).chain(self.unit_matches()).collect()
    }

    /// For journalctl: all that may be theirs. A task of root's may have become another user.
    pub fn matches(&self) -> Vec<String> {
        [user()].into_iter().chain(self.unit_matches()).collect()
    }

    /// It is to be given the entries in order.
    pub fn of(&mut self, entry: &Entry) -> Option<(&TaskView, Certainty)> {
        let cgroup = entry.text("_SYSTEMD_CGROUP");
        if !entry.0["BGCTL_INSTANCE"].is_null() {
            let subject = self.subject(entry)?;
            self.daemon_cgroups.insert(cgroup);
            return Some((self.asked(subject)?, Certainty::Certain));
        }
        let (pid, at) = (entry.number("_PID")?, entry.sent_at());
        let begun = &self.runs[..self.runs.partition_point(|run| run.started_at <= at)];
        let is_certain = |run: &&Run| {
            let is_in_unit = run.unit.as_ref().is_some_and(|unit| cgroup.split('/').any(|part| part == unit));
            (pid == run.pid && at.checked_sub(LAG).is_ok_and(|at| at <= run.ended_at))
                || (is_in_unit && (run.keeps_unit || (at <= run.ended_at && pid > run.pid)))
        };
        let user_of_tag = self.tags.get(&entry.tag());
        let is_likely = |run: &&Run| {
            let may_be_there =
                cgroup.is_empty() || (run.unit.is_none() && self.daemon_cgroups.contains(&cgroup));
            may_be_there && at <= run.ended_at && pid > run.pid && user_of_tag != Some(&None)
        };
        if let Some(run) = begun.iter().rfind(is_certain) {
            self.tags.insert(entry.tag(), Some(run.task));
            return Some((self.asked(run.task)?, Certainty::Certain));
        }
        // Of several, one that has used the tag, or else one that has only just started.
        let claim = |run: &&Run| {
            let is_new = between(run.started_at, at) < SHORT_TASK;
            (user_of_tag == Some(&Some(run.task)), is_new, is_new || self.asked.contains(&run.task))
        };
        let likely = begun.iter().filter(is_likely).max_by_key(claim).map(|run| run.task);
        // A tag that only strangers have used during these runs is taken to be theirs.
        if likely.is_none() && !cgroup.is_empty() && begun.iter().any(|run| at <= run.ended_at) {
            self.tags.entry(entry.tag()).or_insert(None);
        }
        Some((self.asked(likely?)?, Certainty::Likely))
    }

    /// The task that an entry of the daemon's is about.
    fn subject(&self, entry: &Entry) -> Option<TaskId> {
        let id = entry.number("BGCTL_TASK_ID").filter(|_| entry.0["BGCTL_INSTANCE"] == *self.instance)?;
        Some(TaskId(id as u64))
    }

    fn unit_matches(&self) -> impl Iterator<Item = String> {
        let is_root = rustix::process::geteuid().is_root();
        let field = if is_root { "_SYSTEMD_UNIT" } else { "_SYSTEMD_USER_UNIT" };
        let units: HashSet<_> = self
            .runs
            .iter()
            .filter(|run| self.asked.contains(&run.task))
            .filter_map(|run| run.unit.as_ref())
            .collect();
        let or = (!units.is_empty()).then(|| "+".to_owned());
        or.into_iter().chain(units.into_iter().map(move |unit| format!("{field}={unit}")))
    }

    fn list_runs(&mut self) {
        // A batch's tasks are made at one moment, with ids in a row.
        let is_in_batch = |task: &TaskView| {
            let mut around = self.tasks.range(TaskId(task.id.0 - 1)..=TaskId(task.id.0 + 1));
            around.any(|(id, other)| *id != task.id && other.created_at == task.created_at)
        };
        self.runs.clear();
        for task in self.tasks.values() {
            for RunView { pid, unit, started_at, ended_at } in task.runs.iter().cloned() {
                let ended_at = ended_at.or(task.ended_at).unwrap_or(Timestamp::MAX);
                let is_short = between(started_at, ended_at) < SHORT_TASK && task.leftovers == 0;
                let keeps_unit = !(is_short && is_in_batch(task));
                let run =
                    |pid: i32| Run { task: task.id, pid: pid.into(), unit, started_at, ended_at, keeps_unit };
                self.runs.extend(pid.map(run));
            }
        }
        self.runs.sort_by_key(|run| run.started_at);
    }

    fn asked(&self, id: TaskId) -> Option<&TaskView> {
        self.tasks.get(&id).filter(|_| self.asked.contains(&id))
    }
}

fn user() -> String {
    format!("_UID={}", rustix::process::geteuid().as_raw())
}

/// The tasks that were made around the same time.
fn neighbours(client: &mut Client, tasks: &[TaskView]) -> Result<Vec<TaskView>> {
    let mut ids = BTreeSet::new();
    for task in tasks {
        ids.extend((task.id.0.saturating_sub(NEIGHBOURS)..=task.id.0 + NEIGHBOURS).map(TaskId));
    }
    client.tasks(&Vec::from_iter(ids))
}
