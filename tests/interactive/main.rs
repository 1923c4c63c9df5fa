//! Input for tasks, `attach` and `top`, on a real pseudo-terminal.

mod attach;
#[path = "../common/mod.rs"]
mod common;
mod screen;
mod send;
mod sweeps;
mod terminal;
mod top;
mod wait;
