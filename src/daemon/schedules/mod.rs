//! Schedules: making their tasks, and keeping systemd's timers as the database says.

mod firing;
mod timers;

pub use firing::{Trigger, fire, get, unknown};
pub use timers::Timers;
