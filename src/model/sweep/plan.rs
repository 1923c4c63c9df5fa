//! Which members a sweep has. Their ids follow its own, and each one's job and options are made from its.

use std::ops::RangeInclusive;
use std::rc::Rc;

use jiff::Timestamp;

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
