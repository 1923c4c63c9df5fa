//! `bgctl sweep`.

mod command;
mod draft;
pub mod dry_run;
mod remarks;
mod source;
mod table;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::value_parser;

pub use self::draft::Draft;
use super::submit::print_ids;
use crate::client::Client;
use crate::error::Result;
use crate::model::options::TaskOptions;
use crate::model::sweep::MOST_JOBS;

#[derive(clap::Args)]
#[command(
    override_usage = "bgctl sweep [OPTIONS] [--] PROGRAM [ARG]...\n       bgctl sweep [OPTIONS] -c LINE\n       bgctl sweep [OPTIONS] --prompt TEXT\n       bgctl sweep [OPTIONS] <COMMANDS",
    after_help = "Placeholders stand in arguments, -c, --prompt, --cwd and --env. A value stays text: it is never split,
and no shell reads it.
  {NAME}  a parameter or a column       {#}   the member's number, from 1
  {}      a line of standard input      {.}   that line without its extension
  {/}     its file's name               {/.}  its file's name without the extension
  {//}    its folder                    {{}}  the braces {} themselves
Where there is no placeholder, a line of input is the last argument. --timeout, --retries and the
limits apply to each member.

Examples:
  bgctl sweep --param lr=0.1,0.01 --param seed=1..5 -- python train.py --lr {lr} --seed {seed}
  bgctl sweep --from runs.csv -c './sim {size} > out/{name}.txt'
  find . -name '*.wav' -print0 | bgctl sweep -0 -- flac {} -o {.}.flac
  bgctl sweep -j 4 <commands.txt
  ls *.diff | bgctl sweep --prompt 'Review {}'"
)]
pub struct Args {
    #[command(flatten)]
    command: command::Command,
    /// A parameter and its values: lr=0.1,0.01 or seed=1..5. Several multiply, and the last changes fastest
    #[arg(long = "param", value_name = "NAME=VALUES")]
    params: Vec<OsString>,
    /// A CSV or TSV table whose first row names the parameters, or - for standard input
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// A NUL ends each line of standard input, as with find -print0
    #[arg(long, short = '0', conflicts_with = "from")]
    null: bool,
    /// How many members run at once [default: the cores]
    #[arg(long, short, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MOST_JOBS)))]
    jobs: Option<u32>,
    /// After this many failures, skip the members that have not started
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    max_fails: Option<u32>,
    /// Print each member's command, and start nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub options: TaskOptions,
}

pub fn run(args: Args, json: bool) -> Result<()> {
    let (mut client, is_dry) = (Client::from_env()?, args.dry_run);
    let draft = Draft::new(args, &client.inbox)?;
    if is_dry {
        return dry_run::print(&draft, json);
    }
    let submission = draft.store(&mut client)?;
    print_ids(&client.submit(submission)?, json)
}
