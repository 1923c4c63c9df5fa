//! Sharing out GPUs and memory: who holds what, and whether the next task can have what it needs.
//!
//! What a task holds is stored with its place, so all this is rebuilt after a crash.

pub mod gpus;
pub mod line;
pub mod peaks;
mod reading;
pub mod shortage;

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use super::TaskId;
use super::task::Share;
use gpus::{Card, Gpus};
use line::{Bar, Cause, Need, Scope, Turn};
use peaks::Family;
use reading::Reading;
use shortage::{Shortage, User};

const CARDS_PERIOD: Duration = Duration::from_secs(3);
const MEMORY_PERIOD: Duration = Duration::from_secs(1);

pub struct Resources {
    holders: BTreeMap<TaskId, Holder>,
    /// Or why nvidia-smi did not list them.
    pub cards: Reading<Result<Vec<Card>, String>>,
    pub memory: Reading<Memory>,
    /// The task whose GPUs were found free and that now waits for a reading of memory, in this round
    /// and in the last. Were both readings to be fresh at once, two slow ones would chase each other.
    halfway: [Option<TaskId>; 2],
}

/// In bytes.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    pub available: u64,
    /// A task that is missing counts as having used none of its reservation.
    pub used: HashMap<TaskId, u64>,
}

struct Holder {
    share: Share,
    /// If its reservation is learnt.
    family: Option<Family>,
    tenure: Tenure,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tenure {
    /// It runs, or is about to.
    Run,
    /// They keep its GPUs, which they can still reach, but no reservation.
    Leftovers,
    Over,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Start(Share),
    Wait(Vec<Bar>),
    /// It could never start, for this reason.
    Refuse(String),
}

impl Default for Resources {
    fn default() -> Self {
        let (cards, memory) = (Reading::every(CARDS_PERIOD), Reading::every(MEMORY_PERIOD));
        Self { holders: BTreeMap::new(), cards, memory, halfway: [None; 2] }
    }
}

impl Resources {
    pub fn hold(&mut self, task: TaskId, share: Share, family: Option<Family>) {
        if share != Share::default() || family.is_some() {
            self.holders.insert(task, Holder { share, family, tenure: Tenure::Run });
        }
    }

    /// Takes back what is no longer held. Each holder is asked about, so nothing can leak.
    pub fn begin_round(&mut self, tenure_of: impl Fn(TaskId) -> Tenure) {
        self.halfway = [None, self.halfway[0]];
        self.cards.begin_round();
        self.memory.begin_round();
        self.holders.retain(|task, holder| {
            holder.tenure = tenure_of(*task);
            if holder.tenure != Tenure::Run {
                holder.family = None;
                if std::mem::take(&mut holder.share.memory) > 0 {
                    self.memory.note_release();
                }
                if let Some(memory) = &mut self.memory.last {
                    memory.used.remove(task);
                }
            }
            if holder.tenure == Tenure::Over && !holder.share.gpus.is_empty() {
                self.cards.note_release();
            }
            holder.tenure != Tenure::Over
        });
    }

    /// What has been learnt holds for those of the family that run already, too.
    pub fn raise(&mut self, family: Family, reservation: u64) {
        for holder in self.holders.values_mut().filter(|holder| holder.family == Some(family)) {
            holder.share.memory = holder.share.memory.max(reservation);
        }
    }

    /// The tasks that hold a reservation, with its size.
    pub fn reservations(&self) -> impl Iterator<Item = (TaskId, u64)> {
        self.holders.iter().map(|(task, holder)| (*task, holder.share.memory)).filter(|(_, size)| *size > 0)
    }

    /// The running tasks whose reservation is learnt, with its size.
    pub fn learners(&self) -> impl Iterator<Item = (TaskId, Family, u64)> {
        self.holders.iter().filter_map(|(task, holder)| Some((*task, holder.family?, holder.share.memory)))
    }

    pub fn share_of(&self, task: TaskId) -> Option<&Share> {
        self.holders.get(&task).map(|holder| &holder.share)
    }

    /// For the task whose turn it is. `bars` are this round's so far, and `setting` is `gpus` in the settings.
    pub fn decide(
        &mut self,
        turn: Turn,
        need: Need,
        bars: &[Bar],
        setting: Option<&[String]>,
        now: Instant,
    ) -> Verdict {
        // The queue did not know of a reservation that is learnt.
        if need.lane().bar(turn, bars).is_some() {
            return Verdict::Wait(Vec::new());
        }
        let wait = |scopes: &[Scope], cause| {
            Verdict::Wait(scopes.iter().map(|&scope| Bar { waiter: turn, scope, cause }).collect())
        };
        let gpus = match self.free_gpus(need.gpus, setting) {
            Ok(gpus) => gpus,
            Err(Shortage::Impossible(cause)) if self.cards.confirms_start(now) => {
                return Verdict::Refuse(cause);
            }
            Err(shortage) => {
                let cause = self.cause_of_wait_for_gpus(&shortage, now);
                // If no end of a task would be enough, it is no use to keep free GPUs for it.
                let lets_smaller_pass = cause == Cause::Shortage && shortage.outlasts_tasks();
                return wait(&[Scope::Gpus(if lets_smaller_pass { need.gpus } else { 1 })], cause);
            }
        };
        // It keeps its turn at the GPUs while it waits for memory, or it might never find both at once.
        let scopes = [(need.memory > 0).then_some(Scope::Memory), (need.gpus > 0).then_some(Scope::Gpus(1))];
        let scopes: Vec<_> = scopes.into_iter().flatten().collect();
        if self.memory_shortage(need).is_some() {
            let cause = if self.memory.confirms_wait(now) { Cause::Shortage } else { Cause::Reading };
            return wait(&scopes, cause);
        }
        if need.gpus > 0 && !self.halfway.contains(&Some(turn.task)) && !self.cards.confirms_start(now) {
            return wait(&scopes, Cause::Reading);
        }
        if self.must_measure(need) && !self.memory.confirms_start(now) {
            self.halfway[0] = Some(turn.task);
            return wait(&scopes, Cause::Reading);
        }
        Verdict::Start(Share { gpus, memory: need.memory })
    }

    /// What it lacks, by the last readings.
    pub fn shortage(&self, need: Need, setting: Option<&[String]>) -> Option<Shortage> {
        self.free_gpus(need.gpus, setting).err().or_else(|| self.memory_shortage(need))
    }

    fn free_gpus(&self, wanted: u32, setting: Option<&[String]>) -> Result<Vec<String>, Shortage> {
        let cards = match (&self.cards.last, setting) {
            _ if wanted == 0 => return Ok(Vec::new()),
            (Some(Ok(cards)), _) => cards.clone(),
            (None | Some(Err(_)), Some(_)) => Vec::new(),
            (Some(Err(cause)), None) => return Err(Shortage::Unlisted(cause.clone())),
            (None, None) => return Err(Shortage::Unread("a look at the GPUs")),
        };
        let gpus = Gpus::new(setting, cards);
        if let Some(cause) = gpus::refusal(wanted, gpus.names().len()) {
            return Err(Shortage::Impossible(cause));
        }
        let (mut free, mut users) = (Vec::new(), Vec::new());
        for name in gpus.names() {
            match self.user_of(name, &gpus) {
                Some(user) => users.push((name.clone(), user)),
                None => free.push(name.clone()),
            }
        }
        if free.len() < wanted as usize {
            return Err(Shortage::Gpus { wanted, free: free.len(), users });
        }
        free.truncate(wanted as usize);
        Ok(free)
    }

    fn cause_of_wait_for_gpus(&mut self, shortage: &Shortage, now: Instant) -> Cause {
        let is_confirmed = match shortage {
            // What our own tasks hold comes back with an event.
            Shortage::Gpus { users, .. } if users.iter().all(|(_, user)| user.is_ours()) => true,
            Shortage::Gpus { .. } | Shortage::Unlisted(_) => self.cards.confirms_wait(now),
            Shortage::Impossible(_) | Shortage::Unread(_) | Shortage::Memory { .. } => {
                self.cards.confirms_start(now)
            }
        };
        if is_confirmed { Cause::Shortage } else { Cause::Reading }
    }

    fn user_of(&self, name: &str, gpus: &Gpus) -> Option<User> {
        let has_it = |holder: &Holder| holder.share.gpus.iter().any(|held| gpus.are_same(held, name));
        match self.holders.iter().find(|(_, holder)| has_it(holder)) {
            Some((task, holder)) if holder.tenure == Tenure::Run => Some(User::Task(*task)),
            Some((task, _)) => Some(User::Leftovers(*task)),
            None => gpus.process_on(name).map(|pid| User::Process(pid.to_owned())),
        }
    }

    /// With no reservation to wait for, a task starts whatever is available.
    fn must_measure(&self, need: Need) -> bool {
        need.memory > 0 && self.reservations().next().is_some()
    }

    fn memory_shortage(&self, need: Need) -> Option<Shortage> {
        if !self.must_measure(need) {
            return None;
        }
        let Some(Memory { available, used }) = &self.memory.last else {
            return Some(Shortage::Unread("a look at the machine's memory"));
        };
        let unused = |(task, size): (TaskId, u64)| size.saturating_sub(used.get(&task).copied().unwrap_or(0));
        let free = self.reservations().map(unused).fold(*available, u64::saturating_sub);
        (free < need.memory).then(|| Shortage::Memory {
            wanted: need.memory,
            free,
            holders: self.reservations().map(|(task, _)| task).collect(),
        })
    }
}
