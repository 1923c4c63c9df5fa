//! What is left of a sweep for its rerun.

use serde::{Deserialize, Serialize};

use crate::model::TaskId;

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

    pub fn row(&self, position: u32) -> u32 {
        let (start, first) =
            self.stretches[self.stretches.partition_point(|&(start, _)| start <= position) - 1];
        first + (position - start)
    }

    pub fn position(&self, row: u32) -> Option<u32> {
        let index = self.stretches.partition_point(|&(_, first)| first <= row).checked_sub(1)?;
        let ((start, first), next) = (self.stretches[index], self.stretches.get(index + 1));
        Some(start + (row - first)).filter(|&position| position < next.map_or(self.length, |&(next, _)| next))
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
