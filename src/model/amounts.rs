//! Durations, sizes and times, as people type and read them.

use std::time::Duration;

use jiff::{Timestamp, ZonedDateTime, civil};

const CENTURY: Duration = Duration::from_secs(100 * 366 * 86_400);

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    let parsed = match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        // humantime reads a lone M as months, which nobody means by `5M`.
        Err(_) => humantime::parse_duration(&text.to_lowercase()).ok(),
    };
    match parsed {
        Some(duration) if duration <= CENTURY => Ok(duration),
        Some(_) => Err(format!("'{text}' is longer than the limit of 100 years")),
        None => Err(format!("'{text}' is not a duration; write it like 90, 90s, 5m or 1h30m")),
    }
}

/// K, M and G are powers of 1024, with or without a B, as in systemd.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let size = parse_size::Config::new().with_binary().parse_size(text.trim());
    size.map_err(|_| format!("'{text}' is not a size; write it like 512K, 100M or 1.5G"))
}

/// A time of day (its next occurrence), a local date and time, or RFC 3339.
pub fn parse_time(text: &str, now: &ZonedDateTime) -> Result<Timestamp, String> {
    let text = text.trim();
    let local = |time: civil::DateTime| {
        time.to_zoned_datetime(now.time_zone().clone()).map(|zoned| zoned.timestamp())
    };
    let next = |time: civil::Time| match local(now.date().to_datetime(time))? {
        today if today > now.timestamp() => Ok(today),
        _ => local(now.date().tomorrow()?.to_datetime(time)),
    };
    let of_day = |text: &str| {
        let forms = ["%H:%M:%S", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%I %p"];
        forms.iter().find_map(|form| civil::Time::strptime(form, text.trim()).ok())
    };
    let on_date = text.split_once([' ', 'T']).and_then(|(date, time)| {
        Some(civil::Date::strptime("%Y-%m-%d", date).ok()?.to_datetime(of_day(time)?))
    });
    let time = match (of_day(text), on_date) {
        (Some(time), _) => next(time),
        (None, Some(time)) => local(time),
        (None, None) => text.parse::<Timestamp>().or_else(|_| local(text.parse()?)),
    };
    time.map_err(|_| format!("'{text}' is not a time; write it like 22:30, 10pm or '2027-03-01 08:00'"))
}

/// The two largest units: `850ms`, `12s`, `3m05s`, `2d04h`.
pub fn short_duration(duration: Duration) -> String {
    match duration.as_secs() {
        0 => format!("{}ms", duration.as_millis()),
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds @ ..86_400 => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d{:02}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

/// The same, for a time that is shown as it passes.
pub fn whole_seconds(duration: Duration) -> String {
    short_duration(Duration::from_secs(duration.as_secs()))
}

pub fn between(earlier: Timestamp, later: Timestamp) -> Duration {
    later.duration_since(earlier).try_into().unwrap_or_default()
}

/// `just now`, `3m05s ago` or `in 2h00m`.
pub fn relative(time: Timestamp, now: Timestamp) -> String {
    match between(time, now).as_secs() {
        _ if time > now => format!("in {}", short_duration(between(now, time))),
        0 => "just now".into(),
        _ => format!("{} ago", short_duration(between(time, now))),
    }
}

pub fn short_size(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10).min(4);
    let size = format!("{:.1}", bytes as f64 / 1024f64.powi(power as i32));
    format!("{} {}", size.trim_end_matches(".0"), ["B", "KiB", "MiB", "GiB", "TiB"][power as usize])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_typed() {
        for (text, millis) in
            [("90", 90_000), ("1.5s", 1500), ("5M", 300_000), ("1h 30m", 5_400_000), ("0", 0)]
        {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "-1", "soon", "5x", "1e30", "nan", "1,5s"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_read_as_typed() {
        for (text, bytes) in
            [("100", 100), ("1k", 1024), ("1.5G", 3 << 29), ("64 MiB", 64 << 20), ("2MB", 2 << 20)]
        {
            assert_eq!(parse_size(text), Ok(bytes), "{text}");
        }
        assert!(parse_size("much").is_err());
    }

    #[test]
    fn a_time_of_day_is_its_next_occurrence() {
        let now: ZonedDateTime = "2027-03-01T12:00+01:00[+01:00]".parse().unwrap();
        let at = |text| parse_time(text, &now).unwrap().to_string();
        assert_eq!(at("10pm"), "2027-03-01T21:00:00Z");
        assert_eq!(at("8:00"), "2027-03-02T07:00:00Z");
        for text in [
            "2027-04-01 08:00",
            "2027-04-01 8:00",
            "2027-4-1  8am",
            "2027-04-01T8:00:00",
            "2027-04-01 8:00 AM",
        ] {
            assert_eq!(at(text), "2027-04-01T07:00:00Z", "{text}");
        }
        assert!(
            parse_time("2027-02-30 8:00", &now).is_err() && parse_time("2027-04-01 25:00", &now).is_err()
        );
        assert_eq!(at("2027-04-01T08:00:00Z"), "2027-04-01T08:00:00Z");
    }
}
