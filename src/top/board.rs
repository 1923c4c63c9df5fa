//! All that the dashboard knows from the daemon, as of one moment.

use std::cmp::Reverse;
use std::fmt;

use crate::client::Client;
use crate::error::Result;
use crate::model::TaskId;
use crate::model::notice::HudEntry;
use crate::model::outcome::Phase;
use crate::model::schedule::ScheduleView;
use crate::model::view::{GroupView, Overview, TaskView};
use crate::protocol::requests::{Find, GetOverview, Hud, ListGroups, ListSchedules, Selection};

/// Which tasks are listed.
#[derive(Clone, Debug, PartialEq)]
pub enum Scope {
    /// As a bare `bgctl list`.
    Overview,
    Queued,
    Unsuccessful,
    All,
    Group(String),
    Schedule(String),
}

impl Scope {
    pub fn next(&self) -> Self {
        match self {
            Self::Overview => Self::Queued,
            Self::Queued => Self::Unsuccessful,
            Self::Unsuccessful => Self::All,
            Self::All | Self::Group(_) | Self::Schedule(_) => Self::Overview,
        }
    }

    fn selection(&self) -> Option<Selection> {
        let all = Selection::default();
        Some(match self {
            Self::Overview => return None,
            Self::Queued => Selection { states: vec![Phase::Queued], ..all },
            Self::Unsuccessful => Selection { states: Phase::UNSUCCESSFUL.into(), ..all },
            Self::All => all,
            Self::Group(name) => Selection { group: Some(name.clone()), ..all },
            Self::Schedule(name) => Selection { schedule: Some(name.clone()), ..all },
        })
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Overview => formatter.write_str("Overview"),
            Self::Queued => formatter.write_str("Queued"),
            Self::Unsuccessful => formatter.write_str("Not completed"),
            Self::All => formatter.write_str("All"),
            Self::Group(name) => write!(formatter, "Group {name}"),
            Self::Schedule(name) => write!(formatter, "Schedule {name}"),
        }
    }
}

pub struct Board {
    pub scope: Scope,
    /// In the order listed.
    pub ids: Vec<TaskId>,
    /// An overview's. A longer list's are fetched a page at a time, as they come into sight.
    pub tasks: Vec<TaskView>,
    /// How many tasks an overview leaves out.
    pub more: u64,
    pub groups: Vec<GroupView>,
    pub schedules: Vec<ScheduleView>,
    /// Newest first.
    pub hud: Vec<HudEntry>,
}

impl Board {
    pub fn fetch(client: &mut Client, scope: Scope) -> Result<Self> {
        let (ids, overview) = match scope.selection() {
            Some(selection) => (
                client.call(Find(selection))?,
                Overview { tasks: Vec::new(), more_unfinished: 0, more_finished: 0 },
            ),
            None => {
                let mut overview = client.call(GetOverview)?;
                overview.tasks.sort_by_key(|task| match task.state {
                    Phase::Running | Phase::Paused => (0, Reverse(None), Reverse(0), task.id),
                    Phase::Queued => (1, Reverse(None), Reverse(task.priority), task.id),
                    _ => (2, Reverse(task.ended_at), Reverse(0), task.id),
                });
                (overview.tasks.iter().map(|task| task.id).collect(), overview)
            }
        };
        let newest = Hud { since: None, entry_type: None, wait: false };
        let mut hud = client.call(newest)?;
        hud.reverse();
        Ok(Self {
            scope,
            ids,
            more: overview.more_unfinished + overview.more_finished,
            tasks: overview.tasks,
            groups: client.call(ListGroups)?,
            schedules: client.call(ListSchedules)?,
            hud,
        })
    }
}
