//! What a driver says about the real thing that it follows: a prompt, a watch or a job elsewhere.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::outcome::Outcome;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// The attempt that this is about. A retry starts from a blank report.
    pub attempt: u32,
    /// How the real thing ended. It counts instead of the driver's own exit status.
    pub outcome: Option<Outcome>,
    /// A usage limit: pause the task, and run the driver again at this time.
    pub resume_at: Option<Timestamp>,
    /// What a later run of the driver needs to carry on, in the driver's own form.
    pub handle: Option<serde_json::Value>,
    /// The real thing has not started, and why. The task shows as queued.
    pub waiting_for: Option<String>,
    /// The real thing cannot be reached just now, and why. A `stop` returns with this.
    pub unreachable: Option<String>,
    /// Where it runs: a Slurm job's number, or a task's id on another host.
    pub remote_id: Option<String>,
    pub usage: Option<crate::model::claim::Usage>,
    pub answer: Answer,
    /// The answer stops at the model's token limit.
    pub is_cut_off: bool,
}

/// What came of a prompt.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Answer {
    pub result: Option<String>,
    pub runner_used: Option<String>,
    pub model_used: Option<String>,
    pub effort_used: Option<String>,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cost_usd: Option<f64>,
    pub denials: Vec<String>,
}
