//! Making tasks, for the commands that do.

use jiff::ZonedDateTime;

use super::{input, output};
use crate::client::{Client, caller};
use crate::error::Result;
use crate::model::Inbox;
use crate::model::options::{Asker, Interface, TaskOptions};
use crate::model::spec::{Job, Submission};
use crate::protocol::requests::Submitted;

/// Joins the jobs, their options, and what this process passes on.
pub fn submission(jobs: Vec<Job>, options: TaskOptions, inbox: &Inbox) -> Result<Submission> {
    let (options, environment) = options.resolve(Asker {
        interface: Interface::CommandLine,
        inbox,
        environment: caller::environment(),
        folder: &caller::folder,
        read_input: input::read,
        now: ZonedDateTime::now,
    })?;
    Ok(Submission { jobs, options, environment })
}

/// Makes the tasks, and prints their ids.
pub fn submit(jobs: Vec<Job>, options: TaskOptions, json: bool) -> Result<()> {
    let mut client = Client::from_env()?;
    let submission = submission(jobs, options, &client.inbox)?;
    print_ids(&client.submit(submission)?, json)
}

pub fn print_ids(submitted: &Submitted, json: bool) -> Result<()> {
    output::remark(submitted.notice.clone());
    let line = |id| if json { format!("{{\"id\":{id}}}\n") } else { format!("{id}\n") };
    output::print(&submitted.ids.iter().map(line).collect::<String>())
}
