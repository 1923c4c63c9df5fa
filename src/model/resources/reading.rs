//! What was last seen of memory or of the GPUs, and when to look again. No event says that another
//! program has freed either, so they are looked at for as long as a task waits, and at no other time.

use std::time::{Duration, Instant};

/// A task starts only on a reading as young as this.
const FRESH: Duration = Duration::from_millis(250);

pub struct Reading<T> {
    pub last: Option<T>,
    /// Between two readings, while a task waits.
    period: Duration,
    state: State,
    /// A task has given some back since the last reading began.
    has_changed: bool,
    /// When the tasks of this round want the next one.
    due: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Missing,
    Taken(Instant),
    /// Under way, with no earlier one worth going by.
    Awaited,
    /// Under way, for a task that the last one turned away.
    Repeated,
}

impl<T> Reading<T> {
    pub fn every(period: Duration) -> Self {
        Self { last: None, period, state: State::Missing, has_changed: false, due: None }
    }

    pub fn take_in(&mut self, value: T, now: Instant) {
        (self.last, self.state) = (Some(value), State::Taken(now));
    }

    pub fn note_release(&mut self) {
        self.has_changed = true;
    }

    pub fn begin_round(&mut self) {
        self.due = None;
    }

    /// Whether a task may be started or refused on it. If not, a new one is due.
    pub fn confirms_start(&mut self, now: Instant) -> bool {
        let is_fresh = matches!(self.state, State::Taken(at) if now <= at + FRESH);
        if !is_fresh {
            self.renew(now);
        }
        is_fresh
    }

    /// Whether a task may be left waiting on it. Either way, a new one will be due.
    pub fn confirms_wait(&mut self, now: Instant) -> bool {
        match self.state {
            State::Taken(at) if !self.has_changed && now <= at + 2 * self.period => {
                self.due = Some(at + self.period)
            }
            State::Repeated if !self.has_changed => {}
            State::Missing | State::Taken(_) | State::Awaited | State::Repeated => {
                self.renew(now);
                return false;
            }
        }
        true
    }

    /// True if one is to be taken now.
    pub fn begin_if_due(&mut self, now: Instant) -> bool {
        if self.due.take_if(|due| *due <= now).is_none() {
            return false;
        }
        self.state = if self.state == State::Missing { State::Awaited } else { State::Repeated };
        self.has_changed = false;
        true
    }

    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    fn renew(&mut self, now: Instant) {
        if let State::Missing | State::Taken(_) = self.state {
            (self.state, self.due) = (State::Missing, Some(now));
        }
    }
}
