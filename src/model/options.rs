//! The options of a task: as they are asked for, as they are stored, and which of them are passed on.
//!
//! A new option is a field of [`TaskOptions`] and one of [`Options`]. Nothing here passes over a field
//! with `..`, so the compiler then points at each choice that is left to make.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::ValueEnum;
use jiff::{Timestamp, ZonedDateTime};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::amounts::{parse_duration, parse_size, parse_time};
use super::bytes::Bytes;
use super::environment::Environment;
use super::from_json::{self, Seconds, Tasks};
use super::location::{Backend, Foreign, Location};
use super::params::Params;
use super::{Inbox, TaskId, TaskRef, label};
use crate::error::{Error, Result};

pub const DEFAULT_GROUP: &str = "default";
const MOST_RETRIES: i64 = 1000;
const SCHEDULED_KEEP: Keep = Keep::For(Duration::from_secs(30 * 86_400));

const WAKES: &str = "Wakes";
const PEOPLE: &str = "Notifications";
const QUEUE: &str = "Queue";
const RESOURCES: &str = "Resources";
const PLACE: &str = "Where it runs";

// What the user asks. A field's doc comment and `arg` are for the command line. Its `serde` and
// `schemars` make it an argument of the agents' `spawn`, unless it is skipped as of no use to a model.
// (clap would show a doc comment here as the command's description.)
#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TaskOptions {
    /// A name to use in place of the id
    #[arg(long, value_parser = label)]
    #[serde(rename = "title", deserialize_with = "from_json::label")]
    #[schemars(description = "a short name, usable as its id")]
    pub name: Option<String>,
    /// The folder to run in [default: the current one]
    #[arg(long, value_name = "DIR")]
    #[schemars(description = "its folder; default: yours")]
    pub cwd: Option<PathBuf>,
    /// Set a variable, on top of the current environment
    #[arg(long, short, value_name = "K=V")]
    // An agent's rules for its shell see only the line, and PATH or BASH_ENV would change what that runs.
    #[serde(skip)]
    pub env: Vec<OsString>,
    /// End it after running this long; 0 is no limit
    #[arg(long, short, value_name = "DURATION", value_parser = parse_duration)]
    #[serde(rename = "timeoutSeconds", deserialize_with = "from_json::seconds")]
    #[schemars(with = "Seconds", description = "end it after this long. wait: give up (default 50)")]
    pub timeout: Option<Duration>,
    /// End it after this long without output; 0 is no limit
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    #[serde(rename = "idleTimeoutSeconds", deserialize_with = "from_json::seconds")]
    #[schemars(with = "Seconds", description = "end it after this long without output")]
    pub idle_timeout: Option<Duration>,
    /// Drop it and its log this long after its end, or never with "forever"
    #[arg(long, value_name = "DURATION")]
    #[serde(skip)]
    pub keep: Option<Keep>,
    /// Its standard input: a file, or - for yours. It is read now, and stored with the task
    #[arg(long, value_name = "FILE", conflicts_with_all = ["stdin", "tty"])]
    #[serde(skip)]
    pub input: Option<PathBuf>,
    /// Keep its input open, for send
    #[arg(long, conflicts_with = "tty")]
    #[schemars(description = "keep its input open for send")]
    pub stdin: bool,
    /// Give it a terminal, for attach and send
    #[arg(long)]
    #[schemars(description = "give it a terminal")]
    pub tty: bool,
    /// Copy its output to journald
    #[arg(long)]
    #[serde(skip)]
    pub journal: bool,
    /// Keep only the start and the end of its output, in this much room
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    #[serde(skip)]
    pub log_max: Option<u64>,

    /// Whose wakes these are [default: $BGCTL_INBOX, the calling agent's, or "default"]
    #[arg(long, help_heading = WAKES)]
    #[serde(skip)]
    pub inbox: Option<Inbox>,
    /// Make no wake when it ends
    #[arg(long, help_heading = WAKES)]
    #[serde(rename = "notifyOnExit", deserialize_with = "from_json::negated")]
    #[schemars(description = "wake when it ends; default true")]
    pub no_notify_exit: bool,
    /// Wake when it prints
    #[arg(long, help_heading = WAKES)]
    #[serde(rename = "notifyOnOutput")]
    #[schemars(description = "wake on new output")]
    pub notify_output: bool,
    /// Wake when it prints this: a substring in any letter case, or /regex/flags
    #[arg(long, value_name = "PATTERN", allow_hyphen_values = true, help_heading = WAKES)]
    #[schemars(description = "wake on this substring (any case) or /regex/flags. wait: return on it")]
    pub notify_pattern: Option<String>,
    /// Wake once, after this long without output
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, help_heading = WAKES)]
    #[serde(rename = "notifyIdleSeconds", deserialize_with = "from_json::seconds")]
    #[schemars(with = "Seconds", description = "wake once, after this long without output")]
    pub notify_idle: Option<Duration>,
    /// Which output wakes [default: first-match-only with a pattern, else transition]
    #[arg(long, value_name = "MODE", help_heading = WAKES)]
    #[schemars(
        description = "default first-match-only with a pattern, else transition (wake when the output changes)"
    )]
    pub notify_mode: Option<Mode>,
    /// Tasks of one inbox with this key share what counts as a transition
    #[arg(long, value_name = "KEY", value_parser = label, help_heading = WAKES)]
    #[serde(deserialize_with = "from_json::label")]
    #[schemars(description = "tasks with one key share what counts as a transition")]
    pub dedupe_key: Option<String>,

    /// Where people hear of it: hud, none, or a channel of the settings; may be repeated
    #[arg(long, value_name = "CHANNEL", help_heading = PEOPLE)]
    #[schemars(description = "channels that tell people of its end")]
    pub post_to: Vec<String>,
    /// Which ends are posted [default: all]
    #[arg(long, value_name = "ENDS", help_heading = PEOPLE)]
    #[schemars(description = "which ends people hear of; default all")]
    pub post_on: Option<PostOn>,
    /// The type of its HUD entries [default: background-task]
    #[arg(long, value_name = "TYPE", value_parser = label, help_heading = PEOPLE)]
    #[serde(skip)]
    pub hud_entry_type: Option<String>,
    /// Let its output pick any channel, with [bgctl:post_to=CHANNEL]
    #[arg(long, conflicts_with = "no_sentinels", help_heading = PEOPLE)]
    #[serde(skip)]
    pub sentinels: bool,
    /// Do not read its output for sentinels
    #[arg(long, help_heading = PEOPLE)]
    #[serde(skip)]
    pub no_sentinels: bool,

    /// The group to queue in: "default" has no limit, "queue" has one slot
    #[arg(long, short, value_parser = label, help_heading = QUEUE)]
    #[serde(deserialize_with = "from_json::label")]
    #[schemars(description = "its group; 'queue' runs one task at a time")]
    pub group: Option<String>,
    /// Higher goes first [default: 0]
    #[arg(long, short, value_name = "N", allow_negative_numbers = true, help_heading = QUEUE)]
    #[schemars(description = "higher starts first; default 0")]
    pub priority: Option<i32>,
    /// How many of its group's slots it takes [default: 1]
    #[arg(long, value_name = "N", help_heading = QUEUE)]
    #[serde(skip)]
    pub weight: Option<u32>,
    /// Start once this task has completed, and be skipped if it does not; may be repeated
    #[arg(long, short, value_name = "TASK", help_heading = QUEUE)]
    #[serde(deserialize_with = "from_json::tasks")]
    #[schemars(with = "Tasks", description = "ids or titles that must succeed first, or it is skipped")]
    pub after: Vec<TaskRef>,
    /// Start once this task has ended in any way; may be repeated
    #[arg(long, value_name = "TASK", help_heading = QUEUE)]
    #[serde(deserialize_with = "from_json::tasks")]
    #[schemars(with = "Tasks", description = "ids or titles that must end first, in any way")]
    pub after_any: Vec<TaskRef>,
    /// Start no sooner than this long from now
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, help_heading = QUEUE)]
    #[serde(rename = "delaySeconds", deserialize_with = "from_json::seconds")]
    #[schemars(with = "Seconds", description = "start after this long; use it in place of sleep")]
    pub delay: Option<Duration>,
    /// Start no sooner than this: 22:30, 10pm, '2027-03-01 08:00'
    #[arg(long, value_name = "TIME", conflicts_with = "delay", help_heading = QUEUE)]
    #[serde(skip)]
    pub at: Option<String>,
    /// After a failure or a timeout, try again up to N times, waiting 1 s, 2 s, 4 s and so on
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=MOST_RETRIES), help_heading = QUEUE)]
    #[schemars(range(max = MOST_RETRIES), description = "more tries after a failure or timeout")]
    pub retries: Option<u32>,

    /// Give it low CPU and I/O priority
    #[arg(long, help_heading = RESOURCES)]
    #[schemars(description = "low CPU and I/O priority, for heavy work")]
    pub gentle: bool,
    /// Wait for this many whole GPUs, and name them in CUDA_VISIBLE_DEVICES
    #[arg(long, value_name = "N", help_heading = RESOURCES)]
    #[schemars(description = "GPUs to take")]
    pub gpus: Option<u32>,
    /// Wait until this much memory is available; 0 is none [default: learnt, in a sweep or a limited group]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = RESOURCES)]
    #[serde(skip)]
    pub reserve: Option<u64>,
    /// The most memory that it may use
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = RESOURCES)]
    #[serde(deserialize_with = "from_json::size")]
    #[schemars(with = "String", description = "a limit, such as 512M or 4G")]
    pub memory: Option<u64>,
    /// The most CPUs' worth of time that it may use
    #[arg(long, value_name = "N", value_parser = finite, help_heading = RESOURCES)]
    #[serde(deserialize_with = "from_json::nonzero")]
    #[schemars(description = "a limit in CPUs, such as 2 or 0.5")]
    pub cpus: Option<f64>,
    /// The most processes and threads that it may have
    #[arg(long, value_name = "N", help_heading = RESOURCES)]
    #[serde(skip)]
    pub max_procs: Option<u64>,

    /// What runs it [default: auto, which is systemd where that works, else process]
    #[arg(long, help_heading = PLACE)]
    #[schemars(description = "what runs it; leave out, except for slurm")]
    pub backend: Option<Backend>,
    /// An argument for sbatch; may be repeated
    #[arg(long, value_name = "ARG", allow_hyphen_values = true, help_heading = PLACE)]
    #[schemars(description = "arguments for sbatch")]
    pub slurm: Vec<String>,
    /// Run and queue it on this host, through ssh; only --env and --cwd travel
    #[arg(long, value_name = "HOST", value_parser = label, help_heading = PLACE)]
    #[serde(deserialize_with = "from_json::label")]
    #[schemars(description = "run on this ssh host")]
    pub on: Option<String>,
}

/// Whoever asks for a task.
pub struct Asker<'a> {
    pub interface: Interface,
    pub inbox: &'a Inbox,
    pub environment: Environment,
    /// Makes a folder of this machine absolute. Without one, it gives the asker's own.
    pub folder: &'a dyn Fn(Option<&Path>) -> Result<PathBuf>,
    /// Reads the file of `--input`.
    pub read_input: fn(&Path) -> Result<Bytes>,
    /// Called only if it is needed, since finding the time zone is slow.
    pub now: fn() -> ZonedDateTime,
}

#[derive(Clone, Copy)]
pub enum Interface {
    CommandLine,
    Tool,
}

impl TaskOptions {
    /// The options to store, and the asker's environment with the variables and the input that they set.
    pub fn resolve(self, asker: Asker) -> Result<(Options, Environment)> {
        let Self {
            name,
            cwd,
            env,
            timeout,
            idle_timeout,
            keep,
            input,
            stdin,
            tty,
            journal,
            log_max,
            inbox,
            no_notify_exit,
            notify_output,
            notify_pattern,
            notify_idle,
            notify_mode,
            dedupe_key,
            post_to,
            post_on,
            hud_entry_type,
            sentinels,
            no_sentinels,
            group,
            priority,
            weight,
            after,
            after_any,
            delay,
            at,
            retries,
            gentle,
            gpus,
            reserve,
            memory,
            cpus,
            max_procs,
            backend,
            slurm,
            on,
        } = self;
        let at = at.map(|text| future_time(&text, &(asker.now)())).transpose()?;
        let backend = match (backend, asker.interface) {
            _ if slurm.is_empty() => backend.unwrap_or_default(),
            // Models spell out the defaults of what they mean to leave out.
            (None | Some(Backend::Slurm), _) | (Some(Backend::Auto), Interface::Tool) => Backend::Slurm,
            (Some(_), Interface::CommandLine) => return Err(Error::usage("--slurm is for --backend slurm")),
            (Some(_), Interface::Tool) => return Err(Error::usage("slurm goes with backend slurm")),
        };
        let cwd = if on.is_some() { cwd.unwrap_or_default() } else { (asker.folder)(cwd.as_deref())? };
        let env = env.into_iter().map(variable).collect::<Result<Vec<_>>>()?;
        let dependencies =
            |tasks: Vec<TaskRef>, any_end| tasks.into_iter().map(move |task| Dependency { task, any_end });
        let options = Options {
            name,
            cwd: cwd.into(),
            env_names: env.iter().map(|(name, _)| name.clone()).collect(),
            inbox: inbox.unwrap_or_else(|| asker.inbox.clone()),
            no_exit_wake: no_notify_exit,
            output: OutputRule::new(notify_output, notify_pattern, notify_mode, dedupe_key),
            post: Posting {
                given: !post_to.is_empty(),
                to: post_to,
                on: post_on.unwrap_or_default(),
                hud_entry_type,
                sentinels: (sentinels || no_sentinels).then_some(sentinels),
            },
            timeout: timeout.filter(|timeout| !timeout.is_zero()),
            idle_timeout: idle_timeout.filter(|timeout| !timeout.is_zero()),
            notify_idle: notify_idle.filter(|silence| !silence.is_zero()),
            keep,
            group,
            priority: priority.unwrap_or(0),
            weight,
            after: dependencies(after, false).chain(dependencies(after_any, true)).collect(),
            delay,
            at,
            retries: retries.unwrap_or(0),
            gentle,
            gpus: gpus.unwrap_or(0),
            reserve,
            limits: Limits { memory, cpus, max_procs },
            stdin: match (tty, stdin) {
                (true, _) => Stdin::Terminal,
                (false, true) => Stdin::Pipe,
                (false, false) => Stdin::Null,
            },
            journal,
            log_max,
            location: Location::new(backend, slurm, on),
            schedule: None,
            batch: None,
            rerun_of: None,
            foreign: None,
            is_sweep: false,
            member: None,
        };
        let mut environment = asker.environment;
        environment.env.extend(env);
        environment.input = input.as_deref().map(asker.read_input).transpose()?;
        Ok((options, environment))
    }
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

fn future_time(text: &str, now: &ZonedDateTime) -> Result<Timestamp> {
    let fault = match parse_time(text, now) {
        // A script that names this very second may be a little late.
        Ok(time) if time.duration_since(now.timestamp()).as_secs() > -60 => return Ok(time),
        Ok(_) => format!("'{text}' is in the past"),
        Err(fault) => fault,
    };
    Err(Error::usage(format!("invalid value '{text}' for '--at <TIME>': {fault}")))
}

/// Everything about a task but its job. The tasks of a batch share one. A new field needs a default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    #[serde(skip_serializing_if = "is_default")]
    pub name: Option<String>,
    /// Absolute. For another host, a folder there, or empty for the home folder.
    pub cwd: Bytes,
    /// What `--env` named. Their values are with the rest of the environment.
    #[serde(skip_serializing_if = "is_default")]
    pub env_names: Vec<Bytes>,
    #[serde(skip_serializing_if = "is_default")]
    pub inbox: Inbox,
    #[serde(skip_serializing_if = "is_default")]
    pub no_exit_wake: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub output: Option<OutputRule>,
    #[serde(skip_serializing_if = "is_default")]
    pub post: Posting,
    #[serde(skip_serializing_if = "is_default")]
    pub timeout: Option<Duration>,
    #[serde(skip_serializing_if = "is_default")]
    pub idle_timeout: Option<Duration>,
    #[serde(skip_serializing_if = "is_default")]
    pub notify_idle: Option<Duration>,
    #[serde(skip_serializing_if = "is_default")]
    pub keep: Option<Keep>,
    #[serde(skip_serializing_if = "is_default")]
    pub group: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub priority: i32,
    #[serde(skip_serializing_if = "is_default")]
    pub weight: Option<u32>,
    /// The daemon turns each reference into an id when it takes the task.
    #[serde(skip_serializing_if = "is_default")]
    pub after: Vec<Dependency>,
    #[serde(skip_serializing_if = "is_default")]
    pub delay: Option<Duration>,
    #[serde(skip_serializing_if = "is_default")]
    pub at: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub retries: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub gentle: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub gpus: u32,
    /// In bytes. Without it, it may be learnt.
    #[serde(skip_serializing_if = "is_default")]
    pub reserve: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub limits: Limits,
    #[serde(skip_serializing_if = "is_default")]
    pub stdin: Stdin,
    #[serde(skip_serializing_if = "is_default")]
    pub journal: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub log_max: Option<u64>,
    #[serde(flatten)]
    pub location: Location,
    /// The schedule that made the task.
    #[serde(skip_serializing_if = "is_default")]
    pub schedule: Option<String>,
    /// The first task of the batch that it came in. Its tasks may share a unit, in turn.
    #[serde(skip_serializing_if = "is_default")]
    pub batch: Option<TaskId>,
    #[serde(skip_serializing_if = "is_default")]
    pub rerun_of: Option<TaskId>,
    /// The daemon fills this in.
    #[serde(skip_serializing_if = "is_default")]
    pub foreign: Option<Box<Foreign>>,
    /// Most of a sweep's options are for its members.
    #[serde(skip_serializing_if = "is_default")]
    pub is_sweep: bool,
    /// A member's options are made from its sweep's, and are not stored.
    #[serde(skip)]
    pub member: Option<Member>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub sweep: TaskId,
    pub params: Params,
}

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Options {
    /// The group on this machine. A task on another host is queued there.
    pub fn group(&self) -> &str {
        self.group.as_deref().filter(|_| self.location.host().is_none()).unwrap_or(DEFAULT_GROUP)
    }

    /// Once they are ids. Each comes with whether any end will do.
    pub fn dependencies(&self) -> impl Iterator<Item = (TaskId, bool)> {
        self.after.iter().filter_map(|dependency| match dependency.task {
            TaskRef::Id(other) => Some((other, dependency.any_end)),
            TaskRef::Pid(_) | TaskRef::Name(_) => None,
        })
    }

    /// For a task that is made now.
    pub fn not_before(&self, now: Timestamp) -> Option<Timestamp> {
        self.delay.and_then(|delay| now.checked_add(delay).ok()).max(self.at).filter(|&time| time > now)
    }

    pub fn weight(&self) -> u32 {
        self.weight.unwrap_or(1)
    }

    /// What the other host enforces. Delays, wakes, notifications and all retries but members' stay here.
    pub fn for_other_host(&self) -> Self {
        let location = Location::new(self.location.backend(), self.location.slurm_args().into(), None);
        let retries = if self.is_sweep { self.retries } else { 0 };
        Self { location, retries, ..self.passed_to(Heir::Host) }
    }

    pub fn for_rerun(&self) -> Self {
        self.passed_to(Heir::Rerun)
    }

    pub fn for_member(&self, member: Member) -> Self {
        Self {
            no_exit_wake: true,
            batch: Some(member.sweep),
            member: Some(member),
            ..self.passed_to(Heir::Member)
        }
    }

    /// The sweep of which it is a member.
    pub fn sweep(&self) -> Option<TaskId> {
        self.member.as_ref().map(|member| member.sweep)
    }

    /// What each task of the schedule of this name gets.
    pub fn for_schedule(&self, name: &str) -> Result<Self> {
        let mut options = self.passed_to(Heir::Schedule);
        if options != *self {
            return Err(Error::usage(
                "--at, --after and --after-any hold for one run only; leave them out of a schedule",
            ));
        }
        options.keep.get_or_insert(SCHEDULED_KEEP);
        options.schedule = Some(name.to_owned());
        if let Ok(TaskRef::Name(name)) = name.parse() {
            options.name.get_or_insert(name);
        }
        Ok(options)
    }

    fn passed_to(&self, heir: Heir) -> Self {
        use Heir::{Host, Member, Rerun, Schedule};
        Self {
            name: heir.gets(&self.name, &[Host, Rerun, Schedule]),
            cwd: heir.gets(&self.cwd, &[Host, Member, Rerun, Schedule]),
            env_names: heir.gets(&self.env_names, &[Host, Member, Rerun, Schedule]),
            inbox: heir.gets(&self.inbox, &[Member, Rerun, Schedule]),
            no_exit_wake: heir.gets(&self.no_exit_wake, &[Rerun, Schedule]),
            output: heir.gets(&self.output, &[Rerun, Schedule]),
            post: heir.gets(&self.post, &[Rerun, Schedule]),
            timeout: heir.gets(&self.timeout, &[Host, Member, Rerun, Schedule]),
            idle_timeout: heir.gets(&self.idle_timeout, &[Host, Member, Rerun, Schedule]),
            notify_idle: heir.gets(&self.notify_idle, &[Rerun, Schedule]),
            keep: heir.gets(&self.keep, &[Rerun, Schedule]),
            group: heir.gets(&self.group, &[Host, Member, Rerun, Schedule]),
            priority: heir.gets(&self.priority, &[Host, Member, Rerun, Schedule]),
            weight: heir.gets(&self.weight, &[Host, Member, Rerun, Schedule]),
            after: heir.gets(&self.after, &[Rerun]),
            delay: heir.gets(&self.delay, &[Schedule]),
            at: heir.gets(&self.at, &[]),
            retries: heir.gets(&self.retries, &[Member, Rerun, Schedule]),
            gentle: heir.gets(&self.gentle, &[Host, Member, Rerun, Schedule]),
            gpus: heir.gets(&self.gpus, &[Host, Member, Rerun, Schedule]),
            reserve: heir.gets(&self.reserve, &[Host, Member, Rerun, Schedule]),
            limits: heir.gets(&self.limits, &[Host, Member, Rerun, Schedule]),
            stdin: heir.gets(&self.stdin, &[Host, Member, Rerun, Schedule]),
            journal: heir.gets(&self.journal, &[Member, Rerun, Schedule]),
            log_max: heir.gets(&self.log_max, &[Host, Member, Rerun, Schedule]),
            location: heir.gets(&self.location, &[Host, Member, Rerun, Schedule]),
            // In a rerun, a failure like the schedule's last would be told to nobody.
            schedule: heir.gets(&self.schedule, &[]),
            batch: heir.gets(&self.batch, &[Rerun]),
            rerun_of: heir.gets(&self.rerun_of, &[]),
            foreign: heir.gets(&self.foreign, &[Member, Rerun]),
            is_sweep: heir.gets(&self.is_sweep, &[]),
            member: heir.gets(&self.member, &[]),
        }
    }
}

/// What is made from a task's options.
#[derive(Clone, Copy, PartialEq)]
enum Heir {
    /// The task on the other side of ssh.
    Host,
    /// Of a sweep.
    Member,
    Rerun,
    Schedule,
}

impl Heir {
    /// The option if this is one of its `heirs`, and else its default.
    fn gets<T: Clone + Default>(self, option: &T, heirs: &[Self]) -> T {
        if heirs.contains(&self) { option.clone() } else { T::default() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Keep {
    #[default]
    Forever,
    For(Duration),
}

impl std::str::FromStr for Keep {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case("forever") {
            return Ok(Self::Forever);
        }
        parse_duration(text).map(Self::For).map_err(|error| error + ", or forever")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dependency {
    pub task: TaskRef,
    /// Any end will do, not only completion.
    pub any_end: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutputRule {
    pub pattern: Option<String>,
    pub mode: Mode,
    pub dedupe_key: Option<String>,
}

impl OutputRule {
    /// Any one of these arguments turns output wakes on.
    fn new(
        on: bool,
        pattern: Option<String>,
        mode: Option<Mode>,
        dedupe_key: Option<String>,
    ) -> Option<Self> {
        let default = if pattern.is_some() { Mode::FirstMatchOnly } else { Mode::Transition };
        let is_on = on || pattern.is_some() || mode.is_some() || dedupe_key.is_some();
        is_on.then(|| Self { pattern, mode: mode.unwrap_or(default), dedupe_key })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ValueEnum, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    Always,
    Transition,
    FirstMatchOnly,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Posting {
    /// Filled from the settings when the task is made, unless `given`.
    pub to: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub given: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub on: PostOn,
    #[serde(skip_serializing_if = "is_default")]
    pub hud_entry_type: Option<String>,
    /// `--sentinels` or `--no-sentinels`.
    #[serde(skip_serializing_if = "is_default")]
    pub sentinels: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ValueEnum, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PostOn {
    #[default]
    All,
    Success,
    Failure,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Stdin {
    #[default]
    Null,
    Pipe,
    Terminal,
    Given(Bytes),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub memory: Option<u64>,
    pub cpus: Option<f64>,
    pub max_procs: Option<u64>,
}

impl Limits {
    /// For each limit that is set: its option, its cgroup controller and the file that holds it.
    pub fn controllers(&self) -> impl Iterator<Item = (&'static str, &'static str, &'static str)> {
        [
            self.memory.map(|_| ("--memory", "memory", "memory.max")),
            self.cpus.map(|_| ("--cpus", "cpu", "cpu.max")),
            self.max_procs.map(|_| ("--max-procs", "pids", "pids.max")),
        ]
        .into_iter()
        .flatten()
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use serde_json::{Value, json};

    use super::*;

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        options: TaskOptions,
    }

    fn resolve(asked: TaskOptions, interface: Interface) -> (Options, Environment) {
        let asker = Asker {
            interface,
            inbox: &Inbox("own".into()),
            environment: Environment::default(),
            folder: &|given| Ok(Path::new("/own").join(given.unwrap_or("".as_ref()))),
            read_input: |_| Ok("".into()),
            now: || "2027-03-01T12:00Z[UTC]".parse().unwrap(),
        };
        asked.resolve(asker).unwrap()
    }

    fn typed(line: &str) -> (Options, Environment) {
        resolve(Line::parse_from(["run"].into_iter().chain(line.split(' '))).options, Interface::CommandLine)
    }

    fn stored_names(options: &Options) -> String {
        let Value::Object(stored) = json!(options) else { panic!("options are stored as an object") };
        stored.keys().cloned().collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_tool_call_and_a_command_line_ask_for_the_same() {
        let call = json!({
            "title": "n", "cwd": "in", "timeoutSeconds": 60, "notifyOnExit": false,
            "postOn": "failure", "group": "g", "priority": -1, "after": ["1"], "afterAny": ["x"],
            "delaySeconds": 1.5, "retries": 2, "gentle": true, "memory": "1G", "cpus": 0.5, "gpus": 2,
            "backend": "auto", "slurm": ["-N1"],
        });
        let line = "--name n --cwd in -t 1m --no-notify-exit --post-on failure -g g -p -1 -a 1 \
            --after-any x --delay 1.5 --retries 2 --gentle --memory 1G --cpus 0.5 --gpus 2 --slurm -N1";
        assert_eq!(resolve(serde_json::from_value(call).unwrap(), Interface::Tool), typed(line));
    }

    #[test]
    fn another_host_a_rerun_and_a_schedule_each_get_their_own_options() {
        let (options, _) = typed("--on big -t 1m --retries 2 --delay 5");
        assert_eq!(stored_names(&options.for_other_host()), "backend cwd timeout");
        let scheduled = options.for_schedule("sync").unwrap();
        assert_eq!(
            stored_names(&scheduled),
            "backend cwd delay host inbox keep name retries schedule timeout"
        );
        assert_eq!(stored_names(&scheduled.for_rerun()), "backend cwd host inbox keep name retries timeout");

        let (large, _) = typed("--on big --gpus 1 --reserve 0");
        assert_eq!(stored_names(&large.for_other_host()), "backend cwd gpus reserve");

        let once = Options { batch: Some(TaskId(2)), ..typed("--at 13:00 --after 1").0 };
        assert_eq!(stored_names(&once.for_rerun()), "after backend batch cwd inbox");
        for line in ["--at 13:00", "--after-any 1"] {
            assert!(typed(line).0.for_schedule("sync").unwrap_err().message.contains("one run only"));
        }
    }
}
