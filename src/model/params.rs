//! What sets a member apart from the rest of its sweep.

use serde::{Deserialize, Serialize};

use super::bytes::Bytes;

/// The parameter that holds a line of input.
pub const LINE: &str = "line";

/// The values of one member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Params {
    /// Its row, from 1. A rerun keeps it.
    pub number: u32,
    pub values: Vec<(String, Bytes)>,
}

impl Params {
    /// `lr=0.1 seed=3`, with a line of input bare. It may hold control characters.
    pub fn describe(&self) -> String {
        let one = |(name, value): &(String, Bytes)| match &**name {
            LINE => value.lossy().into_owned(),
            _ => format!("{name}={}", value.lossy()),
        };
        self.values.iter().map(one).collect::<Vec<_>>().join(" ")
    }

    pub fn get(&self, name: &str) -> Option<&Bytes> {
        self.values.iter().find(|(known, _)| known == name).map(|(_, value)| value)
    }
}
