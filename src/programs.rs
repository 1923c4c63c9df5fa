//! Finding a task's program as `execvp` will, and choosing how to run a shell line.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::model::bytes::Bytes;
use crate::model::environment::Environment;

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
