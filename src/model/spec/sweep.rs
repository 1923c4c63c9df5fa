//! What a sweep was asked to be.

use serde::{Deserialize, Serialize};

use super::Job;
use super::remainder::Remainder;
use crate::model::bytes::Bytes;
use crate::model::params::Params;

/// It is stored, so a new field needs a default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sweep {
    /// With placeholders. Without one, each member's line of input is a line for the shell.
    pub template: Option<Job>,
    /// They multiply, and the last changes fastest.
    pub axes: Vec<Axis>,
    /// How many members run at once. `None` is the cores of the machine that runs them.
    pub jobs: Option<u32>,
    pub max_fails: Option<u32>,
    /// For a rerun. Only its plan has it, since it may be long.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remainder: Option<Remainder>,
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

    /// How many members it has.
    pub fn total(&self) -> u32 {
        self.remainder.as_ref().map_or(self.rows() as u32, |remainder| remainder.length)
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
