//! When a schedule fires, whichever way that was given.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::cron;
use super::interval::Interval;
use crate::error::{Error, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Timing {
    Every(Interval),
    /// At the times of any of these calendar expressions.
    At {
        description: String,
        expressions: Vec<String>,
    },
}

impl Timing {
    pub fn every(period: Duration, now: Timestamp) -> Result<Self> {
        Interval::new(period, now).map(Self::Every).map_err(Error::usage)
    }

    /// `zone` is an IANA name. Without one, the times follow the machine's zone.
    pub fn cron(expression: &str, zone: Option<&str>) -> Result<Self> {
        let lines = cron::to_calendar(expression).map_err(Error::usage)?;
        Ok(Self::At {
            description: format!("cron {}", in_zone(expression, zone)),
            expressions: lines.iter().map(|line| in_zone(line, zone)).collect(),
        })
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Every(interval) => {
                let mut left = interval.period().as_secs();
                let mut text = String::from("every ");
                for (size, unit) in [(86_400, 'd'), (3600, 'h'), (60, 'm'), (1, 's')] {
                    text.extend((left >= size).then(|| format!("{}{unit}", left / size)));
                    left %= size;
                }
                text
            }
            Self::At { description, .. } => description.clone(),
        }
    }

    /// For the timer.
    pub fn expressions(&self) -> Vec<String> {
        match self {
            Self::Every(interval) => interval.expressions(),
            Self::At { expressions, .. } => expressions.clone(),
        }
    }

    /// Whether a tick of the timer means a run, when those due up to `served_until` have been made.
    pub fn is_due(&self, served_until: Timestamp, now: Timestamp) -> bool {
        match self {
            Self::Every(interval) if interval.has_spare_ticks() => {
                // The clock may have been set back since.
                let since = if served_until > now { now - Duration::from_secs(1) } else { served_until };
                interval.next_after(since).is_some_and(|due| due <= now)
            }
            Self::Every(_) | Self::At { .. } => true,
        }
    }
}

pub fn in_zone(expression: &str, zone: Option<&str>) -> String {
    expression.split_whitespace().chain(zone).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spare_tick_is_no_run_and_many_missed_runs_are_one() {
        let at = |minute: i64| Timestamp::from_second(1_800_000_000 + minute * 60).unwrap();
        let timing = Timing::every(Duration::from_secs(7 * 60), at(0)).unwrap();
        let mut served_until = at(0);
        let ticks = (1..=15).chain(100..=106).chain(1..=7);
        let runs = ticks
            .filter(|&minute| timing.is_due(std::mem::replace(&mut served_until, at(minute)), at(minute)));
        assert_eq!(runs.collect::<Vec<_>>(), [7, 14, 100, 105, 7]);
    }
}
