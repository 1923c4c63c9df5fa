//! Running Slurm's commands, which can take minutes to give up on a controller that is away.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::drivers::away::{Away, SLOW, Woken, complaint};
use crate::sys::crash;

pub const ALL: [&str; 3] = ["sbatch", "squeue", "scancel"];
const PATIENCE: Duration = Duration::from_secs(60);
/// What the commands say when the controller did not hear them, or they did not hear it.
const PASSING: [&str; 6] = [
    "Unable to contact slurm controller",
    "Socket timed out",
    "Zero Bytes were transmitted",
    "Connection refused",
    "Connection reset",
    "in standby mode",
];
/// At `MaxJobCount`, sbatch says this, and would go on for two minutes.
pub const QUEUE_FULL: &str = "sleeping and retrying";

pub struct Failure {
    pub cause: String,
    /// The request may or may not have taken effect, and may be made again.
    pub is_passing: bool,
}

/// Without the variables that would change what it selects, or how it answers.
pub fn command(tool: &str) -> Command {
    let mut command = Command::new(tool);
    let prefixes: &[&str] = match tool {
        "sbatch" => &["SBATCH_ARRAY_INX", "SBATCH_WAIT="],
        _ => &["SQUEUE_", "SCANCEL_"],
    };
    for (name, _) in std::env::vars_os() {
        if prefixes.iter().any(|prefix| format!("{}=", name.display()).starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    // Only sbatch knows this one, and the others must ask the cluster that it chose.
    command.envs(std::env::var_os("SBATCH_CLUSTERS").map(|clusters| ("SLURM_CLUSTERS", clusters)));
    command
}

fn chooses_clusters() -> bool {
    ["SLURM_CLUSTERS", "SBATCH_CLUSTERS"].iter().any(|name| std::env::var_os(name).is_some())
}

/// For the one cluster that has a job, since each numbers its own. `None` until that is known.
pub fn command_in(tool: &str, cluster: Option<&str>) -> Option<Command> {
    let mut command = command(tool);
    if chooses_clusters() {
        command.env("SLURM_CLUSTERS", cluster?);
    }
    Some(command)
}

/// It is no failure if the jobs are over already.
pub fn cancel<H: Serialize + DeserializeOwned>(
    mut scancel: Command,
    jobs: &[String],
    away: &mut Away<H>,
) -> Result<(), String> {
    // With the user, a number that is somebody else's by now is left alone even by root.
    scancel.arg(format!("--user={}", rustix::process::getuid().as_raw())).args(jobs);
    crash::point("driver-before-cancel");
    let failure = run(scancel, away).err();
    crash::point("driver-after-cancel");
    let is_over = |cause: &str| cause.contains("already completing") || cause.contains("Invalid job id");
    failure.map(|failure| failure.cause).filter(|cause| !is_over(cause)).map_or(Ok(()), Err)
}

/// Returns its standard output.
pub fn run<H: Serialize + DeserializeOwned>(
    mut command: Command,
    away: &mut Away<H>,
) -> Result<String, Failure> {
    let tool = command.get_program().display().to_string();
    let (status, stdout, stderr) = finish(&mut command, &tool, away)
        .map_err(|error| Failure { cause: format!("cannot run {tool}: {error}"), is_passing: false })?;
    let said = complaint(stderr.as_bytes());
    match status {
        Some(0) => Ok(stdout),
        Some(code) => Err(Failure {
            cause: if said.is_empty() { format!("{tool} failed (exit {code})") } else { said },
            is_passing: PASSING.iter().any(|sign| stderr.contains(sign)),
        }),
        None if stderr.contains(QUEUE_FULL) => Err(Failure { cause: said, is_passing: true }),
        None => Err(Failure { cause: silence(&tool), is_passing: true }),
    }
}

fn silence(tool: &str) -> String {
    format!("Slurm does not answer {tool}")
}

fn finish<H: Serialize + DeserializeOwned>(
    command: &mut Command,
    tool: &str,
    away: &mut Away<H>,
) -> io::Result<(Option<i32>, String, String)> {
    let file = || memfd_create(tool, MemfdFlags::CLOEXEC).map(File::from);
    let (stdout, stderr) = (file()?, file()?);
    let mut child =
        command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).spawn()?;
    let (ended, began) = (pidfd_open(Pid::from_child(&child), PidfdFlags::empty())?, Instant::now());
    let mut patience = SLOW;
    loop {
        match away.wait(Some(ended.as_fd()), Some(began + patience))? {
            Woken::Ready => break,
            Woken::Stop => {}
            Woken::Late if patience == PATIENCE || text_of(&stderr)?.contains(QUEUE_FULL) => {
                break child.kill()?;
            }
            Woken::Late => {
                patience = PATIENCE;
                away.set_unreachable(Some(silence(tool)));
            }
        }
    }
    Ok((child.wait()?.code(), text_of(&stdout)?, text_of(&stderr)?))
}

/// It leaves the position alone, at which the tool may still be writing.
fn text_of(file: &File) -> io::Result<String> {
    let mut bytes = vec![0; file.metadata()?.len() as usize];
    file.read_exact_at(&mut bytes, 0)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
