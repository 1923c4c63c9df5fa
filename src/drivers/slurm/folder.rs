//! A job's own folder on the shared file system: its script, its claim, its output and its end.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::verdict::{self, Record, Standing};
use crate::model::bytes::Bytes;
use crate::model::outcome::{Outcome, Phase};

const SCRIPT: &str = include_str!("job.sh");
const LONGEST_NOTES: u64 = 64 << 10;
/// In the claim, in place of a job's number.
const WITHDRAWN: &str = "withdrawn";

#[derive(Clone)]
pub struct Folder(pub PathBuf);

#[derive(Clone, Copy, PartialEq)]
pub enum Claim {
    Open,
    Job(u64),
    Withdrawn,
}

impl Folder {
    /// Unique to one attempt of one task, and part of the job's name and script path.
    pub fn name(&self) -> String {
        self.0.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn script(&self) -> PathBuf {
        self.0.join("job.sh")
    }

    /// The job's standard output as Slurm knows it. It gets only Slurm's own messages.
    pub fn notes_path(&self) -> PathBuf {
        self.0.join("notes")
    }

    /// That of an element of a job array.
    pub fn inner(&self, index: impl ToString) -> Self {
        Self(self.0.join(index.to_string()))
    }

    pub fn create(&self, cwd: &Bytes, argv: &[Bytes]) -> io::Result<()> {
        self.create_after("", cwd, argv)
    }

    /// With lines that the script starts with.
    pub fn create_after(&self, lines: &str, cwd: &Bytes, argv: &[Bytes]) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
        fs::write(self.script(), lines.to_owned() + &script(&self.0, cwd, argv))
    }

    /// Opening the folder has an NFS client ask the server, and so see new files.
    pub fn refresh(&self) -> io::Result<()> {
        File::open(&self.0).map(drop)
    }

    pub fn claim(&self) -> Claim {
        match fs::read_link(self.0.join("claim")) {
            Ok(target) => target.to_string_lossy().parse().map_or(Claim::Withdrawn, Claim::Job),
            Err(_) => Claim::Open,
        }
    }

    /// Takes the claim, unless a job has. If this is true, no job will ever run the task.
    pub fn withdraw(&self) -> bool {
        symlink(WITHDRAWN, self.0.join("claim")).is_ok() || self.claim() == Claim::Withdrawn
    }

    pub fn record(&self) -> Option<Record> {
        Record::parse(&fs::read_to_string(self.0.join("exit")).ok()?)
    }

    /// Any other end may be Slurm's doing, and so waits for Slurm's word.
    pub fn is_clean_end(&self, record: &Record) -> bool {
        record.outcome.state == Phase::Completed
            && !record.was_signalled
            && verdict::cause_in(&self.notes()).is_none()
    }

    /// `ending` is how it ends if bgctl's own cancellation is what has ended it.
    pub fn conclude(
        &self,
        standing: Option<Standing>,
        ending: Option<&Outcome>,
        has_started: bool,
    ) -> Outcome {
        let record = self.record();
        let was_own_end = record.as_ref().is_some_and(|record| !record.was_signalled);
        let outcome = verdict::outcome(standing, &self.notes(), record, has_started);
        match ending {
            Some(Outcome { state, reason, .. }) if !was_own_end || outcome.state == Phase::Interrupted => {
                Outcome { state: *state, reason: *reason, detail: None, ..outcome }
            }
            _ => outcome,
        }
    }

    pub fn claimed_at(&self) -> Option<Timestamp> {
        self.time_of("claim")
    }

    pub fn recorded_at(&self) -> Option<Timestamp> {
        self.time_of("exit")
    }

    fn time_of(&self, name: &str) -> Option<Timestamp> {
        fs::symlink_metadata(self.0.join(name)).ok()?.modified().ok()?.try_into().ok()
    }

    /// Opened afresh each time, which is when NFS promises to show what was written.
    pub fn output(&self, offset: u64, most: u64) -> io::Result<Vec<u8>> {
        read_part(&self.0.join("output"), offset, most)
    }

    pub fn notes(&self) -> String {
        let notes = read_part(&self.notes_path(), 0, LONGEST_NOTES).unwrap_or_default();
        String::from_utf8_lossy(&notes).into_owned()
    }

    pub fn remove(&self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

fn read_part(path: &Path, offset: u64, most: u64) -> io::Result<Vec<u8>> {
    let mut part = Vec::new();
    match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        file => {
            let mut file = file?;
            file.seek(SeekFrom::Start(offset))?;
            file.take(most).read_to_end(&mut part)?;
        }
    }
    Ok(part)
}

fn script(folder: &Path, cwd: &Bytes, argv: &[Bytes]) -> String {
    let argv: Vec<_> = argv.iter().map(|word| quote(&word.0)).collect();
    SCRIPT
        .replacen("@FOLDER@", &quote(folder.as_os_str().as_bytes()), 1)
        .replacen("@CWD@", &quote(&cwd.0), 1)
        .replacen("@ARGV@", &argv.join(" "), 1)
}

/// Any bytes as one word on one line of ASCII: sbatch refuses a script with `\r\n` in it, and reads
/// lines that start with `#SBATCH`.
pub fn quote(word: &[u8]) -> String {
    let spelt = word.iter().map(|&byte| match byte {
        b' '..=b'~' if !b"'\\@".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\x{byte:02x}"),
    });
    format!("$'{}'", spelt.collect::<String>())
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    fn run(folder: &Folder, job: &str) -> Option<i32> {
        Command::new("bash").arg("-p").arg(folder.script()).env("SLURM_JOB_ID", job).status().unwrap().code()
    }

    fn job(scratch: &Path, argv: &[Bytes]) -> Folder {
        let folder = Folder(scratch.join("it's @CWD@"));
        folder.create(&scratch.to_owned().into(), argv).unwrap();
        folder
    }

    #[test]
    fn the_script_passes_any_bytes_on() {
        let mut random = fastrand::Rng::with_seed(1);
        let word = |_| Bytes((0..random.usize(..12)).map(|_| random.u8(1..)).collect());
        let mut words: Vec<_> = (0..500).map(word).collect();
        words.extend(["\r\n#SBATCH -x", "@ARGV@", "$(id) `id` \\x41 '", "\u{1}1"].map(Bytes::from));
        let scratch = tempfile::tempdir().unwrap();
        let folder = job(scratch.path(), &[&["printf".into(), "%s\\0".into()], &words[..]].concat());
        assert_eq!(run(&folder, "7"), Some(0));
        let expected: Vec<u8> = words.iter().flat_map(|word| [&word.0[..], &[0]].concat()).collect();
        assert_eq!(folder.output(0, u64::MAX).unwrap(), expected);
    }

    #[test]
    fn only_one_job_runs_the_task() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = job(scratch.path(), &["echo", "ran"].map(Bytes::from));
        assert_eq!((run(&folder, "7"), run(&folder, "8")), (Some(0), Some(1)));
        assert_eq!(folder.output(0, 100).unwrap(), b"ran\n");
        assert!(folder.claim() == Claim::Job(7) && !folder.withdraw());
    }

    #[test]
    fn a_withdrawn_task_never_runs() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = job(scratch.path(), &["echo", "ran"].map(Bytes::from));
        assert!(folder.withdraw());
        assert_eq!(run(&folder, "7"), Some(1));
        assert_eq!(folder.output(0, 100).unwrap(), b"");
    }

    #[test]
    fn a_signal_is_told_from_an_exit_with_its_status() {
        for (line, expected) in [("exit 137", "exit 137"), ("kill -KILL $$", "signal 137")] {
            let scratch = tempfile::tempdir().unwrap();
            let folder = job(scratch.path(), &["sh", "-c", line].map(Bytes::from));
            run(&folder, "7");
            assert_eq!(folder.record().unwrap(), Record::parse(expected).unwrap());
        }
    }
}
