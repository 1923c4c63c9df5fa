//! What clients ask of the daemon. [`super::wire`] pairs each request with its reply.
//! Clients outlive upgrades, so a new field needs a default.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::amounts::parse_duration;
use crate::model::bytes::Bytes;
use crate::model::environment::Environment;
use crate::model::location::Backend;
use crate::model::outcome::Phase;
use crate::model::queue::GroupRules;
use crate::model::schedule::Overlap;
use crate::model::schedule::timing::Timing;
use crate::model::spec::Submission;
use crate::model::sweep::tally::Counts;
use crate::model::sweep::{MOST_JOBS, Params};
use crate::model::task::Life;
use crate::model::view::TaskView;
use crate::model::wake::WakeId;
use crate::model::{Inbox, TaskId, TaskRef};
use crate::sys::process::Identity;

pub const LARGEST_BATCH: usize = 250_000;
/// The most tasks, wakes or events in one reply.
pub const PAGE: usize = 500;

#[derive(Debug, Serialize, Deserialize)]
pub struct Submit(pub Box<Submission>);

#[derive(Debug, Serialize, Deserialize)]
pub struct Rerun(pub Selection);

/// Some rows of a sweep's table, ahead of its [`Submit`]: a JSON array of arrays of [`Bytes`].
#[derive(Debug, Serialize, Deserialize)]
pub struct AddTablePage {
    pub key: String,
    pub first_row: u32,
    pub rows: Box<serde_json::value::RawValue>,
}

/// Answered with the tasks that such a request would act on, or with its refusal.
#[derive(Debug, Serialize, Deserialize)]
pub enum DryRun {
    Stop(Selection),
    Rerun(Selection),
    Clear(Selection),
}

/// What runs, the head of the queue, and the latest ends.
#[derive(Debug, Serialize, Deserialize)]
pub struct GetOverview;

/// The same, as rows that fit a screen.
#[derive(Debug, Serialize, Deserialize)]
pub struct GetListing;

/// Oldest first.
#[derive(Debug, Serialize, Deserialize)]
pub struct Find(pub Selection);

/// Newest first.
#[derive(Debug, Serialize, Deserialize)]
pub struct Newest {
    pub tasks: Selection,
    pub most: usize,
}

/// At most a [`PAGE`]. Those that were cleared meanwhile are left out.
#[derive(Debug, Serialize, Deserialize)]
pub struct Show(pub Vec<TaskId>);

/// In order. One request looks at only so many, from this position on.
#[derive(Debug, Serialize, Deserialize)]
pub struct FindMembers {
    pub sweep: TaskId,
    pub which: WhichMembers,
    pub from: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum WhichMembers {
    InStates(Vec<Phase>),
    /// No other has started.
    Stored,
    /// For a rerun, that takes members of the sweeps before it.
    OfEveryRow,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FoundMembers {
    pub ids: Vec<TaskId>,
    /// Where to go on, unless these are the last.
    pub next: Option<u32>,
}

/// At most a [`PAGE`].
#[derive(Debug, Serialize, Deserialize)]
pub struct ShowMembers(pub Vec<TaskId>);

/// The sweeps of a group from this id on, with their counts.
#[derive(Debug, Serialize, Deserialize)]
pub struct CountMembers {
    pub group: String,
    pub from: TaskId,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Status(pub TaskRef);

/// Answered once the output is longer than `beyond`, or can grow no more.
#[derive(Debug, Serialize, Deserialize)]
pub struct AwaitOutput {
    pub task: TaskId,
    pub beyond: u64,
}

/// Answered once all have ended, or any.
#[derive(Debug, Serialize, Deserialize)]
pub struct Wait {
    pub tasks: Selection,
    pub any: bool,
    pub shows_ends: bool,
}

/// Answered once the group's count of unfinished tasks is not `unfinished`.
#[derive(Debug, Serialize, Deserialize)]
pub struct AwaitGroup {
    pub group: String,
    pub unfinished: Option<usize>,
}

/// Answered once all their processes are gone.
#[derive(Debug, Serialize, Deserialize)]
pub struct Stop {
    pub tasks: Selection,
    pub grace: Duration,
    pub shows_ends: bool,
}

/// Answered once it has taken effect, with a notice if that is less than the user would think.
#[derive(Debug, Serialize, Deserialize)]
pub struct Pause {
    pub tasks: Selection,
    pub paused: bool,
}

/// Answered as [`Pause`] is.
#[derive(Debug, Serialize, Deserialize)]
pub struct Set {
    pub tasks: Selection,
    pub setting: Setting,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SendInput {
    pub task: TaskRef,
    pub bytes: Bytes,
    pub close: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Resize {
    pub task: TaskId,
    pub rows: u16,
    pub columns: u16,
}

/// Answered with how many were dropped.
#[derive(Debug, Serialize, Deserialize)]
pub struct Clear(pub Selection);

/// Oldest first. The connection holds them until it acknowledges or releases them, or closes.
#[derive(Debug, Serialize, Deserialize)]
pub struct TakeWakes {
    pub inbox: Inbox,
    pub wait: bool,
    pub most: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Ack(pub Vec<WakeId>);

#[derive(Debug, Serialize, Deserialize)]
pub struct Release(pub Vec<WakeId>);

/// A page of those after `since`, or the newest.
#[derive(Debug, Serialize, Deserialize)]
pub struct Events {
    pub since: Option<u64>,
    pub wait: bool,
}

/// Answered with a number that changes with any task, group, schedule or HUD entry, once it is not `seen`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Revision {
    pub seen: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ListGroups;

#[derive(Debug, Serialize, Deserialize)]
pub struct ChangeGroup {
    pub name: String,
    pub change: RuleChange,
}

/// A driver has rewritten its report.
#[derive(Debug, Serialize, Deserialize)]
pub struct Reported(pub TaskId);

/// The grace of a stop that is under way. A driver's signal cannot carry it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Grace(pub TaskId);

/// Answered with as many of them as make a page, from the first.
#[derive(Debug, Serialize, Deserialize)]
pub struct GetMembers {
    pub sweep: TaskId,
    pub ids: Vec<TaskId>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Members {
    pub counts: Counts,
    /// None after the first so many has had its turn.
    pub reached: u32,
    pub page: Vec<MemberEntry>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct MemberEntry {
    pub id: TaskId,
    pub params: Params,
    pub life: Life,
}

/// From the driver of a sweep that runs elsewhere: a [`PAGE`] of members that have changed or printed.
#[derive(Debug, Serialize, Deserialize)]
pub struct MirrorMembers {
    pub sweep: TaskId,
    pub lives: Vec<(TaskId, Life)>,
}

/// Answered once no work remains, or at once if another client already waits for that.
#[derive(Debug, Serialize, Deserialize)]
pub struct Anchor;

#[derive(Debug, Serialize, Deserialize)]
pub struct Doctor;

#[derive(Debug, Serialize, Deserialize)]
pub struct GetDaemonStatus;

/// Answered with how many tasks it leaves queued. The connection closes when the daemon has gone.
#[derive(Debug, Serialize, Deserialize)]
pub struct StopDaemon;

/// Oldest first: a page of those after `since`, or the newest 100. With `wait`, once there is one.
#[derive(Debug, Serialize, Deserialize)]
pub struct Hud {
    pub since: Option<u64>,
    pub entry_type: Option<String>,
    pub wait: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ListChannels;

#[derive(Debug, Serialize, Deserialize)]
pub struct TestChannel {
    pub channel: String,
    #[serde(rename = "surroundings")]
    pub environment: Environment,
}

/// By name.
#[derive(Debug, Serialize, Deserialize)]
pub struct ListSchedules;

#[derive(Debug, Serialize, Deserialize)]
pub struct ShowSchedule(pub String);

/// The submission has one job. The reply may have a notice for the user.
#[derive(Debug, Serialize, Deserialize)]
pub struct AddSchedule {
    pub name: String,
    pub timing: Timing,
    pub overlap: Overlap,
    pub submission: Box<Submission>,
    pub replaces: bool,
}

/// Answered without an id if the run was skipped.
#[derive(Debug, Serialize, Deserialize)]
pub struct FireSchedule(pub String);

/// The schedule's timer has elapsed.
#[derive(Debug, Serialize, Deserialize)]
pub struct Tick(pub String);

#[derive(Debug, Serialize, Deserialize)]
pub struct PauseSchedule {
    pub name: String,
    pub paused: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RemoveSchedule(pub String);

/// The inbox of the conversation that this process has open.
#[derive(Debug, Serialize, Deserialize)]
pub struct CurrentConversation {
    pub agent: String,
    pub host: Identity,
}

/// Answered with wakes, held; or with none once the conversation has ended, or has a later listener.
#[derive(Debug, Serialize, Deserialize)]
pub struct Listen {
    pub conversation: Inbox,
    pub inbox: Inbox,
    pub most: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct EndConversation(pub Inbox);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Submitted {
    pub ids: Vec<TaskId>,
    /// For the user, on stderr.
    pub notice: Option<String>,
    /// The user manager ends at logout unless a process stays in this login.
    pub wants_anchor: bool,
}

// What can be changed of a task that has not ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default)]
#[group(required = true)]
pub struct Setting {
    /// Higher goes first
    #[arg(long, short, value_name = "N", allow_negative_numbers = true)]
    pub priority: Option<i32>,
    /// Give it a priority above all that wait in its group
    #[arg(long, conflicts_with = "priority")]
    pub first: bool,
    /// Move it to this group; in "default" it waits for no slot
    #[arg(long, short)]
    pub group: Option<String>,
    /// How long it may run in all; 0 is no limit
    #[arg(long, short, value_name = "DURATION", value_parser = parse_duration)]
    pub timeout: Option<Duration>,
    /// End its wait for --delay, --at or its next attempt
    #[arg(long)]
    pub now: bool,
    /// How many members of a sweep run at once
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(MOST_JOBS)))]
    pub jobs: Option<u32>,
}

/// The tasks that meet every condition given.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Selection {
    pub tasks: Vec<TaskRef>,
    pub states: Vec<Phase>,
    pub group: Option<String>,
    pub inbox: Option<Inbox>,
    pub schedule: Option<String>,
}

impl Selection {
    pub fn of(tasks: Vec<TaskRef>) -> Self {
        Self { tasks, ..Self::default() }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ends {
    /// At most a [`PAGE`], with the one that decides the exit status first.
    pub tasks: Vec<TaskView>,
    /// With `shows_ends`: their exit wakes in the caller's inbox, now held. Acknowledge them once shown.
    pub wakes: Vec<WakeId>,
    pub notice: Option<String>,
    /// A stop found nothing to end.
    #[serde(default)]
    pub were_over: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Growth {
    pub has_ended: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum RuleChange {
    Slots(Option<u32>),
    Paused(bool),
    Remove,
}

impl RuleChange {
    pub fn applied_to(&self, rules: GroupRules) -> Option<GroupRules> {
        match *self {
            Self::Slots(slots) => Some(GroupRules { slots, ..rules }),
            Self::Paused(paused) => Some(GroupRules { paused, ..rules }),
            Self::Remove => None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DaemonStatus {
    pub pid: u32,
    pub version: String,
    pub backend: Backend,
    pub state: String,
}
