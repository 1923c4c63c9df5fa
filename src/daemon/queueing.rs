//! Changing the queue: a task's place in it, and the rules of its groups.

use std::rc::Rc;

use jiff::Timestamp;

use super::{Core, Topic};
use crate::error::{Error, Result};
use crate::model::spec::DEFAULT_GROUP;
use crate::model::{Inbox, TaskRef};
use crate::protocol::requests::{RuleChange, Setting};

impl Core {
    pub fn set(&mut self, reference: &TaskRef, own_inbox: &Inbox, setting: Setting) -> Result<()> {
        let mut task = self.task(self.resolve(reference, own_inbox)?)?;
        let (id, earlier_group) = (task.id, task.options.group().to_owned());
        if task.life.end().is_some() {
            return Err(Error::failed(format!(
                "task {id} has ended, so its place in the queue no longer counts"
            )));
        } else if (!task.options.location.is_here() && task.life.resumes())
            || (setting.group.is_some() && task.life.place().is_some())
            || task.options.location.host().is_some()
        {
            return Err(Error::failed(format!("task {id} has left this machine's queue")));
        }
        let options = Rc::make_mut(&mut task.options);
        options.group = setting.group.or(options.group.take());
        let group = self.group(options.group())?;
        let first = setting.first.then(|| group.top_priority().saturating_add(1));
        options.priority = first.or(setting.priority).unwrap_or(options.priority);
        self.store.save_options(&task)?;
        self.reschedule(&task, Timestamp::now());
        self.touch(&Topic::Group(earlier_group));
        Ok(())
    }

    pub fn change_group(&mut self, name: &str, change: &RuleChange) -> Result<()> {
        let (rules, unfinished) = match self.group(name) {
            Ok(group) => (group.rules, group.unfinished),
            Err(_) if matches!(change, RuleChange::Slots(_)) => Default::default(),
            Err(unknown) => return Err(unknown),
        };
        let rules = change.applied_to(rules);
        match rules {
            Some(rules) => self.queue.set_group(name, rules),
            None if name == DEFAULT_GROUP => {
                return Err(Error::failed("the default group cannot be removed"));
            }
            None if unfinished > 0 => {
                return Err(Error::failed(format!(
                    "group '{name}' has unfinished tasks; wait for them or stop them first"
                )));
            }
            None => self.queue.remove_group(name),
        }
        self.agenda.should_dispatch = true;
        self.touch(&Topic::Anything);
        self.store.save_group(name, rules)
    }
}
