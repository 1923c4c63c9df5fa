//! The `[channels]` settings. No error here quotes a token or a URL.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::ValueEnum;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::paths::host_name;
use super::secrets::{Secret, check_token, check_url};
use crate::error::{Error, Result};
use crate::model::notice::{HUD, NONE};
use crate::model::{name_of, text};

const TELEGRAM: &str = "https://api.telegram.org";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);
const LONGEST_NAME: usize = 100;
/// As for a host name.
const LONGEST_FROM: usize = 64;
const MOST_CHATS: usize = 200;

#[derive(Debug, Default)]
pub struct Channels(BTreeMap<String, Channel>);

#[derive(Clone, Debug, PartialEq)]
pub struct Channel {
    pub kind: Kind,
    pub service: Service,
    /// For one send.
    pub timeout: Duration,
    /// What messages call this machine, in place of its host name.
    from: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Telegram,
    Webhook,
    Ntfy,
    Slack,
    Discord,
    Desktop,
    Command,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Service {
    Web(Web),
    Desktop,
    Command(Vec<String>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Web {
    pub url: Secret,
    pub token: Option<Secret>,
    pub api: Api,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Api {
    /// A chat may end in `/` and a forum's topic.
    Telegram {
        chats: Vec<String>,
    },
    Webhook,
    /// Without a topic, the URL ends in it.
    Ntfy {
        topic: Option<String>,
    },
    Slack,
    Discord {
        thread: Option<u64>,
    },
}

impl Channels {
    /// `hud` is here only if it is forwarded.
    pub fn get(&self, name: &str) -> Option<&Channel> {
        self.0.get(name)
    }

    /// The built-in ones too.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let configured = self.0.keys().map(String::as_str).filter(|name| *name != HUD);
        [HUD].into_iter().chain(configured).chain([NONE])
    }

    /// The channel's own spelling of `name`.
    pub fn resolve(&self, name: &str) -> Result<&str> {
        self.names().find(|known| known.eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
            let valid = self.names().collect::<Vec<_>>().join(", ");
            let name = text::first_chars(name, LONGEST_NAME);
            Error::usage(format!("Invalid post_to channel '{name}'. Valid channels: {valid}"))
        })
    }
}

impl Channel {
    /// Telegram's chats, or one recipient without a name.
    pub fn recipients(&self) -> &[String] {
        const NAMELESS: &[String] = &[String::new()];
        match &self.service {
            Service::Web(Web { api: Api::Telegram { chats }, .. }) => chats,
            _ => NAMELESS,
        }
    }

    /// What its messages call this machine, unless they are not to say.
    pub fn host(&self) -> Option<String> {
        Some(self.from.clone().unwrap_or_else(host_name)).filter(|host| !host.is_empty())
    }

    /// Its `url_file` and `token_file`, as they are written.
    pub fn files(&self) -> Vec<&Path> {
        let Service::Web(Web { url, token, .. }) = &self.service else { return Vec::new() };
        token.iter().chain([url]).filter_map(Secret::file).collect()
    }
}

/// The `post_to` setting: a channel, or a list of them.
#[derive(Debug)]
pub struct PostTo(pub Vec<String>);

impl<'de> Deserialize<'de> for PostTo {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let names = one_or_more(deserializer)?.into_iter().map(|name| name.as_str().map(String::from));
        let names = names.collect::<Option<Vec<_>>>().filter(|names| !names.is_empty());
        names
            .map(Self)
            .ok_or_else(|| de::Error::custom("post_to must name a channel or a list of them, or be \"none\""))
    }
}

fn one_or_more<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<toml::Value>, D::Error> {
    Ok(match toml::Value::deserialize(deserializer)? {
        toml::Value::Array(values) => values,
        value => vec![value],
    })
}

// Checked entry by entry, so that an error has the line of its own table.
impl<'de> Deserialize<'de> for Channels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> de::Visitor<'de> for Channels {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a table for each channel, such as [channels.\"telegram:all\"]")
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut tables: A) -> Result<Self, A::Error> {
        while let Some(name) = tables.next_key::<String>()? {
            let channel = tables.next_value_seed(Named { name: &name, earlier: &self })?;
            self.0.insert(name, channel);
        }
        Ok(self)
    }
}

struct Named<'a> {
    name: &'a str,
    earlier: &'a Channels,
}

impl<'de> de::DeserializeSeed<'de> for Named<'_> {
    type Value = Channel;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Channel, D::Error> {
        let refuse =
            |fault: String| -> D::Error { de::Error::custom(format!("channel '{}' {fault}", self.name)) };
        self.check().map_err(refuse)?;
        Table::deserialize(deserializer)?.into_channel(self.name == HUD).map_err(refuse)
    }
}

impl Named<'_> {
    fn check(&self) -> Result<(), String> {
        let is_fit = |c: char| !c.is_whitespace() && !c.is_control() && !"[],".contains(c);
        if !(1..=LONGEST_NAME).contains(&self.name.len()) || !self.name.chars().all(is_fit) {
            return Err(format!(
                "needs a name of 1 to {LONGEST_NAME} bytes, without spaces, commas or brackets"
            ));
        }
        if self.name.eq_ignore_ascii_case("telegram") {
            return Err("must say whom it reaches; call it \"telegram:all\" or \"telegram:NAME\"".into());
        }
        match self.earlier.resolve(self.name) {
            Ok(taken) if self.name != HUD => Err(format!("has the name of '{taken}'; give it another")),
            _ => Ok(()),
        }
    }
}

/// A channel as it is written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a channel's table")]
struct Table {
    #[serde(rename = "type")]
    kind: Option<Kind>,
    url: Option<String>,
    url_file: Option<PathBuf>,
    token: Option<String>,
    token_file: Option<PathBuf>,
    #[serde(deserialize_with = "chats")]
    chats: Option<Vec<String>>,
    topic: Option<String>,
    #[serde(deserialize_with = "thread")]
    thread: Option<u64>,
    #[serde(deserialize_with = "from")]
    from: Option<String>,
    #[serde(deserialize_with = "argv")]
    command: Option<Vec<String>>,
    #[serde(deserialize_with = "timeout")]
    timeout: Option<Duration>,
}

impl Table {
    fn into_channel(mut self, is_hud: bool) -> Result<Channel, String> {
        let kind = match (self.kind, is_hud) {
            (None | Some(Kind::Webhook), true) => Kind::Webhook,
            (Some(_), true) => {
                return Err("is built in, and can only be forwarded with type = \"webhook\"".into());
            }
            (Some(kind), false) => kind,
            (None, false) => {
                return Err(
                    "needs a type: telegram, webhook, ntfy, slack, discord, desktop or command".into()
                );
            }
        };
        let service = match kind {
            Kind::Telegram => {
                let chats = self.chats.take().ok_or("needs chats, as in chats = [1001]")?;
                let token = Some(self.token()?.ok_or("needs a token or a token_file")?);
                let url = self.url()?.unwrap_or(Secret::Given(TELEGRAM.into()));
                Service::Web(Web { url, token, api: Api::Telegram { chats } })
            }
            Kind::Ntfy => {
                let topic = self.topic.take().map(|topic| topic.trim().to_owned());
                if let Some(url) = &self.url {
                    ntfy_address(url.trim(), topic.as_deref())?;
                }
                self.web(Api::Ntfy { topic })?
            }
            Kind::Webhook => self.web(Api::Webhook)?,
            Kind::Slack => self.web(Api::Slack)?,
            Kind::Discord => {
                let thread = self.thread.take();
                self.web(Api::Discord { thread })?
            }
            Kind::Desktop => Service::Desktop,
            Kind::Command => Service::Command(self.command.take().ok_or("needs a command")?),
        };
        let from = if kind == Kind::Desktop { None } else { self.from.take() };
        match self.unused_key() {
            Some("topic" | "thread") if kind == Kind::Telegram => {
                Err("takes a topic as part of its chat, as in chats = [\"-1002/7\"]".into())
            }
            Some(key) => Err(format!("is of type {}, which takes no {key}; remove it", name_of(&kind))),
            None => Ok(Channel { kind, service, timeout: self.timeout.unwrap_or(DEFAULT_TIMEOUT), from }),
        }
    }

    fn web(&mut self, api: Api) -> Result<Service, String> {
        let token = if matches!(api, Api::Slack | Api::Discord { .. }) { None } else { self.token()? };
        Ok(Service::Web(Web { url: self.url()?.ok_or("needs a url or a url_file")?, token, api }))
    }

    fn url(&mut self) -> Result<Option<Secret>, String> {
        Secret::new("url", self.url.take(), self.url_file.take(), check_url)
    }

    fn token(&mut self) -> Result<Option<Secret>, String> {
        Secret::new("token", self.token.take(), self.token_file.take(), check_token)
    }

    fn unused_key(&self) -> Option<&str> {
        let keys = [
            ("url", self.url.is_some() || self.url_file.is_some()),
            ("token", self.token.is_some() || self.token_file.is_some()),
            ("chats", self.chats.is_some()),
            ("topic", self.topic.is_some()),
            ("thread", self.thread.is_some()),
            ("from", self.from.is_some()),
            ("command", self.command.is_some()),
        ];
        keys.into_iter().find_map(|(key, is_left)| is_left.then_some(key))
    }
}

/// The server's root, which takes JSON, and the topic.
pub fn ntfy_address<'a>(url: &'a str, topic: Option<&'a str>) -> Result<(&'a str, &'a str), &'static str> {
    let url = url.trim_end_matches('/');
    let in_url = url.rsplit_once('/').filter(|(root, _)| !root.ends_with('/'));
    let (root, topic) = match (in_url, topic) {
        (Some((root, last)), Some(topic)) if last == topic => (root, topic),
        (_, Some(topic)) => (url, topic),
        (found, None) => found.ok_or("needs a topic, or a url that ends in one")?,
    };
    let is_valid = (1..=64).contains(&topic.len())
        && topic.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    is_valid.then_some((root, topic)).ok_or("needs a topic of 1 to 64 letters, digits, - and _")
}

fn chats<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<String>>, D::Error> {
    let mut chats = Vec::new();
    for value in one_or_more(deserializer)? {
        let number = value.as_integer().map(|number| number.to_string());
        let chat = number.or_else(|| chat(value.as_str()?.trim())).ok_or_else(|| {
            de::Error::custom(
                "each chat is a whole number, \"@name\" or \"CHAT/TOPIC\", as in chats = [1001, \"-1002/7\"]",
            )
        })?;
        if !chats.contains(&chat) {
            chats.push(chat);
        }
        if chats.len() > MOST_CHATS {
            return Err(de::Error::custom(format!(
                "a channel may have at most {MOST_CHATS} chats; use a group"
            )));
        }
    }
    Ok(Some(chats).filter(|chats| !chats.is_empty()))
}

/// In one spelling, since it names a lane of the outbox.
fn chat(written: &str) -> Option<String> {
    let (chat, topic) = written.split_once('/').map_or((written, None), |(chat, topic)| (chat, Some(topic)));
    let is_name = |name: &str| {
        !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    let chat = match chat.strip_prefix('@') {
        Some(name) => is_name(name).then(|| chat.to_owned())?,
        None => chat.parse::<i64>().ok()?.to_string(),
    };
    match topic.map(str::parse::<i32>) {
        // Links give the General topic as 1, but it is reached by naming none.
        None | Some(Ok(1)) => Some(chat),
        Some(Ok(topic @ 2..)) => Some(format!("{chat}/{topic}")),
        Some(_) => None,
    }
}

fn thread<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    let id = super::scalar(deserializer)?.trim().parse().map(Some);
    id.map_err(|_| de::Error::custom("thread is the thread's id, a whole number"))
}

fn from<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let name = String::deserialize(deserializer)?.trim().to_owned();
    if name.len() > LONGEST_FROM || text::one_line(&name) != name {
        return Err(de::Error::custom(format!("from must be one line of at most {LONGEST_FROM} bytes")));
    }
    Ok(Some(name))
}

fn argv<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<String>>, D::Error> {
    let words = toml::Value::deserialize(deserializer)?.try_into::<Vec<String>>().ok();
    let words = words.filter(|words| words.first().is_some_and(|program| !program.is_empty()));
    words.map(Some).ok_or_else(|| {
        de::Error::custom("command is a list of words, as in command = [\"sh\", \"-c\", \"cat >>notes\"]")
    })
}

fn timeout<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    match super::duration(deserializer)? {
        timeout if timeout.is_zero() || timeout.as_secs() > 3600 => {
            Err(de::Error::custom("timeout must be above 0 and at most 1h"))
        }
        timeout => Ok(Some(timeout)),
    }
}
