//! A process's world: its groups, namespaces and confinement. A child inherits these, and no message
//! can carry them.

use std::hash::{Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::{fs, io};

use nix::unistd::{Gid, Group};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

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
    host_name: Option<u64>,
    ipc: Option<u64>,
    root: (u64, u64),
    restrictions: Restrictions,
}

#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
struct Restrictions {
    no_new_privileges: bool,
    may_be_landlocked: bool,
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
            host_name: own("uts")?,
            ipc: own("ipc")?,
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
        self.differences(other).next().or_else(|| self.restrictions.beyond(&other.restrictions))
    }

    /// The same for two sandboxes that were set up alike beside `other`, given the [`mount_table`] of each.
    pub fn shape(&self, other: &Self, mount_table: u64) -> u64 {
        let mut shape = XxHash3_64::with_seed(mount_table);
        (self.differences(other).collect::<Vec<_>>(), &self.restrictions).hash(&mut shape);
        shape.finish()
    }

    /// Landlock shows only in what it forbids, such as looking into a process outside it.
    pub fn note_landlock(&mut self, outsider: i32) {
        let is_denied = || {
            namespace(&outsider.to_string(), "mnt")
                .is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
        };
        self.restrictions.may_be_landlocked = self.restrictions.no_new_privileges && is_denied();
    }

    fn differences(&self, other: &Self) -> impl Iterator<Item = &'static str> + use<> {
        let differences = [
            (self.processes != other.processes, "another process namespace"),
            (self.mounts != other.mounts, "another mount namespace"),
            (self.network != other.network, "another network namespace"),
            (self.users != other.users, "another user namespace"),
            (self.host_name != other.host_name, "another UTS namespace"),
            (self.ipc != other.ipc, "another IPC namespace"),
            (self.root != other.root, "another root folder"),
        ];
        differences.into_iter().filter_map(|(differs, name)| differs.then_some(name))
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
            may_be_landlocked: false,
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
            (self.may_be_landlocked, "rules of Landlock"),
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

/// A digest of what is mounted where, and how, without the numbers that differ each time.
pub fn mount_table() -> io::Result<u64> {
    let (table, mut digest) = (fs::read("/proc/self/mountinfo")?, XxHash3_64::new());
    for mount in table.split(|&byte| byte == b'\n') {
        let fields = || mount.split(|&byte| byte == b' ');
        let file_system = fields().skip_while(|field| *field != b"-").take(2);
        fields().skip(3).take(3).chain(file_system).for_each(|field| field.hash(&mut digest));
    }
    Ok(digest.finish())
}

fn namespace(process: &str, kind: &str) -> io::Result<u64> {
    Ok(fs::metadata(format!("/proc/{process}/ns/{kind}"))?.ino())
}

pub fn group_name(group: u32) -> String {
    Group::from_gid(Gid::from_raw(group)).ok().flatten().map_or(group.to_string(), |group| group.name)
}
