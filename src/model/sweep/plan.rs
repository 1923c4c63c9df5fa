//! Which members a sweep has. Their ids follow its own, and each one's job and options are made from its.

use std::ops::RangeInclusive;
use std::rc::Rc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Params, Sweep, template};
use crate::model::TaskId;
use crate::model::options::{Member, Options};
use crate::model::task::{Life, Task};

pub struct Plan {
    pub id: TaskId,
    pub sweep: Sweep,
    pub options: Options,
    pub created_at: Timestamp,
}

/// The rows that a rerun runs. The others are those of the sweep that it reruns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remainder {
    pub of: TaskId,
    pub length: u32,
    /// Each stretch of rows: the position of its first member, and that member's row.
    stretches: Vec<(u32, u32)>,
}

impl Remainder {
    pub fn new(of: TaskId) -> Self {
        Self { of, length: 0, stretches: Vec::new() }
    }

    /// Rows come in order.
    pub fn push(&mut self, row: u32) {
        if self.stretches.last().is_none_or(|&(position, first)| row - first != self.length - position) {
            self.stretches.push((self.length, row));
        }
        self.length += 1;
    }

    fn row(&self, position: u32) -> u32 {
        let (start, first) =
            self.stretches[self.stretches.partition_point(|&(start, _)| start <= position) - 1];
        first + (position - start)
    }

    fn position(&self, row: u32) -> Option<u32> {
        let index = self.stretches.partition_point(|&(_, first)| first <= row).checked_sub(1)?;
        let ((start, first), next) = (self.stretches[index], self.stretches.get(index + 1));
        Some(start + (row - first)).filter(|&position| position < next.map_or(self.length, |&(next, _)| next))
    }
}

impl Sweep {
    /// How many members it has.
    pub fn total(&self) -> u32 {
        self.remainder.as_ref().map_or(self.rows() as u32, |remainder| remainder.length)
    }
}

impl Plan {
    pub fn members(&self) -> RangeInclusive<u64> {
        self.id.0 + 1..=self.id.0 + u64::from(self.sweep.total())
    }

    /// Of one of its members.
    pub fn row(&self, member: TaskId) -> u32 {
        let position = (member.0 - self.id.0 - 1) as u32;
        self.sweep.remainder.as_ref().map_or(position, |remainder| remainder.row(position))
    }

    /// The member that has this row, or else the earlier sweep to ask.
    pub fn member_of_row(&self, row: u32) -> Result<TaskId, TaskId> {
        let position = match &self.sweep.remainder {
            Some(remainder) => remainder.position(row).ok_or(remainder.of)?,
            None => row,
        };
        Ok(TaskId(self.id.0 + 1 + u64::from(position)))
    }

    pub fn member(&self, id: TaskId, params: Params, life: Life) -> Task {
        let job = template::job(self.sweep.template.as_ref(), &params);
        let cwd = template::folder(&self.sweep, &self.options.cwd, &params);
        let options = Options { cwd, ..self.options.for_member(Member { sweep: self.id, params }) };
        Task { id, job, options: Rc::new(options), created_at: self.created_at, life, damage: None }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_remainder_has_exactly_its_rows_in_order(rows in prop::collection::btree_set(0..40u32, 0..40)) {
            let (mut remainder, rows) = (Remainder::new(TaskId(1)), Vec::from_iter(rows));
            rows.iter().for_each(|&row| remainder.push(row));
            prop_assert_eq!(&Vec::from_iter((0..remainder.length).map(|position| remainder.row(position))), &rows);
            for row in 0..41 {
                prop_assert_eq!(remainder.position(row), rows.binary_search(&row).ok().map(|index| index as u32));
            }
        }
    }
}
