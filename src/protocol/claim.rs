//! A keeper's file: locked while it lives, with its claim on an attempt and that attempt's exit
//! record. After any crash this file tells what is true.
//!
//! It is allocated and synced before the keeper takes a task, so that later writes need neither
//! disk space nor a change to the folder. Each half is JSON padded with spaces.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::process::{Flock, FlockType, Pid, fcntl_getlk};
use serde::Serialize;

use crate::model::claim::{Claim, Record};

pub const FOLDER: &str = "run";
pub const VERSION: u32 = 1;
/// What every keeper's name, and so its file's, starts with.
pub const PREFIX: &str = "keeper-";
pub const SIZE: u64 = 2 * HALF as u64;
const HALF: usize = 2048;

fn path(name: &str) -> PathBuf {
    Path::new(FOLDER).join(name)
}

/// The keeper's side.
pub struct ClaimFile {
    file: File,
    is_used: bool,
}

impl ClaimFile {
    /// The daemon may name the file of a keeper that has gone, which is on disk already.
    pub fn open(name: &str) -> io::Result<Self> {
        let file = File::options().write(true).create(true).truncate(false).mode(0o600).open(path(name))?;
        // An fcntl lock, which the command does not inherit.
        fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive)?;
        if file.metadata()?.len() < SIZE {
            file.write_all_at(&[b' '; 2 * HALF], 0)?;
            file.sync_all()?;
            File::open(FOLDER)?.sync_all()?;
        }
        Ok(Self { file, is_used: false })
    }

    pub fn write_claim(&mut self, claim: &Claim) -> io::Result<()> {
        self.is_used = true;
        self.write_half(claim, 0)
    }

    pub fn withdraw_claim(&self) -> io::Result<()> {
        self.file.write_all_at(&[b' '; HALF], 0)
    }

    pub fn write_record(&self, record: &Record) -> io::Result<()> {
        self.write_half(record, HALF as u64)
    }

    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    /// The daemon removes the file once it has taken in what it says.
    pub fn awaits_a_daemon(&self) -> bool {
        self.is_used && self.file.metadata().is_ok_and(|file| file.nlink() > 0)
    }

    fn write_half(&self, content: &impl Serialize, offset: u64) -> io::Result<()> {
        let mut half = [b' '; HALF];
        serde_json::to_writer(&mut half[..], content)?;
        self.file.write_all_at(&half, offset)
    }
}

/// What a keeper's file says. A missing file says nothing.
#[derive(Clone, Debug, Default)]
pub struct Sighting {
    /// The keeper, if it lives.
    pub holder: Option<Pid>,
    pub claim: Option<Claim>,
    pub record: Option<Record>,
}

pub fn look(name: &str) -> io::Result<Sighting> {
    let file = match File::open(path(name)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Sighting::default()),
        other => other?,
    };
    // The lock comes first: once it is seen free, the content is final.
    let holder = fcntl_getlk(&file, &Flock::from(FlockType::WriteLock))?.and_then(|lock| lock.pid);
    let mut content = [b' '; 2 * HALF];
    file.read_at(&mut content, 0)?;
    let (claim, record) = parse(&content);
    Ok(Sighting { holder, claim, record })
}

pub fn parse(content: &[u8]) -> (Option<Claim>, Option<Record>) {
    let (first, second) = content.split_at(HALF.min(content.len()));
    let claim = serde_json::from_slice::<Claim>(first.trim_ascii_end()).ok();
    // A keeper that takes a second task still has the first one's record.
    let record = serde_json::from_slice::<Record>(second.trim_ascii_end()).ok().filter(|record| {
        claim.as_ref().is_some_and(|claim| (claim.task, claim.attempt) == (record.task, record.attempt))
    });
    (claim, record)
}

pub fn remove(name: &str) -> io::Result<()> {
    std::fs::remove_file(path(name))
}
