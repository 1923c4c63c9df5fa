//! What the kernel says about the cgroup that this process is in.

use std::path::PathBuf;
use std::{fs, io};

use super::files::unless_missing;

pub struct Cgroup(PathBuf);

/// They add up for as long as the cgroup lives. Each is `None` without its controller.
#[derive(Clone, Copy, Default)]
pub struct Counters {
    pub cpu_micros: Option<u64>,
    pub memory_peak: Option<u64>,
    pub oom_kills: Option<u64>,
}

impl Cgroup {
    /// `None` without cgroup v2.
    pub fn own() -> io::Result<Option<Self>> {
        let membership = unless_missing(fs::read_to_string("/proc/self/cgroup"))?.unwrap_or_default();
        let path = membership.lines().find_map(|line| line.strip_prefix("0::"));
        Ok(path.map(|path| Self(format!("/sys/fs/cgroup{path}").into())))
    }

    /// Whether a file such as `memory.max` holds a limit.
    pub fn is_limited_by(&self, file: &str) -> io::Result<bool> {
        Ok(self.read(file)?.is_some_and(|limit| !limit.starts_with("max")))
    }

    pub fn counters(&self) -> io::Result<Counters> {
        Ok(Counters {
            cpu_micros: self.number("cpu.stat", "usage_usec ")?,
            memory_peak: self.number("memory.peak", "")?,
            oom_kills: self.number("memory.events", "oom_kill ")?,
        })
    }

    fn read(&self, file: &str) -> io::Result<Option<String>> {
        unless_missing(fs::read_to_string(self.0.join(file)))
    }

    fn number(&self, file: &str, label: &str) -> io::Result<Option<u64>> {
        let text = self.read(file)?.unwrap_or_default();
        Ok(text.lines().find_map(|line| line.strip_prefix(label)?.parse().ok()))
    }
}
