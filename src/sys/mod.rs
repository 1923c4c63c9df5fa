//! What bgctl needs of Linux: processes, descriptors, cgroups and files. All `unsafe` is here.

pub mod alarm;
pub mod crash;
pub mod files;
pub mod process;
pub mod raw;
