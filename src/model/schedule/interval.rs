//! `--every`: times a fixed distance apart, as calendar expressions. systemd's own intervals drift,
//! start again at each reload and boot, and never catch up.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::field::list;

const DAY: i64 = 86_400;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    seconds: i64,
    /// One of its times, in seconds since the epoch.
    origin: i64,
}

impl Interval {
    pub fn new(period: Duration, now: Timestamp) -> Result<Self, &'static str> {
        if period.is_zero() || period.subsec_nanos() != 0 {
            return Err("--every takes whole seconds, and at least 1s");
        }
        let interval = Self { seconds: period.as_secs() as i64, origin: now.as_second() };
        if interval.tick() < 60 && interval.seconds / interval.tick() > 120 {
            return Err("a timer cannot keep to this interval; round --every to whole minutes");
        }
        Ok(interval)
    }

    pub fn period(&self) -> Duration {
        Duration::from_secs(self.seconds as u64)
    }

    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let passed = (time.as_second() - self.origin).div_euclid(self.seconds);
        Timestamp::from_second(self.origin + (passed + 1) * self.seconds).ok()
    }

    /// A calendar repeats daily, so the timer of an interval that does not divide a day also
    /// elapses between its times.
    pub fn has_spare_ticks(&self) -> bool {
        self.tick() != self.seconds
    }

    /// The greatest common divisor of the interval and a day.
    fn tick(&self) -> i64 {
        let (mut divisor, mut rest) = (DAY, self.seconds);
        while rest != 0 {
            (divisor, rest) = (rest, divisor % rest);
        }
        divisor
    }

    pub fn expressions(&self) -> Vec<String> {
        let mut seconds_by_minute = BTreeMap::<i64, Vec<i64>>::new();
        for second in (self.origin.rem_euclid(self.tick())..DAY).step_by(self.tick() as usize) {
            seconds_by_minute.entry(second / 60).or_default().push(second % 60);
        }
        let mut minutes = BTreeMap::<_, Vec<i64>>::new();
        for (minute, seconds) in seconds_by_minute {
            minutes.entry((minute / 60, seconds)).or_default().push(minute % 60);
        }
        let mut hours = BTreeMap::<_, Vec<i64>>::new();
        for ((hour, seconds), minutes) in minutes {
            hours.entry((minutes, seconds)).or_default().push(hour);
        }
        let expression = |((minutes, seconds), hours): ((Vec<_>, Vec<_>), Vec<_>)| {
            format!("*-*-* {}:{}:{} UTC", list(&hours, 24), list(&minutes, 60), list(&seconds, 60))
        };
        hours.into_iter().map(expression).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds_of_the_day(expression: &str) -> Vec<i64> {
        let fields = expression.split(' ').nth(1).unwrap().split(':');
        fields.zip([24, 60, 60]).fold(vec![0], |sums, (field, count)| {
            let values: Vec<i64> = match field {
                "*" => (0..count).collect(),
                _ => field.split(',').map(|value| value.parse().unwrap()).collect(),
            };
            sums.iter().flat_map(|sum| values.iter().map(move |value| sum * count + value)).collect()
        })
    }

    #[test]
    fn the_timer_elapses_at_every_time_of_the_interval() {
        let mut random = fastrand::Rng::with_seed(1);
        for seconds in [1, 2, 7, 45, 90, 128, 300, 420, 2700, 3600, 18_000, DAY, 129_600, 30 * DAY] {
            let now = Timestamp::from_second(random.i64(1 << 30..1 << 31)).unwrap();
            let interval = Interval::new(Duration::from_secs(seconds as u64), now).unwrap();
            let ticks: Vec<_> =
                interval.expressions().iter().flat_map(|line| seconds_of_the_day(line)).collect();
            let mut time = now;
            for count in 1..200 {
                time = interval.next_after(time).unwrap();
                assert_eq!(time.as_second(), now.as_second() + count * seconds);
                assert!(ticks.contains(&(time.as_second() % DAY)), "{seconds}");
            }
            assert_eq!(interval.has_spare_ticks(), ticks.len() as i64 * seconds != DAY, "{seconds}");
        }
    }
}
