//! The dashboard. One thread owns the [`App`] and draws it; all that can block is done by others,
//! which send it [`Message`]s. It has no timer but while it shows a running task.

mod app;
mod board;
mod draw;
mod feed;
mod keys;
mod log_pane;
mod meter;
mod sweep;
mod tables;
mod terminal;

use std::process::Command;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Instant;

use ratatui::crossterm::event::Event;
use rustix::process::Signal;

use crate::client::Client;
use crate::config::paths;
use crate::error::{Context, Error, Result};
use crate::model::TaskId;
use crate::model::view::TaskView;
use crate::sys::process::Identity;
use app::{App, Exit};
use board::{Board, Scope};
use terminal::Screen;

enum Message {
    /// No more is read from the terminal until `_pending` is dropped.
    Input {
        event: Event,
        _pending: Sender<()>,
    },
    Board(Box<Board>),
    /// The group, the schedule or the sweep that was listed has been removed.
    ScopeGone(Error),
    /// Rows of a long list, without those of `asked` that have been cleared.
    Page {
        asked: Vec<TaskId>,
        tasks: Vec<TaskView>,
    },
    /// The log has grown, or the terminal has a new size.
    Redraw,
    /// The end of the line that a search found in this task's log.
    Found(TaskId, Option<u64>),
    /// What came of an action.
    Said(Result<String>),
    Detached,
    Failed(Error),
    Quit,
}

pub fn run(mut client: Client, group: Option<String>) -> Result<()> {
    // Before the screen is taken, so that a refusal reads like any other command's.
    let board = Board::fetch(&mut client, group.map_or(Scope::Overview, Scope::Group))?;
    let (sender, messages) = mpsc::channel();
    terminal::watch_signals(sender.clone()).context("cannot watch for signals")?;
    let mut app = App::new(client, sender.clone(), board);
    let mut screen = Screen::take()?;
    terminal::read_input(sender.clone());
    loop {
        app.refresh();
        screen.0.draw(|frame| draw::draw(frame, &mut app))?;
        let first = match app.next_sample() {
            Some(due) => messages.recv_timeout(due.saturating_duration_since(Instant::now())).ok(),
            None => messages.recv().ok(),
        };
        for message in first.into_iter().chain(messages.try_iter()) {
            let exit = match &message {
                Message::Input { event, .. } => {
                    event.as_key_press_event().and_then(|key| keys::press(&mut app, key))
                }
                Message::Failed(error) => return Err(error.clone()),
                Message::Quit => return Ok(()),
                _ => {
                    app.hear(message);
                    continue;
                }
            };
            let Some(exit) = exit else { continue };
            drop(screen);
            match exit {
                Exit::Quit => return Ok(()),
                Exit::Suspend => {
                    rustix::process::kill_current_process_group(Signal::TSTP).context("cannot suspend")?
                }
                Exit::Attach(task) if attach(task, &mut app, &sender, &messages)? => {}
                Exit::Attach(_) => return Ok(()),
            }
            screen = Screen::take()?;
        }
    }
}

/// Lends the terminal to `bgctl attach`. Returns whether the dashboard is to go on.
fn attach(
    task: TaskId,
    app: &mut App,
    sender: &Sender<Message>,
    messages: &Receiver<Message>,
) -> Result<bool> {
    let mut command = Command::new(paths::program("bgctl")?);
    let child = command.args(["attach", &task.to_string()]).spawn().context("cannot run bgctl attach")?;
    let (process, sender) = (Identity::of(child.id() as i32)?, sender.clone());
    thread::spawn(move || {
        drop(child.wait_with_output());
        let _ = sender.send(Message::Detached);
    });
    let mut goes_on = true;
    for message in messages {
        match message {
            Message::Detached => break,
            Message::Quit | Message::Failed(_) => {
                goes_on = false;
                process.map(|process| process.signal(Signal::TERM)).transpose()?;
            }
            other => app.hear(other),
        }
    }
    Ok(goes_on)
}
