//! The `[agents]` settings.

use serde::Deserialize;

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Agents {
    /// Keep foreground monitor loops out of an agent's shell.
    pub divert: bool,
}

impl Default for Agents {
    fn default() -> Self {
        Self { divert: true }
    }
}
