//! How every command that takes several tasks names them.

use clap::ArgGroup;

use crate::model::outcome::Phase;
use crate::model::{Inbox, TaskRef};
use crate::protocol::requests::Selection;

// A command that needs at least one of these says so with `required` on the group "which".
#[derive(clap::Args, Default)]
#[group(id = "which")]
pub struct Tasks {
    /// Ids, names, or ranges such as 59-61
    #[arg(value_name = "TASK")]
    pub tasks: Vec<TaskRef>,
    /// The tasks of this group
    #[arg(long, short)]
    pub group: Option<String>,
    /// The tasks in this state; may be repeated
    #[arg(long, short, value_delimiter = ',')]
    pub state: Vec<Phase>,
}

impl From<Tasks> for Selection {
    fn from(Tasks { tasks, group, state }: Tasks) -> Self {
        Self { tasks, group, states: state, ..Self::default() }
    }
}

// For a command that changes them.
#[derive(clap::Args)]
#[group(skip)]
pub struct Bulk {
    #[command(flatten)]
    tasks: Tasks,
    /// The tasks of this inbox
    #[arg(long)]
    inbox: Option<Inbox>,
    /// The tasks of every inbox
    #[arg(long, short, conflicts_with_all = ["inbox", "tasks"])]
    all: bool,
}

impl From<Tasks> for Bulk {
    fn from(tasks: Tasks) -> Self {
        Self { tasks, inbox: None, all: false }
    }
}

impl Bulk {
    /// A state alone is no reason to touch what others have started. A group is shared, so it is.
    pub fn selection(self, own: &Inbox) -> Selection {
        let is_wide = self.all || self.tasks.group.is_some() || !self.tasks.tasks.is_empty();
        Selection { inbox: self.inbox.or_else(|| (!is_wide).then(|| own.clone())), ..self.tasks.into() }
    }

    /// Keeps to the caller's inbox within a group too.
    pub fn own_selection(mut self, own: &Inbox) -> Selection {
        if !self.all && self.tasks.tasks.is_empty() {
            self.inbox.get_or_insert_with(|| own.clone());
        }
        self.selection(own)
    }
}

/// That a selection has no task. It names what may be mistyped.
pub fn none_matches(selection: &Selection, kind: &str) -> String {
    let group = selection.group.as_ref().map(|group| format!(" of group '{group}'")).unwrap_or_default();
    let inbox = selection.inbox.as_ref().map(|inbox| format!(" in the inbox '{inbox}'")).unwrap_or_default();
    format!("no {kind} task{group}{inbox} matches")
}

/// For a command that is not to act on a bare [`Bulk`].
pub fn required() -> ArgGroup {
    ArgGroup::new("some").args(["tasks", "group", "state", "inbox", "all"]).required(true).multiple(true)
}
