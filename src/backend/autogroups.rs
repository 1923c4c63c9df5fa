//! Making a gentle command's niceness count. Where no cgroup shares out the CPU, the kernel may weigh each
//! session as a whole, and niceness then ranks only the processes within it. A command leads a session.

use std::time::Duration;
use std::{fs, io};

use tokio::sync::Mutex;

use crate::sys::limits::is_shortage;
use crate::sys::process::{Identity, Process, unless_gone};

const NICENESS: &str = "10";
/// The kernel takes one such change in this time, which is why no command waits for its own.
const INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Autogroups {
    turn: Mutex<()>,
}

impl Autogroups {
    pub fn are_enabled() -> bool {
        fs::read("/proc/sys/kernel/sched_autogroup_enabled").is_ok_and(|flag| flag.starts_with(b"1"))
    }

    pub async fn lower(&self, command: Identity) -> io::Result<()> {
        let _turn = self.turn.lock().await;
        while let Some(process) = Process::read(command.pid)?
            && process.identity == command
            && !process.is_dead
        {
            // Until it has its session, it is in its keeper's.
            if process.session == command.pid {
                match unless_gone(fs::write(format!("/proc/{}/autogroup", command.pid), NICENESS)) {
                    Err(error) if is_shortage(&error) => {}
                    outcome => return outcome.map(drop),
                }
            }
            tokio::time::sleep(INTERVAL).await;
        }
        Ok(())
    }
}
