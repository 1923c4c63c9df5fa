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
    (Some("-a"), "--array", "use bgctl sweep"),
    (Some("-D"), "--chdir", "use --cwd"),
    (Some("-M"), "--clusters", "use --env SLURM_CLUSTERS=NAME"),
    (Some("-e"), "--error", "the output goes to the task's log"),
    (Some("-o"), "--output", "the output goes to the task's log"),
    (Some("-Q"), "--quiet", "leave it out"),
    (None, "--test-only", "run sbatch itself for that"),
    (Some("-W"), "--wait", "use bgctl wait"),
    (None, "--wrap", "use -c"),
];

pub fn check_arguments(options: &Options) -> Result<()> {
    let arguments = options.location.slurm_args();
    let keeps_environment = |value: &str| value.to_uppercase().split(',').any(|part| part == "ALL");
    if !options.env_names.is_empty() && !value_of("--export", arguments).is_none_or(keeps_environment) {
        return Err(Error::usage(
            "this --slurm=--export would drop what --env sets; add ALL to it, or set the variables there",
        ));
    }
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

/// The last one given, as in `--export=NONE` or `--export NONE`.
fn value_of<'a>(option: &str, arguments: &'a [String]) -> Option<&'a str> {
    arguments.iter().enumerate().rev().find_map(|(index, argument)| match argument.strip_prefix(option)? {
        "" => arguments.get(index + 1).map(String::as_str),
        rest => rest.strip_prefix('='),
    })
}

pub fn command(options: &Options, folder: &Folder) -> Command {
    command_for(options, folder, None)
}

/// With `indexes`, a job array, whose elements each have a folder inside `folder`.
/// The user's arguments come after the defaults, and so win over them.
pub fn command_for(options: &Options, folder: &Folder, indexes: Option<&str>) -> Command {
    let mut sbatch = tools::command("sbatch");
    sbatch.current_dir(options.cwd.as_path());
    sbatch.args(["--parsable", "--no-requeue"]).arg(format!("--job-name={}", folder.name()));
    // A task has its caller's environment, whatever a site has put in SBATCH_EXPORT.
    sbatch.arg("--export=ALL");
    // sbatch refuses two ways of asking for one thing, where it would let a repeat win.
    let arguments = options.location.slurm_args();
    let has = |start: &str| arguments.iter().any(|argument| argument.starts_with(start));
    let has_cpus = has("--cpus-per-g")
        || value_of("--tres-per-task", arguments).is_some_and(|list| list.contains("cpu"));
    let (cpus, memory) =
        (options.limits.cpus.filter(|_| !has_cpus), options.limits.memory.filter(|_| !has("--mem-per-")));
    // Slurm counts whole CPUs, mebibytes and minutes.
    sbatch.args(cpus.map(|cpus| format!("--cpus-per-task={}", cpus.ceil())));
    sbatch.args(memory.map(|bytes| format!("--mem={}M", bytes.div_ceil(1 << 20))));
    let has_gpus = has("--gpus")
        || has("-G")
        || ["--gres", "--tres-per-task"]
            .iter()
            .any(|option| value_of(option, arguments).is_some_and(|list| list.contains("gpu")));
    sbatch.args((options.gpus > 0 && !has_gpus).then(|| format!("--gpus={}", options.gpus)));
    sbatch.args(options.timeout.map(|time| format!("--time={}", time.as_millis().div_ceil(60_000))));
    sbatch.args(options.gentle.then_some("--nice"));
    sbatch.args(arguments);
    sbatch.args(indexes.map(|indexes| format!("--array={indexes}")));
    let pieces: Vec<_> = folder.0.as_os_str().as_bytes().split(|&byte| byte == b'%').collect();
    let pattern = Folder(OsString::from_vec(pieces.join(&b"%%"[..])).into());
    let notes = if indexes.is_some() { pattern.inner("%a") } else { pattern }.notes_path();
    for option in ["--output=", "--error="] {
        sbatch.arg(OsString::from_vec([option.as_bytes(), notes.as_os_str().as_bytes()].concat()));
    }
    sbatch.arg(folder.script());
    sbatch
}

/// `--parsable` prints `NUMBER` or `NUMBER;CLUSTER`, after whatever a site's wrapper has to say.
pub fn job_and_cluster(printed: &str) -> Option<(u64, Option<String>)> {
    printed.lines().rev().find_map(|line| {
        let mut parts = line.split(';').map(str::trim);
        Some((parts.next()?.parse().ok()?, parts.next().map(String::from)))
    })
}
