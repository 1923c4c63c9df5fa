//! The machine's processes at one moment, for finding those that no longer have a keeper above them.

use std::collections::{HashMap, HashSet};
use std::{fs, io};

use super::process::{self, Identity, Process, unless_gone};

/// Built once, and asked about any number of tasks.
#[derive(Default)]
pub struct Census {
    by_pid: HashMap<i32, Process>,
    by_parent: HashMap<i32, Vec<i32>>,
    by_session: HashMap<i32, Vec<i32>>,
    /// By the inode of a pipe that is their standard output or error.
    by_pipe: HashMap<u64, Vec<i32>>,
}

impl Census {
    pub fn take() -> io::Result<Self> {
        let mut census = Self::default();
        for process in process::all()?.into_iter().filter(|process| !process.is_dead) {
            let pid = process.identity.pid;
            if !process.serves_others() {
                census.by_parent.entry(process.parent).or_default().push(pid);
                for stream in [1, 2] {
                    if let Some(inode) = pipe_of(pid, stream)? {
                        census.by_pipe.entry(inode).or_default().push(pid);
                    }
                }
            }
            census.by_session.entry(process.session).or_default().push(pid);
            census.by_pid.insert(pid, process);
        }
        Ok(census)
    }

    /// What remains of a task whose keeper was killed: its command, whatever writes to its output
    /// pipe, the rest of their sessions, and their descendants.
    pub fn remains(&self, command: Option<Identity>, pipe: Option<u64>) -> Vec<Identity> {
        let earliest = command.map_or(0, |command| command.start_ticks);
        let writers = pipe.and_then(|pipe| self.by_pipe.get(&pipe)).into_iter().flatten();
        let writers =
            writers.map(|pid| &self.by_pid[pid]).filter(|writer| writer.identity.start_ticks >= earliest);
        let main =
            command.and_then(|command| self.by_pid.get(&command.pid).filter(|it| it.identity == command));
        let sessions: HashSet<i32> = writers.chain(main).map(|process| process.session).collect();

        let mut unvisited: Vec<i32> =
            sessions.iter().flat_map(|session| &self.by_session[session]).copied().collect();
        let mut found = HashSet::new();
        while let Some(pid) = unvisited.pop() {
            if found.insert(self.by_pid[&pid].identity) {
                unvisited.extend(self.by_parent.get(&pid).into_iter().flatten());
            }
        }
        found.into_iter().collect()
    }
}

fn pipe_of(pid: i32, descriptor: i32) -> io::Result<Option<u64>> {
    let target = unless_gone(fs::read_link(format!("/proc/{pid}/fd/{descriptor}")))?;
    Ok(target.and_then(|target| target.to_str()?.strip_prefix("pipe:[")?.strip_suffix(']')?.parse().ok()))
}

/// This user's keepers, by the name that each was started with.
pub fn keepers() -> io::Result<HashMap<String, Identity>> {
    let mut keepers = HashMap::new();
    for process in process::all()?.into_iter().filter(Process::serves_others) {
        let line =
            unless_gone(fs::read(format!("/proc/{}/cmdline", process.identity.pid)))?.unwrap_or_default();
        if let Some(name) = line.split(|&byte| byte == 0).nth(1) {
            // A command bears its keeper's name until it has been executed, and is the younger.
            let known = keepers.entry(String::from_utf8_lossy(name).into_owned()).or_insert(process.identity);
            if process.parent != known.pid {
                *known = process.identity;
            }
        }
    }
    Ok(keepers)
}
