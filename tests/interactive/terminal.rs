//! A pseudo-terminal with bgctl in it, and enough of a screen to read what `top` draws.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;

use rustix::fs::{OFlags, fcntl_setfl};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{Winsize, tcgetattr, tcsetwinsize};

use crate::common::{BGCTL, Instance, until};

pub struct Terminal {
    master: Option<File>,
    child: Child,
    settings_before: String,
    output: Vec<u8>,
}

impl Terminal {
    /// 80 columns by 24 rows.
    pub fn open(bgctl: &Instance, arguments: &[&str]) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = File::from(openpt(flags).unwrap());
        unlockpt(&master).unwrap();
        fcntl_setfl(&master, OFlags::NONBLOCK).unwrap();
        resize(&master, 24, 80);
        let settings_before = settings(&master);
        let slave = || ioctl_tiocgptpeer(&master, flags).unwrap();
        let mut command = bgctl.program("setsid");
        command.args(["--ctty", BGCTL]).args(arguments).env("TERM", "xterm");
        let child = command.stdin(slave()).stdout(slave()).stderr(slave()).spawn().unwrap();
        Self { master: Some(master), child, settings_before, output: Vec::new() }
    }

    pub fn pid(&self) -> i64 {
        self.child.id().into()
    }

    pub fn press(&mut self, keys: &str) {
        self.master.as_ref().unwrap().write_all(keys.as_bytes()).unwrap();
    }

    pub fn resize(&self, rows: u16, columns: u16) {
        resize(self.master.as_ref().unwrap(), rows, columns);
    }

    pub fn hang_up(&mut self) {
        self.master = None;
    }

    /// All that has been written to it.
    pub fn output(&mut self) -> String {
        // It ends in an error whether more is to come or not.
        let _ = self.master.as_mut().map(|master| master.read_to_end(&mut self.output));
        String::from_utf8_lossy(&self.output).into_owned()
    }

    pub fn await_output(&mut self, text: &str) {
        until(&format!("{text:?} is written"), || self.output().contains(text).then_some(()));
    }

    /// Waits until it no longer echoes, or acts on Ctrl-C, by itself.
    pub fn await_taken(&self) {
        until("the terminal is taken", || (!self.is_as_before()).then_some(()));
    }

    pub fn is_as_before(&self) -> bool {
        settings(self.master.as_ref().unwrap()) == self.settings_before
    }

    /// The picture since the screen was last cleared. It knows only the cursor moves that ratatui uses.
    pub fn screen(&mut self) -> String {
        let (mut grid, mut row, mut column) = (Vec::<Vec<char>>::new(), 0, 0);
        for piece in self.output().split("\x1b[").skip(1) {
            let Some(end) = piece.find(|c: char| c.is_ascii_alphabetic()) else { continue };
            match piece[..=end].strip_suffix('H').and_then(|place| place.split_once(';')) {
                Some((y, x)) => (row, column) = (y.parse().unwrap(), x.parse().unwrap()),
                None if matches!(&piece[..=end], "2J" | "?1049h") => grid.clear(),
                None => {}
            }
            for character in piece[end + 1..].chars() {
                grid.resize(grid.len().max(row + 1), Vec::new());
                let line = &mut grid[row];
                line.resize(line.len().max(column + 1), ' ');
                line[column] = character;
                column += 1;
            }
        }
        grid.iter().map(|line| String::from_iter(line) + "\n").collect()
    }

    /// Waits for a line of the screen with all these words, and returns the screen.
    pub fn await_line(&mut self, words: &[&str]) -> String {
        let has_line =
            |screen: &String| screen.lines().any(|line| words.iter().all(|word| line.contains(word)));
        until(&format!("a line shows {words:?}"), || Some(self.screen()).filter(has_line))
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        let exit = || {
            self.output();
            self.child.try_wait().unwrap()
        };
        until("bgctl exits", exit).code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.screen());
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn resize(master: &File, rows: u16, columns: u16) {
    tcsetwinsize(master, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
}

fn settings(master: &File) -> String {
    format!("{:?}", tcgetattr(master).unwrap())
}
