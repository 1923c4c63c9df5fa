//! Tasks and groups as clients, and `--json`, see them. No environment value belongs here.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::amounts::between;
use super::location::Backend;
use super::notice::Delivery;
use super::options::Stdin;
use super::outcome::{Outcome, Phase, Reason};
use super::report::Answer;
use super::spec::{Job, Kind};
use super::sweep::view::{SweepView, object};
use super::task::{Place, Run, State, Task};
use super::{Inbox, TaskId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskView {
    pub id: TaskId,
    pub name: Option<String>,
    pub kind: Kind,
    pub state: Phase,
    pub reason: Option<Reason>,
    pub detail: Option<String>,
    pub waiting_for: Option<String>,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub command: String,
    pub cwd: String,
    pub pid: Option<i32>,
    pub keeper_pid: Option<i32>,
    pub leftovers: usize,
    pub backend: Backend,
    pub unit: Option<String>,
    pub host: Option<String>,
    pub remote_id: Option<String>,
    pub log: String,
    pub log_max: Option<u64>,
    pub log_dropped: u64,
    /// Where the output of each attempt starts.
    pub attempt_offsets: Vec<u64>,
    #[serde(default)]
    pub runs: Vec<RunView>,
    pub tty: bool,
    pub inbox: Inbox,
    pub group: String,
    pub priority: i32,
    pub weight: u32,
    pub slot: Option<u32>,
    /// Those of its last run.
    #[serde(default)]
    pub gpus: Vec<String>,
    /// The bytes of memory that are reserved for it while it runs.
    pub reserved: Option<u64>,
    pub after: Vec<TaskId>,
    pub attempt: u32,
    pub schedule: Option<String>,
    pub rerun_of: Option<TaskId>,
    pub rerun_as: Option<TaskId>,
    pub post_to: Vec<String>,
    /// Only `status` fills this in.
    pub notifications: Vec<Delivery>,
    pub created_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    pub last_output_at: Option<Timestamp>,
    pub cpu_seconds: Option<f64>,
    pub memory_peak: Option<u64>,
    /// Of a sweep.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub members: Option<SweepView>,
    /// Of a member.
    pub sweep: Option<TaskId>,
    /// In their order.
    #[serde(default, with = "object")]
    pub params: Vec<(String, String)>,
    #[serde(flatten)]
    pub prompt: Option<PromptView>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PromptView {
    pub prompt: String,
    pub context: Option<String>,
    pub runner: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
    #[serde(flatten)]
    pub answer: Answer,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunView {
    pub pid: Option<i32>,
    pub unit: Option<String>,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
}

impl RunView {
    fn new(run: &Run) -> Self {
        let ended_at = run.started_at.checked_add(run.duration).ok().filter(|_| !run.duration.is_zero());
        Self { pid: run.pid, unit: run.unit.clone(), started_at: run.started_at, ended_at }
    }
}

impl TaskView {
    /// What the task's own row says. The daemon adds what only it knows.
    pub fn new(task: &Task, log: String, automatic_backend: Backend) -> Self {
        let (life, options) = (&task.life, &task.options);
        let (outcome, run, report) =
            (life.end().map(|(_, outcome)| outcome), life.runs.last(), life.report.as_deref());
        let is_running = matches!(life.state, State::Running(_));
        let is_unsent = !options.location.is_here() && report.is_none_or(|report| report.remote_id.is_none());
        let waiting_for = report
            .and_then(|report| report.waiting_for.clone())
            .or_else(|| is_unsent.then(|| "its submission".into()))
            .filter(|_| is_running);
        let unit = life.place().map_or(run.and_then(|run| run.unit.clone()), |place| place.unit.clone());
        // What a driver used says nothing of work elsewhere.
        let measured = || life.runs.iter().filter_map(|run| run.usage).filter(|_| options.location.is_here());
        let usages: Vec<_> =
            report.and_then(|report| report.usage).map_or_else(|| measured().collect(), |usage| vec![usage]);
        let attempts = life.runs.chunk_by(|one, next| one.attempt == next.attempt);
        Self {
            id: task.id,
            name: options.name.clone(),
            kind: task.job.kind(),
            state: if waiting_for.is_some() { Phase::Queued } else { life.phase() },
            reason: match life.state {
                State::Suspended { .. } => Some(Reason::UsageLimit),
                _ if life.paused => Some(Reason::User),
                _ => outcome.map(|outcome| outcome.reason),
            },
            detail: outcome
                .map_or_else(|| report?.unreachable.clone(), |outcome| outcome.detail.clone())
                .or(task.damage()),
            waiting_for,
            exit_code: outcome.and_then(|outcome| outcome.exit_code),
            signal: outcome.and_then(|outcome| outcome.signal),
            command: task.job.describe(),
            cwd: options.cwd.lossy().into_owned(),
            pid: run.filter(|_| is_running || outcome.is_some()).and_then(|run| run.pid),
            keeper_pid: run.filter(|_| is_running).map(|run| run.keeper_pid).filter(|&pid| pid > 0),
            leftovers: 0,
            backend: match options.location.backend() {
                Backend::Auto if unit.is_some() => Backend::Systemd,
                Backend::Auto if run.is_some() && !options.is_sweep => Backend::Process,
                Backend::Auto => automatic_backend,
                chosen => chosen,
            },
            unit,
            host: options.location.host().map(String::from),
            remote_id: report.and_then(|report| report.remote_id.clone()),
            log,
            log_max: options.log_max,
            log_dropped: run.map_or(0, |run| run.dropped),
            attempt_offsets: attempts.map(|runs| runs[0].log_start).collect(),
            runs: life.runs.iter().map(RunView::new).collect(),
            tty: options.stdin == Stdin::Terminal,
            inbox: options.inbox.clone(),
            group: options.group().to_owned(),
            priority: options.priority,
            weight: options.weight(),
            slot: life.place().and_then(Place::slot),
            gpus: run.map(|run| run.gpus.clone()).unwrap_or_default(),
            reserved: None,
            after: options.dependencies().map(|(other, _)| other).collect(),
            attempt: life.attempt,
            schedule: options.schedule.clone(),
            rerun_of: options.rerun_of,
            rerun_as: None,
            post_to: options.post.to.clone(),
            notifications: Vec::new(),
            created_at: task.created_at,
            started_at: life.runs.first().map(|run| run.started_at),
            ended_at: life.end().map(|(at, _)| at),
            last_output_at: None,
            cpu_seconds: usages
                .iter()
                .map(|usage| usage.cpu_micros)
                .reduce(|sum, more| sum + more)
                .map(|micros| micros as f64 / 1e6),
            memory_peak: usages.iter().map(|usage| usage.memory_peak).max(),
            members: None,
            sweep: options.sweep(),
            params: options
                .member
                .iter()
                .flat_map(|member| &member.params.values)
                .map(|(name, value)| (name.clone(), value.lossy().into_owned()))
                .collect(),
            prompt: match &task.job {
                Job::Prompt(prompt) => Some(PromptView {
                    prompt: prompt.text.clone(),
                    context: prompt.context.clone(),
                    runner: prompt.runner.clone(),
                    model: prompt.model.clone(),
                    effort: prompt.effort.clone(),
                    answer: report.map(|report| report.answer.clone()).unwrap_or_default(),
                }),
                Job::Program(_) | Job::Line(_) | Job::Watch(_) | Job::Sweep(_) => None,
            },
        }
    }

    pub fn outcome(&self) -> Option<Outcome> {
        let Self { state, exit_code, signal, .. } = *self;
        state.is_end().then_some(Outcome {
            state,
            reason: self.reason?,
            exit_code,
            signal,
            detail: self.detail.clone(),
        })
    }

    /// The state, with the reason where it says more.
    pub fn state_summary(&self) -> String {
        match (self.outcome(), self.reason) {
            (Some(outcome), _) if self.leftovers > 0 => {
                format!("{} +{} left", outcome.summary(), self.leftovers)
            }
            (Some(outcome), _) => match self.rerun_as.filter(|_| self.state != Phase::Completed) {
                Some(rerun) => format!("{}, rerun as {rerun}", outcome.summary()),
                None => outcome.summary(),
            },
            (None, Some(Reason::UsageLimit)) => format!("{} (usage limit)", self.state),
            (None, _) => self.state.to_string(),
        }
    }

    pub fn run_time(&self, now: Timestamp) -> Option<Duration> {
        Some(between(self.started_at?, self.ended_at.unwrap_or(now)))
    }
}

/// What a bare `list` shows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Overview<T = TaskView> {
    pub tasks: Vec<T>,
    pub more_unfinished: u64,
    pub more_finished: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupView {
    pub name: String,
    pub slots: Option<u32>,
    pub paused: bool,
    pub running: usize,
    pub queued: usize,
}

/// One line of `doctor`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub verdict: Health,
    pub finding: String,
    pub fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Ok,
    /// Something is not available here, or needs a look.
    Note,
    /// Something that was asked for does not work. `doctor` exits with 1.
    Broken,
}

impl Check {
    pub fn ok(name: &str, finding: impl Into<String>) -> Self {
        Self { name: name.into(), verdict: Health::Ok, finding: finding.into(), fix: None }
    }

    pub fn note(name: &str, finding: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { verdict: Health::Note, fix: Some(fix.into()), ..Self::ok(name, finding) }
    }

    pub fn broken(name: &str, finding: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { verdict: Health::Broken, ..Self::note(name, finding, fix) }
    }
}
