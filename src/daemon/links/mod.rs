//! The daemon's side of its keepers. Each has a [`Link`], which starts or adopts it, passes its orders
//! on, and tells the engine what its file says.

mod link;
mod remains;

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use tokio::io::AsyncBufReadExt;
use tokio::sync::mpsc::{self, UnboundedSender};

use super::engine::Engine;
use super::trouble;
use crate::backend::{Backends, Failure};
use crate::error::{Result, twice};
use crate::model::claim::Status;
use crate::model::keeper::Profile;
use crate::protocol::claim;
use crate::protocol::keeper::{Order, RECONNECT};
use crate::sys::process::Identity;
use crate::sys::{census, crash};
pub use link::Socket;
use link::{Link, Message, Shared};

const PROBE_TIMEOUT: Duration = Duration::from_secs(20);
/// A keeper that takes longer holds up neither the daemon's start nor its end.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Links {
    shared: Rc<Shared>,
    backends: Rc<Backends>,
    links: RefCell<HashMap<String, UnboundedSender<Message>>>,
}

/// The keepers that an earlier daemon has left.
#[derive(Default)]
pub struct Survey {
    pub files: HashMap<String, Status>,
    living: HashMap<String, Identity>,
}

impl Survey {
    /// Each keeper is signalled before its file is read, so that it starts nothing which the read has missed.
    pub fn take() -> io::Result<Self> {
        let mut survey = Self::default();
        for name in claim::names()? {
            if let Some(keeper) = claim::holder(&name)? {
                keeper.signal(RECONNECT)?;
                survey.living.insert(name.clone(), keeper);
            }
            survey.files.insert(name.clone(), claim::read(&name)?);
        }
        Ok(survey)
    }

    /// Those of `names` that live on though their files have been deleted.
    pub fn search_for(&mut self, names: &[String]) -> io::Result<()> {
        if names.iter().all(|name| self.files.get(name).is_some_and(|file| file.is_intact)) {
            return Ok(());
        }
        for (name, keeper) in census::keepers()? {
            if !self.living.contains_key(&name) && names.contains(&name) {
                keeper.signal(RECONNECT)?;
                self.living.insert(name, keeper);
            }
        }
        Ok(())
    }
}

impl Links {
    pub fn new(engine: Rc<Engine>, backends: Rc<Backends>) -> Self {
        Self { shared: Shared::new(engine).into(), backends, links: RefCell::default() }
    }

    /// Returns once the engine knows what their files say, so that no client is told of the past.
    pub async fn adopt(&self, names: Vec<String>, mut survey: Survey) {
        let (unread, mut all_read) = mpsc::channel(1);
        for name in names {
            let (process, unread) = (survey.living.remove(&name), unread.clone());
            self.add(name, async move |link| link.adopt(process, unread).await);
        }
        drop(unread);
        let _ = tokio::time::timeout(PATIENCE, all_read.recv()).await;
    }

    pub fn launch(&self, name: String, profile: Profile) {
        let backends = self.backends.clone();
        self.add(name, async move |link| link.launch(backends, profile).await);
    }

    /// An adopted keeper has connected to the daemon's socket.
    pub fn connect(&self, name: &str, socket: Socket) {
        self.send(name, Message::Connected(socket));
    }

    pub fn order(&self, name: &str, order: Order) {
        self.send(name, Message::Order(order));
    }

    pub fn dismiss(&self, name: &str) {
        self.send(name, Message::Close(mpsc::channel(1).0));
    }

    pub fn forget(&self, name: &str) {
        self.links.borrow_mut().remove(name);
        crash::point("daemon-before-claim-removal");
        // The next daemon finds it, and tries again.
        if let Err(error) = twice(|| claim::remove(name)) {
            trouble::report(format!("cannot remove {}/{name}: {error}", claim::FOLDER));
        }
    }

    /// Tells every keeper that the daemon stops on purpose.
    pub async fn say_farewell(&self) {
        let (unsaid, mut all_said) = mpsc::channel(1);
        for link in self.links.borrow().values() {
            let _ = link.send(Message::Close(unsaid.clone()));
        }
        drop(unsaid);
        let _ = tokio::time::timeout(PATIENCE, all_said.recv()).await;
    }

    fn add(&self, name: String, life: impl AsyncFnOnce(&mut Link) -> Result<()> + 'static) {
        let (sender, messages) = mpsc::unbounded_channel();
        self.links.borrow_mut().insert(name.clone(), sender);
        let (mut link, engine) = (Link::new(self.shared.clone(), name, messages), self.shared.engine.clone());
        self.shared.engine.spawn(async move {
            let outcome = life(&mut link).await;
            if outcome.is_err() && engine.is_ending() {
                link.take_leave().await;
            }
            outcome
        });
    }

    /// A keeper that has gone needs no message.
    fn send(&self, name: &str, message: Message) {
        if let Some(link) = self.links.borrow().get(name) {
            let _ = link.send(message);
        }
    }
}

/// Whether units work here is learnt by starting a keeper in one, and hearing from it.
pub async fn probe(backends: &Backends) -> Result<(), Failure> {
    let Ok(manager) = &backends.manager else { return Ok(()) };
    manager.learn_cgroup().await?;
    let name = claim::fresh_name();
    let (mut socket, _) = link::start(backends, &name, Profile::plain_unit()).await?;
    match tokio::time::timeout(PROBE_TIMEOUT, socket.fill_buf()).await {
        Ok(Ok([_, ..])) => claim::remove(&name).map_err(|error| Failure::Away(error.to_string())),
        Ok(_) => Err(Failure::Refused(format!("{} does not run in a unit", backends.keeper.display()))),
        Err(_) => Err(Failure::Away("systemd did not start a unit in time".into())),
    }
}
