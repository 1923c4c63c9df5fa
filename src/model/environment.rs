//! What a command inherits from whoever asked for it.

use serde::{Deserialize, Serialize};

use super::bytes::Bytes;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Environment {
    /// Names and values. Of two with one name, the later counts.
    pub env: Vec<(Bytes, Bytes)>,
    pub umask: u32,
    /// Each resource's number, soft limit and hard limit.
    pub ulimits: Vec<(u32, u64, u64)>,
    /// From `--input`. It may be large or secret, so it is stored once and erased, as variables are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<Bytes>,
}

impl Environment {
    pub fn var(&self, name: &str) -> Option<&Bytes> {
        let found = self.env.iter().rfind(|(key, _)| key.0 == name.as_bytes());
        found.map(|(_, value)| value)
    }

    /// In their order, without those that a later one replaces.
    pub fn distinct_env(&self) -> impl Iterator<Item = &(Bytes, Bytes)> {
        let last: std::collections::BTreeMap<_, _> =
            self.env.iter().enumerate().map(|(index, (name, _))| (&name.0, index)).collect();
        self.env
            .iter()
            .enumerate()
            .filter(move |(index, (name, _))| last[&name.0] == *index)
            .map(|(_, variable)| variable)
    }

    pub fn set(&mut self, name: &str, value: impl Into<Bytes>) {
        self.env.push((name.into(), value.into()));
    }

    /// Removes the latest setting of each name, which uncovers any earlier one.
    pub fn take(&mut self, names: &[Bytes]) -> Vec<(Bytes, Bytes)> {
        let take = |name| Some(self.env.remove(self.env.iter().rposition(|(key, _)| key == name)?));
        let mut taken: Vec<_> = names.iter().rev().filter_map(take).collect();
        taken.reverse();
        taken
    }
}
