//! The settings file, and where an instance keeps its things.

pub mod agents;
pub mod channels;
mod gpus;
pub mod paths;
pub mod runners;
pub mod secrets;
pub mod slurm;

use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use serde::{Deserialize, Deserializer, de};

use crate::error::{Context, Error, Result};
use crate::model::amounts::parse_duration;
use crate::model::options::Keep;
use crate::model::output;

const LARGEST_FILE: u64 = 1 << 20;
const LONGEST_TAIL: usize = 2000;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    #[serde(deserialize_with = "keep")]
    pub keep: Keep,
    /// Without it, the machine's.
    #[serde(deserialize_with = "gpus::names")]
    pub gpus: Option<Vec<String>>,
    pub commands: Commands,
    pub prompts: Prompts,
    pub runners: runners::Runners,
    pub wakes: Wakes,
    pub channels: channels::Channels,
    pub agents: agents::Agents,
    pub slurm: slurm::Slurm,
    /// The text that all this was read from, for drivers.
    #[serde(skip)]
    pub source: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Commands {
    pub post_to: Option<channels::PostTo>,
    pub gentle: bool,
    pub group: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Prompts {
    pub runner: Option<String>,
    pub post_to: Option<channels::PostTo>,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Wakes {
    #[serde(deserialize_with = "duration")]
    settle: Duration,
    #[serde(deserialize_with = "tail_chars")]
    tail_chars: usize,
    max_wakes: u32,
    max_bytes: u64,
}

impl Default for Wakes {
    fn default() -> Self {
        Self {
            settle: Duration::from_millis(1500),
            tail_chars: LONGEST_TAIL,
            max_wakes: 20,
            max_bytes: 20_000,
        }
    }
}

impl Wakes {
    pub fn rules(&self) -> output::Rules {
        let Self { settle, tail_chars, max_wakes, max_bytes } = *self;
        output::Rules { settle, tail_chars, max_wakes, max_bytes }
    }
}

impl Settings {
    /// A missing file gives the defaults.
    pub fn load(path: &Path) -> Result<Self> {
        let shown = path.display();
        if fs::metadata(path).is_ok_and(|file| file.len() > LARGEST_FILE) {
            return Err(Error::failed(format!("{shown} is larger than the limit of 1 MiB")));
        }
        match fs::read_to_string(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                Err(Error::failed(format!("{shown} is not UTF-8; save it in that encoding")))
            }
            text => Self::parse(text.context(format_args!("cannot read {shown}"))?).context(shown),
        }
    }

    /// The error names the line but never quotes it, since it may hold a token.
    pub fn parse(source: String) -> Result<Self, String> {
        let settings: Self = toml::from_str(&source).map_err(|error| {
            let before =
                error.span().and_then(|span| source.as_bytes().get(..span.start)).unwrap_or_default();
            format!("line {}: {}", memchr::memchr_iter(b'\n', before).count() + 1, reworded(error.message()))
        })?;
        Ok(Self { source, ..settings })
    }
}

/// Adds a hint, or takes out a string that serde did not expect and so quotes.
fn reworded(message: &str) -> String {
    if message.starts_with("invalid unquoted key") {
        return format!("{message}; a name with a colon needs quotes, as in [channels.\"telegram:all\"]");
    }
    let quoted =
        message.split_once("string \"").and_then(|(before, rest)| Some((before, rest.rsplit_once('"')?.1)));
    quoted.map_or(message.to_owned(), |(before, after)| format!("{before}a string{after}"))
}

/// A string, or a number written without quotes.
pub fn scalar<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    match toml::Value::deserialize(deserializer)? {
        toml::Value::String(text) => Ok(text),
        number @ (toml::Value::Integer(_) | toml::Value::Float(_)) => Ok(number.to_string()),
        other => {
            Err(de::Error::custom(format!("expected a string or a number, found a {}", other.type_str())))
        }
    }
}

pub fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    parse_duration(&scalar(deserializer)?).map_err(de::Error::custom)
}

fn keep<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Keep, D::Error> {
    let text = scalar(deserializer)?;
    // Whoever writes `keep = 30` means days or tasks, and would lose them after half a minute.
    if text.trim().parse::<f64>().is_ok() {
        return Err(de::Error::custom(format!("keep needs a unit, as in \"{text}d\", or \"forever\"")));
    }
    text.parse().map_err(de::Error::custom)
}

fn tail_chars<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    match usize::deserialize(deserializer)? {
        chars @ 1..=LONGEST_TAIL => Ok(chars),
        _ => Err(de::Error::custom(format!("tail_chars must be from 1 to {LONGEST_TAIL}"))),
    }
}
