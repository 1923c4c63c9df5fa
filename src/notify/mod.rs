//! Channels: a file for each, and the one way to send to any.

mod command;
mod desktop;
mod discord;
mod ntfy;
mod slack;
mod telegram;
mod web;
mod webhook;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crate::config::channels::{Api, Channel, Kind, Service, Web};
use crate::config::paths::Paths;
use crate::error::Error;
use crate::model::environment::Environment;
use crate::model::notice::message::Message;
use crate::model::text;
use crate::sys::crash;

/// How much of a service's answer is kept.
const ANSWER_CHARS: usize = 300;

/// One part of a message, on its way to one recipient.
pub struct Parcel {
    /// The same for every send of it.
    pub key: String,
    pub recipient: String,
    pub message: Message,
}

pub struct Taken {
    pub answer: String,
    /// The recipient's new address.
    pub moved_to: Option<String>,
}

#[derive(Debug)]
pub struct Failure {
    pub why: String,
    pub cause: Cause,
    pub retry_after: Option<Duration>,
}

/// What a failure is down to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// It may pass by itself.
    Passing,
    /// A token, an address or a permission, which someone has to mend.
    Channel,
    /// No later try of this message would do better.
    Message,
}

pub type Sent = Result<Taken, Failure>;

impl Taken {
    fn saying(answer: String) -> Self {
        Self { answer, moved_to: None }
    }
}

impl Failure {
    fn passing(why: impl std::fmt::Display) -> Self {
        Self { why: text::squeezed(&why.to_string(), ANSWER_CHARS), cause: Cause::Passing, retry_after: None }
    }
}

/// A fault on this side may be mended, so it only delays.
impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::passing(error)
    }
}

/// The message in parts that the channel takes.
pub fn parts(channel: &Channel, message: Message) -> Vec<Message> {
    let signed = |has_titles| match channel.host() {
        Some(host) => message.clone().signed(&host, has_titles),
        None => message.clone(),
    };
    match channel.kind {
        Kind::Telegram => signed(false).parts(telegram::LIMIT, false),
        Kind::Slack => signed(false).parts(slack::LIMIT, false),
        Kind::Discord => signed(false).parts(discord::LIMIT, false),
        Kind::Ntfy => ntfy::parts(signed(true)),
        Kind::Desktop => message.parts(desktop::LIMIT, true),
        Kind::Webhook | Kind::Command => vec![message],
    }
}

/// The time to leave between two messages, for a service that does not say when they come too fast.
pub fn spacing(channel: &Channel) -> Option<Duration> {
    (channel.kind == Kind::Slack).then_some(slack::SPACING)
}

/// Whether a variable says how channels are reached from this machine.
pub fn is_route_variable(name: &str) -> bool {
    name.to_ascii_lowercase().ends_with("_proxy")
        || ["SSL_CERT_FILE", "SSL_CERT_DIR", "PATH", "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR"]
            .contains(&name)
}

/// Sends to one channel from one environment, over one connection where it can.
pub struct Courier {
    pub name: String,
    pub channel: Channel,
    pub environment: Environment,
    paths: Paths,
    agent: OnceLock<ureq::Agent>,
}

impl Courier {
    pub fn new(name: &str, channel: Channel, environment: Environment, paths: Paths) -> Arc<Self> {
        Arc::new(Self { name: name.into(), channel, environment, paths, agent: OnceLock::new() })
    }

    /// One try, which ends within the channel's timeout.
    pub async fn send(self: &Arc<Self>, parcel: Parcel) -> Sent {
        crash::point("daemon-before-notify");
        let too_late = |_| Err(Failure::passing("no answer in time"));
        let sent = match &self.channel.service {
            Service::Web(web) => {
                let (courier, web) = (self.clone(), web.clone());
                let sending = tokio::task::spawn_blocking(move || courier.post(&web, &parcel));
                sending.await.map_err(Failure::passing)?
            }
            Service::Desktop => {
                let sending = desktop::send(&self.environment, &parcel.message);
                tokio::time::timeout(self.channel.timeout, sending).await.unwrap_or_else(too_late)
            }
            Service::Command(argv) => {
                tokio::time::timeout(self.channel.timeout, command::send(self, argv, &parcel))
                    .await
                    .unwrap_or_else(too_late)
            }
        };
        crash::point("daemon-after-notify");
        sent
    }

    fn post(&self, web: &Web, parcel: &Parcel) -> Sent {
        let endpoint = web::Endpoint::open(self, web)?;
        match &web.api {
            Api::Telegram { .. } => telegram::send(&endpoint, parcel),
            Api::Webhook => webhook::send(&endpoint, self, parcel),
            Api::Ntfy { topic } => ntfy::send(&endpoint, topic.as_deref(), &parcel.message),
            Api::Slack => slack::send(&endpoint, &parcel.message),
            Api::Discord { thread } => discord::send(&endpoint, *thread, &parcel.message),
        }
    }
}

/// Slack and notification servers read `&`, `<` and `>` as markup.
fn escape_markup(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn markup_cost(c: char) -> usize {
    if matches!(c, '&' | '<' | '>') { "&amp;".len() } else { c.len_utf16() }
}
