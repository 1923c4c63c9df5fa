//! All that the dashboard knows from the daemon, as of one moment.

use std::cmp::Reverse;
use std::fmt;

use crate::client::Client;
use crate::error::Result;
use crate::model::notice::HudEntry;
use crate::model::outcome::Phase;
use crate::model::schedule::ScheduleView;
use crate::model::view::{GroupView, Overview, TaskView};
use crate::model::{TaskId, TaskRef};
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
    Sweep(TaskId, Members),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Members {
    All,
    Running,
    Unsuccessful,
}

impl Members {
    fn states(self) -> &'static [Phase] {
        match self {
            Self::All => &[],
            Self::Running => &[Phase::Running],
            Self::Unsuccessful => &Phase::UNSUCCESSFUL,
        }
    }
}

impl Scope {
    pub fn next(&self) -> Self {
        match self {
            Self::Overview => Self::Queued,
            Self::Queued => Self::Unsuccessful,
            Self::Unsuccessful => Self::All,
            Self::All | Self::Group(_) | Self::Schedule(_) => Self::Overview,
            Self::Sweep(id, Members::All) => Self::Sweep(*id, Members::Running),
            Self::Sweep(id, Members::Running) => Self::Sweep(*id, Members::Unsuccessful),
            Self::Sweep(id, Members::Unsuccessful) => Self::Sweep(*id, Members::All),
        }
    }

    fn selection(&self) -> Option<Selection> {
        let all = Selection::default();
        Some(match self {
            Self::Overview | Self::Sweep(..) => return None,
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
            Self::Sweep(id, Members::All) => write!(formatter, "Sweep {id}"),
            Self::Sweep(id, Members::Running) => write!(formatter, "Sweep {id}, running"),
            Self::Sweep(id, Members::Unsuccessful) => write!(formatter, "Sweep {id}, not completed"),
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
    /// The one whose members are listed.
    pub sweep: Option<TaskView>,
    pub groups: Vec<GroupView>,
    pub schedules: Vec<ScheduleView>,
    /// Newest first.
    pub hud: Vec<HudEntry>,
}

impl Board {
    pub fn fetch(client: &mut Client, scope: Scope) -> Result<Self> {
        let (mut sweep, no_overview) =
            (None, Overview { tasks: Vec::new(), more_unfinished: 0, more_finished: 0 });
        let (ids, overview) = match (&scope, scope.selection()) {
            (_, Some(selection)) => (client.call(Find(selection))?, no_overview),
            (Scope::Sweep(id, members), None) => {
                let sweep = sweep.insert(client.sweep(TaskRef::Id(*id))?);
                (client.members(sweep, members.states())?, no_overview)
            }
            (_, None) => {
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
            sweep,
            more: overview.more_unfinished + overview.more_finished,
            tasks: overview.tasks,
            groups: client.call(ListGroups)?,
            schedules: client.call(ListSchedules)?,
            hud,
        })
    }
}
