//! The options that every kind of task has.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use jiff::{Timestamp, ZonedDateTime};

use super::output;
use crate::client::{Client, caller};
use crate::error::{Error, Result};
use crate::model::amounts::{parse_duration, parse_size, parse_time};
use crate::model::bytes::Bytes;
use crate::model::location::{Backend, Location};
use crate::model::spec::{
    Dependency, Job, Keep, Limits, Mode, Options, OutputRule, PostOn, Posting, Stdin, Submission,
};
use crate::model::{Inbox, TaskRef, label};
use crate::protocol::requests::Submitted;

const WAKES: &str = "Wakes";
const PEOPLE: &str = "Notifications";
const QUEUE: &str = "Queue";
const RESOURCES: &str = "Resources";
const PLACE: &str = "Where it runs";

#[derive(clap::Args, Default)]
pub struct TaskOptions {
    /// A name to use in place of the id
    #[arg(long, value_parser = label)]
    pub name: Option<String>,
    /// The folder to run in [default: the current one]
    #[arg(long, value_name = "DIR")]
    pub cwd: Option<PathBuf>,
    /// Set a variable, on top of the current environment
    #[arg(long, short, value_name = "K=V")]
    pub env: Vec<OsString>,
    /// End it after running this long; 0 is no limit
    #[arg(long, short, value_name = "DURATION", value_parser = parse_duration)]
    pub timeout: Option<Duration>,
    /// Drop it and its log this long after its end, or never with "forever"
    #[arg(long, value_name = "DURATION")]
    pub keep: Option<Keep>,
    /// Keep its input open, for send
    #[arg(long, conflicts_with = "tty")]
    pub stdin: bool,
    /// Give it a terminal, for attach and send
    #[arg(long)]
    pub tty: bool,
    /// Copy its output to journald
    #[arg(long)]
    pub journal: bool,
    /// Keep only the start and the end of its output, in this much room
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub log_max: Option<u64>,

    /// Whose wakes these are [default: $BGCTL_INBOX, the calling agent's, or "default"]
    #[arg(long, help_heading = WAKES)]
    pub inbox: Option<Inbox>,
    /// Make no wake when it ends
    #[arg(long, help_heading = WAKES)]
    pub no_notify_exit: bool,
    /// Wake when it prints
    #[arg(long, help_heading = WAKES)]
    pub notify_output: bool,
    /// Wake when it prints this: a substring in any letter case, or /regex/flags
    #[arg(long, value_name = "PATTERN", allow_hyphen_values = true, help_heading = WAKES)]
    pub notify_pattern: Option<String>,
    /// Which output wakes [default: first-match-only with a pattern, else transition]
    #[arg(long, value_name = "MODE", help_heading = WAKES)]
    pub notify_mode: Option<Mode>,
    /// Tasks of one inbox with this key share what counts as a transition
    #[arg(long, value_name = "KEY", value_parser = label, help_heading = WAKES)]
    pub dedupe_key: Option<String>,

    /// Where people hear of it: hud, none, or a channel of the settings; may be repeated
    #[arg(long, value_name = "CHANNEL", help_heading = PEOPLE)]
    pub post_to: Vec<String>,
    /// Which ends are posted [default: all]
    #[arg(long, value_name = "ENDS", help_heading = PEOPLE)]
    pub post_on: Option<PostOn>,
    /// The type of its HUD entries [default: background-task]
    #[arg(long, value_name = "TYPE", value_parser = label, help_heading = PEOPLE)]
    pub hud_entry_type: Option<String>,
    /// Let its output pick any channel, with [bgctl:post_to=CHANNEL]
    #[arg(long, conflicts_with = "no_sentinels", help_heading = PEOPLE)]
    pub sentinels: bool,
    /// Do not read its output for sentinels
    #[arg(long, help_heading = PEOPLE)]
    pub no_sentinels: bool,

    /// The group to queue in: "default" has no limit, "queue" has one slot
    #[arg(long, short, value_parser = label, help_heading = QUEUE)]
    pub group: Option<String>,
    /// Higher goes first [default: 0]
    #[arg(long, short, value_name = "N", allow_negative_numbers = true, help_heading = QUEUE)]
    pub priority: Option<i32>,
    /// How many of its group's slots it takes [default: 1]
    #[arg(long, value_name = "N", help_heading = QUEUE)]
    pub weight: Option<u32>,
    /// Start once this task has completed, and be skipped if it does not; may be repeated
    #[arg(long, short, value_name = "TASK", help_heading = QUEUE)]
    pub after: Vec<TaskRef>,
    /// Start once this task has ended in any way; may be repeated
    #[arg(long, value_name = "TASK", help_heading = QUEUE)]
    pub after_any: Vec<TaskRef>,
    /// Start no sooner than this long from now
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, help_heading = QUEUE)]
    pub delay: Option<Duration>,
    /// Start no sooner than this: 22:30, 10pm, '2027-03-01 08:00'
    #[arg(long, value_name = "TIME", value_parser = future_time, conflicts_with = "delay", help_heading = QUEUE)]
    pub at: Option<Timestamp>,
    /// After a failure or a timeout, try again up to N times, waiting 1 s, 2 s, 4 s and so on
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=1000), help_heading = QUEUE)]
    pub retries: Option<u32>,

    /// Give it low CPU and I/O priority
    #[arg(long, help_heading = RESOURCES)]
    pub gentle: bool,
    /// The most memory that it may use
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = RESOURCES)]
    pub memory: Option<u64>,
    /// The most CPUs' worth of time that it may use
    #[arg(long, value_name = "N", value_parser = finite, help_heading = RESOURCES)]
    pub cpus: Option<f64>,
    /// The most processes and threads that it may have
    #[arg(long, value_name = "N", help_heading = RESOURCES)]
    pub max_procs: Option<u64>,

    /// What runs it [default: auto, which is systemd where that works, else process]
    #[arg(long, help_heading = PLACE)]
    pub backend: Option<Backend>,
    /// An argument for sbatch; may be repeated
    #[arg(long, value_name = "ARG", allow_hyphen_values = true, help_heading = PLACE)]
    pub slurm: Vec<String>,
    /// Run and queue it on this host, through ssh; only --env and --cwd travel
    #[arg(long, value_name = "HOST", value_parser = label, help_heading = PLACE)]
    pub on: Option<String>,
}

/// Not left to clap, whose message would quote what may be a secret.
fn variable(assignment: OsString) -> Result<(Bytes, Bytes)> {
    match assignment.as_bytes().iter().position(|&byte| byte == b'=') {
        Some(at @ 1..) => {
            Ok((Bytes(assignment.as_bytes()[..at].into()), Bytes(assignment.as_bytes()[at + 1..].into())))
        }
        _ => Err(Error::usage("--env is written NAME=value")),
    }
}

fn finite(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number: &f64| number.is_finite()).ok_or("write a number, like 2 or 0.5")
}

fn future_time(text: &str) -> Result<Timestamp, String> {
    let now = ZonedDateTime::now();
    let time = parse_time(text, &now)?;
    // A script that names this very second may be a little late.
    (time.duration_since(now.timestamp()).as_secs() > -60)
        .then_some(time)
        .ok_or_else(|| format!("'{text}' is in the past"))
}

impl TaskOptions {
    /// Joins the jobs, these options, and what the caller's process passes on.
    pub fn submission(self, jobs: Vec<Job>, own_inbox: &Inbox) -> Result<Submission> {
        if !self.slurm.is_empty() && self.backend.is_some_and(|backend| backend != Backend::Slurm) {
            return Err(Error::usage("--slurm is for --backend slurm"));
        }
        let cwd = match self.on {
            Some(_) => self.cwd.unwrap_or_default(),
            None => caller::folder(self.cwd.as_deref())?,
        };
        let mut environment = caller::environment();
        let env = self.env.into_iter().map(variable).collect::<Result<Vec<_>>>()?;
        let env_names = env.iter().map(|(name, _)| name.clone()).collect();
        environment.env.extend(env);
        let dependencies =
            |tasks: Vec<TaskRef>, any_end| tasks.into_iter().map(move |task| Dependency { task, any_end });
        let options = Options {
            name: self.name,
            cwd: cwd.into(),
            env_names,
            inbox: self.inbox.unwrap_or_else(|| own_inbox.clone()),
            no_exit_wake: self.no_notify_exit,
            output: OutputRule::new(
                self.notify_output,
                self.notify_pattern,
                self.notify_mode,
                self.dedupe_key,
            ),
            post: Posting {
                given: !self.post_to.is_empty(),
                to: self.post_to,
                on: self.post_on.unwrap_or_default(),
                hud_entry_type: self.hud_entry_type,
                sentinels: (self.sentinels || self.no_sentinels).then_some(self.sentinels),
            },
            timeout: self.timeout.filter(|timeout| !timeout.is_zero()),
            keep: self.keep,
            group: self.group,
            priority: self.priority.unwrap_or(0),
            weight: self.weight,
            after: dependencies(self.after, false).chain(dependencies(self.after_any, true)).collect(),
            delay: self.delay,
            at: self.at,
            retries: self.retries.unwrap_or(0),
            gentle: self.gentle,
            limits: Limits { memory: self.memory, cpus: self.cpus, max_procs: self.max_procs },
            stdin: match (self.tty, self.stdin) {
                (true, _) => Stdin::Terminal,
                (_, true) => Stdin::Pipe,
                _ => Stdin::Null,
            },
            journal: self.journal,
            log_max: self.log_max,
            location: Location::new(
                self.backend.unwrap_or(if self.slurm.is_empty() { Backend::Auto } else { Backend::Slurm }),
                self.slurm,
                self.on,
            ),
            batch: None,
            schedule: None,
        };
        Ok(Submission { jobs, options, environment })
    }

    /// Makes the tasks, and prints their ids.
    pub fn submit(self, jobs: Vec<Job>, json: bool) -> Result<()> {
        let mut client = Client::from_env()?;
        let submission = self.submission(jobs, &client.inbox)?;
        print_ids(&client.submit(submission)?, json)
    }
}

pub fn print_ids(submitted: &Submitted, json: bool) -> Result<()> {
    submitted.notice.as_deref().into_iter().for_each(output::say);
    let line = |id| if json { format!("{{\"id\":{id}}}\n") } else { format!("{id}\n") };
    output::print(&submitted.ids.iter().map(line).collect::<String>())
}
