//! Fetching a sweep's members. They come in pages, between which other clients get their turn.

use super::Client;
use crate::error::{Error, Result};
use crate::model::outcome::Phase;
use crate::model::sweep::view::MemberView;
use crate::model::view::TaskView;
use crate::model::{TaskId, TaskRef};
use crate::protocol::requests::{Find, FindMembers, PAGE, Selection, ShowMembers, Status, WhichMembers};

impl Client {
    /// Refuses any other task.
    pub fn sweep(&mut self, task: TaskRef) -> Result<TaskView> {
        let task = self.call(Status(task))?;
        let id = task.id;
        match (&task.members, task.sweep) {
            (Some(_), _) => Ok(task),
            (None, Some(sweep)) => {
                Err(Error::failed(format!("task {id} is a member; name its sweep, {sweep}")))
            }
            (None, None) => Err(Error::failed(format!("task {id} is no sweep; see bgctl list --all"))),
        }
    }

    /// The sweep that a selection names, if it names nothing else. Its states are not looked at.
    pub fn named_sweep(&mut self, selection: &Selection) -> Result<Option<TaskView>> {
        if selection.tasks.len() != 1 {
            return Ok(None);
        }
        let ids = self.call(Find(Selection { states: Vec::new(), ..selection.clone() }))?;
        let [id] = ids[..] else { return Ok(None) };
        Ok(self.tasks(&[id])?.pop().filter(|task| task.members.is_some()))
    }

    /// In these states, or in any if none is given.
    pub fn members(&mut self, sweep: &TaskView, states: &[Phase]) -> Result<Vec<TaskId>> {
        match &sweep.members {
            Some(view) if states.is_empty() => Ok(view.ids(sweep.id).map(TaskId).collect()),
            _ => self.find_members(sweep.id, WhichMembers::InStates(states.into())),
        }
    }

    pub fn find_members(&mut self, sweep: TaskId, which: WhichMembers) -> Result<Vec<TaskId>> {
        let (mut ids, mut next) = (Vec::new(), Some(0));
        while let Some(from) = next {
            let found = self.call(FindMembers { sweep, which: which.clone(), from })?;
            ids.extend(found.ids);
            next = found.next;
        }
        Ok(ids)
    }

    pub fn each_member(
        &mut self,
        ids: &[TaskId],
        mut visit: impl FnMut(&Self, MemberView) -> Result<()>,
    ) -> Result<()> {
        for page in ids.chunks(PAGE) {
            self.call(ShowMembers(page.to_vec()))?.into_iter().try_for_each(|member| visit(self, member))?;
        }
        Ok(())
    }
}
