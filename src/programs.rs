//! Finding a task's program as `execvp` will, and choosing how to run a shell line.

use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::keeper::bytes::Bytes;
use crate::keeper::orders::Surroundings;

/// Bash runs these itself, even where a program has the same name.
const SHELL_WORDS: &str = ". alias bg bind break builtin caller case cd command compgen complete compopt continue coproc \
    declare dirs disown do done echo elif else enable esac eval exec exit export false fc fg fi for function getopts hash \
    help history if in jobs kill let local logout mapfile popd printf pushd pwd read readarray readonly return select set \
    shift shopt source suspend test then time times trap true type typeset ulimit umask unalias unset until wait while";

/// With the task's own `PATH`, from the task's own folder.
pub fn find(program: &OsStr, surroundings: &Surroundings, cwd: &Path) -> Option<PathBuf> {
    let is_executable =
        |path: &PathBuf| path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok();
    if program.as_bytes().contains(&b'/') {
        return Some(cwd.join(program)).filter(is_executable);
    }
    let search = surroundings.var("PATH").map_or(OsStr::new("/bin:/usr/bin"), Bytes::as_os_str);
    env::split_paths(search).map(|folder| cwd.join(folder).join(program)).find(is_executable)
}

pub fn shell_argv(line: &Bytes, surroundings: &mut Surroundings, cwd: &Path) -> Vec<Bytes> {
    // A shell corrects a PWD that names another folder, and so must a start without one.
    if surroundings.var("PWD").is_none_or(|pwd| {
        pwd.as_path() != cwd && fs::canonicalize(pwd.as_path()).ok().as_deref() != Some(cwd)
    }) {
        surroundings.set("PWD", cwd.to_owned());
    }
    plain_words(line, surroundings, cwd).unwrap_or_else(|| {
        let bash =
            ["bash", "/bin/bash"].into_iter().find(|bash| find(bash.as_ref(), surroundings, cwd).is_some());
        // Without --norc, bash reads ~/.bashrc when the caller came in through ssh.
        let shell: &[&str] = &bash.map_or(vec!["/bin/sh"], |bash| vec![bash, "--norc"]);
        shell.iter().chain(&["-c", "--"]).map(|&word| word.into()).chain([line.clone()]).collect()
    })
}

/// The words of a line for which the shell would do nothing but run a program, at twice the cost.
fn plain_words(line: &Bytes, surroundings: &Surroundings, cwd: &Path) -> Option<Vec<Bytes>> {
    let text = str::from_utf8(&line.0).ok()?;
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" _-./,:=+@".contains(&byte));
    let program =
        text.split(' ').find(|word| !word.is_empty()).filter(|word| is_plain && !word.contains('='))?;
    let shell_has_a_say = ["BASH_ENV", "SHELLOPTS", &format!("BASH_FUNC_{program}%%")]
        .iter()
        .any(|name| surroundings.var(name).is_some());
    if shell_has_a_say || SHELL_WORDS.split(' ').any(|word| word == program) {
        return None;
    }
    let mut magic = [0; 4];
    fs::File::open(find(program.as_ref(), surroundings, cwd)?).ok()?.read_exact(&mut magic).ok()?;
    (magic == *b"\x7fELF" || magic.starts_with(b"#!"))
        .then(|| text.split_whitespace().map(Bytes::from).collect())
}
