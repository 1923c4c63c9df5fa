//! Making wakes, and lending them to readers. A holder is named after its process and connection,
//! so that a reader keeps its wakes through a restart of the daemon.

use std::collections::HashSet;
use std::rc::{Rc, Weak};

use super::connection::Caller;
use super::{Core, Daemon, Topic, alarm};
use crate::client::wire::{Ends, PAGE};
use crate::error::{Error, Result};
use crate::keeper::processes::Identity;
use crate::model::task::Task;
use crate::model::wake::{Wake, WakeId, WakeKind};
use crate::model::{Inbox, TaskId, text};
use crate::store::tasks::Filter;

/// A `wait` or `stop` that will show its caller the ends of these tasks. Their exit wakes are held
/// for it from the start, or a waiting reader would wake the agent first.
pub struct Showing {
    holder: String,
    inbox: Inbox,
    tasks: HashSet<TaskId>,
}

#[derive(Default)]
pub struct Showings(Vec<Weak<Showing>>);

impl Core {
    pub fn wake_for_end(&mut self, task: &Task) -> Result<()> {
        if task.options.no_exit_wake {
            return Ok(());
        }
        let chars = self.settings.last_good().wakes.rules().tail_chars;
        let tail = match task.life.report.as_ref().and_then(|report| report.answer.result.as_deref()) {
            Some(result) => {
                text::first_chars(&text::plain(text::first_chars(result, 2 * chars).as_bytes()), chars)
                    .into_owned()
            }
            None => self.log_tail(task, chars),
        };
        self.wake(WakeKind::Exit, task, tail)
    }

    pub fn wake(&mut self, kind: WakeKind, task: &Task, tail: String) -> Result<()> {
        let inbox = &task.options.inbox;
        let shows = |showing: &Rc<Showing>| {
            kind == WakeKind::Exit && showing.inbox == *inbox && showing.tasks.contains(&task.id)
        };
        let showing = self.showings.0.iter().filter_map(Weak::upgrade).find(shows);
        let wake = Wake::new(kind, task, tail, self.log_path(task.id));
        self.store.add_wake(inbox, &wake, showing.as_ref().map(|showing| &*showing.holder))?;
        self.touch(&Topic::Inbox(inbox.clone()));
        Ok(())
    }

    /// It lasts until the result is dropped.
    pub fn begin_showing(&mut self, caller: &Caller, tasks: &[TaskId]) -> Rc<Showing> {
        let showing = Rc::new(Showing {
            holder: caller.holder().to_owned(),
            inbox: caller.inbox.clone(),
            tasks: tasks.iter().copied().collect(),
        });
        let all = &mut self.showings.0;
        all.retain(|earlier| earlier.strong_count() > 0);
        all.push(Rc::downgrade(&showing));
        showing
    }

    pub fn hold_shown_ends(&mut self, caller: &Caller, ends: &mut Ends) -> Result<()> {
        let holder = caller.holder();
        for task in &ends.tasks {
            ends.wakes.extend(self.store.take_exit_wake(
                &caller.inbox,
                task.id,
                holder,
                process_of(holder),
            )?);
        }
        Ok(())
    }

    pub fn free_wakes(&mut self, holder: &str, only_unsent: bool) -> Result<()> {
        if self.store.free_wakes(holder, only_unsent)? {
            self.touch(&Topic::FreedWakes);
        }
        Ok(())
    }

    pub fn acknowledge(&mut self, wakes: &[WakeId]) -> Result<()> {
        let mut unknown = None;
        for &wake in wakes {
            if !self.store.acknowledge(wake)? {
                unknown = Some(wake.0);
            }
        }
        unknown
            .map_or(Ok(()), |id| Err(Error::failed(format!("there is no wake {id}; see bgctl wakes --peek"))))
    }

    pub fn release(&mut self, caller: &Caller, wakes: &[WakeId]) -> Result<()> {
        for holder in [caller.holder(), process_of(caller.holder())] {
            wakes.iter().try_for_each(|&wake| self.store.return_wake(wake, holder))?;
        }
        self.touch(&Topic::FreedWakes);
        Ok(())
    }

    /// Gives one inbox the wakes and the tasks of another.
    pub fn move_inbox(&mut self, from: &Inbox, to: &Inbox) -> Result<()> {
        for id in self.store.find(Filter { inbox: Some(from), ..Filter::default() })? {
            let mut task = self.task(id)?;
            Rc::make_mut(&mut task.options).inbox = to.clone();
            self.store.save_options(&task)?;
        }
        self.store.move_wakes(from, to)?;
        self.touch(&Topic::Inbox(to.clone()));
        Ok(())
    }

    /// The connections are gone, so what each held stays with its process until that ends.
    pub fn adopt_wake_holders(&mut self) -> Result<()> {
        for holder in self.store.wake_holders()? {
            self.free_wakes(&holder, true)?;
            let process = process_of(&holder).to_owned();
            self.store.rename_holder(&holder, &process)?;
            let identity = serde_json::from_str::<(String, Identity)>(&process)
                .ok()
                .filter(|(boot, _)| *boot == self.boot);
            let Some(pidfd) = identity.and_then(|(_, identity)| identity.open()) else {
                self.free_wakes(&process, false)?;
                continue;
            };
            self.spawn(async move |daemon| {
                alarm::readable(pidfd).await?;
                daemon.with(|core| core.free_wakes(&process, false))
            });
        }
        Ok(())
    }
}

pub fn holder_name(boot: &str, pid: Option<i32>) -> String {
    let process = serde_json::to_string(&(boot, pid.and_then(Identity::of))).unwrap_or_default();
    format!("{process} {}", fastrand::u64(..))
}

fn process_of(holder: &str) -> &str {
    holder.split(' ').next().unwrap_or(holder)
}

pub async fn take(
    daemon: &Daemon,
    caller: &Caller,
    inbox: Inbox,
    wait: bool,
    most: usize,
) -> Result<Vec<Wake>> {
    let holder = caller.holder();
    let take = |core: &mut Core| {
        let wakes = core.store.take_wakes(&inbox, holder, process_of(holder), most.min(PAGE))?;
        Ok((!wait || !wakes.is_empty()).then_some(wakes))
    };
    daemon.until_any(&[Topic::Inbox(inbox.clone()), Topic::FreedWakes], take).await
}
