//! bgctl runs jobs in the background and reports each end exactly once, whatever crashes.
//! This library is the inside of its three programs, and no public interface; see
//! `docs/architecture.md`.

pub mod agents;
pub mod backend;
pub mod cli;
pub mod client;
pub mod config;
pub mod daemon;
pub mod drivers;
pub mod error;
pub mod http;
pub mod keeper;
pub mod model;
pub mod notify;
pub mod programs;
pub mod protocol;
pub mod schedule;
pub mod store;
pub mod sys;
pub mod top;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
