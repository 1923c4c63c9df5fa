//! The coding agents. All that bgctl knows of one is its [`profile::AgentProfile`], in a file of its own.

mod claude;
mod codex;
pub mod dialect;
mod gemini;
mod opencode;
mod pi;
pub mod profile;
pub mod reasoning;

use clap::ValueEnum;
use clap::builder::PossibleValue;

pub type Agent = &'static profile::AgentProfile;

pub const AGENTS: &[Agent] =
    &[&claude::PROFILE, &codex::PROFILE, &gemini::PROFILE, &opencode::PROFILE, &pi::PROFILE];

pub fn named(name: &str) -> Option<Agent> {
    AGENTS.iter().copied().find(|agent| agent.name == name)
}

pub fn names() -> Vec<&'static str> {
    AGENTS.iter().map(|agent| agent.name).collect()
}

impl ValueEnum for Agent {
    fn value_variants<'a>() -> &'a [Self] {
        AGENTS
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(self.name.into())
    }
}
