//! A keeper's file: locked while it lives, with its claim on a run and that run's exit record. After
//! any crash this file tells what is true.
//!
//! It is allocated before the keeper takes a task, so that later writes need no disk space. Each half
//! is JSON padded with spaces.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::process::{Flock, FlockType, fcntl_getlk};
use twox_hash::XxHash3_64;

use crate::model::claim::{Claim, Record, Status};
use crate::sys::files::{self, unless_missing};
use crate::sys::process::Identity;

pub const FOLDER: &str = "run";
/// From 2 on, a record has a checksum.
pub const VERSION: u32 = 2;
/// What every keeper's name, and so its file's, starts with.
pub const PREFIX: &str = "keeper-";
pub const HALF: usize = 2048;
const CHECKSUM: &[u8] = b",\"checksum\":";

pub fn fresh_name() -> String {
    format!("{PREFIX}{:012x}", fastrand::u64(..1 << 48))
}

fn path(name: &str) -> PathBuf {
    Path::new(FOLDER).join(name)
}

/// The keeper's side.
pub struct ClaimFile {
    path: PathBuf,
    file: File,
}

impl ClaimFile {
    pub fn create(name: &str) -> io::Result<Self> {
        let path = path(name);
        Ok(Self { file: create(&path, &encode(None, None)?)?, path })
    }

    /// A file that has been deleted is made again.
    pub fn write(&mut self, claim: Option<&Claim>, record: Option<&Record>) -> io::Result<()> {
        let content = encode(claim, record)?;
        if self.file.metadata()?.nlink() == 0 {
            // Nobody will ask once the whole state folder has gone.
            if let Some(file) = unless_missing(create(&self.path, &content))? {
                self.file = file;
            }
            return Ok(());
        }
        self.file.write_all_at(&content, 0)
    }

    /// With its name.
    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_data()?;
        unless_missing(File::open(FOLDER).and_then(|folder| folder.sync_all())).map(drop)
    }
}

/// It gets its name last: a blank file without a lock would say that its task never started.
fn create(path: &Path, content: &[u8]) -> io::Result<File> {
    let draft = path.with_extension("new");
    let file = files::open_or_create(&draft)?;
    // An fcntl lock, which the command does not inherit.
    let locked = fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive).map_err(io::Error::from);
    let named = locked.and_then(|()| file.write_all_at(content, 0)).and_then(|()| fs::rename(&draft, path));
    named.inspect_err(|_| _ = fs::remove_file(&draft))?;
    Ok(file)
}

pub fn encode(claim: Option<&Claim>, record: Option<&Record>) -> io::Result<[u8; 2 * HALF]> {
    let mut content = [b' '; 2 * HALF];
    let (first, mut second) = content.split_at_mut(HALF);
    if let Some(claim) = claim {
        serde_json::to_writer(first, claim)?;
    }
    if let Some(record) = record {
        let json = serde_json::to_vec(record)?;
        let fields = &json[..json.len() - "}".len()];
        second.write_all(&[fields, CHECKSUM, &checksum(fields)].concat())?;
    }
    Ok(content)
}

/// The last field's value, and the end of the object.
fn checksum(fields: &[u8]) -> Vec<u8> {
    format!("\"{:016x}\"}}", XxHash3_64::oneshot(fields)).into_bytes()
}

pub fn decode(content: &[u8]) -> Status {
    let (first, second) = content.split_at(HALF.min(content.len()));
    let is_blank = first == [b' '; HALF];
    let (claim, second) =
        (serde_json::from_slice::<Claim>(first.trim_ascii_end()).ok(), second.trim_ascii_end());
    let is_whole = match memchr::memmem::rfind(second, CHECKSUM) {
        Some(at) => second[at + CHECKSUM.len()..] == checksum(&second[..at]),
        None => claim.as_ref().is_some_and(|claim| claim.version == 1),
    };
    let record = serde_json::from_slice(second).ok().filter(|_| is_whole);
    Status { is_intact: is_blank || claim.is_some(), claim, record }
}

pub fn read(name: &str) -> io::Result<Status> {
    let Some(file) = unless_missing(File::open(path(name)))? else { return Ok(Status::default()) };
    let mut content = [0; 2 * HALF];
    let length = file.read_at(&mut content, 0)?;
    Ok(decode(&content[..length]))
}

/// The keeper, if it lives and has its file.
pub fn holder(name: &str) -> io::Result<Option<Identity>> {
    let Some(file) = unless_missing(File::open(path(name)))? else { return Ok(None) };
    let pid = || fcntl_getlk(&file, &Flock::from(FlockType::WriteLock)).map(|lock| lock?.pid);
    let Some(first) = pid()? else { return Ok(None) };
    let identity = Identity::of(first.as_raw_pid())?;
    // If it is still the holder, the pid was not recycled in between.
    Ok(if pid()? == Some(first) { identity } else { None })
}

/// `BGCTL_HOME` may be a folder that had a `run` of its own, whose files are left alone.
pub fn names() -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in unless_missing(fs::read_dir(FOLDER))?.into_iter().flatten() {
        let entry = entry?;
        let fits = unless_missing(entry.metadata())?
            .is_some_and(|file| file.is_file() && file.len() <= 2 * HALF as u64);
        names.extend(entry.file_name().into_string().ok().filter(|name| fits && name.starts_with(PREFIX)));
    }
    Ok(names)
}

pub fn remove(name: &str) -> io::Result<()> {
    unless_missing(fs::remove_file(path(name))).map(drop)
}
