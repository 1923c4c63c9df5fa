//! How every command that takes several tasks names them.

use crate::model::TaskRef;
use crate::model::outcome::Phase;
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
