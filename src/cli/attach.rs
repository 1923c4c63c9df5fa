//! `bgctl attach`. The task's terminal is its keeper's, so attaching is only sending keys and
//! following the log, and both outlive a daemon.

mod keyboard;
mod screen;

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::thread;
use std::time::Duration;

use nix::sys::signal::{SIGWINCH, SigSet, Signal};

use super::output;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::model::bytes::Bytes;
use crate::model::outcome::Phase;
use crate::model::terminal::Size;
use crate::model::view::TaskView;
use crate::model::{TaskId, TaskRef};
use crate::protocol::requests::{Resize, SendInput, Status};
use crate::sys::signals;
use keyboard::{DetachKey, Keyboard, Typed};
use screen::Screen;
pub use screen::has_application_keys;

/// How long a detach waits for the keys that were typed before it.
const LAST_KEYS: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(
    after_help = "It exits with 0 when you detach, and as the task did if that ends first. With a --stdin task you
edit each line before it is sent, Ctrl-D ends the task's input, and Ctrl-C detaches too.

Examples:
  bgctl attach $(bgctl run --tty -- python3)
  bgctl attach repl --detach-key ctrl-q"
)]
pub struct Args {
    task: TaskRef,
    /// The key that leaves the task running and gives the terminal back
    #[arg(long, value_name = "KEY", default_value = "ctrl-\\")]
    detach_key: DetachKey,
}

enum Event {
    Output(Vec<u8>),
    Typed(Typed),
    Signal(Signal),
    Ended,
    Refused(Error),
}

enum Errand {
    Type(SendInput),
    Resize(Resize),
}

/// Why an attachment is over.
enum Parting {
    Detached,
    Signalled(Signal),
    Ended,
}

pub fn run(Args { task, detach_key }: Args) -> Result<u8> {
    // The dashboard starts this with signals blocked.
    SigSet::empty().thread_set_mask().map_err(io::Error::from)?;
    let mut client = Client::from_env()?;
    let task = client.call(Status(task))?;
    let id = task.id;
    if !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
        return Err(Error::usage(format!(
            "attach needs a terminal; a script can use bgctl send {id} and bgctl log -f {id}"
        )));
    }
    if let Some(obstacle) = task.waiting_for.as_ref().filter(|_| task.state == Phase::Queued) {
        return Err(Error::failed(format!("task {id} has not started; it waits for {obstacle}")));
    }
    // Sending nothing tells whether it takes input. One that has just ended still gets shown.
    if let Err(refusal) = client.call(send(id, Vec::new(), false))
        && !status(&mut client, id)?.state.is_end()
    {
        return Err(refusal);
    }
    output::say(&format!("attached to task {id}; {detach_key} detaches"));
    match attach(&mut client, &task, detach_key)? {
        Parting::Signalled(signal) => Ok(128 + signal as u8),
        Parting::Detached => {
            output::say(&format!("detached from task {id}"));
            Ok(0)
        }
        Parting::Ended => {
            let task = status(&mut client, id)?;
            output::say(&format!("task {id} {}", task.state_summary()));
            Ok(task.outcome().map_or(0, |outcome| outcome.wait_status()))
        }
    }
}

fn attach(client: &mut Client, task: &TaskView, detach_key: DetachKey) -> Result<Parting> {
    // No buffer, so that a flood of output takes turns with the keys.
    let (events, inbox) = mpsc::sync_channel(0);
    let to_main = events.clone();
    signals::watch_terminal(move |signal| to_main.send(Event::Signal(signal)))?;
    let keyboard = Keyboard::take(task.tty, detach_key)?;
    let (mut screen, shown) = Screen::resume(client.open_log(task)?.as_ref())?;

    let (to_main, keys) = (events.clone(), keyboard.keys());
    thread::spawn(move || keys.map(Event::Typed).try_for_each(|event| to_main.send(event)));
    follow(client, task.clone(), shown, events.clone());
    let (requests, all_sent) = courier(client, task.id, events);

    let resize = |extra_columns: u16| {
        let Some((rows, columns)) = screen::size().filter(|_| task.tty) else { return Ok(()) };
        let columns = columns.saturating_add(extra_columns);
        let _ = requests.send(Errand::Resize(Resize { task: task.id, rows, columns }));
        client.open_log(task)?.map_or(Ok(()), |log| log.set_terminal_size(Size { rows, columns }))
    };
    if screen.needs_redraw() {
        // A program hears of a size only when that changes.
        resize(1)?;
    }
    resize(0)?;
    loop {
        match inbox.recv().unwrap_or(Event::Ended) {
            Event::Output(bytes) => screen.show(&bytes)?,
            Event::Typed(Typed::Bytes(bytes)) => _ = requests.send(Errand::Type(send(task.id, bytes, false))),
            Event::Typed(Typed::EndOfInput) => {
                _ = requests.send(Errand::Type(send(task.id, Vec::new(), true)))
            }
            Event::Typed(Typed::Detach) => break,
            Event::Signal(SIGWINCH) => resize(0)?,
            Event::Signal(signal) => return Ok(Parting::Signalled(signal)),
            Event::Ended => return Ok(Parting::Ended),
            Event::Refused(error) => return Err(error),
        }
    }
    drop((requests, inbox));
    let _ = all_sent.recv_timeout(LAST_KEYS);
    Ok(Parting::Detached)
}

fn follow(client: &Client, task: TaskView, offset: u64, events: SyncSender<Event>) {
    struct Outlet(SyncSender<Event>);

    impl Write for Outlet {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.send(Event::Output(bytes.into())).map_err(|_| io::ErrorKind::BrokenPipe)?;
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut client = client.another();
    thread::spawn(move || {
        let outcome = client.follow_log(&task, offset, &mut Outlet(events.clone()));
        let _ = events.send(outcome.map_or_else(Event::Refused, |()| Event::Ended));
    });
}

/// Makes requests in order on a thread of its own, so that the detach key works while the daemon is
/// away. The receiver hangs up when the last has been made.
fn courier(client: &Client, task: TaskId, events: SyncSender<Event>) -> (Sender<Errand>, Receiver<()>) {
    let mut client = client.another();
    let ((requests, queue), (busy, done)) = (mpsc::channel(), mpsc::channel());
    thread::spawn(move || {
        let _busy = busy;
        let refusal = queue.iter().find_map(|errand| match errand {
            Errand::Type(request) => client.call(request).err(),
            Errand::Resize(request) => client.call(request).err(),
        });
        // Keys that cross the task's end are no fault, and its last output is still to be shown.
        if let Some(refusal) = refusal
            && !status(&mut client, task).is_ok_and(|task| task.state.is_end())
        {
            let _ = events.send(Event::Refused(refusal));
        }
    });
    (requests, done)
}

fn send(task: TaskId, bytes: Vec<u8>, close: bool) -> SendInput {
    SendInput { task: TaskRef::Id(task), bytes: Bytes(bytes), close }
}

fn status(client: &mut Client, task: TaskId) -> Result<TaskView> {
    client.call(Status(TaskRef::Id(task)))
}
