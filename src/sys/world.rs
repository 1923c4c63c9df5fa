//! A process's world: its groups, namespaces and confinement. A child inherits these, and no message
//! can carry them.

use std::os::unix::fs::MetadataExt;
use std::{fs, io};

use nix::unistd::{Gid, Group};
use serde::{Deserialize, Serialize};

use super::files::unless_missing;

/// These run as the first process of a sandbox that has process ids of its own.
const SANDBOX_INITS: [&str; 2] = ["bwrap", "firejail"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct World {
    pub group: u32,
    /// None for root, whose rights do not depend on them.
    pub other_groups: Vec<u32>,
    pub confinement: Confinement,
}

/// A namespace's number may be given out again once it has ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Confinement {
    pub processes: Option<u64>,
    mounts: Option<u64>,
    network: Option<u64>,
    users: Option<u64>,
    root: (u64, u64),
    restrictions: Restrictions,
}

/// Landlock does not show, but needs `no_new_privileges`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Restrictions {
    no_new_privileges: bool,
    seccomp_filters: u64,
    capability_bound: u64,
    /// One that is enforced.
    apparmor_profile: Option<String>,
}

impl World {
    pub fn own() -> io::Result<Self> {
        let own = |kind| unless_missing(namespace("self", kind));
        let root = fs::metadata("/")?;
        let confinement = Confinement {
            processes: own("pid")?,
            mounts: own("mnt")?,
            network: own("net")?,
            users: own("user")?,
            root: (root.dev(), root.ino()),
            restrictions: Restrictions::of("self")?,
        };
        let groups = if nix::unistd::geteuid().is_root() { Vec::new() } else { nix::unistd::getgroups()? };
        let other_groups = groups.into_iter().map(Gid::as_raw).collect();
        Ok(Self { group: nix::unistd::getegid().as_raw(), other_groups, confinement })
    }

    /// One of its groups that a process of `other` would not have.
    pub fn group_beyond(&self, other: &Self) -> Option<u32> {
        let is_lacking = |group: &u32| *group != other.group && !other.other_groups.contains(group);
        Some(self.group)
            .filter(|&group| group != other.group)
            .or_else(|| self.other_groups.iter().copied().find(is_lacking))
    }
}

impl Confinement {
    /// What holds a process here and would not hold one in `other`, for a message.
    pub fn beyond(&self, other: &Self) -> Option<&'static str> {
        let differences = [
            (self.processes != other.processes, "another process namespace"),
            (self.mounts != other.mounts, "another mount namespace"),
            (self.network != other.network, "another network namespace"),
            (self.users != other.users, "another user namespace"),
            (self.root != other.root, "another root folder"),
        ];
        let difference = differences.into_iter().find_map(|(differs, name)| differs.then_some(name));
        difference.or_else(|| self.restrictions.beyond(&other.restrictions))
    }
}

impl Restrictions {
    fn of(process: &str) -> io::Result<Self> {
        let status = fs::read(format!("/proc/{process}/status"))?;
        let status = String::from_utf8_lossy(&status);
        let field = |name: &str, radix| {
            let value = status.lines().find_map(|line| line.strip_prefix(name));
            value.and_then(|value| u64::from_str_radix(value.trim(), radix).ok()).unwrap_or(0)
        };
        // Without a security module it cannot be read.
        let label = fs::read_to_string(format!("/proc/{process}/attr/current")).ok();
        Ok(Self {
            no_new_privileges: field("NoNewPrivs:", 10) > 0,
            // Linux counts them from 5.9 on.
            seccomp_filters: field("Seccomp_filters:", 10).max(field("Seccomp:", 10).min(1)),
            capability_bound: field("CapBnd:", 16),
            apparmor_profile: label.filter(|label| label.trim_end().ends_with("(enforce)")),
        })
    }

    fn beyond(&self, other: &Self) -> Option<&'static str> {
        let has_own_profile =
            self.apparmor_profile.is_some() && self.apparmor_profile != other.apparmor_profile;
        let differences = [
            (self.seccomp_filters > other.seccomp_filters, "a seccomp filter"),
            (self.no_new_privileges && !other.no_new_privileges, "a ban on new privileges"),
            (other.capability_bound & !self.capability_bound != 0, "fewer capabilities"),
            (has_own_profile, "an AppArmor profile"),
        ];
        differences.into_iter().find_map(|(differs, name)| differs.then_some(name))
    }
}

/// Whether it is more confined than the machine or container as a whole, whose first process stands
/// for that. What cannot be read of either counts as no difference.
pub fn is_sandboxed(pid: i32) -> bool {
    fn differs<T: PartialEq>(process: &str, read: impl Fn(&str) -> io::Result<T>) -> bool {
        matches!((read(process), read("1")), (Ok(own), Ok(first)) if own != first)
    }
    let process = &pid.to_string();
    fs::read_to_string("/proc/1/comm").is_ok_and(|name| SANDBOX_INITS.contains(&name.trim_end()))
        || matches!((Restrictions::of(process), Restrictions::of("1")), (Ok(own), Ok(first)) if own.beyond(&first).is_some())
        // Anyone may read this, and only root another's namespaces.
        || differs(process, |process| fs::read(format!("/proc/{process}/uid_map")))
        || ["mnt", "net"].iter().any(|kind| differs(process, |process| namespace(process, kind)))
}

fn namespace(process: &str, kind: &str) -> io::Result<u64> {
    Ok(fs::metadata(format!("/proc/{process}/ns/{kind}"))?.ino())
}

pub fn group_name(group: u32) -> String {
    Group::from_gid(Gid::from_raw(group)).ok().flatten().map_or(group.to_string(), |group| group.name)
}
