//! The engine's state, as a part sees it inside a transaction. Anyone may read it. Tasks, groups and
//! keepers change only through the methods in this folder, which keep store, queue and pool in step.

use std::collections::HashMap;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::settings::SettingsFile;
use super::waiters::Waiters;
use crate::backend::manager::Scope;
use crate::config::paths::Paths;
use crate::error::{Error, Result};
use crate::model::TaskId;
use crate::model::bytes::Bytes;
use crate::model::change::Change;
use crate::model::keeper::Profile;
use crate::model::location::{Foreign, ZygoteId};
use crate::model::pool::Pool;
use crate::model::queue::{Group, Queue};
use crate::model::resources::Resources;
use crate::model::task::Task;
use crate::protocol::keeper::Order;
use crate::protocol::log;
use crate::store::Store;
use crate::store::outbox::Lane;
use crate::sys::world::{World, group_name};

/// What the engine needs to know of the machine that it runs on.
pub struct Host {
    pub paths: Paths,
    pub boot: String,
    /// The manager that starts units, if there is one.
    pub scope: Option<Scope>,
    /// `bgctld`, which is also the drivers.
    pub program: PathBuf,
    pub most_keepers: usize,
    pub home: Home,
}

/// The world of the daemon, and so of the keepers that it starts.
#[derive(Clone)]
pub struct Home {
    pub world: World,
    /// It was started from a sandbox, and serves only until a client comes from outside.
    pub is_sandboxed: bool,
}

impl Home {
    /// What a foreign world has beyond this one, for a message.
    pub fn difference(&self, foreign: &Foreign) -> String {
        let group = || Some(format!("the group '{}'", group_name(foreign.world.group_beyond(&self.world)?)));
        foreign.confinement.clone().or_else(group).unwrap_or("groups of its own".into())
    }
}

/// What is done outside, once the transaction that calls for it is committed.
pub enum Effect {
    Launch {
        keeper: String,
        profile: Profile,
    },
    Order {
        keeper: String,
        order: Order,
    },
    Dismiss(String),
    DismissZygote(ZygoteId),
    /// The keeper has gone, and its file has no more to say.
    Forget(String),
    Journal(TaskId, String),
    /// The lane has a notification to send.
    Send(Lane),
    /// This row of the outbox has yet to be given its channels.
    Judge(u64),
    /// With nvidia-smi, which is looked for on this `PATH` first.
    ReadGpus(Option<Bytes>),
    /// What is available and, unless that is `plenty`, what the tasks of these keepers have used.
    ReadMemory {
        keepers: Vec<(TaskId, i32)>,
        plenty: u64,
    },
}

pub struct Transaction {
    pub(super) store: Store,
    pub(super) queue: Queue,
    pub(super) pool: Pool,
    pub(super) resources: Resources,
    pub(super) settings: SettingsFile,
    pub(super) waiters: Waiters,
    pub(super) host: Host,
    /// How many unfinished tasks each has.
    pub(super) zygotes: HashMap<ZygoteId, usize>,
    pub(super) effects: Vec<Effect>,
    /// What has changed outside the store.
    pub(super) changes: Vec<Change>,
    /// Why the last keeper failed to start, and when to try again.
    pub(super) hold_up: Option<(String, Instant)>,
    /// A spare has been taken, and is to be replaced at this time.
    pub(super) restock: Option<(Profile, Instant)>,
    pub(super) dispatched_at: Instant,
    /// The queue or the pool has changed since the last dispatch.
    pub(super) is_dispatch_due: bool,
    /// The refusal, if any, of each input that a task's keeper has answered, by the request's key.
    pub(super) answers: HashMap<TaskId, HashMap<String, Option<String>>>,
    revision: u64,
}

impl Transaction {
    pub(super) fn new(store: Store, host: Host) -> Self {
        Self {
            store,
            queue: Queue::default(),
            pool: Pool::new(host.most_keepers),
            resources: Resources::default(),
            settings: SettingsFile::default(),
            waiters: Waiters::default(),
            host,
            zygotes: HashMap::new(),
            effects: Vec::new(),
            changes: Vec::new(),
            hold_up: None,
            restock: None,
            dispatched_at: Instant::now(),
            is_dispatch_due: true,
            answers: HashMap::new(),
            revision: Timestamp::now().as_microsecond() as u64,
        }
    }

    /// To read, and to write a part's own tables.
    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn queue(&self) -> &Queue {
        &self.queue
    }

    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    pub fn settings(&self) -> &SettingsFile {
        &self.settings
    }

    pub fn host(&self) -> &Host {
        &self.host
    }

    /// It grows with each [`Change::Anything`].
    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn task(&self, id: TaskId) -> Result<Task> {
        self.store
            .task(id)?
            .ok_or_else(|| Error::failed(format!("there is no task {id}; see bgctl list --all")))
    }

    pub fn group(&self, name: &str) -> Result<&Group> {
        self.queue.group(name).ok_or_else(|| {
            let known: Vec<_> = self.queue.groups().map(|(name, _)| name).take(20).collect();
            Error::failed(format!(
                "there is no group '{name}' (there are: {}); make it with bgctl group set NAME --slots N",
                known.join(", ")
            ))
        })
    }

    /// The queue does not know every member.
    pub fn is_unfinished(&self, id: TaskId) -> Result<bool> {
        Ok(self.queue.contains(id)
            || (self.store.sweep_of(id).is_some()
                && self.store.phase(id)?.is_some_and(|phase| !phase.is_end())))
    }

    /// The task, and those of its members, that have a keeper.
    pub fn with_keepers(&self, id: TaskId) -> Vec<TaskId> {
        self.pool.tasks_among(self.store.span(id)).collect()
    }

    /// Those of `ids` that have not ended, or still have processes.
    pub fn live(&self, ids: &[TaskId]) -> Result<Vec<TaskId>> {
        let mut live = Vec::new();
        for &id in ids {
            live.extend((self.is_unfinished(id)? || !self.with_keepers(id).is_empty()).then_some(id));
        }
        Ok(live)
    }

    pub fn log_path(&self, id: TaskId) -> String {
        self.host.paths.state.join(log::path(id.0)).to_string_lossy().into_owned()
    }

    /// Something is queued, running or still to be delivered.
    pub fn has_pending_work(&self) -> Result<bool> {
        Ok(self.queue.unfinished() > 0 || self.pool.tasks().next().is_some() || self.store.has_pending()?)
    }

    /// Runs `work` unless a repeat of the request with this key already has, and gives the same answer.
    pub fn once<T: Serialize + DeserializeOwned>(
        &mut self,
        key: &str,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        if let Some(answer) = self.store.reply_to(key)? {
            return Ok(answer);
        }
        let answer = work(self)?;
        self.store.remember_reply(key, &answer)?;
        Ok(answer)
    }

    /// A line for the journal.
    pub fn note(&mut self, task: TaskId, text: String) {
        self.effects.push(Effect::Journal(task, text));
    }

    pub(super) fn refresh_settings(&mut self) {
        if self.settings.refresh(&self.host.paths.config) {
            self.changes.push(Change::Settings);
            // There may be other GPUs now.
            self.is_dispatch_due = true;
        }
    }

    pub(super) fn take_changes(&mut self) -> Vec<Change> {
        let mut changes = self.store.take_changes();
        changes.append(&mut self.changes);
        if changes.iter().any(Change::is_shown) {
            self.revision += 1;
            changes.push(Change::Anything);
        }
        changes.sort();
        changes.dedup();
        changes
    }

    pub(super) fn has_work(&self) -> bool {
        self.store.has_uncommitted() || !self.effects.is_empty() || self.is_dispatch_due
    }

    pub(super) fn has_urgent_work(&self) -> bool {
        self.is_dispatch_due || self.effects.iter().any(|effect| !matches!(effect, Effect::Journal(..)))
    }
}
