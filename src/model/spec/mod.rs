//! What a task was asked to be. It is stored, so a new field needs a default.

pub mod remainder;
pub mod sweep;

use std::sync::LazyLock;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::bytes::Bytes;
use super::environment::Environment;
use super::options::Options;
use super::text;
use crate::error::Error;
use sweep::Sweep;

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

/// Faults that an earlier task may yet mend, by making the folder or building the program.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Findings {
    pub folder: Option<Error>,
    pub program: Option<Error>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Job {
    Program(Vec<Bytes>),
    /// For the shell.
    Line(Bytes),
    Prompt(Prompt),
    Watch(Target),
    Sweep(Box<Sweep>),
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
            Self::Sweep(_) => Kind::Sweep,
        }
    }

    /// What runs: itself, or a sweep's template.
    pub fn of_members(&self) -> &Self {
        static ANY_LINE: LazyLock<Job> = LazyLock::new(|| Job::Line("{}".into()));
        if let Self::Sweep(sweep) = self { sweep.template.as_ref().unwrap_or(&ANY_LINE) } else { self }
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
            Self::Sweep(sweep) => {
                sweep.template.as_ref().map_or("a command for each line".into(), Self::describe)
            }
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
    Sweep,
}
