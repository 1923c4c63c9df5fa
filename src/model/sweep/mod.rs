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

use serde::{Deserialize, Serialize};

use super::bytes::Bytes;
use super::spec::Job;

pub const MOST_JOBS: u32 = 10_000;
pub const MOST_MEMBERS: u32 = 10_000_000;
/// The parameter that holds a line of input.
pub const LINE: &str = "line";

/// It is stored, so a new field needs a default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sweep {
    /// With placeholders. Without one, each member's [`LINE`] is a line for the shell.
    pub template: Option<Job>,
    /// They multiply, and the last changes fastest.
    pub axes: Vec<Axis>,
    /// How many members run at once. `None` is the cores of the machine that runs them.
    pub jobs: Option<u32>,
    pub max_fails: Option<u32>,
    /// For a rerun. Only a [`plan::Plan`] has it, since it may be long.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remainder: Option<plan::Remainder>,
    /// `--cwd` as it was typed, if it has placeholders. It starts from the sweep's own folder.
    #[serde(default)]
    pub cwd: Option<Bytes>,
    /// The variables whose values have placeholders. Those may be secret, and stay in the environment.
    #[serde(default)]
    pub env: Vec<Bytes>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Axis {
    List {
        name: String,
        values: Vec<Bytes>,
    },
    /// Both ends are included, and `last` may be the smaller. They are padded with zeros to `width`.
    Numbers {
        name: String,
        first: i64,
        last: i64,
        width: usize,
    },
    /// Its rows are stored apart, under this key. A sweep has at most one.
    Table {
        names: Vec<String>,
        key: String,
        rows: u32,
    },
}

/// The values of one member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Params {
    /// Its row, from 1. A rerun keeps it.
    pub number: u32,
    pub values: Vec<(String, Bytes)>,
}

impl Axis {
    pub fn length(&self) -> u64 {
        match self {
            Self::List { values, .. } => values.len() as u64,
            Self::Numbers { first, last, .. } => first.abs_diff(*last).saturating_add(1),
            Self::Table { rows, .. } => (*rows).into(),
        }
    }

    /// `None` for a table, whose rows are elsewhere.
    pub fn value(&self, index: u64) -> Option<Bytes> {
        match self {
            Self::List { values, .. } => Some(values[index as usize].clone()),
            Self::Numbers { first, last, width, .. } => {
                let number = if first <= last {
                    first.wrapping_add_unsigned(index)
                } else {
                    first.wrapping_sub_unsigned(index)
                };
                Some(format!("{number:0width$}").into())
            }
            Self::Table { .. } => None,
        }
    }

    pub fn names(&self) -> &[String] {
        match self {
            Self::List { name, .. } | Self::Numbers { name, .. } => std::slice::from_ref(name),
            Self::Table { names, .. } => names,
        }
    }
}

impl Sweep {
    pub fn rows(&self) -> u64 {
        self.axes.iter().map(Axis::length).fold(1, u64::saturating_mul)
    }

    pub fn names(&self) -> Vec<&str> {
        self.axes.iter().flat_map(Axis::names).map(String::as_str).collect()
    }

    /// The key of its table, if it has one.
    pub fn table(&self) -> Option<&str> {
        self.axes.iter().find_map(|axis| match axis {
            Axis::Table { key, .. } => Some(&**key),
            Axis::List { .. } | Axis::Numbers { .. } => None,
        })
    }

    /// `row` counts from 0. `table_row` reads one row of the table.
    pub fn params<E>(
        &self,
        row: u32,
        mut table_row: impl FnMut(u32) -> Result<Vec<Bytes>, E>,
    ) -> Result<Params, E> {
        let (mut values, mut period) = (Vec::new(), self.rows());
        for axis in &self.axes {
            period /= axis.length();
            let index = u64::from(row) / period % axis.length();
            let own = match axis.value(index) {
                Some(value) => vec![value],
                None => table_row(index as u32)?,
            };
            values.extend(axis.names().iter().cloned().zip(own));
        }
        Ok(Params { number: row + 1, values })
    }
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
