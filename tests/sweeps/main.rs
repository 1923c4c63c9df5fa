//! Sweeps, through the real programs.

#[path = "../common/mod.rs"]
mod common;

mod life;
