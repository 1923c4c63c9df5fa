//! Which channels a task posts to, and how they stand.

use crate::config::Settings;
use crate::config::channels::Channel;
use crate::daemon::engine::Transaction;
use crate::error::{Error, Result};
use crate::model::notice::{ChannelHealth, ChannelView, Delivery, HUD, NONE};
use crate::model::options::Posting;
use crate::model::spec::Kind;
use crate::model::view::Check;
use crate::model::{TaskId, name_of};

/// Where prompts post once it is configured.
const ALL_CHATS: &str = "telegram:all";

/// Refuses an unknown channel, and fills in the default.
pub fn choose_channels(settings: &Settings, kind: Kind, post: &mut Posting) -> Result<()> {
    post.to = if post.given { resolve(settings, &post.to)? } else { default_channels(settings, kind)? };
    Ok(())
}

fn default_channels(settings: &Settings, kind: Kind) -> Result<Vec<String>> {
    let (table, setting, built_in) = match kind {
        Kind::Prompt => {
            ("prompts", &settings.prompts.post_to, settings.channels.resolve(ALL_CHATS).unwrap_or(HUD))
        }
        Kind::Command | Kind::Watch | Kind::Sweep => ("commands", &settings.commands.post_to, HUD),
    };
    let Some(setting) = setting else { return Ok(vec![built_in.into()]) };
    resolve(settings, &setting.0)
        .map_err(|error| Error::failed(format!("{error} (see post_to under [{table}] in the settings)")))
}

fn resolve(settings: &Settings, names: &[String]) -> Result<Vec<String>> {
    let mut channels = Vec::new();
    for name in names {
        let channel = settings.channels.resolve(name)?.to_owned();
        if !channels.contains(&channel) {
            channels.push(channel);
        }
    }
    if channels.len() > 1 && channels.iter().any(|channel| channel == NONE) {
        return Err(Error::usage("post_to has both 'none' and another channel; keep one of them"));
    }
    Ok(channels)
}

pub fn deliveries(tx: &Transaction, task: TaskId) -> Result<Vec<Delivery>> {
    let fault = tx.settings().current().err().map(|fault| fault.message);
    let explained = |delivery: Delivery| match &*delivery.state {
        "pending" => Delivery { error: delivery.error.or(fault.clone()), ..delivery },
        _ => delivery,
    };
    Ok(tx.store().deliveries(task)?.into_iter().map(explained).collect())
}

pub fn views(tx: &Transaction) -> Result<Vec<ChannelView>> {
    let settings = tx.settings().current()?;
    settings.channels.names().map(|name| view(tx, name, settings.channels.get(name))).collect()
}

fn view(tx: &Transaction, name: &str, channel: Option<&Channel>) -> Result<ChannelView> {
    let recipients = channel.map_or(&[][..], Channel::recipients);
    let (mut delivered_at, mut error) = (None, None);
    for recipient in recipients {
        let standing = tx.store().standing(name, recipient)?;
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
        pending: tx.store().pending_count(name)?,
        delivered_at,
        error,
    })
}

pub fn checks(tx: &Transaction) -> Result<Vec<Check>> {
    // A broken file has a check of its own.
    let Ok(settings) = tx.settings().current() else { return Ok(Vec::new()) };
    let bad_defaults = [Kind::Command, Kind::Prompt].map(|kind| default_channels(&settings, kind).err());
    let broken = |error: Error| Check::broken("channels", error.message, "name one of those channels there");
    let mut checks: Vec<_> = bad_defaults.into_iter().flatten().map(broken).collect();
    for ChannelView { name, pending, error, .. } in views(tx)? {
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
