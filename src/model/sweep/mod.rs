//! A sweep: one command, run once for each row of values. Its members are worked out when they are
//! needed, so a million of them cost no more to accept than a few.

pub mod check;
pub mod outlook;
pub mod param;
pub mod placeholder;
pub mod plan;
pub mod results;
pub mod rows;
pub mod shell;
pub mod tally;
pub mod template;
pub mod view;

pub use super::params::{LINE, Params};
pub use super::spec::sweep::{Axis, Sweep};

pub const MOST_JOBS: u32 = 10_000;
pub const MOST_MEMBERS: u32 = 10_000_000;
