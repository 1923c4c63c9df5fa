//! What is said of a task, in the transaction that changes it: its event, its wake and its notification.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::tail::log_tail;
use super::transaction::Transaction;
use crate::error::Result;
use crate::model::notice::Occasion;
use crate::model::notice::message::{Message, QUOTE_SOURCE_CHARS};
use crate::model::options::PostOn;
use crate::model::outcome::Outcome;
use crate::model::schedule::record::News;
use crate::model::spec::Kind;
use crate::model::task::Task;
use crate::model::wake::{Wake, WakeKind};
use crate::model::{TaskId, text};

pub(super) enum Happening<'a> {
    Queued,
    Started,
    Paused,
    Resumed,
    OutputMatched,
    Stalled,
    Ended(&'a Outcome),
}

impl Transaction {
    /// Adds an event, and an entry in the journal.
    pub(super) fn add_event(&mut self, task: TaskId, happening: Happening) -> Result<()> {
        // A sweep's would crowd out all others.
        if self.store.sweep_of(task).is_some() {
            return Ok(());
        }
        let kind = match happening {
            Happening::Queued => "queued",
            Happening::Started => "started",
            Happening::Paused => "paused",
            Happening::Resumed => "resumed",
            Happening::OutputMatched => "output_matched",
            Happening::Stalled => "stalled",
            Happening::Ended(outcome) => &outcome.state.to_string(),
        };
        self.note(
            task,
            if let Happening::Ended(outcome) = happening { outcome.summary() } else { kind.to_owned() },
        );
        self.store.add_event(task, kind, Timestamp::now())
    }

    pub(super) fn announce_pause(&mut self, task: &Task) -> Result<()> {
        self.add_event(task.id, Happening::Paused)?;
        if task.life.is_at_the_same_limit() || !Occasion::Paused.is_posted(task) {
            return Ok(());
        }
        self.post(task, &Message::paused(task, TimeZone::system(), Timestamp::now()))
    }

    pub fn announce_match(&mut self, task: &Task, tail: String) -> Result<()> {
        self.add_event(task.id, Happening::OutputMatched)?;
        if Occasion::Matched.is_posted(task) {
            self.post(task, &Message::matched(task, &tail, Timestamp::now()))?;
        }
        self.add_wake(WakeKind::Output, task, tail)
    }

    pub(super) fn announce_stall(&mut self, task: &Task) -> Result<()> {
        self.add_event(task.id, Happening::Stalled)?;
        let tail = log_tail(task, self.settings.last_good().wakes.rules().tail_chars);
        self.add_wake(WakeKind::Stall, task, tail)
    }

    pub(super) fn announce_end(&mut self, task: &Task) -> Result<()> {
        let Some((at, outcome)) = task.life.end() else { return Ok(()) };
        if let Some(sweep) = task.options.sweep() {
            return self.note_member_end(sweep, task, outcome);
        }
        self.add_event(task.id, Happening::Ended(outcome))?;
        if task.options.is_sweep {
            return self.announce_sweep_end(task, at, outcome);
        }
        let chars = self.settings.last_good().wakes.rules().tail_chars;
        let output = log_tail(task, chars.max(QUOTE_SOURCE_CHARS));
        if !task.options.no_exit_wake {
            let tail = match task.life.report.as_ref().and_then(|report| report.answer.result.as_deref()) {
                Some(result) => {
                    text::first_chars(&text::plain(text::first_chars(result, 2 * chars).as_bytes()), chars)
                        .into_owned()
                }
                None => text::last_chars(&output, chars).to_owned(),
            };
            self.add_wake(WakeKind::Exit, task, tail)?;
        }
        if self.update_schedule(task, outcome)? && Occasion::Ended.is_posted(task) {
            self.post_end(
                task,
                Message::ended(task, outcome, text::last_chars(&output, QUOTE_SOURCE_CHARS), at),
            )?;
        }
        Ok(())
    }

    fn announce_sweep_end(&mut self, task: &Task, at: Timestamp, outcome: &Outcome) -> Result<()> {
        let report = self.sweep_report(task.id)?;
        if self.update_schedule(task, outcome)? && Occasion::Ended.is_posted(task) {
            self.post(task, &Message::sweep_ended(task, outcome, &report, at))?;
        }
        if task.options.no_exit_wake { Ok(()) } else { self.add_wake(WakeKind::Exit, task, report) }
    }

    pub fn add_wake(&mut self, kind: WakeKind, task: &Task, tail: String) -> Result<()> {
        let holder = self.waiters.holder_of_exit_wake(task).filter(|_| kind == WakeKind::Exit);
        let wake = Wake::new(kind, task, tail, self.log_path(task.id));
        self.store.add_wake(&task.options.inbox, &wake, holder.as_deref())
    }

    /// People hear only what is new about a schedule. Returns whether they are to be told of this end as usual.
    fn update_schedule(&mut self, task: &Task, outcome: &Outcome) -> Result<bool> {
        let Some(name) = &task.options.schedule else { return Ok(true) };
        let Some(mut schedule) = self.store.schedule(name)? else { return Ok(true) };
        let news = schedule.record.note_end(task.id, outcome);
        self.store.save_schedule(name, &schedule)?;
        match news {
            News::SameFailure => Ok(false),
            News::Recovery { failures } if task.options.post.on != PostOn::Success => {
                let runs = if failures == 1 { "run" } else { "runs" };
                let body = format!("{} completed, after {failures} failed {runs}.", task.title());
                self.post_notice(task, &format!("Schedule {name} recovered"), &body)?;
                // A prompt's own message carries its result.
                Ok(task.job.kind() == Kind::Prompt)
            }
            News::Usual | News::Recovery { .. } => Ok(true),
        }
    }
}
