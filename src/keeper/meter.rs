//! What a run has used, and whether the kernel holds it to its limits.

use std::io;

use crate::model::options::Limits;
use crate::sys::cgroup::{Cgroup, Counters};
use crate::sys::process::Usage;

#[derive(Default)]
pub struct Meter {
    /// The keeper's unit. It also counts processes that nobody waited for.
    cgroup: Option<Cgroup>,
    /// What the unit had counted before this run, if it has served another.
    earlier: Option<Counters>,
    latest: Option<Counters>,
    reaped: Usage,
}

impl Meter {
    pub fn of_unit() -> io::Result<Self> {
        Ok(Self { cgroup: Cgroup::own()?, ..Self::default() })
    }

    /// For the next run in the same unit, which counts from where this one's last reading stood.
    pub fn next(self) -> Self {
        Self { cgroup: self.cgroup, earlier: self.latest, ..Self::default() }
    }

    /// systemd accepts limits that it cannot enforce, so only the kernel's files are believed.
    pub fn check(&self, limits: &Limits) -> Result<(), String> {
        for (option, controller, file) in limits.controllers() {
            match self.cgroup.as_ref().map_or(Ok(false), |cgroup| cgroup.is_limited_by(file)) {
                Ok(true) => {}
                Ok(false) => {
                    return Err(format!("cannot enforce {option}: the unit has no {controller} controller"));
                }
                Err(error) => return Err(format!("cannot enforce {option}: {error}")),
            }
        }
        Ok(())
    }

    pub fn add(&mut self, reaped: Usage) {
        self.reaped.cpu_micros += reaped.cpu_micros;
        self.reaped.memory_peak = self.reaped.memory_peak.max(reaped.memory_peak);
    }

    /// The peak of resident memory, among the processes that have been waited for.
    pub fn largest_process(&self) -> u64 {
        self.reaped.memory_peak
    }

    /// The usage so far, and how many processes the OOM killer has taken.
    pub fn read(&mut self) -> io::Result<(Usage, u64)> {
        let now = self.cgroup.as_ref().map(Cgroup::counters).transpose()?.unwrap_or_default();
        self.latest = Some(now);
        let earlier = self.earlier.unwrap_or_default();
        let since = |now: Option<u64>, earlier: Option<u64>| Some(now?.saturating_sub(earlier.unwrap_or(0)));
        let usage = Usage {
            cpu_micros: since(now.cpu_micros, earlier.cpu_micros).unwrap_or(self.reaped.cpu_micros),
            // A unit's peak may be an earlier run's.
            memory_peak: now
                .memory_peak
                .filter(|_| self.earlier.is_none())
                .unwrap_or(self.reaped.memory_peak),
        };
        Ok((usage, since(now.oom_kills, earlier.oom_kills).unwrap_or(0)))
    }
}
