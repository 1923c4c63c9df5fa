//! A manager that starts no keepers: since when, and whether to stop asking it.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use super::Failure;

/// Longer than a re-exec, or a restart of the bus.
const PATIENCE: Duration = Duration::from_secs(5);
/// A refusal stands for as long as it has lasted, within these bounds. Trying has its price: a
/// descriptor that SELinux drops can cost the manager its own connection to the bus.
const SHORTEST_REST: Duration = Duration::from_secs(5);
const LONGEST_REST: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Outage(RefCell<Option<State>>);

enum State {
    /// It has been away, or has refused once.
    Suspected {
        since: Instant,
    },
    Refusing {
        since: Instant,
        until: Instant,
        cause: String,
    },
}

impl Outage {
    /// For a start that was asked for at `began`.
    pub fn note(&self, failure: &Failure, began: Instant) {
        let mut state = self.0.borrow_mut();
        let now = Instant::now();
        let refusing = |since: Instant, cause: &String| State::Refusing {
            since,
            until: now + (now - since).clamp(SHORTEST_REST, LONGEST_REST),
            cause: cause.clone(),
        };
        *state = Some(match (state.take(), failure) {
            (None, _) => State::Suspected { since: began },
            (Some(State::Suspected { .. }), Failure::Refused(cause)) => refusing(now, cause),
            (Some(State::Refusing { since, .. }), Failure::Refused(cause)) => refusing(since, cause),
            (Some(known), Failure::Away(_)) => known,
        });
    }

    /// A keeper has come up in a unit.
    pub fn end(&self) {
        self.0.take();
    }

    pub fn is_on(&self) -> bool {
        self.0.borrow().is_some()
    }

    pub fn has_lasted(&self) -> bool {
        match *self.0.borrow() {
            None => false,
            Some(State::Suspected { since }) => since.elapsed() >= PATIENCE,
            Some(State::Refusing { .. }) => true,
        }
    }

    /// Why the manager is not asked for now.
    pub fn refusal(&self) -> Option<String> {
        match &*self.0.borrow() {
            Some(State::Refusing { until, cause, .. }) if Instant::now() < *until => Some(cause.clone()),
            _ => None,
        }
    }
}
