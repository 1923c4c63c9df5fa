//! Making wakes, and lending them to readers. A holder is named after its process and connection,
//! so that a reader keeps its wakes through a restart of the daemon.

use super::connection::Caller;
use super::{Core, Daemon, Topic, alarm};
use crate::error::{Error, Result};
use crate::model::task::Task;
use crate::model::wake::{Wake, WakeId, WakeKind};
use crate::model::{Inbox, text};
use crate::protocol::requests::{Ends, PAGE};
use crate::sys::process::Identity;

impl Core {
    pub fn wake_for_end(&mut self, task: &Task, output: &str, chars: usize) -> Result<()> {
        if task.options.no_exit_wake {
            return Ok(());
        }

        let tail = match task.life.report.as_ref().and_then(|report| report.answer.result.as_deref()) {
            Some(result) => {
                text::first_chars(&text::plain(text::first_chars(result, 2 * chars).as_bytes()), chars)
                    .into_owned()
            }
            None => text::last_chars(output, chars).to_owned(),
        };
        self.wake(WakeKind::Exit, task, tail)
    }

    pub fn wake(&mut self, kind: WakeKind, task: &Task, tail: String) -> Result<()> {
        let inbox = &task.options.inbox;
        let holder = self.waiters.holder_of_exit_wake(task.id, inbox).filter(|_| kind == WakeKind::Exit);
        let wake = Wake::new(kind, task, tail, self.log_path(task.id));
        self.store.add_wake(inbox, &wake, holder.as_deref())?;
        self.touch(&Topic::Inbox(inbox.clone()));
        Ok(())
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
        self.store.move_tasks(from, to)?;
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
