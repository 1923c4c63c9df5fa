//! The keeper's line to the daemon. It may break at any time; nothing but speed depends on it.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use rustix::net::{SendFlags, send};

use crate::protocol::keeper::{GREETING, Notice, Order};
use crate::protocol::{SOCKET, to_line};

pub struct Link {
    socket: Option<UnixStream>,
    received: Vec<u8>,
    /// How much of `received` is known to hold no line end.
    searched: usize,
    heard_farewell: bool,
}

impl Link {
    pub fn from_stdin() -> io::Result<Self> {
        let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        socket.set_nonblocking(true)?;
        Ok(Self::over(socket))
    }

    fn over(socket: UnixStream) -> Self {
        Self { socket: Some(socket), received: Vec::new(), searched: 0, heard_farewell: false }
    }

    pub fn reconnect(&mut self, name: &str) {
        let Ok(socket) = UnixStream::connect(SOCKET) else { return };
        if socket.set_nonblocking(true).is_ok() {
            *self = Self::over(socket);
            self.write(format!("{GREETING}{name}\n").as_bytes());
        }
    }

    pub fn socket(&self) -> Option<&UnixStream> {
        self.socket.as_ref()
    }

    pub fn daemon_crashed(&mut self) -> bool {
        self.receive();
        while self.socket.is_none() && self.next_order().is_some() {}
        self.socket.is_none() && !self.heard_farewell
    }

    pub fn forget_crash(&mut self) {
        self.heard_farewell = true;
    }

    pub fn send(&mut self, notice: &Notice) {
        self.write(&to_line(notice));
    }

    /// Never blocks: a notice answers an order or marks a rare change, so the buffer has room.
    fn write(&mut self, line: &[u8]) {
        if let Some(socket) = &self.socket {
            let _ = send(socket, line, SendFlags::NOSIGNAL);
        }
    }

    pub fn receive(&mut self) {
        let Some(socket) = &mut self.socket else { return };
        self.received.reserve(2048);
        match socket.read_to_end(&mut self.received) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            _ => self.socket = None,
        }
    }

    pub fn next_order(&mut self) -> Option<Order> {
        loop {
            let Some(end) = self.received[self.searched..].iter().position(|&byte| byte == b'\n') else {
                self.searched = self.received.len();
                return None;
            };
            let rest = self.received.split_off(std::mem::take(&mut self.searched) + end + 1);
            match serde_json::from_slice(&std::mem::replace(&mut self.received, rest)) {
                Ok(Order::Farewell) => self.heard_farewell = true,
                Ok(order) => return Some(order),
                Err(_) => {}
            }
        }
    }
}
