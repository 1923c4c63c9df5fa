//! Running Slurm's commands, which can take minutes to give up on a controller that is away.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::AsFd;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::Handle;
use crate::drivers::away::{Away, SLOW, Woken, complaint};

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

pub fn chooses_clusters() -> bool {
    ["SLURM_CLUSTERS", "SBATCH_CLUSTERS"].iter().any(|name| std::env::var_os(name).is_some())
}

/// Returns its standard output.
pub fn run(mut command: Command, away: &mut Away<Handle>) -> Result<String, Failure> {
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
        None => Err(Failure { cause: silence(&tool), is_passing: true }),
    }
}

fn silence(tool: &str) -> String {
    format!("Slurm does not answer {tool}")
}

fn finish(
    command: &mut Command,
    tool: &str,
    away: &mut Away<Handle>,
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
            Woken::Late if patience == PATIENCE => break child.kill()?,
            Woken::Late => {
                patience = PATIENCE;
                away.set_unreachable(Some(silence(tool)));
            }
        }
    }
    Ok((child.wait()?.code(), text_of(stdout)?, text_of(stderr)?))
}

fn text_of(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
