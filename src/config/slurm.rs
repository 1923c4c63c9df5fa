//! The `[slurm]` settings.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Deserializer, de};

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Slurm {
    /// A folder that this machine and the nodes share. By default it is in the state folder.
    #[serde(deserialize_with = "folder")]
    pub folder: Option<PathBuf>,
    /// The time between status queries while nothing happens.
    #[serde(deserialize_with = "poll")]
    pub poll: Duration,
}

impl Default for Slurm {
    fn default() -> Self {
        Self { folder: None, poll: Duration::from_secs(30) }
    }
}

fn folder<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<PathBuf>, D::Error> {
    match String::deserialize(deserializer)? {
        path if path.trim().is_empty() => {
            Err(de::Error::custom("folder is empty; name one, or leave it out"))
        }
        path if path.contains('$') => {
            Err(de::Error::custom("variables in folder are not expanded; write it out, or start it with ~"))
        }
        path => Ok(Some(path.into())),
    }
}

fn poll<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    match super::duration(deserializer)? {
        time if (1..=3600).contains(&time.as_secs()) => Ok(time),
        _ => Err(de::Error::custom("poll must be from \"1s\" to \"1h\"")),
    }
}
