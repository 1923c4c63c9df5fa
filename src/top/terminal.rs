//! Taking the terminal, and giving it back.

use std::io;
use std::mem::ManuallyDrop;
use std::sync::mpsc::{self, Sender};
use std::thread;

use nix::sys::signal::SIGWINCH;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event;

use super::Message;
use crate::sys::signals;

/// Gives the terminal back when dropped, and ratatui does so on a panic.
pub struct Screen(pub ManuallyDrop<DefaultTerminal>);

impl Screen {
    pub fn take() -> io::Result<Self> {
        let terminal = ratatui::try_init().inspect_err(|_| drop(ratatui::try_restore()))?;
        Ok(Self(ManuallyDrop::new(terminal)))
    }
}

impl Drop for Screen {
    /// ratatui's own drop would panic over a terminal that has hung up.
    fn drop(&mut self) {
        let _ = self.0.show_cursor();
        let _ = ratatui::try_restore();
    }
}

/// It also takes resizes away from crossterm, which leaves unread any key that comes together with one.
/// Call it before any other thread is started, so that all block these signals.
pub fn watch_signals(sender: Sender<Message>) -> io::Result<()> {
    signals::watch_terminal(move |signal| {
        sender.send(if signal == SIGWINCH { Message::Redraw } else { Message::Quit })
    })
}

/// It waits for each event to be dealt with, so that it takes no key that is meant for an attached task.
pub fn read_input(sender: Sender<Message>) {
    thread::spawn(move || {
        while let Ok(event) = event::read() {
            let (pending, dealt_with) = mpsc::channel();
            let _ = sender.send(Message::Input { event, _pending: pending });
            let _ = dealt_with.recv();
        }
        let _ = sender.send(Message::Quit);
    });
}
