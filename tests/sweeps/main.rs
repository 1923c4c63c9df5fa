//! Sweeps, through the real programs.

#[path = "../common/mod.rs"]
mod common;

mod front;
mod life;
mod quoting;
mod results;
mod showing;
