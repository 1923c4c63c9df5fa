//! Cron expressions, as crontab(5) has them, turned into calendar expressions.

use std::collections::BTreeSet;

use super::field::list;
use crate::model::text;

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

struct Field {
    title: &'static str,
    first: usize,
    last: usize,
    /// From `first` on.
    names: &'static [&'static str],
}

const MINUTE: Field = Field { title: "minute", first: 0, last: 59, names: &[] };
const HOUR: Field = Field { title: "hour", first: 0, last: 23, names: &[] };
const DAY: Field = Field { title: "day of the month", first: 1, last: 31, names: &[] };
const MONTH: Field = Field { title: "month", first: 1, last: 12, names: &MONTHS };
const WEEKDAY: Field = Field { title: "weekday", first: 0, last: 7, names: &WEEKDAYS };

/// It fires when any of the returned expressions does.
pub fn to_calendar(expression: &str) -> Result<Vec<String>, String> {
    let fields: Vec<_> = without_nickname(expression.trim())?.split_whitespace().collect();
    let &[minute, hour, day, month, weekday] = &fields[..] else {
        return Err(format!(
            "a cron expression has five fields (minute, hour, day, month, weekday), not {}; write it like '30 2 * * mon-fri', in quotes",
            fields.len()
        ));
    };
    let (minutes, hours) = (list(&MINUTE.values(minute)?, 60), list(&HOUR.values(hour)?, 24));
    let (days, months) = (list(&DAY.values(day)?, 31), list(&MONTH.values(month)?, 12));
    let weekdays: BTreeSet<_> = WEEKDAY.values(weekday)?.into_iter().map(|number| number % 7).collect();
    let weekdays = match weekdays.len() {
        7 => String::new(),
        _ => weekdays.into_iter().map(|number| &WEEKDAYS[number][..3]).collect::<Vec<_>>().join(",") + " ",
    };
    let line = |weekdays: &str, days: &str| format!("{weekdays}*-{months}-{days} {hours}:{minutes}:00");
    // Cron looks only at the first character, so `*/2` needs both to match, and `1-31/2` either.
    Ok(match day.starts_with('*') || weekday.starts_with('*') {
        true => vec![line(&weekdays, &days)],
        false => vec![line("", &days), line(&weekdays, "*")],
    })
}

fn without_nickname(expression: &str) -> Result<&str, String> {
    let Some(nickname) = expression.strip_prefix('@') else { return Ok(expression) };
    match &*nickname.to_ascii_lowercase() {
        "hourly" => Ok("0 * * * *"),
        "daily" | "midnight" => Ok("0 0 * * *"),
        "weekly" => Ok("0 0 * * 0"),
        "monthly" => Ok("0 0 1 * *"),
        "yearly" | "annually" => Ok("0 0 1 1 *"),
        "reboot" => Err("@reboot is not a time; leave it to cron, or to a systemd service".into()),
        _ => Err(format!(
            "'{}' is none of @hourly, @daily, @weekly, @monthly and @yearly",
            text::first_chars(expression, 20)
        )),
    }
}

impl Field {
    /// In order.
    fn values(&self, field: &str) -> Result<Vec<usize>, String> {
        let mut values = BTreeSet::new();
        for part in field.split(',') {
            let (range, step) =
                part.split_once('/').map_or((part, None), |(range, step)| (range, Some(step)));
            let (from, to) = match range.split_once('-') {
                _ if range == "*" => (self.first, self.last),
                Some((from, to)) => self.range(from, to)?,
                None if step.is_some() => (self.value(range)?, self.last),
                None => self.value(range).map(|value| (value, value))?,
            };
            values.extend((from..=to).step_by(step.map_or(Ok(1), |step| self.step(step))?));
        }
        Ok(values.into_iter().collect())
    }

    fn range(&self, from: &str, to: &str) -> Result<(usize, usize), String> {
        match (self.value(from)?, self.value(to)?) {
            (from, to) if from <= to => Ok((from, to)),
            (from, 0) if self.names == WEEKDAYS => Ok((from, 7)),
            (from, to) => Err(format!(
                "the {} range {from}-{to} runs backwards; write {from}-{},{}-{to}",
                self.title, self.last, self.first
            )),
        }
    }

    /// Cron takes `*/90` for "at minute 0", which nobody means by it.
    fn step(&self, text: &str) -> Result<usize, String> {
        let most = self.last - self.first + 1;
        text.parse().ok().filter(|step| (1..=most).contains(step)).ok_or_else(|| {
            format!(
                "the {}'s step must be from 1 to {most}, not '{}'; for other intervals, use --every",
                self.title,
                text::first_chars(text, 20)
            )
        })
    }

    fn value(&self, text: &str) -> Result<usize, String> {
        let is_named = |name: &&str| text.eq_ignore_ascii_case(name) || text.eq_ignore_ascii_case(&name[..3]);
        let named = self.names.iter().position(is_named).map(|index| index + self.first);
        named.or(text.parse().ok()).filter(|value| (self.first..=self.last).contains(value)).ok_or_else(
            || {
                let or_name = self.names.first().map(|name| format!(" or a name like {}", &name[..3]));
                format!(
                    "'{}' is no {}; write {} to {}{}",
                    text::first_chars(text, 20),
                    self.title,
                    self.first,
                    self.last,
                    or_name.unwrap_or_default()
                )
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expressions_become_calendars() {
        for (cron, calendar) in [
            ("*/20 9-11 * * mon-WED", &["Mon,Tue,Wed *-*-* 09,10,11:00,20,40:00"][..]),
            (" @Weekly ", &["Sun *-*-* 00:00:00"]),
            ("0\t0 * january sat-sun", &["Sun,Sat *-01-* 00:00:00"]),
            ("0 0 13 * 5", &["*-*-13 00:00:00", "Fri *-*-* 00:00:00"]),
            ("0 0 */15 * 7", &["Sun *-*-01,16,31 00:00:00"]),
            ("50/5 * * * 0-7", &["*-*-* *:50,55:00"]),
        ] {
            assert_eq!(to_calendar(cron).unwrap(), calendar, "{cron}");
        }
    }

    #[test]
    fn any_text_is_refused_or_gives_only_harmless_calendars() {
        let pieces =
            ["*", "*", "1", "7", "0", "mon", "60", "-", "/", ",", "@", "é", "%", "99999999999999999999"];
        let mut random = fastrand::Rng::with_seed(1);
        let mut taken = 0;
        for _ in 0..50_000 {
            let mut field = || {
                (0..random.usize(1..4).min(random.usize(1..3)))
                    .map(|_| random.choice(pieces).unwrap())
                    .collect::<String>()
            };
            for line in to_calendar(&[(); 5].map(|()| field()).join(" ")).unwrap_or_default() {
                assert!(line.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" ,*-:".contains(&byte)));
                taken += 1;
            }
        }
        assert!(taken > 0);
    }
}
