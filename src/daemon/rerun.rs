//! New tasks in place of finished ones. Those that waited for each other do so again.

use std::collections::{HashMap, HashSet};

use super::Core;
use crate::drivers;
use crate::error::{Error, Result};
use crate::model::spec::{Dependency, Job, Options, Submission};
use crate::model::task::Phase;
use crate::model::{Inbox, TaskId, TaskRef};
use crate::protocol::requests::Selection;
use crate::store::tasks::Filter;

impl Core {
    pub fn rerun(&mut self, selection: &Selection, own_inbox: &Inbox) -> Result<Vec<TaskId>> {
        let ids = match selection.tasks.is_empty() {
            true => self.store.find(Filter { not_rerun: true, ..self.filter(selection)? })?,
            false => self.select(selection, own_inbox)?,
        };
        let together: HashSet<TaskId> = ids.iter().copied().collect();
        let mut checked = Vec::new();
        for &id in &ids {
            let mut submission = self.submission_like(id, &together)?;
            let waits_again = !submission.options.after.is_empty();
            self.check_as(&mut submission, own_inbox, waits_again)?;
            // Without its environment, which is read again below: there may be a great many.
            checked.push((id, submission.jobs, submission.options));
        }
        checked.sort_by_key(|(id, ..)| *id);
        let mut replacements = HashMap::new();
        for (id, jobs, mut options) in checked {
            for dependency in &mut options.after {
                if let TaskRef::Id(other) = &mut dependency.task {
                    *other = replacements.get(other).copied().unwrap_or(*other);
                }
            }
            for new in self.admit(Submission { jobs, options, environment: self.store.environment(id)? })? {
                self.store.save_replacement(id, new)?;
                replacements.insert(id, new);
            }
        }
        Ok(ids.iter().filter_map(|id| replacements.get(id).copied()).collect())
    }

    fn submission_like(&self, id: TaskId, together: &HashSet<TaskId>) -> Result<Submission> {
        let task = self.task(id)?;
        if task.life.end().is_none() {
            return Err(Error::failed(format!("task {id} has not ended; wait for it or stop it first")));
        }
        let after = task
            .options
            .after
            .iter()
            .filter_map(|dependency| self.renewed(id, dependency, together).transpose());
        let options = Options {
            delay: None,
            at: None,
            // Or a failure like the schedule's last would be told to nobody.
            schedule: None,
            after: after.collect::<Result<_>>()?,
            ..(*task.options).clone()
        };
        let job = match task.job {
            Job::Watch(target) => Job::Watch(drivers::watch::target::renewed(target)?),
            other => other,
        };
        Ok(Submission { jobs: vec![job], options, environment: self.store.environment(id)? })
    }

    /// The dependency on the latest rerun of what `id` waited for, or `None` if that is settled.
    fn renewed(
        &self,
        id: TaskId,
        dependency: &Dependency,
        together: &HashSet<TaskId>,
    ) -> Result<Option<Dependency>> {
        let TaskRef::Id(mut other) = dependency.task else { return Ok(None) };
        while !together.contains(&other)
            && let Some(replacement) = self.store.replacement(other)?
        {
            other = replacement;
        }
        match self.store.task(other)?.map(|task| task.life.phase()) {
            Some(phase) if together.contains(&other) || !phase.is_end() => {
                Ok(Some(Dependency { task: TaskRef::Id(other), ..*dependency }))
            }
            Some(phase) if phase != Phase::Completed && !dependency.any_end => Err(Error::failed(format!(
                "task {id} waits for task {other}, which did not complete; rerun that too, or clear it"
            ))),
            _ => Ok(None),
        }
    }
}
