//! A program of the user's. The message is its standard input, and never among its arguments.

use std::io;
use std::path::Path;

use std::process::{ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use super::{Cause, Courier, Failure, Parcel, Sent, Taken};

/// How much of its standard error is kept.
const COMPLAINT_BYTES: u64 = 1 << 10;
const EX_DATAERR: i32 = 65;
const EX_TEMPFAIL: i32 = 75;

pub async fn send(courier: &Courier, argv: &[String], parcel: &Parcel) -> Sent {
    let cannot_run = |error| Failure::passing(format!("cannot run {}: {error}", argv[0]));
    let mut running = Group(command(courier, argv, parcel).spawn().map_err(cannot_run)?);
    let (status, complaint) = running.finish(parcel.message.text() + "\n").await.map_err(cannot_run)?;
    let complaint = String::from_utf8_lossy(&complaint);
    let outcome = status.code().map_or(status.to_string(), |code| format!("exit {code}"));
    let why = format!(
        "{} ended with {outcome}{}{complaint}",
        argv[0],
        if complaint.is_empty() { "" } else { ": " }
    );
    // The codes of sysexits.h.
    let cause = match status.code() {
        Some(0) => return Ok(Taken::saying(outcome)),
        Some(EX_DATAERR) => Cause::Message,
        Some(code @ 64..=78) if code != EX_TEMPFAIL => Cause::Channel,
        _ => Cause::Passing,
    };
    Err(Failure { cause, ..Failure::passing(why) })
}

fn command(
    Courier { name, channel, environment, paths, .. }: &Courier,
    argv: &[String],
    parcel: &Parcel,
) -> Command {
    let mut command = Command::from(paths.command(&argv[0], &argv[1..]));
    command
        .env_clear()
        .envs(environment.env.iter().map(|(name, value)| (name.as_os_str(), value.as_os_str())));
    command.envs([
        ("BGCTL_CHANNEL", name),
        ("BGCTL_FROM", &channel.host().unwrap_or_default()),
        ("BGCTL_EVENT", &parcel.message.event),
        ("BGCTL_TITLE", &parcel.message.title),
        ("BGCTL_TASK_ID", &parcel.message.task.to_string()),
        ("BGCTL_IDEMPOTENCY_KEY", &parcel.key),
    ]);
    command.current_dir(paths.expand(Path::new("."))).process_group(0);
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    command
}

/// Killed with its children if it is dropped while it runs, as at the timeout.
struct Group(Child);

impl Group {
    /// It need not read its input, and what it leaves running may keep its pipes open.
    async fn finish(&mut self, input: String) -> io::Result<(ExitStatus, Vec<u8>)> {
        let (mut stdin, mut stderr) = self.0.stdin.take().zip(self.0.stderr.take()).expect("both are piped");
        tokio::spawn(async move { stdin.write_all(input.as_bytes()).await });
        let mut complaint = Vec::new();
        let listening = async {
            (&mut stderr).take(COMPLAINT_BYTES).read_to_end(&mut complaint).await?;
            tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await?;
            std::future::pending().await
        };
        let status = tokio::select! {
            biased;
            error = listening => error,
            status = self.0.wait() => status,
        };
        Ok((status?, complaint))
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // The id is gone once the process has been waited for, and so is never a recycled one.
        if let Some(pid) = self.0.id().and_then(|id| Pid::from_raw(id as i32)) {
            let _ = kill_process_group(pid, Signal::KILL);
        }
    }
}
