//! Reading the values of options from JSON, as clap's value parsers do from a command line.

use std::time::Duration;

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::TaskRef;
use super::amounts::parse_size;

#[derive(Deserialize, JsonSchema)]
#[schemars(extend("format" = "seconds"))]
pub struct Seconds(f64);

#[derive(Deserialize, JsonSchema)]
#[schemars(extend("format" = "tasks"))]
pub struct Tasks(Vec<String>);

pub fn seconds<'de, D: Deserializer<'de>>(json: D) -> Result<Option<Duration>, D::Error> {
    let duration = Duration::try_from_secs_f64(Seconds::deserialize(json)?.0).map_err(Error::custom)?;
    Ok(Some(duration).filter(|duration| !duration.is_zero()))
}

pub fn tasks<'de, D: Deserializer<'de>>(json: D) -> Result<Vec<TaskRef>, D::Error> {
    Tasks::deserialize(json)?.0.iter().map(|task| task.trim().parse().map_err(Error::custom)).collect()
}

pub fn label<'de, D: Deserializer<'de>>(json: D) -> Result<Option<String>, D::Error> {
    super::label(&String::deserialize(json)?).map(Some).map_err(Error::custom)
}

pub fn size<'de, D: Deserializer<'de>>(json: D) -> Result<Option<u64>, D::Error> {
    parse_size(&String::deserialize(json)?).map(Some).map_err(Error::custom)
}

/// Models send 0 for a number that they leave out.
pub fn nonzero<'de, D: Deserializer<'de>>(json: D) -> Result<Option<f64>, D::Error> {
    Ok(Some(f64::deserialize(json)?).filter(|&number| number != 0.0))
}

pub fn negated<'de, D: Deserializer<'de>>(json: D) -> Result<bool, D::Error> {
    Ok(!bool::deserialize(json)?)
}
