//! Usage limits and overloads: telling them from other errors, and when to try again. Most runners give only words.

use std::sync::LazyLock;
use std::time::Duration;

use jiff::tz::{self, TimeZone};
use jiff::{Timestamp, ZonedDateTime, civil};
use regex::{Captures, Regex, RegexBuilder};

use crate::model::amounts::{between, parse_duration};

static SPENT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"usage[ _]limit|hit your [\w -]{0,30}limit|(hour|daily|weekly|session|monthly) limit (reached|exhausted)|(current|daily|your) quota|quota exceeded for|exhausted your capacity",
    )
});
static THROTTLED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"rate[ _-]?limit|too many requests|resource_exhausted|^429\b|\(429\)|(status|http|error|code)\W{1,3}429\b",
    )
});
static OVERLOADED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"overloaded|service unavailable|high demand|(^|\(|(status|http|error|code)\W{1,3})(50[234]|529)\b",
    )
});
/// Waiting mends none of these, although services name a time to try again with them.
static LASTING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?x) \blimit:?\ 0 (?: \ ?[,/"\\\n] | \.?$ | \.\s ) | quota_?(?:limit_)?value\W{1,6}0[\\"',}] | free\ quota\ tier
        | (?:request|payload|entity)[\ _]too[\ _]large | (?: ^ | \( | (?:status|http|error|code)\W{1,3} ) 413\b
        | insufficient[\ _](?:account\ )?(?:balance|credits?|funds) | credit\ balance"#,
    )
});
/// Nor these, unless a reset is named too: some services word every limit so.
static UNPAID: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"insufficient_quota|credits_required|billing|payment required"));

static EPOCH: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:resets_at\W{1,4}|limit reached\|)([0-9]{10})\b"));
static DELAY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?:try again|retry|resets?) (?:in|after) ~?((?:[0-9]+(?:\.[0-9]+)? ?(?:days?|hours?|hrs?|minutes?|mins?|seconds?|secs?|ms|[dhms]) ?)+)",
    )
});
static ISO: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?x) (?:reset[a-z_]*|try\ again|retry(?:[_-]?(?:at|after))?|regain\ access|until) (?:\ (?:at|on|after|time))? [\ :="'\\]+
    (?<date>[0-9]{4}-[0-9]{2}-[0-9]{2})
    (?: (?:T|\ at\ |\ ) (?<time>[0-9]{2}:[0-9]{2} (?: :[0-9]{2} (?:\.[0-9]{1,9})? )? )
        \ ? (?<utc>(?:Z|UTC|GMT)\b)? (?<offset>[+-][0-9]{2} (?: :?[0-9]{2} )? )? )?"#,
    )
});
static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x) (?:try\ again|resets?) \s (?:(?:at|on) \s)?
    (?: (?<weekday>mon|tue|wed|thu|fri|sat|sun) [a-z]* ,? \s )?
    (?: (?<month>[a-z]{3}) [a-z]* \s (?<day>[0-9]{1,2}) (?:st|nd|rd|th)? ,? \s (?: (?<year>[0-9]{4}) ,? \s )? )?
    (?:at \s)? (?<hour>[0-9]{1,2}) (?: : (?<minute>[0-9]{2}) )? \s? (?<half>[ap]m)
    (?: \s \( (?<zone>[\w/+-]+) \) )?",
    )
});

const MINUTE: Duration = Duration::from_secs(60);
const FIRST_GUESS: Duration = Duration::from_secs(5 * 60);
const LONGEST_GUESS: Duration = Duration::from_secs(6 * 3600);
const LONGEST_WAIT: Duration = Duration::from_secs(32 * 86_400);
/// Guesses then add up to more than a week, the longest period of most plans.
const MOST_IN_A_ROW: u32 = 36;
const LONGEST_REST: Duration = Duration::from_secs(5 * 60);
/// Rests then add up to half an hour.
const MOST_OVERLOADS: u32 = 14;

#[derive(Debug, PartialEq)]
pub enum Kind {
    /// A plan or a quota is used up.
    Spent,
    /// Too many requests just now.
    Throttled,
    /// The service cannot answer anyone just now.
    Overloaded,
    /// It may look like a limit, but never passes.
    Lasting,
}

pub fn of(error: &str, has_reset: bool) -> Option<Kind> {
    if LASTING.is_match(error) || !has_reset && UNPAID.is_match(error) {
        return Some(Kind::Lasting);
    }
    let kinds = [(&SPENT, Kind::Spent), (&THROTTLED, Kind::Throttled), (&OVERLOADED, Kind::Overloaded)];
    kinds.into_iter().find_map(|(pattern, kind)| pattern.is_match(error).then_some(kind))
}

/// The time that an error names for its limit's reset.
pub fn reset(error: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let epoch = || Timestamp::from_second(EPOCH.captures(error)?[1].parse().ok()?).ok();
    let delay = || now.timestamp().checked_add(parse_duration(&DELAY.captures(error)?[1]).ok()?).ok();
    let iso = || in_iso_form(&ISO.captures(error)?, now);
    epoch().or_else(delay).or_else(iso).or_else(|| on_the_clock(&CLOCK.captures(error)?, now))
}

/// `None` once it is time to give up.
pub fn next_try(reset: Option<Timestamp>, limits_in_a_row: u32, now: Timestamp) -> Option<Timestamp> {
    // A reset that has passed, or that proves wrong, must not make it ask in a tight loop.
    let first = if reset.is_some() { Duration::from_secs(1) } else { FIRST_GUESS };
    let earliest = now + (first * (1 << limits_in_a_row.min(16))).min(LONGEST_GUESS);
    (limits_in_a_row < MOST_IN_A_ROW).then(|| reset.unwrap_or(now).clamp(earliest, now + LONGEST_WAIT))
}

/// How long to leave an overloaded service alone. `None` once it is time to give up.
pub fn rest(reset: Option<Timestamp>, overloads: u32, now: Timestamp) -> Option<Duration> {
    let asked = reset.map_or(Duration::ZERO, |reset| between(now, reset));
    (overloads < MOST_OVERLOADS).then(|| asked.max(Duration::from_secs(1 << overloads)).min(LONGEST_REST))
}

fn pattern(source: &str) -> Regex {
    RegexBuilder::new(source).case_insensitive(true).build().expect("the tests use each pattern")
}

/// A time without a zone is taken at the first of its likely readings that is still ahead: too early
/// a try costs one request, and too late a one hours.
fn in_iso_form(said: &Captures, now: &ZonedDateTime) -> Option<Timestamp> {
    let part = |name| said.name(name).map(|part| part.as_str());
    let written = format!("{}T{}", part("date")?, part("time").unwrap_or("00:00"));
    if let Some(offset) = part("offset").or(part("utc").map(|_| "Z")) {
        return format!("{written}{offset}").parse().ok();
    }
    let time: civil::DateTime = written.parse().ok()?;
    // Z.ai writes China's time.
    let zones = [now.time_zone().clone(), TimeZone::UTC, TimeZone::fixed(tz::offset(8))];
    let readings =
        zones.into_iter().flat_map(|zone| time.to_zoned_datetime(zone)).map(|time| time.timestamp());
    readings.clone().filter(|&time| time > now.timestamp()).min().or_else(|| readings.max())
}

/// The next time that fits all that was said of it.
fn on_the_clock(said: &Captures, now: &ZonedDateTime) -> Option<Timestamp> {
    let part = |name| said.name(name).map(|part| part.as_str());
    let clock = format!("{}:{}{}", part("hour")?, part("minute").unwrap_or("00"), part("half")?);
    let time = civil::Time::strptime("%I:%M%p", clock).ok()?;
    let zone = part("zone").map_or(Some(now.time_zone().clone()), |name| TimeZone::get(name).ok())?;
    let fits = |date: &civil::Date| {
        [("weekday", "%a"), ("month", "%b"), ("day", "%-d"), ("year", "%Y")].iter().all(|(name, form)| {
            let own = || date.strftime(form).to_string();
            part(name).is_none_or(|said| said.trim_start_matches('0').eq_ignore_ascii_case(&own()))
        })
    };
    // One that passed a moment ago is not tomorrow's.
    let lately = now.timestamp() - 10 * MINUTE;
    let dates = std::iter::successors(Some(zone.to_datetime(lately).date()), |date| date.tomorrow().ok());
    let times =
        dates.take(367).filter(fits).flat_map(|date| date.to_datetime(time).to_zoned_datetime(zone.clone()));
    // The seconds were cut off.
    times.map(|time| time.timestamp()).find(|&time| time > lately).map(|time| time + MINUTE)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// A Monday.
    fn now() -> ZonedDateTime {
        "2027-03-01T12:00+01:00[+01:00]".parse().unwrap()
    }

    #[test]
    fn limits_are_told_from_other_errors() {
        for (error, kind) in [
            ("You’ve hit your usage limit. Upgrade to Pro", Some(Kind::Spent)),
            ("You've hit your 5-hour limit · resets 12:14pm (UTC)", Some(Kind::Spent)),
            ("[API Error: You have exhausted your daily quota on this model.]", Some(Kind::Spent)),
            (r#"429: {"type":"usage_limit_reached"}"#, Some(Kind::Spent)),
            ("API Error: Request rejected (429)", Some(Kind::Throttled)),
            ("exceeded retry limit, last status: 429", Some(Kind::Throttled)),
            (
                "429 You exceeded your current quota, please check your plan and billing details",
                Some(Kind::Lasting),
            ),
            ("API Error: 529 {\"type\":\"overloaded_error\"}", Some(Kind::Overloaded)),
            ("unexpected status 503 from the gateway", Some(Kind::Overloaded)),
            ("TypeError at main.js:503:3", None),
            ("write: Disk quota exceeded", None),
            ("SyntaxError at main.js:429:3", None),
            ("API Error: 400 prompt is over the token limit", None),
        ] {
            assert_eq!(of(error, false), kind, "{error}");
        }
    }

    #[test]
    fn a_named_reset_makes_no_limit_of_what_never_passes() {
        for (error, kind) in [
            ("429 Quota exceeded for metric: requests, limit: 0, model: pro", Kind::Lasting),
            ("429 Quota exceeded for metric: requests, limit: 0\nPlease retry", Kind::Lasting),
            (r#"429 {"quota_limit_value": "0"}"#, Kind::Lasting),
            (r#"HTTP 413: {"code":"rate_limit_exceeded"}"#, Kind::Lasting),
            ("429 Request too large for model on tokens per min", Kind::Lasting),
            ("429 Insufficient balance or no resource package", Kind::Lasting),
            ("Check your billing details. Quota exceeded for metric: requests, limit: 20", Kind::Spent),
            ("Rate limit: 0.5 a second", Kind::Throttled),
            ("Rate limit: 0 remaining", Kind::Throttled),
            ("Rate limit reached: Limit 6000, Used 5900, Requested 413", Kind::Throttled),
        ] {
            assert_eq!(of(error, true), Some(kind), "{error}");
        }
    }

    #[test]
    fn rests_add_up_to_half_an_hour_and_then_end() {
        let now = now().timestamp();
        let total: Duration = (0..).map_while(|count| rest(None, count, now)).sum();
        assert!((30 * MINUTE..35 * MINUTE).contains(&total));
        assert_eq!(rest(Some(now + MINUTE), 0, now), Some(MINUTE));
    }

    #[test]
    fn resets_are_read_as_the_agents_word_them() {
        for (error, time) in [
            ("Claude AI usage limit reached|1803906000", "2027-03-01T13:00:00Z"),
            (r#"{"resets_at":1803906000,"resets_in_seconds":1}"#, "2027-03-01T13:00:00Z"),
            ("Please retry in 34.5s.", "2027-03-01T11:00:34.5Z"),
            ("Try again in ~5 min.", "2027-03-01T11:05:00Z"),
            ("try again in 2 days 17 hours 14 minutes", "2027-03-04T04:14:00Z"),
            ("Your quota will reset after 1h2m3s.", "2027-03-01T12:02:03Z"),
            ("or try again at 3:45 PM.", "2027-03-01T14:46:00Z"),
            ("or try again at 11:58 AM.", "2027-03-01T10:59:00Z"),
            ("Try again at Mar 5th, 2027 3:45 PM.", "2027-03-05T14:46:00Z"),
            ("limit reached ∙ resets 2am", "2027-03-02T01:01:00Z"),
            ("weekly limit · resets Mon 12:00am", "2027-03-07T23:01:00Z"),
            (r#"{"resets_at":"2027-03-01T13:00:00.5Z"}"#, "2027-03-01T13:00:00.5Z"),
            ("Try again after 2027-03-01T18:30:00+05:30.", "2027-03-01T13:00:00Z"),
            ("It will reset at 2027-03-01 21:00:00 +0800 CST", "2027-03-01T13:00:00Z"),
            ("You will regain access on 2027-04-01 at 00:00 UTC.", "2027-04-01T00:00:00Z"),
            ("Your limit will reset at 2027-03-01 21:00:00", "2027-03-01T13:00:00Z"),
            ("Your limit will reset at 2027-03-01 14:00:00", "2027-03-01T13:00:00Z"),
            ("resets 12:14pm (UTC)", "2027-03-01T12:15:00Z"),
            ("resets Apr 23 at 4pm (America/Recife)", "2027-04-23T19:01:00Z"),
        ] {
            assert_eq!(reset(error, &now()), Some(time.parse().unwrap()), "{error}");
        }
        for error in [
            "try again later.",
            "failed at 2027-03-02T00:00:00Z",
            "resets 2027-13-01",
            "resets 13pm",
            "resets 2am (Nowhere/Known)",
            "resets Feb 30 at 1am",
        ] {
            assert_eq!(reset(error, &now()), None, "{error}");
        }
    }

    #[test]
    fn guesses_outlast_a_week_and_then_end() {
        let start = now().timestamp();
        let last = (0..MOST_IN_A_ROW).fold(start, |time, count| next_try(None, count, time).unwrap());
        assert!(last > start + Duration::from_secs(7 * 86_400));
        assert_eq!(next_try(None, MOST_IN_A_ROW, last), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_written_time_is_read_back(minutes in 0..300 * 1440u32) {
            let time = now().timestamp() + MINUTE * minutes;
            let error = now().time_zone().to_datetime(time).strftime("resets %b %-d at %-I:%M%P").to_string();
            prop_assert_eq!(reset(&error, &now()), Some(time + MINUTE));
        }

        #[test]
        fn any_error_gives_a_try_in_the_near_future(
            error in r"(resets |retry in |resets_at: )([0-9]{1,22}|:|pm|d| |Jan |\PC){0,6}",
            count in 0..MOST_IN_A_ROW,
        ) {
            let time = next_try(reset(&error, &now()), count, now().timestamp()).unwrap();
            prop_assert!(time > now().timestamp() && time <= now().timestamp() + LONGEST_WAIT);
        }
    }
}
