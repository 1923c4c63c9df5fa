//! Running a runner's program: the prompt goes in on stdin, and its output comes back as it is written.

use std::io::{self, PipeReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{ioctl_fionread, retry_on_intr};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use crate::drivers::driver::Brief;
use crate::error::{Context, Result};
use crate::model::agent::AGENTS;
use crate::model::outcome::Outcome;
use crate::model::text;

#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Out,
    Err,
}

/// The end of what a program wrote.
#[derive(Default)]
pub struct Tail(Vec<u8>);

impl Tail {
    const LENGTH: usize = 8 << 10;

    pub fn push(&mut self, bytes: &[u8]) {
        self.0.extend(bytes);
        self.0.drain(..self.0.len().saturating_sub(Self::LENGTH));
    }

    /// Blank lines do not count.
    pub fn last_lines(&self, count: usize) -> String {
        let plain = text::plain(&self.0);
        let lines: Vec<_> = plain.lines().filter(|line| !line.trim().is_empty()).collect();
        lines[lines.len().saturating_sub(count)..].join("\n")
    }
}

/// A program and its arguments as the settings give them, in the task's environment.
pub fn command(program: &str, args: &[String], brief: &Brief) -> Command {
    let mut command = brief.paths.command(program, args);
    // With these, the runner would pose as the conversation that asked for the task, or behave as a part of it.
    let callers_own =
        AGENTS.iter().flat_map(|agent| agent.variables.all()).chain(["BGCTL_INBOX", "AI_AGENT"]);
    for name in callers_own {
        if !brief.options.env_names.contains(&name.into()) {
            command.env_remove(name);
        }
    }
    // opencode works in PWD, which is the caller's folder even with --cwd.
    command.env("PWD", brief.options.cwd.as_path());
    command
}

/// Returns when the program has ended. `hear` may return how much silence to wait before ending it.
pub fn run(
    mut command: Command,
    input: String,
    mut hear: impl FnMut(Stream, &[u8]) -> Option<Duration>,
) -> Result<Outcome> {
    let ((out, out_writer), (err, err_writer)) = (io::pipe()?, io::pipe()?);
    let started = command.stdin(Stdio::piped()).stdout(out_writer).stderr(err_writer).spawn();
    let mut child = started.context(format_args!("cannot start {}", command.get_program().display()))?;
    drop(command);
    let stdin = child.stdin.take();
    // A program may answer without reading it all.
    thread::spawn(move || stdin.map(|mut stdin| stdin.write_all(input.as_bytes())));

    let process = pidfd_open(Pid::from_child(&child), PidfdFlags::empty()).map_err(io::Error::from)?;
    let mut open = vec![(Stream::Out, out), (Stream::Err, err)];
    let mut patience = None;
    loop {
        let mut watched = vec![PollFd::new(&process, PollFlags::IN)];
        watched.extend(open.iter().map(|(_, pipe)| PollFd::new(pipe, PollFlags::IN)));
        if retry_on_intr(|| poll(&mut watched, patience.as_ref())).map_err(io::Error::from)? == 0 {
            let _ = pidfd_send_signal(&process, Signal::TERM);
            patience = None;
        }
        let events: Vec<_> = watched.iter().map(PollFd::revents).collect();
        for (stream, pipe) in &mut open {
            let bytes = waiting_bytes(pipe)?;
            if !bytes.is_empty() {
                patience = hear(*stream, &bytes).and_then(|silence| silence.try_into().ok());
            }
        }
        let mut is_closed = events[1..].iter().map(|events| events.contains(PollFlags::HUP));
        open.retain(|_| is_closed.next() == Some(false));
        if !events[0].is_empty() {
            break;
        }
    }
    for (_, pipe) in open {
        // What it left running holds up nothing, stays logged, and meets no closed pipe.
        let _ = Command::new("cat").stdin(pipe).spawn();
    }
    let status = child.wait()?;
    Ok(status.signal().map_or_else(|| Outcome::exited(status.code().unwrap_or(1)), Outcome::killed))
}

fn waiting_bytes(pipe: &mut PipeReader) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; ioctl_fionread(&*pipe)? as usize];
    pipe.read_exact(&mut bytes)?;
    Ok(bytes)
}
