//! Finding and signalling processes, without ever taking a recycled pid for one of them.
//! A process that has gone is `None`. Any other failure is an error, and says nothing of the process.

use std::collections::HashSet;
use std::fs;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::path::Path;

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

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub cpu_micros: u64,
    pub memory_peak: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Signalled {
    Sent,
    Gone,
    Forbidden,
}

impl Identity {
    pub fn of(pid: i32) -> io::Result<Option<Self>> {
        Ok(Process::read(pid)?.map(|process| process.identity))
    }

    /// Its pidfd.
    pub fn open(self) -> io::Result<Option<OwnedFd>> {
        let Some(pid) = Pid::from_raw(self.pid) else { return Ok(None) };
        match pidfd_open(pid, PidfdFlags::empty()) {
            Ok(pidfd) => Ok((Self::of(self.pid)? == Some(self)).then_some(pidfd)),
            // The last two if the number is a thread's by now.
            Err(Errno::SRCH | Errno::INVAL | Errno::NOENT) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    pub fn signal(self, signal: Signal) -> io::Result<Signalled> {
        let Some(pidfd) = self.open()? else { return Ok(Signalled::Gone) };
        match pidfd_send_signal(pidfd, signal) {
            Ok(()) => Ok(Signalled::Sent),
            Err(Errno::SRCH) => Ok(Signalled::Gone),
            Err(Errno::PERM) => Ok(Signalled::Forbidden),
            Err(error) => Err(error.into()),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Process {
    pub identity: Identity,
    pub name: String,
    pub parent: i32,
    pub group: i32,
    pub session: i32,
    /// With those of the children that it has reaped.
    pub cpu_ticks: u64,
    pub resident_pages: u64,
    pub is_dead: bool,
}

impl Process {
    pub fn read(pid: i32) -> io::Result<Option<Self>> {
        let mut buffer = [0; 1024];
        let length = fs::File::open(format!("/proc/{pid}/stat")).and_then(|mut file| file.read(&mut buffer));
        let length = unless_gone(length)?.unwrap_or(0);
        Ok(Self::parse(pid, &String::from_utf8_lossy(&buffer[..length])))
    }

    fn parse(pid: i32, stat: &str) -> Option<Self> {
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<&str> = rest.splitn(23, ' ').collect();
        Some(Self {
            identity: Identity { pid, start_ticks: fields.get(19)?.parse().ok()? },
            name: name.to_owned(),
            parent: fields[1].parse().ok()?,
            group: fields[2].parse().ok()?,
            session: fields[3].parse().ok()?,
            cpu_ticks: fields[11..=14].iter().filter_map(|ticks| ticks.parse::<u64>().ok()).sum(),
            resident_pages: fields.get(21)?.parse().ok()?,
            // A leader that exited before its other threads reads as a zombie too.
            is_dead: fields[0] == "Z" && fields[17] == "1",
        })
    }

    /// A daemon that a task happened to start belongs to everyone, and so do its keepers.
    pub fn serves_others(&self) -> bool {
        matches!(&*self.name, "bgctld" | "bgctl-keeper") && self.session == self.identity.pid && !self.is_dead
    }
}

/// For a read in `/proc`, where another user's process may also be hidden.
pub fn unless_gone<T>(read: io::Result<T>) -> io::Result<Option<T>> {
    match read.as_ref().map_err(Errno::from_io_error) {
        Err(Some(Errno::NOENT | Errno::SRCH | Errno::ACCESS | Errno::PERM)) => Ok(None),
        _ => read.map(Some),
    }
}

/// Every process of the machine.
pub fn all() -> io::Result<Vec<Process>> {
    let mut processes = Vec::new();
    for entry in fs::read_dir("/proc")? {
        if let Ok(pid) = entry?.file_name().to_string_lossy().parse() {
            processes.extend(Process::read(pid)?);
        }
    }
    Ok(processes)
}

/// With those that have ended and are not yet reaped.
pub fn children(parent: i32) -> io::Result<Vec<Process>> {
    // A kernel may be built without these files.
    if !Path::new("/proc/thread-self/children").exists() {
        return Ok(all()?.into_iter().filter(|process| process.parent == parent).collect());
    }
    let mut children = Vec::new();
    for thread in unless_gone(fs::read_dir(format!("/proc/{parent}/task")))?.into_iter().flatten() {
        let listed =
            unless_gone(thread.and_then(|thread| fs::read_to_string(thread.path().join("children"))))?;
        for pid in listed.unwrap_or_default().split_whitespace().flat_map(str::parse) {
            children.extend(Process::read(pid)?.filter(|child| child.parent == parent));
        }
    }
    Ok(children)
}

/// What runs under a keeper, parents first. `command` counts whatever its name.
pub fn below(keeper: i32, command: Option<i32>) -> io::Result<Vec<Process>> {
    let (mut found, mut seen) = (Vec::<Process>::new(), HashSet::new());
    // A process whose parent ends meanwhile moves up to the keeper, so a second round looks there again.
    for _ in 0..2 {
        let (mut parent, mut next) = (Some(keeper), found.len());
        while let Some(pid) = parent {
            let is_of_task = |child: &Process| {
                !child.is_dead && (Some(child.identity.pid) == command || !child.serves_others())
            };
            found.extend(
                children(pid)?.into_iter().filter(|child| is_of_task(child) && seen.insert(child.identity)),
            );
            parent = found.get(next).map(|process| process.identity.pid);
            next += 1;
        }
    }
    Ok(found)
}
