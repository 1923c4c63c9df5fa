//! `bgctl prompt`.

use std::io::{self, Read};

use super::submit::submit;
use crate::error::{Context, Error, Result};
use crate::model::options::TaskOptions;
use crate::model::spec::{Job, Prompt};
use crate::model::{agent, label};

/// Past the daemon's limit, so that it is the daemon that names it.
const MOST_READ: u64 = 9 << 20;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  bgctl prompt 'Summarise what changed in this repository this week'
  bgctl prompt --model haiku --effort low --post-to none 'Check the mail'
  bgctl prompt --runner codex --context 'The tests are in tests/' - < review.md")]
pub struct Args {
    /// What to ask, or - to read it from standard input
    #[arg(value_name = "PROMPT")]
    text: String,
    #[command(flatten)]
    asking: Asking,
    #[command(flatten)]
    options: TaskOptions,
}

// Who is asked, and how. (clap would show a doc comment here as the command's description.)
#[derive(clap::Args, Default, PartialEq)]
pub struct Asking {
    #[arg(long, short, value_parser = label, help = runner_help())]
    runner: Option<String>,
    /// The model to ask [default: the runner's]
    #[arg(long, short, value_parser = label)]
    model: Option<String>,
    /// How hard it thinks, such as low or high [default: the runner's]
    #[arg(long, value_parser = label)]
    effort: Option<String>,
    /// Project context, given with the prompt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    context: Option<String>,
}

impl Args {
    pub fn into_parts(self) -> Result<(Vec<Job>, TaskOptions)> {
        Ok((vec![self.asking.into_job(self.text)?], self.options))
    }
}

impl Asking {
    pub fn into_job(self, text: String) -> Result<Job> {
        let Self { runner, model, effort, context } = self;
        let text = if text == "-" { read(io::stdin().lock())? } else { text };
        Ok(Job::Prompt(Prompt { text, context, runner, model, effort }))
    }
}

pub fn run(args: Args, json: bool) -> Result<()> {
    let (jobs, options) = args.into_parts()?;
    submit(jobs, options, json)
}

fn runner_help() -> String {
    let agents = agent::names().join(", ");
    format!("{agents}, or a runner of the settings [default: the settings', else the one installed]")
}

fn read(input: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    input.take(MOST_READ).read_to_end(&mut bytes).context("cannot read the prompt")?;
    if bytes.len() as u64 == MOST_READ {
        return Ok(String::from_utf8_lossy(&bytes).into_owned());
    }
    match str::from_utf8(&bytes) {
        Ok(text) if !text.contains('\0') => Ok(text.trim_start_matches('\u{feff}').to_owned()),
        _ => Err(Error::usage("the prompt is not UTF-8 text; save it in that encoding")),
    }
}
