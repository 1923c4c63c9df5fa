//! What bgctl needs of Linux: processes, descriptors, cgroups and files. All `unsafe` is here.

pub mod alarm;
pub mod census;
pub mod cgroup;
pub mod child;
pub mod crash;
pub mod files;
pub mod limits;
pub mod memory;
pub mod process;
pub mod signals;
pub mod world;
