//! A task's options as arguments of `sbatch`.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::process::Command;

use super::folder::Folder;
use super::tools;
use crate::error::{Error, Result};
use crate::model::options::Options;

/// Options that would take the job out of bgctl's sight: short name, long name, and what to do.
const REFUSED: [(Option<&str>, &str, &str); 9] = [
    (Some("-a"), "--array", "make a task of each part, with --batch"),
    (Some("-D"), "--chdir", "use --cwd"),
    (Some("-M"), "--clusters", "use --env SLURM_CLUSTERS=NAME"),
    (Some("-e"), "--error", "the output goes to the task's log"),
    (Some("-o"), "--output", "the output goes to the task's log"),
    (Some("-Q"), "--quiet", "leave it out"),
    (None, "--test-only", "run sbatch itself for that"),
    (Some("-W"), "--wait", "use bgctl wait"),
    (None, "--wrap", "use -c"),
];

pub fn check_arguments(arguments: &[String]) -> Result<()> {
    let mut may_be_value = false;
    for argument in arguments {
        let name = argument.split(['=', ' ']).next().unwrap_or_default();
        let is_named = |(short, long, _): &&(Option<&str>, &str, &str)| {
            // sbatch takes the start of a long option for the whole.
            (name.len() > 4 && long.starts_with(name)) || short.is_some_and(|short| name.starts_with(short))
        };
        if let Some((_, long, fix)) = REFUSED.iter().find(is_named) {
            return Err(Error::usage(format!("--slurm cannot pass on {long}; {fix}")));
        }
        let is_option = argument.starts_with('-') && argument != "--";
        if !(is_option || may_be_value) || (is_option && argument[name.len()..].starts_with(' ')) {
            return Err(Error::usage(
                "each --slurm takes one argument of sbatch, as in --slurm=--partition=gpu --slurm=--gpus=1",
            ));
        }
        may_be_value = is_option && !argument.contains('=');
    }
    Ok(())
}

/// The user's arguments come after the defaults, and so win over them.
pub fn command(options: &Options, folder: &Folder) -> Command {
    let mut sbatch = tools::command("sbatch");
    sbatch.current_dir(options.cwd.as_path());
    sbatch.args(["--parsable", "--no-requeue"]).arg(format!("--job-name={}", folder.name()));
    // Slurm counts whole CPUs, mebibytes and minutes.
    sbatch.args(options.limits.cpus.map(|cpus| format!("--cpus-per-task={}", cpus.ceil())));
    sbatch.args(options.limits.memory.map(|bytes| format!("--mem={}M", bytes.div_ceil(1 << 20))));
    sbatch.args(options.timeout.map(|time| format!("--time={}", time.as_millis().div_ceil(60_000))));
    sbatch.args(options.gentle.then_some("--nice"));
    sbatch.args(options.location.slurm_args());
    for option in ["--output=", "--error="] {
        let path = folder.notes_path();
        let pieces: Vec<_> = path.as_os_str().as_bytes().split(|&byte| byte == b'%').collect();
        sbatch.arg(OsString::from_vec([option.as_bytes(), &pieces.join(&b"%%"[..])].concat()));
    }
    sbatch.arg(folder.script());
    sbatch
}

/// `--parsable` prints `NUMBER` or `NUMBER;CLUSTER`, after whatever a site's wrapper has to say.
pub fn job_number(printed: &str) -> Option<u64> {
    printed.lines().rev().find_map(|line| line.split(';').next()?.trim().parse().ok())
}
