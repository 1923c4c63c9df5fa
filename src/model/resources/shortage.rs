//! Why a task cannot have its GPUs or its memory, in the words of `waiting_for`.

use std::fmt;

use crate::model::TaskId;
use crate::model::amounts::short_size;

const MOST_NAMED: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub enum Shortage {
    /// With each GPU that is not free.
    Gpus {
        wanted: u32,
        free: usize,
        users: Vec<(String, User)>,
    },
    /// What nvidia-smi said.
    Unlisted(String),
    /// There are not that many GPUs.
    Impossible(String),
    Memory {
        wanted: u64,
        free: u64,
        holders: Vec<TaskId>,
    },
    Unread(&'static str),
}

#[derive(Clone, Debug, PartialEq)]
pub enum User {
    Task(TaskId),
    Leftovers(TaskId),
    Process(String),
}

impl User {
    pub fn is_ours(&self) -> bool {
        matches!(self, Self::Task(_) | Self::Leftovers(_))
    }
}

impl Shortage {
    pub fn is_of_memory(&self) -> bool {
        matches!(self, Self::Memory { .. })
    }

    /// Whether it would remain if every running task ended.
    pub fn outlasts_tasks(&self) -> bool {
        let Self::Gpus { wanted, free, users } = self else { return false };
        free + users.iter().filter(|(_, user)| matches!(user, User::Task(_))).count() < *wanted as usize
    }
}

impl fmt::Display for Shortage {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Gpus { wanted, free, users } => {
                let users = some(users, |(gpu, user)| match user {
                    User::Task(task) => format!("task {task} has GPU {gpu}"),
                    User::Leftovers(task) => {
                        format!("leftovers have GPU {gpu} until bgctl stop {task} ends them")
                    }
                    User::Process(pid) => format!("process {pid} computes on GPU {gpu}"),
                });
                match wanted {
                    1 => write!(out, "a GPU ({users})"),
                    _ => write!(out, "{wanted} GPUs ({free} free; {users})"),
                }
            }
            Self::Unlisted(cause) => write!(out, "a list of the GPUs: {cause}"),
            Self::Impossible(cause) => write!(out, "more GPUs: {cause}"),
            Self::Memory { wanted, free, holders } => write!(
                out,
                "{} of memory ({} available beyond what is reserved for {} {})",
                short_size(*wanted),
                short_size(*free),
                if holders.len() == 1 { "task" } else { "tasks" },
                some(holders, TaskId::to_string)
            ),
            Self::Unread(what) => out.write_str(what),
        }
    }
}

fn some<T>(all: &[T], name: impl Fn(&T) -> String) -> String {
    let named = all.iter().take(MOST_NAMED).map(name).collect::<Vec<_>>().join(", ");
    match all.len().saturating_sub(MOST_NAMED) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}
