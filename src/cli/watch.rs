//! `bgctl watch`.

use std::path::PathBuf;

use super::output;
use super::submit::submit;
use crate::drivers::watch::target;
use crate::error::{Error, Result};
use crate::model::label;
use crate::model::location::Backend;
use crate::model::options::TaskOptions;
use crate::model::spec::Job;

#[derive(clap::Args)]
#[command(
    override_usage = "bgctl watch [OPTIONS] --unit UNIT [--system]\n       bgctl watch [OPTIONS] --file PATH\n       bgctl watch [OPTIONS] --pid PID",
    group = clap::ArgGroup::new("target").required(true),
    after_help = "Stopping a watch, or its timeout, leaves the watched thing alone.

Examples:
  bgctl watch --unit backup --post-to telegram:ops
  bgctl watch --unit nginx --system --notify-pattern '/emerg|crit/'
  bgctl watch --file app.log --notify-pattern ERROR --notify-mode always
  bgctl run --after $(bgctl watch --pid 4242) -- ./next-step"
)]
pub struct Args {
    /// A systemd unit of yours: its journal is the log, and its end the task's
    #[arg(long, group = "target", value_parser = label)]
    unit: Option<String>,
    /// The unit is the system's
    #[arg(long, conflicts_with_all = ["file", "pid"])]
    system: bool,
    /// A file: what is added to it is the log, through rotation and truncation
    #[arg(long, group = "target", value_name = "PATH")]
    file: Option<PathBuf>,
    /// A process: the task completes when it has ended, in whatever way
    #[arg(long, group = "target", value_parser = clap::value_parser!(i32).range(1..))]
    pid: Option<i32>,
    #[command(flatten)]
    options: TaskOptions,
}

pub fn run(Args { unit, system, file, pid, options }: Args, json: bool) -> Result<()> {
    if options.on.is_some() || options.backend == Some(Backend::Slurm) || !options.slurm.is_empty() {
        return Err(Error::usage(
            "a watch is of something on this machine; run bgctl watch on the other one",
        ));
    }
    let target = match (unit, file, pid) {
        (Some(name), ..) => target::unit(&name, system)?,
        (_, Some(path), _) => target::file(&options.cwd.clone().unwrap_or_default().join(path))?,
        (.., pid) => target::process(pid.unwrap_or_default())?,
    };
    if let Some(shortcoming) = target::shortcoming(&target) {
        output::say(&shortcoming);
    }
    submit(vec![Job::Watch(target)], options, json)
}
