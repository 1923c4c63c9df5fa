//! The one path by which people are told. A message joins the transaction that changes its task:
//! the HUD has it at once, and for any other channel it waits in the outbox.

mod channels;
mod lanes;
mod sentinels;

use std::collections::HashSet;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::connection::{Reply, reply};
use super::{Core, Daemon, Topic};
use crate::client::fresh_key;
use crate::config::Settings;
use crate::error::{Error, Result};
use crate::model::TaskId;
use crate::model::notice::message::Message;
use crate::model::notice::{Delivery, HUD, HudEntry, NONE, Occasion, sentinel};
use crate::model::spec::{Job, Kind, Posting};
use crate::model::task::Task;
use crate::protocol::requests::{Hud, TestChannel};
use crate::protocol::wire::NotifyCall as Request;
use crate::store::outbox::{Lane, Origin};
pub use channels::checks;

/// Where prompts post once it is configured.
const ALL_CHATS: &str = "telegram:all";

/// What is being worked on. Every row of the outbox is.
#[derive(Default)]
pub struct State {
    lanes: HashSet<Lane>,
    drafts: usize,
}

pub fn start(core: &mut Core) -> Result<()> {
    core.store.lanes()?.into_iter().for_each(|lane| lanes::open(core, lane));
    sentinels::resume(core)
}

/// Refuses an unknown channel, and fills in the default.
pub fn check(settings: &Settings, job: &Job, post: &mut Posting) -> Result<()> {
    post.to = if post.given { resolve(settings, &post.to)? } else { default_channels(settings, job.kind())? };
    Ok(())
}

fn default_channels(settings: &Settings, kind: Kind) -> Result<Vec<String>> {
    let (table, setting, built_in) = match kind {
        Kind::Prompt => {
            ("prompts", &settings.prompts.post_to, settings.channels.resolve(ALL_CHATS).unwrap_or(HUD))
        }
        Kind::Command | Kind::Watch => ("commands", &settings.commands.post_to, HUD),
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

/// Runs in the transaction that changes the task.
pub fn announce(core: &mut Core, task: &Task, occasion: Occasion) -> Result<()> {
    let has_a_say = matches!(occasion, Occasion::Ended(_)) && sentinel::are_read(task);
    if !occasion.is_posted(task) || task.options.post.to == [NONE] && !has_a_say {
        return Ok(());
    }
    let message = match (occasion, task.life.end()) {
        (Occasion::Matched(lines), _) => Message::matched(task, lines, Timestamp::now()),
        (Occasion::Ended(output), Some((at, outcome))) => Message::ended(task, outcome, output, at),
        _ => Message::paused(task, TimeZone::system(), Timestamp::now()),
    };
    match has_a_say {
        true => sentinels::post(core, task, message),
        false => send(core, &task.options.post.to, &message, None),
    }
}

/// Sends a message of the caller's own to a task's channels, in the open transaction.
pub fn post(core: &mut Core, task: &Task, title: &str, body: &str) -> Result<()> {
    send(core, &task.options.post.to, &Message::new(task, "notice", title, body, Timestamp::now()), None)
}

/// `origin` is for a task that may have been cleared by now.
fn send(core: &mut Core, channels: &[String], message: &Message, origin: Option<Origin>) -> Result<()> {
    for channel in channels.iter().filter(|channel| *channel != NONE) {
        core.touch(&Topic::Anything);
        if channel == HUD {
            core.store.add_hud_entry(message)?;
            // Settings that cannot be read may forward it.
            if core.settings.current().is_ok_and(|settings| settings.channels.get(HUD).is_none()) {
                continue;
            }
        }
        let lane = Lane { channel: channel.clone(), recipient: None };
        let origin = origin.map_or_else(|| core.store.origin(message.task), Ok)?;
        core.store.add_pending(Some(&lane), origin, &fresh_key(), message)?;
        lanes::open(core, lane);
    }
    Ok(())
}

pub fn deliveries(core: &Core, task: TaskId) -> Result<Vec<Delivery>> {
    let fault = core.settings.current().err().map(|fault| fault.message);
    let explained = |delivery: Delivery| match &*delivery.state {
        "pending" => Delivery { error: delivery.error.or(fault.clone()), ..delivery },
        _ => delivery,
    };
    Ok(core.store.deliveries(task)?.into_iter().map(explained).collect())
}

pub fn has_pending(core: &Core) -> bool {
    !core.notifier.lanes.is_empty() || core.notifier.drafts > 0
}

pub async fn serve(daemon: &Daemon, request: Request) -> Result<Reply> {
    match request {
        Request::Hud(Hud { since, entry_type, wait }) => {
            hud(daemon, since, entry_type.as_deref(), wait).await.map(reply)
        }
        Request::Channels => daemon.with(|core| channels::views(core)).map(reply),
        Request::Test(TestChannel { channel, environment }) => {
            channels::test(daemon, &channel, environment).await.map(reply)
        }
    }
}

async fn hud(
    daemon: &Daemon,
    mut since: Option<u64>,
    entry_type: Option<&str>,
    wait: bool,
) -> Result<Vec<HudEntry>> {
    let page = |core: &mut Core| {
        let entries = core.store.hud_entries(since, entry_type)?;
        // Entries of other types are passed over only once.
        since = since.max(Some(core.store.last_hud_entry()?));
        Ok(Some(entries).filter(|entries| !wait || !entries.is_empty()))
    };
    daemon.until(Topic::Anything, page).await
}
