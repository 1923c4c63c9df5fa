//! The daemon's own log: journald where there is one, else a file in the state folder.

use std::fs::{self, File};
use std::io::{self, Write};
use std::sync::OnceLock;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;

use crate::model::TaskId;

pub const DAEMON_LOG: &str = "daemon.log";
const LARGEST_FILE: u64 = 8 << 20;

enum Entry {
    Change(TaskId, String),
    Flush(Sender<()>),
}

/// Changes of state are written by a thread of their own, so that a slow journal holds nothing up.
static WRITER: OnceLock<Sender<Entry>> = OnceLock::new();

pub fn is_available() -> bool {
    std::path::Path::new("/run/systemd/journal/socket").exists()
}

pub fn start(tag: String) {
    let _ = INSTANCE.set(tag);
    let journald = tracing_journald::layer().ok().map(|layer| layer.with_field_prefix(None));
    let file = journald.is_none().then(|| {
        tracing_subscriber::fmt::layer().with_target(false).with_writer(open_file).log_internal_errors(false)
    });
    let _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(LevelFilter::INFO).with(journald).with(file),
    );
    let (sender, entries) = mpsc::channel();
    let _ = WRITER.set(sender);
    // Ids start at 1 in every instance, so an entry also says whose it is.
    std::thread::spawn(move || {
        for (count, entry) in entries.into_iter().enumerate() {
            match entry {
                Entry::Change(task, what) => {
                    tracing::info!(BGCTL_TASK_ID = task.0, BGCTL_INSTANCE = instance(), "task {task} {what}")
                }
                Entry::Flush(done) => drop(done.send(())),
            }
            if count % 1000 == 0 && fs::metadata(DAEMON_LOG).is_ok_and(|file| file.len() > LARGEST_FILE) {
                let _ = File::create(DAEMON_LOG);
            }
        }
    });
}

static INSTANCE: OnceLock<String> = OnceLock::new();

fn instance() -> &'static str {
    INSTANCE.get().map_or("", String::as_str)
}

/// For each entry, so that a deleted file is made again. Standard error is the file as it was at the start.
fn open_file() -> Box<dyn Write> {
    match File::options().append(true).create(true).open(DAEMON_LOG) {
        Ok(file) => Box::new(file),
        Err(_) => Box::new(io::stderr()),
    }
}

pub fn note(task: TaskId, what: String) {
    let _ = WRITER.get().map(|writer| writer.send(Entry::Change(task, what)));
}

/// For `--journal`. It blocks while journald is busy.
pub fn copy_output(task: TaskId, lines: &[u8]) {
    for line in String::from_utf8_lossy(lines).lines() {
        tracing::info!(BGCTL_TASK_ID = task.0, BGCTL_INSTANCE = instance(), "{line}");
    }
}

pub fn flush() {
    let (done, flushed) = mpsc::channel();
    let _ = WRITER.get().map(|writer| writer.send(Entry::Flush(done)));
    let _ = flushed.recv_timeout(Duration::from_secs(1));
}
