//! Following a unit to its end, over D-Bus.
//!
//! Whether it has ended is always asked afresh, since signals also tell of states that a restart
//! passes through. How it ended may be known only from the signals: only its owner can keep a unit
//! from being collected.

use std::num::NonZeroUsize;
use std::time::Duration;

use futures_util::stream::{SelectAll, select_all};
use futures_util::{FutureExt, StreamExt};
use jiff::Timestamp;
use zbus::message::Type;
use zbus::{MatchRule, Message, MessageStream, OwnedObjectPath};

use super::journal::Journal;
use super::target;
use super::unit_state::{Properties, UnitState};
use crate::backend::Failure;
use crate::backend::manager::{Manager, SYSTEMD, error_name};
use crate::error::{Error, Result};
use crate::model::outcome::Outcome;

const PROPERTIES: &str = "org.freedesktop.DBus.Properties";
const RECONNECT: Duration = Duration::from_secs(1);
/// A full queue would hold up the replies behind it.
const MOST_UNREAD: Option<NonZeroUsize> = NonZeroUsize::new(16_384);

pub async fn follow(name: &str, system: bool, asked_at: Timestamp) -> Result<Outcome> {
    let manager = Manager::new(target::scope(system).map_err(Error::failed)?);
    let mut unit = Unit { manager, name, state: UnitState::default(), subscription: None };
    let was_over = unit.is_over().await?;
    // Of a unit that is over already, the last run is what there is to show.
    let since = unit.state.started_at().filter(|_| was_over).map_or(asked_at, |start| start.min(asked_at));
    let mut journal = Journal::new(name, system, unit.state.identifier(), since);
    if !was_over {
        tokio::select! {
            ended = unit.await_end() => ended?,
            () = journal.follow().then(|()| std::future::pending()) => {}
        }
    }
    let outcome = unit.state.outcome(name, asked_at);
    // The connection holds the unit, whose name may be wanted again.
    drop(unit);
    journal.finish().await;
    Ok(outcome)
}

struct Unit<'a> {
    manager: Manager,
    name: &'a str,
    state: UnitState,
    subscription: Option<Subscription>,
}

struct Subscription {
    path: OwnedObjectPath,
    signals: SelectAll<MessageStream>,
}

impl Unit<'_> {
    async fn await_end(&mut self) -> Result<()> {
        loop {
            if let Some(subscription) = &mut self.subscription {
                let signal = subscription.signals.next().await;
                self.hear(signal);
            }
            if self.is_over().await? {
                return Ok(());
            }
        }
    }

    /// Waits out a manager or a bus that is restarting.
    async fn is_over(&mut self) -> Result<bool> {
        loop {
            let error = match self.look().await {
                Ok(Some(is_over)) => return Ok(is_over),
                Ok(None) => continue,
                Err(error) => error,
            };
            let message = format!("cannot watch {}: {error}", self.name);
            if !matches!(error.into(), Failure::Away(_)) {
                return Err(Error::failed(message));
            }
            self.hear_all_waiting();
            self.subscription = None;
            tokio::time::sleep(RECONNECT).await;
        }
    }

    /// `None` if there has been news meanwhile.
    async fn look(&mut self) -> zbus::Result<Option<bool>> {
        let path = match &self.subscription {
            Some(subscription) => subscription.path.clone(),
            None => self.subscription.insert(subscribe(&self.manager, self.name).await?).path.clone(),
        };
        let connection = self.manager.connection().await?;
        let reply = connection.call_method(Some(SYSTEMD), &path, Some(PROPERTIES), "GetAll", &("",)).await?;
        let now = UnitState::of(reply.body().deserialize()?);
        let is_down = now.is_down();
        let is_over = is_down || (now.remains_after_exit() && !self.has_processes().await?);
        // Asking about a collected unit loads it again, which is news without end.
        if is_down {
            self.hear_all_waiting();
        }
        self.state.update(now);
        Ok((is_down || !self.hear_all_waiting()).then_some(is_over))
    }

    async fn has_processes(&self) -> zbus::Result<bool> {
        Ok(!self.manager.proxy().await?.get_unit_processes(self.name).await?.is_empty())
    }

    /// Returns whether there were any signals.
    fn hear_all_waiting(&mut self) -> bool {
        let mut were_any = false;
        while let Some(signal) =
            self.subscription.as_mut().and_then(|open| open.signals.next().now_or_never())
        {
            self.hear(signal);
            were_any = true;
        }
        were_any
    }

    fn hear(&mut self, signal: Option<zbus::Result<Message>>) {
        let Some(Ok(signal)) = signal else { return self.subscription = None };
        if let Ok((_, changed, _)) = signal.body().deserialize::<(String, Properties, Vec<String>)>() {
            self.state.update(UnitState::of(changed));
        } else if signal.header().member().is_some_and(|member| member == "NameOwnerChanged") {
            // A manager that comes back may have forgotten its subscribers.
            self.subscription = None;
        }
    }
}

async fn subscribe(manager: &Manager, name: &str) -> zbus::Result<Subscription> {
    let systemd = manager.proxy().await?;
    let path = systemd.load_unit(name).await?;
    let signals_of = |sender| MatchRule::builder().msg_type(Type::Signal).sender(sender);
    let rules = [
        signals_of(SYSTEMD).interface(PROPERTIES).path(path.as_str()),
        // UnitNew and UnitRemoved, which a reload sends too.
        signals_of(SYSTEMD).add_arg(name),
        signals_of("org.freedesktop.DBus").member("NameOwnerChanged").add_arg(SYSTEMD),
    ];
    let (connection, mut streams) = (manager.connection().await?, Vec::new());
    for rule in rules {
        streams.push(MessageStream::for_match_rule(rule.build()?, &connection, MOST_UNREAD).await?);
    }
    match systemd.subscribe().await {
        Err(error) if error_name(&error).as_deref() != Some("AlreadySubscribed") => return Err(error),
        _ => {}
    }
    // Refused for another user's unit, and for one that has gone.
    let _ = systemd.ref_unit(name).await;
    Ok(Subscription { path, signals: select_all(streams) })
}
