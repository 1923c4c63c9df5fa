//! Finding and signalling a task's processes, without ever taking a recycled pid for one of them.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::{self, Read};
use std::os::fd::OwnedFd;

use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use serde::{Deserialize, Serialize};

pub fn boot_id() -> io::Result<String> {
    Ok(fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim().to_owned())
}

/// One process, for the length of a boot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    pub pid: i32,
    pub start_ticks: u64,
}

impl Identity {
    pub fn of(pid: i32) -> Option<Self> {
        Process::read(pid).map(|process| process.identity)
    }

    /// A pidfd, unless the process has gone.
    pub fn open(self) -> Option<OwnedFd> {
        let pidfd = pidfd_open(Pid::from_raw(self.pid)?, PidfdFlags::empty()).ok()?;
        (Self::of(self.pid) == Some(self)).then_some(pidfd)
    }

    /// False only if the process lives and may not be signalled.
    pub fn signal(self, signal: Signal) -> bool {
        self.open().is_none_or(|pidfd| pidfd_send_signal(pidfd, signal) != Err(Errno::PERM))
    }
}

#[derive(Clone, Debug)]
pub struct Process {
    pub identity: Identity,
    pub name: String,
    pub parent: i32,
    pub group: i32,
    /// With those of the children that it has reaped.
    pub cpu_ticks: u64,
    pub resident_pages: u64,
    session: i32,
    is_dead: bool,
}

impl Process {
    pub fn read(pid: i32) -> Option<Self> {
        let mut buffer = [0; 1024];
        let length = fs::File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut buffer).ok()?;
        let text = String::from_utf8_lossy(&buffer[..length]);
        let (name, rest) = text.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<&str> = rest.splitn(23, ' ').collect();
        Some(Self {
            identity: Identity { pid, start_ticks: fields.get(19)?.parse().ok()? },
            name: name.to_owned(),
            parent: fields[1].parse().ok()?,
            group: fields[2].parse().ok()?,
            cpu_ticks: fields[11..=14].iter().filter_map(|ticks| ticks.parse::<u64>().ok()).sum(),
            resident_pages: fields.get(21)?.parse().ok()?,
            session: fields[3].parse().ok()?,
            // A leader that exited before its other threads reads as a zombie too.
            is_dead: fields[0] == "Z" && fields[17] == "1",
        })
    }

    /// A daemon that a task happened to start belongs to everyone, and so do its keepers.
    fn serves_others(&self) -> bool {
        matches!(&*self.name, "bgctld" | "bgctl-keeper") && self.session == self.identity.pid
    }
}

/// The living processes at one moment, by parent.
pub struct Table(HashMap<i32, Vec<Process>>);

impl Table {
    pub fn read() -> Self {
        let mut children: HashMap<_, Vec<_>> = HashMap::new();
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        for process in pids.filter_map(Process::read).filter(|process| !process.is_dead) {
            children.entry(process.parent).or_default().push(process);
        }
        Self(children)
    }

    /// What runs under a keeper, parents first. `command` counts whatever its name.
    pub fn below(&self, keeper: i32, command: Option<i32>) -> Vec<&Process> {
        let of_task = |process: &&Process| Some(process.identity.pid) == command || !process.serves_others();
        self.with_descendants(self.children(keeper).filter(of_task).collect())
    }

    /// Whether a keeper has children, and all of them serve others.
    pub fn has_only_strangers_below(&self, keeper: i32) -> bool {
        self.children(keeper).next().is_some() && self.children(keeper).all(Process::serves_others)
    }

    /// What remains of a task whose keeper was killed: its command, whatever writes to its output
    /// pipe, the rest of their sessions, and their descendants.
    pub fn remains(&self, command: Option<Identity>, pipe: Option<u64>) -> Vec<&Process> {
        let all = || self.0.values().flatten();
        let earliest = command.map_or(0, |command| command.start_ticks);
        let pipe = pipe.map(|inode| format!("pipe:[{inode}]"));
        let writes_to_log = |process: &Process| {
            let target = |fd| fs::read_link(format!("/proc/{}/fd/{fd}", process.identity.pid));
            process.identity.start_ticks >= earliest
                && !process.serves_others()
                && pipe
                    .as_ref()
                    .is_some_and(|pipe| (1..=2).flat_map(target).any(|path| path.as_os_str() == &**pipe))
        };
        let known = all().filter(|process| Some(process.identity) == command || writes_to_log(process));
        let sessions: HashSet<i32> = known.map(|process| process.session).collect();
        self.with_descendants(all().filter(|process| sessions.contains(&process.session)).collect())
    }

    fn children(&self, parent: i32) -> impl Iterator<Item = &Process> {
        self.0.get(&parent).into_iter().flatten()
    }

    fn with_descendants<'a>(&'a self, mut found: Vec<&'a Process>) -> Vec<&'a Process> {
        let mut seen: HashSet<i32> = found.iter().map(|process| process.identity.pid).collect();
        let mut next = 0;
        while let Some(parent) = found.get(next) {
            let children = self.children(parent.identity.pid);
            found.extend(children.filter(|child| !child.serves_others() && seen.insert(child.identity.pid)));
            next += 1;
        }
        found
    }
}
