//! Each recipient has a lane of its own in the outbox, so a slow one delays no other.

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Notify;

use super::edits::{Edits, Snapshot};
use crate::config::channels::Channel;
use crate::daemon::engine::{Engine, Transaction};
use crate::daemon::trouble::retry;
use crate::error::Result;
use crate::model::change::Change;
use crate::model::environment::Environment;
use crate::model::notice::message::Message;
use crate::model::notice::{Delivery, HUD};
use crate::notify::{self, Cause, Courier, Parcel, Sent};
use crate::store::outbox::{Lane, Origin, Pending, Standing};
use crate::sys::alarm::Alarm;

const FIRST_BACK_OFF: Duration = Duration::from_millis(500);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(60);
/// A hold may also be lifted at the service, which tells nobody.
const FIRST_HOLD: Duration = Duration::from_secs(60);
const LONGEST_HOLD: Duration = Duration::from_secs(15 * 60);
/// An editor that saves the settings may leave them empty for a moment.
const REMOVAL_GRACE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Lanes {
    /// Those that have a worker. Every lane with a row does.
    open: RefCell<HashSet<Lane>>,
    mended: Notify,
    edits: Edits,
}

impl Lanes {
    pub fn open(self: &Rc<Self>, engine: &Rc<Engine>, lane: Lane) {
        if self.open.borrow_mut().insert(lane.clone()) {
            let worker = Worker {
                lanes: self.clone(),
                lane,
                failures: 0,
                held: None,
                was_removed: false,
                courier: None,
            };
            engine.spawn(worker.run(engine.clone()));
        }
    }

    /// For when `channel test` has got through.
    pub fn try_again_now(&self) {
        self.mended.notify_waiters();
    }
}

/// Notes how a send went, for `channel list` and for the next send.
pub fn record(tx: &Transaction, courier: &Courier, recipient: &str, sent: &Sent) -> Result<()> {
    let channel = &courier.name;
    let (now, earlier) = (Timestamp::now(), tx.store().standing(channel, recipient)?);
    let standing = match sent {
        Ok(taken) => Standing {
            delivered_at: Some(now),
            moved_to: taken.moved_to.clone().or(earlier.moved_to),
            ..Standing::default()
        },
        Err(failure) => {
            let not_before = failure.retry_after.and_then(|rest| now.checked_add(rest).ok());
            let held_among = match failure.cause {
                Cause::Channel => courier.channel.recipients().to_vec(),
                Cause::Passing => earlier.held_among,
                Cause::Message => Vec::new(),
            };
            Standing { error: Some(failure.why.clone()), not_before, held_among, ..earlier }
        }
    };
    tx.store().save_standing(channel, recipient, &standing)
}

struct Worker {
    lanes: Rc<Lanes>,
    lane: Lane,
    /// In a row.
    failures: u32,
    /// The row whose last send was turned away as the channel's fault.
    held: Option<u64>,
    /// The settings lacked this lane at the last look.
    was_removed: bool,
    courier: Option<Arc<Courier>>,
}

enum Step {
    Send(Box<Sending>, Parcel),
    /// Or until one of these files is edited.
    RestUntil(Timestamp, Snapshot),
    Next,
    Close,
}

/// What was known when a send began.
struct Sending {
    row: Pending<Message>,
    courier: Arc<Courier>,
    files: Snapshot,
    /// The row is held, and yet a `channel test` has got through since.
    is_singled_out: bool,
}

impl Worker {
    async fn run(mut self, engine: Rc<Engine>) -> Result<()> {
        let lanes = self.lanes.clone();
        loop {
            // A broken file is looked at below.
            let _ = engine.refresh_settings();
            let (settings, mended) = (engine.subscribe([Change::Settings]), lanes.mended.notified());
            let mut step = engine.transact(|tx| self.plan(tx)).await?;
            if let Step::Send(sending, parcel) = step {
                let sent = sending.courier.send(parcel).await;
                step = engine.transact(|tx| self.conclude(tx, *sending, sent)).await?;
            }
            let (time, files) = match step {
                Step::RestUntil(time, files) => (time, files),
                Step::Next | Step::Send(..) => continue,
                Step::Close => return Ok(()),
            };
            let mut alarm = retry("set an alarm", async || Alarm::new()).await?;
            // An edit just before the snapshot is in neither the settings nor the events to come.
            let _ = engine.refresh_settings();
            tokio::select! {
                () = settings.changed() => engine.transact(|tx| self.forget_rest(tx)).await?,
                () = mended => engine.transact(|tx| self.forget_rest(tx)).await?,
                () = lanes.edits.since(&files) => engine.transact(|tx| self.forget_rest(tx)).await?,
                slept = alarm.sleep_until(Some(time)) => slept?,
            }
        }
    }

    fn plan(&mut self, tx: &mut Transaction) -> Result<Step> {
        let Some(mut row) = tx.store().first_in(&self.lane)? else {
            self.lanes.open.borrow_mut().remove(&self.lane);
            return Ok(Step::Close);
        };
        let Some(message) = row.content.take() else {
            return self.settle(tx, &row, Some("the database cannot read it".into()));
        };
        let settings = tx.settings().last_good();
        let has_recipient =
            |channel: &&Channel| self.lane.recipient.iter().all(|own| channel.recipients().contains(own));
        let channel = settings.channels.get(&self.lane.channel).filter(has_recipient);
        let is_removed = channel.is_none() && tx.settings().current().is_ok();
        if is_removed
            && let Some(successor) = self.successor(tx, settings.channels.get(&self.lane.channel))?
        {
            return tx.move_lane(&self.lane, successor).map(|()| Step::Next);
        }
        let was_removed = std::mem::replace(&mut self.was_removed, is_removed);
        match (channel, self.lane.recipient.clone()) {
            (Some(channel), Some(recipient)) => self.prepare(tx, channel, recipient, row, message),
            (Some(channel), None) => self.address(tx, channel, &row, message),
            (None, _) if !is_removed => Ok(self.back_off()),
            (None, _) if !was_removed => Ok(Step::RestUntil(after(REMOVAL_GRACE), Snapshot::default())),
            // It has reached the HUD, which has turned out not to be forwarded.
            (None, None) if self.lane.channel == HUD => {
                tx.store().remove_pending(row.id).map(|()| Step::Next)
            }
            (None, _) => self.settle(tx, &row, Some("it is no longer in the settings".into())),
        }
    }

    fn prepare(
        &mut self,
        tx: &Transaction,
        channel: &Channel,
        recipient: String,
        row: Pending<Message>,
        message: Message,
    ) -> Result<Step> {
        let standing = tx.store().standing(&self.lane.channel, &recipient)?;
        let now = Timestamp::now();
        // A clock that was set back must not stretch the spacing.
        let last = standing.delivered_at.filter(|last| *last <= now);
        let spaced = last.zip(notify::spacing(channel)).map(|(last, spacing)| last + spacing);
        if let Some(time) = standing.not_before.max(spaced).filter(|time| *time > now) {
            return Ok(Step::RestUntil(time, Snapshot::default()));
        }
        let paths = &tx.host().paths;
        let secrets = channel.files().into_iter().map(|file| paths.expand(file));
        let parcel =
            Parcel { key: row.key.clone(), recipient: standing.moved_to.unwrap_or(recipient), message };
        let sending = Sending {
            courier: self.courier(tx, channel, row.origin)?,
            files: Snapshot::of(secrets.chain([paths.config.clone()])),
            is_singled_out: self.held == Some(row.id)
                && standing.delivered_at.is_some()
                && standing.error.is_none(),
            row,
        };
        Ok(Step::Send(sending.into(), parcel))
    }

    /// The lane of the chat that has been written in place of this one, if this one was held.
    fn successor(&self, tx: &Transaction, channel: Option<&Channel>) -> Result<Option<Lane>> {
        let (Some(channel), Some(own)) = (channel, &self.lane.recipient) else { return Ok(None) };
        let (before, now) = (tx.store().standing(&self.lane.channel, own)?.held_among, channel.recipients());
        let removed = before.iter().filter(|recipient| !now.contains(recipient));
        let added = now.iter().filter(|recipient| !before.contains(recipient));
        let successor = removed.zip(added).find(|(old, _)| *old == own);
        Ok(successor
            .map(|(_, new)| Lane { channel: self.lane.channel.clone(), recipient: Some(new.clone()) }))
    }

    /// Replaces a message with a row for each recipient and part.
    fn address(
        &self,
        tx: &mut Transaction,
        channel: &Channel,
        row: &Pending<Message>,
        message: Message,
    ) -> Result<Step> {
        let parts = notify::parts(channel, message);
        for recipient in channel.recipients() {
            for part in &parts {
                let lane = Lane { channel: self.lane.channel.clone(), recipient: Some(recipient.clone()) };
                tx.add_to_lane(lane, row.origin, &row.key, part)?;
            }
        }
        tx.store().remove_pending(row.id).map(|()| Step::Next)
    }

    fn conclude(&mut self, tx: &mut Transaction, sending: Sending, mut sent: Sent) -> Result<Step> {
        let Sending { row, courier, files, is_singled_out } = sending;
        // A firewall, for one, answers 403 to words that it dislikes.
        if let Err(failure) = &mut sent
            && failure.cause == Cause::Channel
            && is_singled_out
        {
            failure.cause = Cause::Message;
        }
        record(tx, &courier, self.lane.recipient.as_deref().unwrap_or_default(), &sent)?;
        match sent.as_ref().err().map(|failure| failure.cause) {
            Some(Cause::Passing) => Ok(self.back_off()),
            Some(Cause::Channel) => Ok(self.hold(tx, &row, files)),
            Some(Cause::Message) | None => {
                (self.failures, self.held, self.courier) = (0, None, Some(courier));
                self.settle(tx, &row, sent.err().map(|refusal| refusal.why))
            }
        }
    }

    fn courier(&mut self, tx: &Transaction, channel: &Channel, origin: Origin) -> Result<Arc<Courier>> {
        let mut environment = tx.store().environment_of(origin)?;
        // One task's proxy or session may be gone for good, and must not hold up all that follow.
        if self.failures % 2 == 1
            && let Some(latest) = tx.store().last_origin_in(&self.lane)?
        {
            environment = with_route_of(tx.store().environment_of(latest)?, environment);
        }
        let fitting =
            self.courier.take().filter(|last| last.channel == *channel && last.environment == environment);
        Ok(fitting.unwrap_or_else(|| {
            Courier::new(&self.lane.channel, channel.clone(), environment, tx.host().paths.clone())
        }))
    }

    fn back_off(&mut self) -> Step {
        Step::RestUntil(self.next_try(FIRST_BACK_OFF, LONGEST_BACK_OFF), Snapshot::default())
    }

    fn hold(&mut self, tx: &mut Transaction, row: &Pending<Message>, files: Snapshot) -> Step {
        if self.held.replace(row.id) != Some(row.id) {
            let channel = &self.lane.channel;
            tx.note(
                row.origin.task,
                format!(
                    "warning: its notification is held until {channel} is mended; see bgctl channel list"
                ),
            );
        }
        Step::RestUntil(self.next_try(FIRST_HOLD, LONGEST_HOLD), files)
    }

    fn next_try(&mut self, first: Duration, longest: Duration) -> Timestamp {
        let wait = (first * (1 << self.failures.min(16))).min(longest);
        self.failures += 1;
        after(wait.mul_f64(1.0 - fastrand::f64() / 4.0))
    }

    /// New settings may name another server than the one that asked for a rest.
    fn forget_rest(&self, tx: &Transaction) -> Result<()> {
        let Lane { channel, recipient: Some(recipient) } = &self.lane else { return Ok(()) };
        let standing = tx.store().standing(channel, recipient)?;
        tx.store().save_standing(channel, recipient, &Standing { not_before: None, ..standing })
    }

    fn settle(&self, tx: &mut Transaction, row: &Pending<Message>, refusal: Option<String>) -> Result<Step> {
        let Lane { channel, recipient } = self.lane.clone();
        // Not why: that may be a command's own output.
        if refusal.is_some() {
            tx.note(
                row.origin.task,
                format!("warning: {channel} refused its notification; see bgctl status"),
            );
        }
        let state = if refusal.is_some() { "refused" } else { "delivered" }.into();
        tx.store().add_receipt(
            row.origin.task,
            &row.key,
            &Delivery { channel, recipient, state, error: refusal },
        )?;
        tx.store().remove_pending(row.id).map(|()| Step::Next)
    }
}

fn after(wait: Duration) -> Timestamp {
    Timestamp::now().checked_add(wait).unwrap_or(Timestamp::MAX)
}

fn with_route_of(other: Environment, mut own: Environment) -> Environment {
    own.env.retain(|(name, _)| !notify::is_route_variable(&name.lossy()));
    own.env.extend(other.env.into_iter().filter(|(name, _)| notify::is_route_variable(&name.lossy())));
    own
}
