//! The keeper's line to the daemon. It may break at any time; the claim file has all that must last.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use rustix::io::Errno;
use rustix::net::{SendFlags, send};

use crate::protocol::keeper::{GREETING, Notice, Order};
use crate::protocol::{SOCKET, to_line};

/// For the next order, which is then read in one call.
const ROOM_KEPT: usize = 8 << 10;

pub struct Link {
    socket: Option<UnixStream>,
    received: Vec<u8>,
    /// How much of `received` is known to hold no line end.
    searched: usize,
    unsent: Vec<u8>,
    heard_farewell: bool,
}

impl Link {
    pub fn from_stdin() -> io::Result<Self> {
        Self::over(io::stdin().as_fd().try_clone_to_owned()?.into())
    }

    pub fn connect(name: &str) -> io::Result<Self> {
        let mut link = Self::over(UnixStream::connect(SOCKET)?)?;
        link.unsent.extend(format!("{GREETING}{name}\n").bytes());
        Ok(link)
    }

    fn over(socket: UnixStream) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Self {
            socket: Some(socket),
            received: Vec::new(),
            searched: 0,
            unsent: Vec::new(),
            heard_farewell: false,
        })
    }

    pub fn socket(&self) -> Option<&UnixStream> {
        self.socket.as_ref()
    }

    /// The descriptor to wait on, while there is something to write.
    pub fn blocked(&self) -> Option<&UnixStream> {
        self.socket().filter(|_| !self.unsent.is_empty())
    }

    /// True once, if the daemon has gone without a farewell. Call it when all orders have been taken.
    pub fn take_crash(&mut self) -> bool {
        self.socket.is_none() && !std::mem::replace(&mut self.heard_farewell, true)
    }

    pub fn send(&mut self, notice: &Notice) {
        if self.socket.is_some() {
            self.unsent.extend(to_line(notice));
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        let Some(socket) = self.blocked() else { return };
        match send(socket, &self.unsent, SendFlags::NOSIGNAL) {
            Ok(sent) => drop(self.unsent.drain(..sent)),
            Err(Errno::PIPE | Errno::CONNRESET) => self.unsent.clear(),
            // It is still to be sent.
            Err(_) => {}
        }
    }

    pub fn receive(&mut self) {
        let Some(socket) = &mut self.socket else { return };
        match socket.read_to_end(&mut self.received) {
            Err(error) if error.kind() != io::ErrorKind::ConnectionReset => {}
            _ => self.socket = None,
        }
    }

    pub fn next_order(&mut self) -> Option<Order> {
        loop {
            let Some(end) = memchr::memchr(b'\n', &self.received[self.searched..]) else {
                self.searched = self.received.len();
                return None;
            };
            let length = std::mem::take(&mut self.searched) + end + 1;
            let order = serde_json::from_slice(&self.received[..length]);
            self.received.drain(..length);
            self.received.shrink_to(ROOM_KEPT);
            match order {
                Ok(Order::Farewell) => self.heard_farewell = true,
                Ok(order) => return Some(order),
                // From a daemon of another version.
                Err(_) => {}
            }
        }
    }
}
