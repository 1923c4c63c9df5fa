//! The threads that wait for the daemon, each on a connection of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::thread;
use std::time::{Duration, Instant};

use super::Message;
use super::board::{Board, Scope};
use crate::client::{Canceller, Client};
use crate::error::Result;
use crate::model::TaskId;
use crate::model::view::TaskView;
use crate::protocol::requests::{Revision, Show};

const FRAME: Duration = Duration::from_millis(100);
/// However busy the queue, a feed rests this many times as long as it has kept the daemon at work.
const REST: u32 = 4;

/// A thread that is ended by dropping this.
pub struct Feed {
    canceller: Canceller,
    is_dropped: Arc<AtomicBool>,
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.is_dropped.store(true, Ordering::SeqCst);
        self.canceller.cancel();
    }
}

/// A feed's way to the main thread.
pub struct Outlet {
    sender: Sender<Message>,
    is_dropped: Arc<AtomicBool>,
}

impl Outlet {
    pub fn is_wanted(&self) -> bool {
        !self.is_dropped.load(Ordering::SeqCst)
    }

    pub fn send(&self, message: Message) {
        if self.is_wanted() {
            let _ = self.sender.send(message);
        }
    }
}

/// What a key asks of the daemon. It returns what to say afterwards.
pub type Action = Box<dyn FnOnce(&mut Client) -> Result<String> + Send>;

pub struct Feeds {
    pub client: Client,
    pub sender: Sender<Message>,
}

impl Feeds {
    pub fn board(&self, scope: Scope) -> Feed {
        self.start(move |client, outlet| {
            let fetch =
                |client: &mut Client| Ok(Message::Board(Box::new(Board::fetch(client, scope.clone())?)));
            if let Err(error) = at_each_revision(client, outlet, fetch) {
                outlet.send(if scope == Scope::Overview {
                    Message::Failed(error)
                } else {
                    Message::ScopeGone(error)
                });
            }
        })
    }

    /// The board's feed tells of a daemon that fails.
    pub fn page(&self, ids: Vec<TaskId>) -> Feed {
        let fetch = move |client: &mut Client| {
            Ok(Message::Page { tasks: client.call(Show(ids.clone()))?, asked: ids.clone() })
        };
        self.start(move |client, outlet| _ = at_each_revision(client, outlet, fetch))
    }

    /// Ends with the task, or when that is cleared.
    pub fn log(&self, task: TaskView) -> Feed {
        self.start(move |client, outlet| {
            let mut seen = 0;
            while let Ok(Some(growth)) = client.await_output(&task, seen, None) {
                seen = client.open_log(&task).ok().flatten().and_then(|log| log.end().ok()).unwrap_or(seen);
                outlet.send(Message::Redraw);
                if growth.has_ended {
                    return;
                }
                thread::sleep(FRAME);
            }
        })
    }

    /// Runs to its end, and has its result shown.
    pub fn act(&self, action: Action) {
        let (mut client, sender) = (self.new_client(), self.sender.clone());
        thread::spawn(move || _ = sender.send(Message::Said(action(&mut client))));
    }

    pub fn start(&self, work: impl FnOnce(&mut Client, &Outlet) + Send + 'static) -> Feed {
        let mut client = self.new_client();
        let feed = Feed { canceller: client.canceller(), is_dropped: Arc::default() };
        let outlet = Outlet { sender: self.sender.clone(), is_dropped: feed.is_dropped.clone() };
        thread::spawn(move || work(&mut client, &outlet));
        feed
    }

    fn new_client(&self) -> Client {
        self.client.another()
    }
}

fn at_each_revision(
    client: &mut Client,
    outlet: &Outlet,
    fetch: impl Fn(&mut Client) -> Result<Message>,
) -> Result<()> {
    let mut seen = None;
    while outlet.is_wanted() {
        seen = Some(client.call(Revision { seen })?);
        let began = Instant::now();
        outlet.send(fetch(client)?);
        thread::sleep(FRAME.max(began.elapsed() * REST));
    }
    Ok(())
}
