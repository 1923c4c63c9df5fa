//! Running a runner's program: the prompt goes in on stdin, and its output comes back as it is written.

use std::io::{self, PipeReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::{env, thread};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{ioctl_fionread, retry_on_intr};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use crate::error::{Context, Result};
use crate::keeper::bytes::Bytes;
use crate::model::task::Outcome;

/// These name the conversation that asked for the task. With them the runner would pose as it.
const CALLERS_OWN: [&str; 4] = ["BGCTL_INBOX", "CLAUDECODE", "CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID"];

#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Out,
    Err,
}

#[derive(PartialEq)]
pub enum Next {
    Continue,
    Terminate,
}

/// Returns when the program has ended. `given` names the variables that were set with `--env`.
pub fn run(
    mut command: Command,
    given: &[Bytes],
    input: String,
    mut hear: impl FnMut(Stream, &[u8]) -> Next,
) -> Result<Outcome> {
    for name in CALLERS_OWN.iter().filter(|name| !given.iter().any(|given| given.0 == name.as_bytes())) {
        command.env_remove(name);
    }
    if let Ok(folder) = env::current_dir() {
        // opencode works in PWD, which is the caller's folder even with --cwd.
        command.env("PWD", folder);
    }
    let ((out, out_writer), (err, err_writer)) = (io::pipe()?, io::pipe()?);
    let started = command.stdin(Stdio::piped()).stdout(out_writer).stderr(err_writer).spawn();
    let mut child = started.context(format_args!("cannot start {}", command.get_program().display()))?;
    drop(command);
    let stdin = child.stdin.take();
    // A program may answer without reading it all.
    thread::spawn(move || stdin.map(|mut stdin| stdin.write_all(input.as_bytes())));

    let process = pidfd_open(Pid::from_child(&child), PidfdFlags::empty()).map_err(io::Error::from)?;
    let mut open = vec![(Stream::Out, out), (Stream::Err, err)];
    loop {
        let mut watched = vec![PollFd::new(&process, PollFlags::IN)];
        watched.extend(open.iter().map(|(_, pipe)| PollFd::new(pipe, PollFlags::IN)));
        retry_on_intr(|| poll(&mut watched, None)).map_err(io::Error::from)?;
        let events: Vec<_> = watched.iter().map(PollFd::revents).collect();
        for (stream, pipe) in &mut open {
            let bytes = waiting_bytes(pipe)?;
            if !bytes.is_empty() && hear(*stream, &bytes) == Next::Terminate {
                let _ = pidfd_send_signal(&process, Signal::TERM);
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
