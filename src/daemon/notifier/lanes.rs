//! Emptying the outbox. Each recipient has a lane of its own, so a slow one delays no other.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::config::channels::Channel;
use crate::daemon::{Core, Daemon, Topic, alarm, journal};
use crate::error::Result;
use crate::model::environment::Environment;
use crate::model::notice::message::Message;
use crate::model::notice::{Delivery, HUD};
use crate::notify::{self, Courier, Parcel, Sent};
use crate::store::outbox::{Lane, Origin, Pending, Standing};

const FIRST_BACK_OFF: Duration = Duration::from_millis(500);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(60);
/// An editor that saves the settings may leave them empty for a moment.
const REMOVAL_GRACE: Duration = Duration::from_secs(2);
/// `channel test` got through, so it is worth trying again at once.
pub const MENDED: Topic = Topic::Named("channel mended");

/// Has the lane worked on until it is empty.
pub fn open(core: &mut Core, lane: Lane) {
    if core.notifier.lanes.insert(lane.clone()) {
        core.spawn(|daemon| Worker { daemon, lane, failures: 0, courier: None }.run());
    }
}

/// Notes how a send went, for `channel list` and for the next send.
pub fn record(core: &mut Core, channel: &str, recipient: &str, sent: &Sent) -> Result<()> {
    let (now, earlier) = (Timestamp::now(), core.store.standing(channel, recipient)?);
    let standing = match sent {
        Ok(taken) => Standing {
            delivered_at: Some(now),
            moved_to: taken.moved_to.clone().or(earlier.moved_to),
            ..Standing::default()
        },
        Err(failure) => {
            let not_before = failure.retry_after.and_then(|rest| now.checked_add(rest).ok());
            Standing { error: Some(failure.why.clone()), not_before, ..earlier }
        }
    };
    core.touch(&Topic::Anything);
    core.store.save_standing(channel, recipient, &standing)
}

struct Worker {
    daemon: Daemon,
    lane: Lane,
    /// In a row.
    failures: u32,
    courier: Option<Arc<Courier>>,
}

/// What the settings say of a lane.
enum Destination {
    Known(Channel),
    Unreadable,
    Removed,
}

impl Worker {
    async fn run(mut self) -> Result<()> {
        let mut was_removed = false;
        while let Some(row) = self.daemon.with(|core| self.next(core))? {
            let (destination, change) = self
                .daemon
                .with(|core| Ok((self.destination(core), core.subscribe(&[Topic::Settings, MENDED]))))?;
            let is_removed = matches!(destination, Destination::Removed);
            let rest = match (destination, self.lane.recipient.clone()) {
                (Destination::Known(channel), Some(recipient)) => {
                    self.deliver(channel, &recipient, row).await?
                }
                (Destination::Known(channel), None) => {
                    self.daemon.with(|core| self.address(core, &channel, row)).map(|()| None)?
                }
                (Destination::Unreadable, _) => Some(self.back_off()),
                (Destination::Removed, _) if !was_removed => Some(from_now(REMOVAL_GRACE)),
                (Destination::Removed, _) => {
                    self.daemon.with(|core| self.abandon(core, &row)).map(|()| None)?
                }
            };
            was_removed = is_removed;
            match rest {
                None => tokio::task::yield_now().await,
                Some(_) => tokio::select! {
                    () = change => self.daemon.with(|core| self.forget_rest(core))?,
                    // Short of descriptors, say. The lane must outlive that.
                    slept = alarm::sleep_until(rest) => if slept.is_err() {
                        tokio::time::sleep(LONGEST_BACK_OFF).await;
                    },
                },
            }
        }
        Ok(())
    }

    /// Closes the lane if it is empty.
    fn next(&self, core: &mut Core) -> Result<Option<Pending<Message>>> {
        let row = core.store.first_in(&self.lane)?;
        if row.is_none() {
            core.notifier.lanes.remove(&self.lane);
            core.touch(&Topic::Anything);
        }
        Ok(row.filter(|_| core.ending.is_none()))
    }

    fn destination(&self, core: &mut Core) -> Destination {
        core.refresh_settings();
        let settings = core.settings.last_good();
        let has_recipient =
            |channel: &&Channel| self.lane.recipient.iter().all(|own| channel.recipients().contains(own));
        match settings.channels.get(&self.lane.channel).filter(has_recipient) {
            Some(channel) => Destination::Known(channel.clone()),
            None if core.settings.current().is_err() => Destination::Unreadable,
            None => Destination::Removed,
        }
    }

    /// Replaces a message with a row for each recipient and part.
    fn address(&self, core: &mut Core, channel: &Channel, row: Pending<Message>) -> Result<()> {
        let parts = notify::parts(channel, row.content);
        for recipient in channel.recipients() {
            let lane = Lane { channel: self.lane.channel.clone(), recipient: Some(recipient.clone()) };
            for part in &parts {
                core.store.add_pending(Some(&lane), row.origin, &row.key, part)?;
            }
            open(core, lane);
        }
        core.store.remove_pending(row.id)
    }

    /// Returns when to try again, unless the row is settled.
    async fn deliver(
        &mut self,
        channel: Channel,
        recipient: &str,
        row: Pending<Message>,
    ) -> Result<Option<Timestamp>> {
        let standing = self.daemon.with(|core| core.store.standing(&self.lane.channel, recipient))?;
        if standing.not_before > Some(Timestamp::now()) {
            return Ok(standing.not_before);
        }
        // What is told must be on disk first.
        self.daemon.committed().await?;
        let courier = self.daemon.clone().with(|core| self.courier(core, channel, row.origin))?;
        let address = standing.moved_to.unwrap_or_else(|| recipient.into());
        let sent = courier
            .send(Parcel { key: row.key.clone(), recipient: address, message: row.content.clone() })
            .await;
        self.daemon.with(|core| record(core, &self.lane.channel, recipient, &sent))?;
        if sent.as_ref().is_err_and(|failure| !failure.is_final) {
            return Ok(Some(self.back_off()));
        }
        (self.failures, self.courier) = (0, Some(courier));
        self.daemon.with(|core| self.settle(core, &row, sent.err().map(|refusal| refusal.why)))?;
        // At once, since a crash until then repeats the message.
        self.daemon.committed().await.map(|()| None)
    }

    fn courier(&mut self, core: &Core, channel: Channel, origin: Origin) -> Result<Arc<Courier>> {
        let mut environment = core.store.environment_of(origin)?;
        // One task's proxy or session may be gone for good, and must not hold up all that follow.
        if self.failures % 2 == 1
            && let Some(latest) = core.store.last_origin_in(&self.lane)?
        {
            environment = with_route_of(core.store.environment_of(latest)?, environment);
        }
        let fitting =
            self.courier.take().filter(|last| last.channel == channel && last.environment == environment);
        Ok(fitting
            .unwrap_or_else(|| Courier::new(&self.lane.channel, channel, environment, core.paths.clone())))
    }

    fn back_off(&mut self) -> Timestamp {
        let longest = (FIRST_BACK_OFF * (1 << self.failures.min(16))).min(LONGEST_BACK_OFF);
        self.failures += 1;
        from_now(longest.mul_f64(1.0 - fastrand::f64() / 4.0))
    }

    /// New settings may name another server than the one that asked for a rest.
    fn forget_rest(&self, core: &mut Core) -> Result<()> {
        let Lane { channel, recipient: Some(recipient) } = &self.lane else { return Ok(()) };
        let standing = core.store.standing(channel, recipient)?;
        core.store.save_standing(channel, recipient, &Standing { not_before: None, ..standing })
    }

    fn abandon(&self, core: &mut Core, row: &Pending<Message>) -> Result<()> {
        match self.lane.channel == HUD && self.lane.recipient.is_none() {
            // It has reached the HUD, which has turned out not to be forwarded.
            true => core.store.remove_pending(row.id),
            false => self.settle(core, row, Some("it is no longer in the settings".into())),
        }
    }

    fn settle(&self, core: &mut Core, row: &Pending<Message>, refusal: Option<String>) -> Result<()> {
        let Lane { channel, recipient } = self.lane.clone();
        // Not why: that may be a command's own output.
        if refusal.is_some() {
            journal::note(
                row.origin.task,
                format!("warning: {channel} refused its notification; see bgctl status"),
            );
        }
        let state = if refusal.is_some() { "refused" } else { "delivered" }.into();
        core.store.add_receipt(
            row.origin.task,
            &row.key,
            &Delivery { channel, recipient, state, error: refusal },
        )?;
        core.touch(&Topic::Anything);
        core.store.remove_pending(row.id)
    }
}

fn from_now(wait: Duration) -> Timestamp {
    Timestamp::now().checked_add(wait).unwrap_or(Timestamp::MAX)
}

fn with_route_of(other: Environment, mut own: Environment) -> Environment {
    own.env.retain(|(name, _)| !notify::is_route_variable(&name.lossy()));
    own.env.extend(other.env.into_iter().filter(|(name, _)| notify::is_route_variable(&name.lossy())));
    own
}
