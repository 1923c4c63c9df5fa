//! The order among tasks that need GPUs or memory. One that is turned away bars later ones from what it
//! waits for, so that small tasks cannot starve a large one. Those that need none of that pass it.

use std::cmp::Reverse;

use crate::model::TaskId;
use crate::model::options::Options;

/// The lowest goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    pub priority: Reverse<i32>,
    pub task: TaskId,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Need {
    pub gpus: u32,
    /// Its reservation, in bytes.
    pub memory: u64,
}

/// The tasks of one lane are barred together. The default one never is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lane {
    gpus: u32,
    has_reservation: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bar {
    /// It holds for this turn and all later ones.
    pub waiter: Turn,
    pub scope: Scope,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    /// Tasks that need at least this many.
    Gpus(u32),
    Memory,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Shortage,
    /// There may well be enough, so a barred task keeps its turn in its group until that is known.
    Reading,
}

impl Turn {
    pub fn new(task: TaskId, priority: i32) -> Self {
        Self { priority: Reverse(priority), task }
    }
}

impl Need {
    /// Without what may be learnt. A sweep's is its members', and another machine shares out its own.
    pub fn asked(options: &Options) -> Self {
        if options.is_sweep || !options.location.is_here() {
            return Self::default();
        }
        Self { gpus: options.gpus, memory: options.reserve.unwrap_or(0) }
    }

    pub fn lane(self) -> Lane {
        Lane { gpus: self.gpus, has_reservation: self.memory > 0 }
    }
}

impl Bar {
    /// Whether it may stand without another try. One that lets smaller tasks pass may be out of date by then.
    pub fn keeps_place(&self) -> bool {
        self.cause == Cause::Shortage && matches!(self.scope, Scope::Gpus(1) | Scope::Memory)
    }
}

impl Lane {
    pub fn bar(self, turn: Turn, bars: &[Bar]) -> Option<Bar> {
        let applies = |bar: &&Bar| match bar.scope {
            // A group that stands still for a reading may hide an earlier waiter of any lane.
            _ if bar.cause == Cause::Reading => self != Self::default(),
            Scope::Gpus(fewest) => self.gpus >= fewest,
            Scope::Memory => self.has_reservation,
        };
        bars.iter().filter(|bar| bar.waiter <= turn).filter(applies).min_by_key(|bar| bar.cause).copied()
    }
}
