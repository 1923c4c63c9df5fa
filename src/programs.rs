//! Finding a task's folder, and its program as `execvp` will, and choosing how to run a shell line.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::error::{Error, Kind, Result};
use crate::model::bytes::Bytes;
use crate::model::environment::Environment;
use crate::model::spec::{Findings, Job, Submission};
use crate::model::text;

/// It may block.
pub fn look_for(submission: &Submission) -> Result<Findings> {
    let (options, mut findings) = (&submission.options, Findings::default());
    if options.location.host().is_none() && !options.cwd.as_path().is_dir() {
        let folder = options.cwd.lossy();
        findings.folder = Some(Error::failed(format!(
            "there is no folder '{folder}'; create it, or give another with --cwd"
        )));
    }
    // In a sweep, the program or the folder that it is found from may differ between members.
    let is_certain = |program: &&Bytes| match submission.jobs.first() {
        Some(Job::Sweep(sweep)) => {
            !program.0.contains(&b'{') && sweep.cwd.is_none() && !sweep.env.contains(&"PATH".into())
        }
        _ => true,
    };
    if let Some(Job::Program(argv)) = submission.jobs.first().map(Job::of_members)
        && let Some(program) = argv.first().filter(|_| options.location.is_here()).filter(is_certain)
    {
        findings.program = check_program(program, submission)?;
    }
    Ok(findings)
}

/// With the task's own `PATH`, from the task's own folder.
pub fn find(program: &OsStr, environment: &Environment, cwd: &Path) -> Option<PathBuf> {
    let is_executable =
        |path: &PathBuf| path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok();
    if program.as_bytes().contains(&b'/') {
        return Some(cwd.join(program)).filter(is_executable);
    }
    let search = environment.var("PATH").map_or(OsStr::new("/bin:/usr/bin"), Bytes::as_os_str);
    env::split_paths(search).map(|folder| cwd.join(folder).join(program)).find(is_executable)
}

/// The command that runs a line: bash, or sh where there is none.
pub fn shell_argv(line: &Bytes, environment: &Environment, cwd: &Path) -> Vec<Bytes> {
    let bash = ["bash", "/bin/bash"].into_iter().find(|bash| find(bash.as_ref(), environment, cwd).is_some());
    // Without --norc, bash reads ~/.bashrc when the caller came in through ssh.
    let shell: &[&str] = &bash.map_or(vec!["/bin/sh"], |bash| vec![bash, "--norc"]);
    shell.iter().chain(&["-c", "--"]).map(|&word| word.into()).chain([line.clone()]).collect()
}

/// A missing program is a finding. A shell line in its place is an error, since nothing will mend that.
fn check_program(
    program: &Bytes,
    Submission { options, environment, .. }: &Submission,
) -> Result<Option<Error>> {
    let cwd = options.cwd.as_path();
    if find(program.as_os_str(), environment, cwd).is_some() {
        return Ok(None);
    }
    let name = text::first_chars(&program.lossy(), 200).into_owned();
    let has_shell_syntax = program.0.iter().any(|byte| b" |&;<>$=".contains(byte));
    let message = if program.0.contains(&b'/') && cwd.join(program.as_path()).is_file() {
        format!("'{name}' is not executable; chmod +x it, or name its interpreter first")
    } else if has_shell_syntax {
        format!("there is no program '{name}'; to run a shell line, use bgctl run -c")
    } else {
        format!(
            "there is no program '{name}'; check its spelling and PATH, or use -c for a shell's own commands"
        )
    };
    let error = Error::new(Kind::NoProgram, message);
    let is_path = program.0.starts_with(b"/") || program.0.starts_with(b"./");
    if has_shell_syntax && !is_path { Err(error) } else { Ok(Some(error)) }
}
