//! Coding agents: their tools, the hooks that wake them, and putting both in their settings.

pub mod hook;
pub mod install;
pub mod mcp;
pub mod monitor;
mod news;
pub mod plugin;
mod render;
mod tools;
