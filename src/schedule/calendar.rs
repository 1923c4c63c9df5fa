//! systemd's calendar expressions. Only systemd reads them, so the times shown are the timer's own.

use std::process::Command;

use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};

use crate::error::{Context, Error, Result};
use crate::model::schedule::timing::{Timing, in_zone};

/// `zone` is an IANA name. A zone in the expression itself wins.
pub fn timing(expression: &str, zone: Option<&str>) -> Result<Timing> {
    let has_zone = expression.split_whitespace().last().is_some_and(|word| jiff::tz::db().get(word).is_ok());
    let expression = in_zone(expression, zone.filter(|_| !has_zone));
    let normal = normalize(&expression)?;
    Ok(Timing::At { description: format!("calendar {expression}"), expressions: vec![normal] })
}

/// There may be fewer than `count`. It may run systemd-analyze, so it is not for the daemon.
pub fn times_after(timing: &Timing, after: Timestamp, count: usize) -> Result<Vec<Timestamp>> {
    match timing {
        Timing::Every(interval) => {
            let next = |&time: &Timestamp| interval.next_after(time);
            Ok(std::iter::successors(next(&after), next).take(count).collect())
        }
        Timing::At { expressions, .. } => first_times(expressions, after, count),
    }
}

/// As systemd itself would write it, and so fit for a unit file.
fn normalize(expression: &str) -> Result<String> {
    let report = analyze(&[], &[expression])?;
    let normal = report.lines().find_map(|line| line.trim_start().strip_prefix("Normalized form: "));
    normal.map(String::from).ok_or_else(|| Error::failed("cannot read what systemd-analyze printed"))
}

/// The first times of all the expressions together.
fn first_times(expressions: &[String], after: Timestamp, count: usize) -> Result<Vec<Timestamp>> {
    let options = [format!("--iterations={count}"), format!("--base-time=@{}", after.as_second())];
    let report = analyze(&options, &expressions.iter().map(String::as_str).collect::<Vec<_>>())?;
    let entries = || report.lines().filter_map(|line| line.trim_start().split_once(": "));
    // The other labels differ between versions. This one is left out where local time is UTC.
    let has_utc_lines = entries().any(|(label, _)| label == "(in UTC)");
    let mut times: Vec<_> = entries()
        .filter(|(label, _)| if has_utc_lines { *label == "(in UTC)" } else { !label.ends_with("form") })
        .filter_map(|(_, value)| civil::DateTime::strptime("%a %F %T", value.rsplit_once(' ')?.0).ok())
        .filter_map(|time| TimeZone::UTC.to_timestamp(time).ok())
        .collect();
    times.sort();
    times.dedup();
    times.truncate(count);
    Ok(times)
}

fn analyze(options: &[String], expressions: &[&str]) -> Result<String> {
    let mut analyzer = Command::new("systemd-analyze");
    analyzer.env_clear().env("PATH", "/usr/bin:/bin:/run/current-system/sw/bin");
    let output = analyzer.arg("calendar").args(options).arg("--").args(expressions).output();
    let output = output.context("schedules need systemd, and systemd-analyze does not run")?;
    if !output.status.success() {
        return Err(Error::usage(format!(
            "'{}' is not a calendar expression; write it like daily, 08:00 or 'Mon..Fri 08:00' (see systemd.time(7)), or use --cron or --every",
            expressions.join("', '")
        )));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
