//! Schedules as systemd sees them: calendar expressions, and the units of timers.

pub mod calendar;
pub mod units;
