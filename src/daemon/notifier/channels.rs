//! Looking at channels, and trying them out.

use futures_util::future::try_join_all;
use jiff::Timestamp;

use super::lanes;
use crate::client::fresh_key;
use crate::config::channels::Channel;
use crate::daemon::{Core, Daemon, Topic};
use crate::error::Result;
use crate::model::environment::Environment;
use crate::model::name_of;
use crate::model::notice::message::Message;
use crate::model::notice::{ChannelHealth, ChannelView, HUD, Trial};
use crate::model::spec::Kind;
use crate::model::view::Check;
use crate::notify::{self, Courier, Parcel};

pub fn views(core: &Core) -> Result<Vec<ChannelView>> {
    let settings = core.settings.current()?;
    settings.channels.names().map(|name| view(core, name, settings.channels.get(name))).collect()
}

fn view(core: &Core, name: &str, channel: Option<&Channel>) -> Result<ChannelView> {
    let recipients = channel.map_or(&[][..], Channel::recipients);
    let (mut delivered_at, mut error) = (None, None);
    for recipient in recipients {
        let standing = core.store.standing(name, recipient)?;
        delivered_at = delivered_at.max(standing.delivered_at);
        error = error.or(standing
            .error
            .map(|why| if recipient.is_empty() { why } else { format!("{recipient}: {why}") }));
    }
    Ok(ChannelView {
        name: name.into(),
        kind: channel.map_or("built-in".into(), |channel| name_of(&channel.kind)),
        recipients: recipients.iter().filter(|recipient| !recipient.is_empty()).cloned().collect(),
        health: match (&error, channel, delivered_at) {
            (Some(_), ..) => ChannelHealth::Failing,
            (None, Some(_), None) => ChannelHealth::Untried,
            (None, ..) => ChannelHealth::Ok,
        },
        pending: core.store.pending_count(name)?,
        delivered_at,
        error,
    })
}

pub fn checks(core: &mut Core) -> Result<Vec<Check>> {
    // A broken file has a check of its own.
    let Ok(settings) = core.settings.current() else { return Ok(Vec::new()) };
    let bad_defaults =
        [Kind::Command, Kind::Prompt].map(|kind| super::default_channels(&settings, kind).err());
    let broken = |error: crate::error::Error| {
        Check::broken("channels", error.message, "name one of those channels there")
    };
    let mut checks: Vec<_> = bad_defaults.into_iter().flatten().map(broken).collect();
    for ChannelView { name, pending, error, .. } in views(core)? {
        checks.extend(error.map(|error| {
            let fix = format!("mend that, then run bgctl channel test {name}");
            Check::broken("channels", format!("{name} is failing, with {pending} pending: {error}"), fix)
        }));
    }
    if checks.is_empty() {
        checks.push(Check::ok("channels", settings.channels.names().collect::<Vec<_>>().join(", ")));
    }
    Ok(checks)
}

/// Sends once to each recipient, past the outbox.
pub async fn test(daemon: &Daemon, name: &str, environment: Environment) -> Result<Vec<Trial>> {
    let (settings, paths) = daemon.with(|core| Ok((core.settings.current()?, core.paths.clone())))?;
    let name = settings.channels.resolve(name)?;
    let message = Message::test(name, Timestamp::now());
    let trial = |recipient: &str, answer: Result<String, String>| Trial {
        channel: name.into(),
        recipient: Some(recipient.to_owned()).filter(|recipient| !recipient.is_empty()),
        delivered: answer.is_ok(),
        answer: answer.unwrap_or_else(|why| why),
    };
    if name == HUD {
        daemon.with(|core| {
            core.touch(&Topic::Anything);
            core.store.add_hud_entry(&message)
        })?;
    }
    let Some(channel) = settings.channels.get(name) else {
        return Ok(vec![trial(
            "",
            Ok(if name == HUD { "see bgctl hud" } else { "it reaches nobody" }.into()),
        )]);
    };
    let courier = Courier::new(name, channel.clone(), environment, paths);
    let message = notify::parts(channel, message).remove(0);
    let try_out = async |recipient: &String| {
        let sent = courier
            .send(Parcel { key: fresh_key(), recipient: recipient.clone(), message: message.clone() })
            .await;
        daemon.with(|core| {
            if sent.is_ok() {
                core.touch(&lanes::MENDED);
            }
            lanes::record(core, name, recipient, &sent)
        })?;
        Ok(trial(recipient, sent.map(|taken| taken.answer).map_err(|failure| failure.why)))
    };
    try_join_all(channel.recipients().iter().map(try_out)).await
}
