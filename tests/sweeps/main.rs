//! Sweeps, through the real programs.

#[path = "../common/mod.rs"]
mod common;

mod life;
mod front;
mod quoting;
