//! What only the caller has: its standard input and its other descriptors. A task gets none of them.
//! Input is never read unasked, since `run` is called in `while read` loops.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, IsTerminal, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::FileType;

use super::output;
use crate::error::{Context, Error, Result};
use crate::model::bytes::Bytes;
use crate::model::options::TaskOptions;
use crate::model::spec::Job;

const LARGEST_INPUT: u64 = 8 << 20;
/// Without arguments, these do nothing but read their input.
const INTERPRETERS: &[&str] =
    &["sh", "bash", "dash", "zsh", "ksh", "fish", "python", "node", "perl", "ruby", "php", "lua", "julia"];
const FILTERS: &[&str] =
    &["cat", "tac", "sort", "uniq", "wc", "head", "tail", "gzip", "xz", "zstd", "base64"];

/// For `--input`.
pub fn read(path: &Path) -> Result<Bytes> {
    let attempt = format!("cannot read the input {}", path.display());
    let file = if path == "-" {
        Box::new(io::stdin()) as Box<dyn Read>
    } else {
        Box::new(File::open(path).context(&attempt)?)
    };
    if path == "-" && io::stdin().is_terminal() {
        output::say("type the task's input, and end it with Ctrl-D");
    }
    let mut input = Vec::new();
    file.take(LARGEST_INPUT + 1).read_to_end(&mut input).context(&attempt)?;
    if input.len() as u64 > LARGEST_INPUT {
        return Err(Error::usage(
            "the input is larger than the limit of 8 MiB; let the task read a file, as in -c 'PROGRAM <FILE'",
        ));
    }
    Ok(Bytes(input))
}

/// Refuses a command that could only fail or do nothing without what the caller has. Call it before
/// anything is opened.
pub fn check(job: &Job, options: &TaskOptions) -> Result<()> {
    let words: Vec<String> = match job {
        Job::Program(argv) => argv.iter().map(|word| word.lossy().into_owned()).collect(),
        // Any more of the shell's syntax may open descriptors, or feed the command.
        Job::Line(line) if !line.0.iter().any(|byte| b"<>|;&$`(\n".contains(byte)) => {
            line.lossy().split_whitespace().map(String::from).collect()
        }
        Job::Line(_) | Job::Prompt(_) | Job::Watch(_) | Job::Sweep(_) => Vec::new(),
    };
    let variables: Vec<_> =
        options.env.iter().map(OsString::as_os_str).map(|text| text.to_string_lossy()).collect();
    let named: Vec<_> = words
        .iter()
        .map(String::as_str)
        .chain(variables.iter().map(|text| &**text))
        // Text with spaces may be a script, which has descriptors of its own.
        .filter(|word| !word.contains(char::is_whitespace) && !words.is_empty())
        .filter_map(descriptor)
        .collect();
    if let Some((path, _)) = named.iter().find(|(path, number)| *number > 2 && Path::new(path).exists()) {
        return Err(Error::usage(format!(
            "{path} is open only in your shell; put the whole command in -c '…', or give it as --input"
        )));
    }
    if options.input.is_some() || options.stdin || options.tty {
        return Ok(());
    }
    let (program, is_fed) = (sole_reader(&words), is_redirected());
    if program.is_some_and(|program| INTERPRETERS.contains(&program))
        || (is_fed
            && (program.is_some_and(|program| FILTERS.contains(&program))
                || named.iter().any(|(_, number)| *number == 0)))
    {
        let fix =
            if is_fed { "pass yours on with --input -" } else { "give it a script, --input FILE or --tty" };
        return Err(Error::usage(format!("'{}' would have no input to read; {fix}", words[0])));
    }
    if is_fed && has_input_of_its_own() {
        output::say("your input is not passed on to the task; --input - does that");
    }
    Ok(())
}

/// The path and number of one that a word names, as in `/dev/fd/63` or `--file=/dev/stdin`.
fn descriptor(word: &str) -> Option<(&str, u32)> {
    let path = word.rsplit(['=', '@']).next()?;
    let number = path.strip_prefix("/dev/fd/").or_else(|| path.strip_prefix("/proc/self/fd/"));
    Some((path, if path == "/dev/stdin" { 0 } else { number?.parse().ok()? }))
}

/// The program's name without its version, if its arguments name nothing else to read.
fn sole_reader(words: &[String]) -> Option<&str> {
    let (program, arguments) = words.split_first()?;
    let name =
        ["/usr/local/bin/", "/usr/bin/", "/bin/"].iter().find_map(|folder| program.strip_prefix(folder));
    let name = name.unwrap_or(program);
    let name = if name.starts_with("python") {
        name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
    } else {
        name
    };
    let reads_input = match (arguments.first().map(String::as_str), name.ends_with("sh")) {
        (None, _) | (Some("-s"), true) | (Some("-"), false) => true,
        // For a shell it only ends the options.
        (Some("-"), true) => arguments.len() == 1,
        _ => false,
    };
    reads_input.then_some(name)
}

fn is_redirected() -> bool {
    let kind = rustix::fs::fstat(io::stdin()).map(|input| FileType::from_raw_mode(input.st_mode));
    matches!(kind, Ok(FileType::Fifo | FileType::RegularFile))
}

/// Something waits to be read, and the parent is not reading from the same source, as a loop would be.
fn has_input_of_its_own() -> bool {
    let source =
        |process: &str| fs::metadata(format!("/proc/{process}/fd/0")).map(|file| (file.dev(), file.ino()));
    let parent = std::os::unix::process::parent_id().to_string();
    rustix::io::ioctl_fionread(io::stdin()).is_ok_and(|unread| unread > 0)
        && matches!((source("self"), source(&parent)), (Ok(own), Ok(parents)) if own != parents)
}
