//! `bgctl run`.

use std::ffi::OsString;
use std::io::{self, Read};

use super::submit::submit;
use super::{input, lines};
use crate::error::{Context, Error, Result};
use crate::model::bytes::Bytes;
use crate::model::options::TaskOptions;
use crate::model::spec::Job;
use crate::protocol::requests::LARGEST_BATCH;
use crate::protocol::wire::LARGEST_REQUEST;

#[derive(clap::Args)]
#[command(
    override_usage = "bgctl run [OPTIONS] [--] PROGRAM [ARG]...\n       bgctl run [OPTIONS] -c LINE\n       bgctl run [OPTIONS] --batch",
    after_help = "Examples:
  bgctl run -- cargo build --release
  bgctl run --name web --notify-pattern 'listening on' -- npm run dev
  bgctl run --timeout 1h -c 'make && make test'
  bgctl run --input - psql shop < report.sql
  bgctl run --group queue --batch < jobs.txt"
)]
pub struct Args {
    /// The program and its arguments, exactly as given; no shell reads them
    #[arg(value_name = "PROGRAM", trailing_var_arg = true, required_unless_present_any = ["line", "batch"])]
    argv: Vec<OsString>,
    /// One line for bash, or for sh where there is no bash
    #[arg(short = 'c', allow_hyphen_values = true, conflicts_with = "argv")]
    line: Option<OsString>,
    /// Make a task of each line of standard input, as with -c; all are taken, or none
    #[arg(long, conflicts_with_all = ["argv", "line"])]
    batch: bool,
    #[command(flatten)]
    options: TaskOptions,
}

impl Args {
    pub fn into_parts(self) -> Result<(Vec<Job>, TaskOptions)> {
        let job = match self.line {
            _ if self.batch && self.options.input.as_ref().is_some_and(|input| input == "-") => {
                return Err(Error::usage("--batch reads standard input, so --input needs a file"));
            }
            _ if self.batch => return Ok((batch(io::stdin().lock())?, self.options)),
            Some(line) => Job::Line(line.into()),
            None => Job::Program(self.argv.into_iter().map(Bytes::from).collect()),
        };
        input::check(&job, &self.options)?;
        Ok((vec![job], self.options))
    }
}

pub fn run(args: Args, json: bool) -> Result<()> {
    let (jobs, options) = args.into_parts()?;
    submit(jobs, options, json)
}

/// Blank lines and comments make no task.
fn batch(input: impl Read) -> Result<Vec<Job>> {
    let mut text = Vec::new();
    input.take(LARGEST_REQUEST as u64 + 1).read_to_end(&mut text).context("cannot read the batch")?;
    if text.len() > LARGEST_REQUEST {
        return Err(Error::usage("the batch is larger than the limit of 64 MiB; split it"));
    }
    let mut jobs = Vec::new();
    lines::each_command(&text, "the batch", |number, line| {
        if jobs.len() == LARGEST_BATCH {
            let cause = format!("is past the limit of {LARGEST_BATCH} tasks; split the batch");
            return Err(lines::fault(number, "the batch", &cause));
        }
        jobs.push(Job::Line(Bytes(line.into())));
        Ok(())
    })?;
    Ok(jobs)
}
