//! What a task was asked to be. It is stored, so a new field needs a default.

use std::time::Duration;

use clap::ValueEnum;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::bytes::Bytes;
use super::environment::Environment;
use super::location::Location;
use super::{Inbox, TaskId, TaskRef, text};

pub const DEFAULT_GROUP: &str = "default";
/// Between SIGTERM and SIGKILL.
pub const DEFAULT_GRACE: Duration = Duration::from_secs(5);

/// Tasks that are asked for together, and differ only in their jobs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Submission {
    pub jobs: Vec<Job>,
    pub options: Options,
    #[serde(rename = "surroundings")]
    pub environment: Environment,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Job {
    Program(Vec<Bytes>),
    /// For the shell.
    Line(Bytes),
    Prompt(Prompt),
    Watch(Target),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Prompt {
    pub text: String,
    pub context: Option<String>,
    pub runner: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
}

/// Something that bgctl did not start, as it stood when the watch was asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Target {
    Unit { name: String, system: bool },
    File { path: Bytes, inode: u64, length: u64 },
    Process { pid: i32, start_ticks: u64, boot: String },
}

impl Job {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Program(_) | Self::Line(_) => Kind::Command,
            Self::Prompt(_) => Kind::Prompt,
            Self::Watch(_) => Kind::Watch,
        }
    }

    /// As one would type it. It may hold control characters.
    pub fn describe(&self) -> String {
        match self {
            Self::Program(argv) => argv.iter().map(|word| quote(&word.lossy())).collect::<Vec<_>>().join(" "),
            Self::Line(line) => line.lossy().into_owned(),
            Self::Prompt(prompt) => prompt.text.clone(),
            Self::Watch(Target::Unit { name, .. }) => format!("watch --unit {}", quote(name)),
            Self::Watch(Target::File { path, .. }) => format!("watch --file {}", quote(&path.lossy())),
            Self::Watch(Target::Process { pid, .. }) => format!("watch --pid {pid}"),
        }
    }

    /// One harmless line of at most `chars` characters.
    pub fn summary(&self, chars: usize) -> String {
        text::first_chars(&text::one_line(&text::first_chars(&self.describe(), chars)), chars).into_owned()
    }
}

fn quote(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| word.to_owned(), String::from)
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Command,
    Prompt,
    Watch,
}

/// Everything about a task but its job. The tasks of a batch share one.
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

    pub fn for_rerun(&self) -> Self {
        Self { delay: None, at: None, schedule: None, ..self.clone() }
    }

    pub fn weight(&self) -> u32 {
        self.weight.unwrap_or(1)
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
        super::amounts::parse_duration(text).map(Self::For).map_err(|error| error + ", or forever")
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
    pub fn new(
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

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ValueEnum)]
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ValueEnum)]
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
