//! `bg_task` and `bg_status`, the same for MCP and for the plugins.

mod arguments;
mod schema;

use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::{Map, Value};

use super::news::{self, MOST_WAKES, News};
use super::render;
use crate::client::Client;
use crate::error::{Error, Kind, Result};
use crate::model::bytes::Bytes;
use crate::model::conversation::Join;
use crate::model::environment::Environment;
use crate::model::options::TaskOptions;
use crate::model::outcome::Phase;
use crate::model::pattern::Pattern;
use crate::model::spec::{DEFAULT_GRACE, Submission};
use crate::model::view::TaskView;
use crate::model::{TaskId, TaskRef, text};
use crate::protocol::requests::{
    Clear, Ends, Find, Newest, Selection, SendInput, Show, Status, Stop, TakeWakes, Wait,
};
use arguments::{Action, Arguments};
pub use schema::{ASIDE, TOOLS};

/// MCP clients commonly give up on a call after a minute.
const DEFAULT_WAIT: Duration = Duration::from_secs(50);
const UNFINISHED_LISTED: usize = 20;
const FINISHED_LISTED: usize = 10;
const FINISHED_COUNTED: usize = 110;
const TAIL_CHARS: usize = 2000;
const LONGEST_RESULT: usize = 8000;
const LONGEST_ERROR: usize = 1000;

pub struct Call {
    pub tool: String,
    pub arguments: Map<String, Value>,
    pub join: Join,
    pub environment: Environment,
}

pub struct Reply {
    pub news: News,
    pub is_error: bool,
}

struct Work<'a> {
    client: &'a mut Client,
    news: News,
    /// The reply goes to the conversation's own model, so it can stand in for a wake.
    is_seen: bool,
}

/// Does what is asked. The reply carries the conversation's unread wakes, which `client` then holds.
pub fn answer(client: &mut Client, mut call: Call) -> Reply {
    let is_seen = call.arguments.remove(ASIDE).is_none();
    let mut work = Work { client, news: News::default(), is_seen };
    let folder = call.join.conversation.folder.as_path().to_owned();
    let joined = news::join(work.client, call.join);
    let outcome = joined.as_ref().map_err(Error::clone).and_then(|_| {
        let (arguments, options) = parse(&call.tool, call.arguments)?;
        work.act(arguments, options, &folder, call.environment)
    });
    if let Err(error) = &outcome {
        work.news.add(&text::first_bytes(&text::one_line(&in_tool_terms(&error.message)), LONGEST_ERROR));
    }
    if let Ok(joined) = joined
        && is_seen
    {
        work.news.add_briefing(&joined);
        // The action has been taken, and wakes that cannot be fetched now stay unread.
        let _ = work.add_wakes();
    }
    Reply { news: work.news, is_error: outcome.is_err() }
}

fn parse(tool: &str, arguments: Map<String, Value>) -> Result<(Arguments, TaskOptions)> {
    let tool = TOOLS.iter().find(|known| known.name == tool);
    let tool = tool.ok_or_else(|| Error::usage("there is no such tool; call bg_task or bg_status"))?;
    tool.read(arguments)
}

/// The daemon's hints name the command line's options.
fn in_tool_terms(message: &str) -> String {
    let terms = [
        ("bgctl list --all", "the list action"),
        ("bgctl list", "the list action"),
        ("--stdin or --tty", "stdin or tty set to true"),
        ("--stdin and --tty", "stdin and tty"),
        ("--cwd", "cwd"),
    ];
    terms.iter().fold(message.to_owned(), |message, (option, argument)| message.replace(option, argument))
}

impl Work<'_> {
    fn act(
        &mut self,
        arguments: Arguments,
        options: TaskOptions,
        folder: &Path,
        environment: Environment,
    ) -> Result<()> {
        match arguments.action {
            Action::Spawn => {
                self.spawn(arguments.into_submission(options, folder, environment, self.client)?)
            }
            Action::List => self.list(),
            Action::Log => self.log(arguments.task()?, arguments.offset),
            Action::Stop => self.stop(arguments.task()?),
            Action::Clear => self.clear(arguments.named_task()?),
            Action::Wait => {
                let deadline = Instant::now() + options.timeout.unwrap_or(DEFAULT_WAIT);
                self.wait(arguments.task()?, options.notify_pattern.as_deref(), deadline)
            }
            Action::Send => self.send(arguments.task()?, arguments.text, arguments.eof),
        }
    }

    fn spawn(&mut self, submission: Submission) -> Result<()> {
        let promise = match (submission.options.no_exit_wake, submission.options.output.is_some()) {
            (false, true) => "You will be told of its output and its end; do not poll.",
            (false, false) => "You will be told when it ends; do not poll.",
            (true, true) => "You will be told of its output; do not poll.",
            (true, false) => "You will not be told when it ends.",
        };
        let submitted = self.client.submit(submission)?;
        for &id in &submitted.ids {
            // The task is made, and an error now would have the model make it again.
            let shown = self.status(TaskRef::Id(id)).map_or(format!("task {id}"), |task| {
                format!("{}\nLog: {}", render::row(&task), text::one_line(&task.log))
            });
            self.news.add(&format!("Spawned {shown}\n{promise}"));
        }
        if let Some(notice) = &submitted.notice {
            self.news.add(notice);
        }
        Ok(())
    }

    fn list(&mut self) -> Result<()> {
        let own = Selection { inbox: Some(self.client.inbox.clone()), ..Selection::default() };
        let unfinished = Selection { states: Phase::UNFINISHED.into(), ..own.clone() };
        let unfinished = self.client.call(Find(unfinished))?;
        let ended = Selection { states: Phase::ENDS.into(), ..own };
        let finished = self.client.call(Newest { tasks: ended, most: FINISHED_COUNTED })?;
        let listed = unfinished.iter().take(UNFINISHED_LISTED).chain(finished.iter().take(FINISHED_LISTED));
        let tasks = self.client.call(Show(listed.copied().collect()))?;
        let rows = render::rows(&tasks, (unfinished.len() + finished.len()).saturating_sub(tasks.len()));
        let rows = rows + if finished.len() == FINISHED_COUNTED { ", at least" } else { "" };
        self.news.add(if rows.is_empty() { "This conversation has no tasks." } else { &rows });
        Ok(())
    }

    fn log(&mut self, task: TaskRef, offset: Option<u64>) -> Result<()> {
        let task = self.status(task)?;
        self.client.check_log(&task)?;
        let page = match self.client.open_log(&task)? {
            Some(log) if log.end()? > 0 => render::page(&log, offset)?,
            _ => "It has printed nothing.".into(),
        };
        let page = render::sweep(&task).unwrap_or(page);
        self.news.add(&format!("{}\n{page}", render::row(&task)));
        Ok(())
    }

    fn stop(&mut self, task: TaskRef) -> Result<()> {
        let request =
            Stop { tasks: Selection::of(vec![task]), grace: DEFAULT_GRACE, shows_ends: self.is_seen };
        let ends = self.client.call(request)?;
        self.show(ends)
    }

    fn clear(&mut self, task: Option<TaskRef>) -> Result<()> {
        let inbox = task.is_none().then(|| self.client.inbox.clone());
        let selection = Selection { inbox, ..Selection::of(task.into_iter().collect()) };
        let count = self.client.call(Clear(selection))?;
        self.news.add(&format!("Cleared {count} finished task{}.", if count == 1 { "" } else { "s" }));
        Ok(())
    }

    fn wait(&mut self, task: TaskRef, pattern: Option<&str>, deadline: Instant) -> Result<()> {
        let task = self.status(task)?;
        if let Some(pattern) = pattern.map(Pattern::parse).transpose().map_err(Error::usage)? {
            match self.client.await_match(&task, &pattern, Some(deadline)) {
                Ok(Some(line)) => {
                    self.news.add(&render::quote(&format!("Task {} printed a match", task.id), &line));
                    return Ok(());
                }
                Ok(None) => self.news.add("It ended without printing a match."),
                Err(error) if error.kind == Kind::Timeout => return self.give_up(task.id),
                Err(error) => return Err(error),
            }
        }
        let tasks = Selection::of(vec![TaskRef::Id(task.id)]);
        let request = Wait { tasks, any: false, shows_ends: self.is_seen };
        match self.client.call_before(request, Some(deadline))? {
            Some(ends) => self.show(ends),
            None => self.give_up(task.id),
        }
    }

    fn give_up(&mut self, task: TaskId) -> Result<()> {
        let row = render::row(&self.status(TaskRef::Id(task))?);
        self.news.add(&format!("The wait is over, and the task goes on. Do not wait in a loop.\n{row}"));
        Ok(())
    }

    fn send(&mut self, task: TaskRef, line: Option<String>, close: bool) -> Result<()> {
        let bytes = match line {
            Some(line) if line.ends_with('\n') || line.is_empty() && close => line,
            Some(line) => line + "\n",
            None if close => String::new(),
            None => return Err(Error::usage("send needs text, or eof set to true")),
        };
        self.client.call(SendInput { task, bytes: Bytes(bytes.into()), close })?;
        self.news.add("Sent.");
        Ok(())
    }

    /// It stands in for the exit wake, so it says as much.
    fn show(&mut self, ends: Ends) -> Result<()> {
        for task in &ends.tasks {
            if let Some(report) = render::sweep(task) {
                self.news.add(&format!("{}\n{report}", render::row(task)));
                continue;
            }
            let result = task.prompt.as_ref().and_then(|prompt| prompt.answer.result.as_deref());
            let (heading, words) = match (result, self.client.open_log(task)?) {
                (Some(result), _) => {
                    ("Its result", text::plain(text::first_bytes(result, LONGEST_RESULT).as_bytes()))
                }
                (None, Some(log)) => (
                    "Its last output",
                    crate::protocol::lines::tail(
                        &log,
                        task.attempt_offsets.last().copied().unwrap_or(0),
                        log.end()?,
                        TAIL_CHARS,
                    )?,
                ),
                (None, None) => ("", String::new()),
            };
            let quote = (!words.is_empty()).then(|| format!("\n{}", render::quote(heading, &words)));
            self.news.add(&(render::row(task) + &quote.unwrap_or_default()));
        }
        if let Some(notice) = &ends.notice {
            self.news.add(notice);
        }
        self.news.wakes.extend(ends.wakes);
        Ok(())
    }

    fn status(&mut self, task: TaskRef) -> Result<TaskView> {
        self.client.call(Status(task))
    }

    fn add_wakes(&mut self) -> Result<()> {
        let request = TakeWakes { inbox: self.client.inbox.clone(), wait: false, most: MOST_WAKES };
        let mut wakes = self.client.call(request)?;
        // A daemon that has restarted offers again what this process already holds.
        wakes.retain(|wake| !self.news.wakes.contains(&wake.id));
        self.news.add_wakes(self.client, &wakes)
    }
}
