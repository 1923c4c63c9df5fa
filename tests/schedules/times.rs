//! When schedules fire.

use bgctl::model::schedule::timing::Timing;
use bgctl::schedule::calendar;
use croner::parser::CronParser;
use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};
use serde_json::Value;

use crate::common::succeeded;
use crate::{Scheduler, text};

fn time(value: &Value) -> Timestamp {
    text(value).parse().unwrap()
}

fn field(random: &mut fastrand::Rng, first: usize, last: usize, names: &[&str]) -> String {
    let part = |random: &mut fastrand::Rng| {
        let from = random.usize(first..last);
        let (to, step) = (random.usize(from + 1..=last), random.usize(2..=(last - first).min(15)));
        let is_named = random.bool();
        let spelt = |value: usize| {
            names.get(value - first).filter(|_| is_named).map_or(value.to_string(), |&name| name.to_owned())
        };
        match random.u8(..4) {
            0 => format!("{}-{}", spelt(from), spelt(to)),
            1 => format!("{from}-{to}/{step}"),
            2 => spelt(from),
            _ => spelt(to),
        }
    };
    match random.u8(..6) {
        0 | 1 => "*".into(),
        2 => format!("*/{}", random.usize(2..=(last - first).min(15))),
        _ => (0..random.usize(1..4)).map(|_| part(random)).collect::<Vec<_>>().join(","),
    }
}

#[test]
#[ignore = "needs systemd"]
fn systemd_fires_cron_expressions_when_another_cron_library_would() {
    let months = ["jan", "Feb", "MAR", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
    let weekdays = ["sun", "Mon", "TUE", "wed", "thu", "fri", "sat"];
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..400 {
        let limits = [(0, 59, &[][..]), (0, 23, &[]), (1, 31, &[]), (1, 12, &months), (0, 7, &weekdays)];
        let fields = limits.map(|(first, last, names)| field(&mut random, first, last, names));
        let expression = fields.join(" ");
        let after = Timestamp::from_second(random.i64(1_800_000_000..1_900_000_000)).unwrap();
        // croner has to be told that, for cron, `*/2` is a star too.
        let needs_both = fields[2].starts_with('*') || fields[4].starts_with('*');
        let oracle = CronParser::builder().dom_and_dow(needs_both).build().parse(&expression).unwrap();
        let expected: Vec<_> = oracle
            .iter_after(TimeZone::UTC.to_datetime(after))
            .take_while(|time| time.year() < 2200)
            .take(10)
            .map(|time| TimeZone::UTC.to_timestamp(time).unwrap())
            .collect();
        let found =
            calendar::times_after(&Timing::cron(&expression, Some("UTC")).unwrap(), after, 10).unwrap();
        assert_eq!(found, expected, "'{expression}' after {after}");
    }
}

#[test]
#[ignore = "needs systemd"]
fn a_clock_change_does_what_the_manual_says() {
    let berlin = TimeZone::get("Europe/Berlin").unwrap();
    let times = |cron, day: civil::Date| {
        let after = berlin.to_timestamp(day.at(1, 45, 0, 0)).unwrap();
        let times =
            calendar::times_after(&Timing::cron(cron, Some("Europe/Berlin")).unwrap(), after, 2).unwrap();
        times
            .iter()
            .map(|time| time.to_zoned_datetime(berlin.clone()).strftime("%d %R").to_string())
            .collect::<Vec<_>>()
    };
    assert_eq!(times("30 2 * * *", civil::date(2030, 3, 31)), ["01 02:30", "02 02:30"]);
    assert_eq!(times("30 2 * * *", civil::date(2030, 10, 27)), ["27 02:30", "28 02:30"]);
}

#[test]
#[ignore = "needs systemd"]
fn the_times_shown_are_the_timers_own_and_in_the_callers_zone() {
    let bgctl = Scheduler::new();
    for (name, option, expression) in [("a", "--cron", "15 8 * * *"), ("b", "--calendar", "8:15")] {
        let mut add = bgctl.command(&["--json", "schedule", "add", name, option, expression, "run", "true"]);
        let added: Value =
            serde_json::from_str(&succeeded(add.env("TZ", "Asia/Tokyo").output().unwrap())).unwrap();
        let times = added["next_runs"].as_array().unwrap();
        assert_eq!(times.len(), 3);
        assert!(times.iter().all(|time| text(time).ends_with("T23:15:00Z")), "{added}");
    }
    bgctl.kill_daemon();
    for listed in bgctl.json(&["schedule", "list"]).as_array().unwrap() {
        assert!(text(&listed["next_run"]).ends_with("T23:15:00Z"), "{listed}");
    }
}

#[test]
#[ignore = "needs systemd"]
fn a_schedule_that_can_never_fire_is_refused() {
    let bgctl = Scheduler::new();
    for (option, expression, cause) in [
        ("--cron", "0 0 30 2 *", "never fire"),
        ("--calendar", "*-04-31", "never fire"),
        ("--calendar", "2020-01-01 08:00 UTC", "never fire"),
        ("--calendar", "sometimes", "not a calendar expression"),
        ("--calendar", "daily\nUnit=other.service", "not a calendar expression"),
    ] {
        let message = bgctl.fails(&["schedule", "add", "x", option, expression, "run", "true"], 2);
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
#[ignore = "needs systemd"]
fn an_interval_fires_no_sooner_than_its_times_even_if_it_does_not_divide_a_day() {
    for seconds in [2, 7] {
        let bgctl = Scheduler::new();
        let added = bgctl.add("x", &["--every", &seconds.to_string(), "--overlap", "queue", "run", "true"]);
        let due: Vec<_> = added["next_runs"].as_array().unwrap().iter().map(time).collect();
        assert_eq!(due[1].as_second() - due[0].as_second(), seconds);
        for (task, due) in bgctl.await_tasks(2).iter().zip(due) {
            assert!(time(&task["created_at"]) >= due, "{task} was due at {due}");
        }
    }
}

#[test]
fn a_zone_that_no_timer_could_follow_is_refused() {
    let bgctl = crate::common::Instance::new();
    let mut add = bgctl.command(&["schedule", "add", "x", "--cron", "0 9 * * *", "run", "true"]);
    let output = add.env("TZ", "JST-9").output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("TZ names no zone"));
}
