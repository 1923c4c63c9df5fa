//! Commands that hand their arguments to a shell, or to the shell's arithmetic.

use super::{Admits, Guard, is_name};

/// They quote as POSIX says.
const SHELLS: &[&str] = &["sh", "bash", "dash", "ash"];
const OTHER_SHELLS: &[&str] = &["zsh", "ksh", "mksh", "yash", "fish", "csh", "tcsh", "nu", "pwsh"];
/// Any later word may be the command that they run.
const WRAPPERS: &[&str] = &[
    "builtin", "chronic", "chroot", "chrt", "command", "coproc", "doas", "env", "exec", "find", "flock",
    "ionice", "nice", "nohup", "setsid", "srun", "sshpass", "stdbuf", "sudo", "taskset", "time", "timeout",
    "xargs",
];
/// They join their arguments, and give them to a shell.
const EVALUATORS: &[&str] = &[
    "alias",
    "autossh",
    "compgen",
    "eval",
    "hyperfine",
    "parallel",
    "pdsh",
    "pueue",
    "rsh",
    "sem",
    "sg",
    "ssh",
    "tmux",
    "trap",
    "watch",
];
/// They do so when they have one of these options.
const EVALUATING_OPTIONS: &[(&str, &[&str])] = &[
    ("bgctl", &["-c"]),
    ("env", &["-S", "--split-string"]),
    ("flock", &["-c", "--command"]),
    ("nix-shell", &["--run", "--command"]),
    ("runuser", &["-c", "--command"]),
    ("sbatch", &["--wrap"]),
    ("script", &["-c", "-qc", "-qec", "--command"]),
    ("su", &["-c", "-lc", "--command"]),
    ("sudo", &["-s", "-i", "--shell", "--login"]),
];
const DECLARERS: &[&str] = &["declare", "export", "local", "readonly", "typeset"];
const COMPARISONS: &[&str] = &["-eq", "-ne", "-lt", "-le", "-gt", "-ge"];

pub(super) const ARITHMETIC: Guard = Guard::new("in arithmetic", Admits::Number);
pub(super) const NESTED_SHELL: Guard = Guard::new("in the script of another shell", Admits::Plain);
const EVALUATED: Guard =
    Guard::new("in the arguments of eval, ssh or another command that gives them to a shell", Admits::Plain);
// bash evaluates the subscript of a name such as `a[$(…)]`.
const VARIABLE: Guard = Guard::new("as the name of a variable", Admits::Name);
const TYPED: Guard = Guard::new("in a declaration with options", Admits::Plain);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Text,
    /// What follows `sh -c`.
    Script,
    Guarded(Guard),
}

/// For each word of a command, without its quotes and with its placeholders as they were typed.
pub fn roles(words: &[&[u8]]) -> Vec<Role> {
    let mut roles = vec![Role::Text; words.len()];
    for (index, word) in words.iter().enumerate() {
        let (name, arguments) = (program(word), &words[index + 1..]);
        let own = &mut roles[index + 1..];
        // Wherever it stands, since the likes of `docker run` and `conda run` are too many to list.
        if let Some(script) = script(name, arguments)
            && own[script] == Role::Text
        {
            own[script] = if SHELLS.contains(&name) { Role::Script } else { Role::Guarded(NESTED_SHELL) };
        }
        if may_be_command(words, index) {
            for (argument, role) in own.iter_mut().enumerate() {
                if let Some(guard) = guard(name, arguments, argument) {
                    *role = Role::Guarded(guard);
                }
            }
        }
    }
    roles
}

/// Whether its standard input, or a file that another command writes for it, may be a script.
pub(super) fn runs_its_input(words: &[&[u8]]) -> bool {
    (0..words.len()).filter(|&index| may_be_command(words, index)).any(|index| {
        let (name, arguments) = (program(words[index]), &words[index + 1..]);
        let is_input = |word: &&[u8]| word.starts_with(b"<(") || *word == b"/dev/stdin";
        let mut operands = arguments.iter().filter(|word| !word.starts_with(b"-"));
        match name {
            "at" | "batch" => true,
            "." | "source" => arguments.first().is_some_and(is_input),
            "ssh" => operands.clone().count() <= 1 || operands.any(|word| is_shell(program(word))),
            "parallel" | "sbatch" => operands.next().is_none(),
            _ => {
                is_shell(name) && (is_any(arguments.first(), &["-s"]) || operands.next().is_none_or(is_input))
            }
        }
    })
}

fn may_be_command(words: &[&[u8]], index: usize) -> bool {
    index == 0 || WRAPPERS.contains(&program(words[0]))
}

fn program(word: &[u8]) -> &str {
    str::from_utf8(word.rsplit(|&byte| byte == b'/').next().unwrap_or(word)).unwrap_or_default()
}

fn is_shell(name: &str) -> bool {
    SHELLS.contains(&name) || OTHER_SHELLS.contains(&name) || matches!(name, "$SHELL" | "${SHELL}" | "$BASH")
}

fn is_any(word: Option<&&[u8]>, known: &[&str]) -> bool {
    word.is_some_and(|word| known.iter().any(|known| known.as_bytes() == *word))
}

/// Which of a shell's arguments is its script, if it has `-c`.
fn script(name: &str, arguments: &[&[u8]]) -> Option<usize> {
    if !is_shell(name) {
        return None;
    }
    let (mut index, mut has_script) = (0, false);
    loop {
        index += match *arguments.get(index)? {
            b"--" | b"-" => return Some(index + 1).filter(|&next| has_script && next < arguments.len()),
            b"--rcfile" | b"--init-file" => 2,
            [b'-', b'-', ..] => 1,
            [b'-' | b'+', letters @ ..] if letters.iter().all(u8::is_ascii_alphabetic) => {
                has_script |= letters.contains(&b'c');
                1 + letters.iter().filter(|letter| b"oO".contains(letter)).count()
            }
            _ => return has_script.then_some(index),
        };
    }
}

/// For the argument at `index` of the command `name`.
fn guard(name: &str, arguments: &[&[u8]], index: usize) -> Option<Guard> {
    let previous = arguments[..index].last();
    let has_option = |options: &[&str]| {
        arguments.iter().any(|word| is_any(word.split(|&byte| byte == b'=').next().as_ref(), options))
    };
    match name {
        "let" => Some(ARITHMETIC),
        "[[" if is_any(previous, COMPARISONS) || is_any(arguments.get(index + 1), COMPARISONS) => {
            Some(ARITHMETIC)
        }
        "[[" | "[" | "test" | "printf" if is_any(previous, &["-v"]) => Some(VARIABLE),
        "getopts" | "mapfile" | "read" | "readarray" | "unset" => Some(VARIABLE),
        _ if DECLARERS.contains(&name) => {
            if arguments[index].iter().find(|&&byte| !is_name(byte)) != Some(&b'=') {
                return Some(VARIABLE);
            }
            arguments[0].starts_with(b"-").then_some(TYPED)
        }
        _ if EVALUATORS.contains(&name) => Some(EVALUATED),
        _ => {
            let (_, options) = EVALUATING_OPTIONS.iter().find(|(known, _)| *known == name)?;
            has_option(options).then_some(EVALUATED)
        }
    }
}
