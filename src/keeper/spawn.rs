//! Starting the command, with exactly what its caller had.

use std::convert::Infallible;
use std::ffi::{CString, NulError};
use std::fs::{self, File};
use std::io::{self, PipeReader, Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;

use nix::errno::Errno;
use nix::sys::signal::SigSet;
use nix::unistd::execve;
use rustix::fs::{MemfdFlags, Mode, OFlags, fcntl_setfl, fstat, memfd_create};
use rustix::process::{getpriority_process, ioctl_tiocsctty, setpriority_process, setsid, umask};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use rustix::termios::{Winsize, tcsetwinsize};

use super::meter::Meter;
use crate::model::bytes::Bytes;
use crate::model::environment::Environment;
use crate::model::options::Stdin;
use crate::model::text;
use crate::programs;
use crate::protocol::keeper::Assignment;
use crate::sys::{child, limits, signals};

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

    pub fn output_inode(&self) -> io::Result<u64> {
        Ok(fstat(&self.stdout)?.st_ino)
    }

    /// The command leads a session of its own. Only the child touches the user's folders.
    pub fn spawn(self, assignment: &Assignment, meter: &Meter) -> io::Result<(Command, Ends)> {
        let (failure, mut complaint) = io::pipe()?;
        // Here, since the child pays for each page of memory that it touches.
        let env = assignment.environment.distinct_env();
        let env = env.map(|(name, value)| CString::new([&name.0[..], b"=", &value.0].concat())).collect();
        let pid = child::fork(|| {
            let Err(cause) =
                meter.check(&assignment.limits).and_then(|()| self.become_command(assignment, env));
            let _ = complaint.write_all(cause.as_bytes());
        })?;
        Ok((Command { pid, failure }, self.ends))
    }

    fn become_command(
        &self,
        assignment: &Assignment,
        env: Result<Vec<CString>, NulError>,
    ) -> Result<Infallible, String> {
        // Short enough for the exit record.
        let cannot = |action: &str, subject: &Bytes, error: io::Error| {
            format!("cannot {action} '{}': {error}", text::first_chars(&subject.lossy(), 200))
        };
        let (cwd, environment) = (&assignment.cwd, &assignment.environment);
        self.detach(assignment).map_err(|error| format!("cannot set the command up: {error}"))?;
        std::env::set_current_dir(cwd.as_path()).map_err(|error| cannot("enter the folder", cwd, error))?;
        let argv = match &assignment.line {
            Some(line) => &programs::shell_argv(line, environment, cwd.as_path()),
            None => &assignment.argv,
        };
        let program = argv.first().ok_or("the command is empty")?;
        env.map_err(io::Error::from)
            .and_then(|env| execute(argv, &env, environment))
            .map_err(|error| cannot("run", program, error))
    }

    fn detach(&self, assignment: &Assignment) -> io::Result<()> {
        setsid()?;
        dup2_stdin(&self.stdin).and(dup2_stdout(&self.stdout)).and(dup2_stderr(&self.stdout))?;
        if assignment.stdin == Stdin::Terminal {
            ioctl_tiocsctty(&self.stdin)?;
        }
        if assignment.gentle {
            setpriority_process(None, getpriority_process(None)?.max(GENTLE_NICENESS))?;
            limits::lower_io_priority();
        }
        if assignment.limits.memory.is_some() {
            // At the limit the kernel is to pick the command, never the keeper.
            fs::write("/proc/self/oom_score_adj", "1000")?;
        }
        umask(Mode::from_raw_mode(assignment.environment.umask));
        signals::restore_sigpipe();
        Ok(SigSet::empty().thread_set_mask()?)
    }
}

/// The main process.
pub struct Command {
    pub pid: i32,
    failure: PipeReader,
}

impl Command {
    /// Why it could not be executed, once it has been reaped.
    pub fn failure(&mut self) -> Option<String> {
        let mut cause = String::new();
        self.failure.read_to_string(&mut cause).ok().filter(|&length| length > 0).map(|_| cause)
    }
}

/// As `execvp` would, but with the task's own `PATH`.
fn execute(argv: &[Bytes], env: &[CString], environment: &Environment) -> io::Result<Infallible> {
    let found = programs::find(argv[0].as_os_str(), environment, "".as_ref());
    let program = match &found {
        Some(path) => CString::new(path.as_os_str().as_bytes())?,
        // The kernel names what is wrong with it.
        None if argv[0].0.contains(&b'/') => CString::new(&*argv[0].0)?,
        None => return Err(Errno::ENOENT.into()),
    };
    let mut argv = argv.iter().map(|word| CString::new(&*word.0)).collect::<Result<Vec<_>, _>>()?;
    // Last, since they may leave no room for the work above.
    for &(resource, soft, hard) in &environment.ulimits {
        limits::set_ulimit(resource, soft, hard);
    }
    match execve(&program, &argv, env) {
        // A script with no `#!`.
        Err(Errno::ENOEXEC) => {
            argv.splice(..1, [c"/bin/sh".into(), program]);
            Ok(execve(c"/bin/sh", &argv, env)?)
        }
        other => Ok(other?),
    }
}

pub fn resize(terminal: &File, rows: u16, columns: u16) -> io::Result<()> {
    Ok(tcsetwinsize(terminal, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 })?)
}

fn nonblocking(descriptor: OwnedFd) -> io::Result<File> {
    fcntl_setfl(&descriptor, OFlags::NONBLOCK)?;
    Ok(descriptor.into())
}
