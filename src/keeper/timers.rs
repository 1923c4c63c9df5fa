//! A run's timeout, and how long it has been silent. Neither counts while it is paused.

use std::time::{Duration, Instant};

use crate::model::claim::Cause;
use crate::protocol::keeper::Assignment;

/// Its times are running time, counted from the run's start.
pub struct Timers {
    pub timeout: Option<Duration>,
    idle_timeout: Option<Duration>,
    notify_idle: Option<Duration>,
    last_output: Duration,
    before_last_pause: Duration,
    /// `None` while it is paused.
    running_since: Option<Instant>,
}

impl Timers {
    pub fn new(&Assignment { timeout, idle_timeout, notify_idle, .. }: &Assignment) -> Self {
        let (last_output, before_last_pause) = Default::default();
        Self {
            timeout,
            idle_timeout,
            notify_idle,
            last_output,
            before_last_pause,
            running_since: Some(Instant::now()),
        }
    }

    pub fn note_output(&mut self) {
        self.last_output = self.running_time();
    }

    /// What a command leaves behind may be as silent as it likes.
    pub fn note_exit(&mut self) {
        (self.idle_timeout, self.notify_idle) = (None, None);
    }

    pub fn set_paused(&mut self, paused: bool) {
        self.before_last_pause = self.running_time();
        self.running_since = (!paused).then(Instant::now);
    }

    /// Why the run is to be ended now, if it is.
    pub fn expired(&self) -> Option<Cause> {
        let ends = [(self.timeout, Cause::Timeout), (self.after_silence(self.idle_timeout), Cause::Idle)];
        ends.into_iter().find(|(due, _)| self.has_passed(*due)).map(|(_, cause)| cause)
    }

    /// True once.
    pub fn take_stall(&mut self) -> bool {
        self.has_passed(self.after_silence(self.notify_idle)) && self.notify_idle.take().is_some()
    }

    pub fn deadline(&self) -> Option<Instant> {
        let times =
            [self.timeout, self.after_silence(self.idle_timeout), self.after_silence(self.notify_idle)];
        let next = times.into_iter().flatten().min()?;
        self.running_since?.checked_add(next.saturating_sub(self.before_last_pause))
    }

    fn after_silence(&self, length: Option<Duration>) -> Option<Duration> {
        self.last_output.checked_add(length?)
    }

    fn has_passed(&self, time: Option<Duration>) -> bool {
        time.is_some_and(|time| time <= self.running_time())
    }

    fn running_time(&self) -> Duration {
        self.before_last_pause + self.running_since.map_or(Duration::ZERO, |since| since.elapsed())
    }
}
