//! `bgctl-keeper zygote-N`. A caller whose world the daemon cannot give starts this, and it starts the
//! keepers of that caller's submission, which so inherit that world. It leaves when it is dismissed.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::process::{self, Command};
use std::time::Duration;

use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

use crate::protocol::zygote::{self, Call};
use crate::sys::{child, signals};

/// No event says that a shortage is over.
const RETRY: Duration = Duration::from_millis(250);

/// Its caller reads its standard error to the end, which comes once it listens or has said why it cannot.
pub fn start(name: &str) -> io::Result<()> {
    signals::forget_inheritance();
    let serve = || {
        match listen(name) {
            Ok(listener) => serve(&listener),
            Err(error) => eprintln!("{error}"),
        }
        process::exit(0)
    };
    child::fork(serve).map(drop)
}

fn listen(name: &str) -> io::Result<UnixListener> {
    rustix::process::setsid()?;
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o077));
    signals::ignore_children();
    let null = File::options().write(true).open("/dev/null")?;
    let listener = UnixListener::bind(zygote::path(name))?;
    dup2_stdout(&null).and(dup2_stderr(&null))?;
    Ok(listener)
}

fn serve(listener: &UnixListener) {
    loop {
        let call = listener.accept().and_then(|(socket, _)| Ok((zygote::receive(&socket)?, socket)));
        match call {
            Ok((Call::Launch { keeper, link }, mut socket)) => {
                let answer =
                    launch(&keeper, &link).map_or_else(|error| error.to_string(), |pid| pid.to_string());
                // If the daemon has died, the keeper sees that too, and leaves.
                let _ = socket.write_all(answer.as_bytes());
            }
            Ok((Call::Leave, _)) => return,
            Ok((Call::Nothing, _)) => {}
            // The daemon sees a keeper that did not start, and tries again.
            Err(_) => std::thread::sleep(RETRY),
        }
    }
}

/// The program is executed anew, since it may have been upgraded along with the daemon.
fn launch(name: &str, link: &OwnedFd) -> io::Result<i32> {
    child::fork(|| {
        if dup2_stdin(link).is_ok() {
            signals::forget_inheritance();
            let _ = Command::new(std::env::args_os().next().unwrap_or_default()).arg(name).exec();
        }
    })
}
