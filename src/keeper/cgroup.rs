//! What the kernel says about the unit that this keeper has to itself.

use std::fs;
use std::path::PathBuf;

use crate::model::claim::Usage;
use crate::model::spec::Limits;

pub struct Cgroup(PathBuf);

impl Cgroup {
    pub fn own() -> Option<Self> {
        let membership = fs::read_to_string("/proc/self/cgroup").ok()?;
        let path = membership.lines().find_map(|line| line.strip_prefix("0::"))?;
        Some(Self(format!("/sys/fs/cgroup{path}").into()))
    }

    /// systemd accepts limits that it cannot enforce, so only the kernel's files are believed.
    pub fn check(cgroup: Option<&Self>, limits: &Limits) -> Result<(), String> {
        for (option, controller, file) in limits.controllers() {
            if cgroup.and_then(|cgroup| cgroup.read(file)).is_none_or(|limit| limit.starts_with("max")) {
                return Err(format!("cannot enforce {option}: the unit has no {controller} controller"));
            }
        }
        Ok(())
    }

    /// Counts processes that nobody waited for too, where the controllers are there.
    pub fn usage(&self, reaped: Usage) -> Usage {
        Usage {
            cpu_micros: self.number("cpu.stat", "usage_usec ").unwrap_or(reaped.cpu_micros),
            memory_peak: self.number("memory.peak", "").unwrap_or(reaped.memory_peak),
        }
    }

    pub fn saw_oom_kill(&self) -> bool {
        self.number("memory.events", "oom_kill ").is_some_and(|kills| kills > 0)
    }

    fn read(&self, file: &str) -> Option<String> {
        fs::read_to_string(self.0.join(file)).ok()
    }

    fn number(&self, file: &str, label: &str) -> Option<u64> {
        self.read(file)?.lines().find_map(|line| line.strip_prefix(label)?.parse().ok())
    }
}
