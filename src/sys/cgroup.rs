//! What the kernel says about the cgroup that a process is in.

use std::fs::File;
use std::path::PathBuf;
use std::{fs, io};

use super::files::unless_missing;
use super::process::unless_gone;

const ROOT: &str = "/sys/fs/cgroup";

pub struct Cgroup(PathBuf);

/// A cgroup's folder, held open, since systemd removes it as soon as it is empty.
pub struct Held(File);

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
        Self::of("self")
    }

    /// `None` also if the process has gone.
    pub fn of(process: impl std::fmt::Display) -> io::Result<Option<Self>> {
        let membership =
            unless_gone(fs::read_to_string(format!("/proc/{process}/cgroup")))?.unwrap_or_default();
        let path = membership.lines().find_map(|line| line.strip_prefix("0::"));
        Ok(path.map(|path| Self(format!("{ROOT}{path}").into())))
    }

    /// Whether it is that of a unit which a keeper has to itself.
    pub fn is_a_keepers(&self) -> bool {
        self.0.file_name().is_some_and(|unit| unit.as_encoded_bytes().starts_with(b"bgctl-"))
    }

    /// `None` if it has gone, or lies outside what this process can see.
    pub fn hold(&self) -> io::Result<Option<Held>> {
        Ok(unless_gone(File::open(&self.0))?.map(Held))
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

    /// What the tightest limit on the daemon's tasks has left: that of this cgroup, of one above it, or of
    /// the tasks' slice, which branches off from those. Page cache would give way.
    pub fn memory_left(&self) -> io::Result<Option<u64>> {
        let mut left = Vec::new();
        let above = self.0.ancestors().take_while(|folder| folder.starts_with(ROOT));
        for cgroup in above.flat_map(|folder| [folder.into(), folder.join("bgctl.slice")]).map(Self) {
            if let Some(limit) = cgroup.number("memory.max", "")? {
                let held = |label| cgroup.number("memory.stat", label).map(Option::unwrap_or_default);
                left.push(limit.saturating_sub(held("anon ")? + held("shmem ")?));
            }
        }
        Ok(left.into_iter().min())
    }

    fn read(&self, file: &str) -> io::Result<Option<String>> {
        unless_missing(fs::read_to_string(self.0.join(file)))
    }

    fn number(&self, file: &str, label: &str) -> io::Result<Option<u64>> {
        let text = self.read(file)?.unwrap_or_default();
        Ok(text.lines().find_map(|line| line.strip_prefix(label)?.parse().ok()))
    }
}

impl Held {
    /// systemd-oomd counts its kills in these attributes, of which older versions have only the second.
    /// The unit's `Result` says nothing of them under `OOMPolicy=continue`.
    pub fn was_killed_by_oomd(&self) -> bool {
        let is_set = |name: &&str| rustix::fs::fgetxattr(&self.0, *name, &mut [0u8; 32][..]).is_ok();
        ["user.oomd_ooms", "user.oomd_kill"].iter().any(is_set)
    }
}
