//! Starting the command, with exactly what its caller had.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::OwnedFd;

use nix::sys::signal::SigSet;
use rustix::fs::{MemfdFlags, Mode, OFlags, fcntl_setfl, fstat, memfd_create};
use rustix::process::{chdir, getpriority_process, ioctl_tiocsctty, setpriority_process, setsid, umask};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::model::spec::Stdin;
use crate::protocol::keeper::Assignment;
use crate::sys::raw;

const GENTLE_NICENESS: i32 = 10;

/// The keeper's ends of the command's standard streams. Neither blocks.
pub struct Ends {
    pub output: File,
    pub input: Option<File>,
    /// The command's own side of its terminal.
    pub terminal: Option<OwnedFd>,
}

pub struct Streams {
    ends: Ends,
    stdin: OwnedFd,
    stdout: OwnedFd,
}

impl Streams {
    pub fn open(kind: &Stdin) -> io::Result<Self> {
        let (stdin, input): (OwnedFd, _) = match kind {
            Stdin::Terminal => return Self::terminal(),
            Stdin::Null => (File::open("/dev/null")?.into(), None),
            Stdin::Pipe => {
                let (reader, writer) = io::pipe()?;
                (reader.into(), Some(nonblocking(writer.into())?))
            }
            Stdin::Given(bytes) => {
                let mut file = File::from(memfd_create("stdin", MemfdFlags::CLOEXEC)?);
                file.write_all(&bytes.0)?;
                file.rewind()?;
                (file.into(), None)
            }
        };
        // A pipe, since `echo >/dev/stderr` would truncate the log if given the file itself.
        let (reader, writer) = io::pipe()?;
        Ok(Self {
            ends: Ends { output: nonblocking(reader.into())?, input, terminal: None },
            stdin,
            stdout: writer.into(),
        })
    }

    fn terminal() -> io::Result<Self> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = nonblocking(openpt(flags)?)?;
        unlockpt(&master)?;
        resize(&master, 24, 80)?;
        let terminal = ioctl_tiocgptpeer(&master, flags)?;
        let ends =
            Ends { input: Some(master.try_clone()?), output: master, terminal: Some(terminal.try_clone()?) };
        Ok(Self { ends, stdin: terminal.try_clone()?, stdout: terminal })
    }

    pub fn output_inode(&self) -> Option<u64> {
        fstat(&self.stdout).ok().map(|status| status.st_ino)
    }

    /// Returns the command's pid. The command leads a session of its own.
    pub fn spawn(self, assignment: &Assignment) -> io::Result<(i32, Ends)> {
        let environment = &assignment.environment;
        let argv =
            assignment.argv.iter().map(|word| CString::new(&*word.0)).collect::<Result<Vec<_>, _>>()?;
        let variables = environment
            .distinct_env()
            .map(|(name, value)| CString::new([&name.0[..], b"=", &value.0].concat()));
        let (env, cwd) = (variables.collect::<Result<Vec<_>, _>>()?, CString::new(&*assignment.cwd.0)?);
        let pid = raw::spawn(&argv, &env, || {
            setsid()?;
            dup2_stdin(&self.stdin).and(dup2_stdout(&self.stdout)).and(dup2_stderr(&self.stdout))?;
            chdir(&cwd)?;
            if assignment.stdin == Stdin::Terminal {
                ioctl_tiocsctty(&self.stdin)?;
            }
            if assignment.gentle {
                setpriority_process(None, getpriority_process(None)?.max(GENTLE_NICENESS))?;
                raw::lower_io_priority();
            }
            if assignment.limits.memory.is_some() {
                // At the limit the kernel is to pick the command, never the keeper.
                let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
            }
            umask(Mode::from_raw_mode(environment.umask));
            for &(resource, soft, hard) in &environment.ulimits {
                raw::set_ulimit(resource, soft, hard);
            }
            raw::restore_sigpipe();
            Ok(SigSet::empty().thread_set_mask()?)
        })?;
        Ok((pid, self.ends))
    }
}

pub fn resize(terminal: &File, rows: u16, columns: u16) -> io::Result<()> {
    Ok(tcsetwinsize(terminal, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 })?)
}

fn nonblocking(descriptor: OwnedFd) -> io::Result<File> {
    fcntl_setfl(&descriptor, OFlags::NONBLOCK)?;
    Ok(descriptor.into())
}

/// Names the cause of a failed start, short enough for the exit record.
pub fn explain(assignment: &Assignment, error: &io::Error) -> String {
    let (action, subject) = match assignment.argv.first() {
        Some(program) if assignment.cwd.as_path().is_dir() => ("run", program),
        _ => ("enter the folder", &assignment.cwd),
    };
    let subject: String = subject.lossy().chars().take(200).collect();
    format!("cannot {action} '{subject}': {error}")
}
