//! The sending side of a keeper's link. An order goes out at once, and never blocks the daemon.

use std::rc::{Rc, Weak};

use tokio::io::AsyncWriteExt;
use tokio::net::unix::OwnedWriteHalf;
use tokio::sync::Mutex;

use crate::protocol::keeper::Order;
use crate::protocol::to_line;
use crate::sys::crash;

/// When this is dropped and all is written, the keeper sees the link end.
pub struct Orders(Rc<Mutex<OwnedWriteHalf>>);

impl Orders {
    pub fn over(link: OwnedWriteHalf) -> Self {
        Self(Rc::new(Mutex::new(link)))
    }

    /// Has no strong count once this link is done with.
    pub fn lifeline(&self) -> Weak<impl Sized + use<>> {
        Rc::downgrade(&self.0)
    }

    pub fn send(&self, order: &Order) {
        let line = to_line(order);
        let is_first_in_line = Rc::strong_count(&self.0) == 1;
        let link = self.0.try_lock().ok().filter(|_| is_first_in_line);
        let written = link.and_then(|link| link.try_write(&line).ok()).unwrap_or(0);
        if written < line.len() {
            let link = self.0.clone();
            // The lock is fair, which keeps the order.
            tokio::task::spawn_local(async move { link.lock().await.write_all(&line[written..]).await });
        }
        crash::point("daemon-after-order");
    }
}
