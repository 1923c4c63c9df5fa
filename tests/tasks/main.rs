//! Commands from their start to their end, through the real programs.

#[path = "../common/mod.rs"]
mod common;

mod batches;
mod bulk;
mod changes;
mod crashes;
mod damage;
mod ending;
mod erasure;
mod idle;
mod input;
mod listing;
mod logs;
mod output_wakes;
mod points;
mod queue;
mod refusals;
mod scale;
mod shortages;
mod starting;
mod systemd;
mod wakes;
mod worlds;
