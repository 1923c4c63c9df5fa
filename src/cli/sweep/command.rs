//! What each member of a sweep runs, as it was typed.

use std::ffi::OsString;

use crate::cli::prompt;
use crate::error::{Error, Result};
use crate::model::bytes::Bytes;
use crate::model::spec::Job;
use crate::model::text;

#[derive(clap::Args)]
pub struct Command {
    /// The program and its arguments, with placeholders; no shell reads them
    #[arg(value_name = "PROGRAM", trailing_var_arg = true)]
    argv: Vec<OsString>,
    /// One line for bash, or for sh where there is no bash; each value is quoted to stay text
    #[arg(short = 'c', allow_hyphen_values = true, conflicts_with = "argv")]
    line: Option<OsString>,
    /// A prompt in place of a command, or - to read it from standard input
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, conflicts_with_all = ["argv", "line"])]
    prompt: Option<String>,
    #[command(flatten)]
    asking: prompt::Asking,
}

impl Command {
    pub fn reads_input(&self) -> bool {
        self.prompt.as_deref() == Some("-")
    }

    /// `None` if the commands are to come from standard input.
    pub fn into_job(self) -> Result<Option<Job>> {
        let Self { argv, line, prompt, asking } = self;
        if let Some(text) = prompt {
            return asking.into_job(text).map(Some);
        }
        if asking != prompt::Asking::default() {
            return Err(Error::usage("--runner, --model, --effort and --context are for --prompt"));
        }
        let argv: Vec<_> = argv.into_iter().map(Bytes::from).collect();
        check_for_parallels_syntax(&argv)?;
        Ok(match line {
            Some(line) => Some(Job::Line(line.into())),
            None => (!argv.is_empty()).then_some(Job::Program(argv)),
        })
    }
}

/// What GNU parallel's users type by habit would wait for input, or fail in every member.
fn check_for_parallels_syntax(argv: &[Bytes]) -> Result<()> {
    let has = |words: &[&str]| argv.iter().any(|word| words.contains(&&*word.lossy()));
    if has(&[":::", "::::", ":::+", "::::+"]) && !argv.iter().any(|word| word.0.ends_with(b"parallel")) {
        return Err(Error::usage(
            "::: is GNU parallel's; give values with --param NAME=A,B,C, or on standard input",
        ));
    }
    let Some(program) = argv.first().map(Bytes::lossy) else { return Ok(()) };
    if program.contains(" {") && !program.starts_with(['/', '{']) {
        let program = text::first_chars(&program, 200);
        return Err(Error::usage(format!(
            "'{program}' is no program; to run a shell line, use bgctl sweep -c"
        )));
    }
    Ok(())
}
