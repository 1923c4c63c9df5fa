//! One run of the user's ssh, with `bgctl remote` at its other end.

use std::process::Stdio;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::{self, LocalBoxStream};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdout, Command};
use tokio::sync::{mpsc, watch};
use tokio::task::spawn_local;
use tokio::time::timeout;

use super::protocol::{PROTOCOL, Route, frame, frames, parse_banner};
use crate::VERSION;
use crate::drivers::away::complaint;
use crate::model::text;

/// These undo what a host's entry sets up for a person at a terminal, or for a tunnel. All else is the user's.
const OPTIONS: [&str; 13] = [
    "BatchMode=yes",
    "ChannelTimeout=none",
    "ClearAllForwardings=yes",
    "ControlMaster=no",
    "ForkAfterAuthentication=no",
    "ForwardX11=no",
    "LogLevel=INFO",
    "PermitLocalCommand=no",
    "RemoteCommand=none",
    "RequestTTY=no",
    "SessionType=default",
    "StdinNull=no",
    "Tunnel=no",
];
/// It reads the same in every login shell. A login without a terminal often lacks these two folders.
const COMMAND: &str = r#"sh -c 'PATH="$PATH:$HOME/.local/bin:$HOME/.cargo/bin"; exec bgctl remote'"#;
const LOGIN_PATIENCE: Duration = Duration::from_secs(30);
const EXIT_PATIENCE: Duration = Duration::from_secs(1);
const MOST_NOISE: u64 = 1 << 20;
const STDERR_KEPT: usize = 4 << 10;

pub struct Link {
    pub host: String,
    ssh: Child,
    outgoing: mpsc::UnboundedSender<Vec<u8>>,
    incoming: LocalBoxStream<'static, (u64, Vec<u8>)>,
    stderr: watch::Receiver<Vec<u8>>,
}

enum Refusal {
    /// With its place among those given.
    UnknownOption(usize),
    Other(String),
}

impl Link {
    /// The error is for the user.
    pub async fn open(route: &Route) -> Result<Self, String> {
        let mut options = OPTIONS.to_vec();
        loop {
            match Self::open_with(route, &options).await {
                Ok(link) => return Ok(link),
                // An older ssh has nothing to undo there. IgnoreUnknown would displace the user's own list.
                Err(Refusal::UnknownOption(index)) => drop(options.remove(index)),
                Err(Refusal::Other(cause)) => return Err(cause),
            }
        }
    }

    async fn open_with(Route { host, env, .. }: &Route, options: &[&str]) -> Result<Self, Refusal> {
        let mut ssh = Command::new("ssh");
        ssh.args(options.iter().flat_map(|option| ["-o", option])).args(["--", host, COMMAND]);
        ssh.env_clear().envs(env.iter().map(|(name, value)| (name.as_os_str(), value.as_os_str())));
        // A jump host's ssh does not inherit BatchMode.
        ssh.env("SSH_ASKPASS_REQUIRE", "never").current_dir("/").process_group(0);
        ssh.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut ssh = ssh.spawn().map_err(|error| Refusal::Other(format!("cannot run ssh: {error}")))?;
        let (mut stdin, stdout) = ssh.stdin.take().zip(ssh.stdout.take()).expect("both are piped");
        let (said, stderr) = watch::channel(Vec::new());
        spawn_local(keep_end(ssh.stderr.take().expect("it is piped"), said));
        let (outgoing, mut unsent) = mpsc::unbounded_channel::<Vec<u8>>();
        spawn_local(async move {
            while let Some(frame) = unsent.recv().await
                && stdin.write_all(&frame).await.is_ok()
            {}
        });
        let incoming = stream::empty().boxed_local();
        let mut link = Self { host: host.clone(), ssh, outgoing, incoming, stderr };
        let mut stdout = BufReader::with_capacity(64 << 10, stdout);
        match timeout(LOGIN_PATIENCE, read_banner(&mut stdout)).await {
            Ok(Some((PROTOCOL, _))) => {}
            Ok(Some((protocol, version))) => {
                let (age, place) = if protocol < PROTOCOL { ("old", "there") } else { ("new", "here") };
                return Err(Refusal::Other(format!(
                    "bgctl {version} on {host} is too {age} for {VERSION}; upgrade it {place}"
                )));
            }
            Ok(None) => {
                let (code, said) = link.end().await;
                return Err(match unknown_option(options, &said) {
                    Some(index) => Refusal::UnknownOption(index),
                    None => Refusal::Other(explain_refusal(host, code, &said)),
                });
            }
            Err(_) => {
                return Err(Refusal::Other(format!(
                    "{host} did not answer in 30 s; see whether ssh {host} true works"
                )));
            }
        }
        link.incoming = frames(stdout).boxed_local();
        Ok(link)
    }

    pub fn send(&self, number: u64, body: &[u8]) {
        let _ = self.outgoing.send(frame(number, body));
    }

    /// `None` once the connection has ended.
    pub async fn receive(&mut self) -> Option<(u64, Vec<u8>)> {
        self.incoming.next().await
    }

    pub async fn explain_end(&mut self) -> String {
        let said = complaint(self.end().await.1.as_bytes());
        format!("lost the connection to {}{}{said}", self.host, if said.is_empty() { "" } else { ": " })
    }

    /// ssh's exit code, and the end of what it said.
    async fn end(&mut self) -> (Option<i32>, String) {
        let ending = async {
            while self.stderr.changed().await.is_ok() {}
            self.ssh.wait().await
        };
        let _ = timeout(EXIT_PATIENCE, ending).await;
        let code = self.ssh.try_wait().ok().flatten().and_then(|status| status.code());
        (code, String::from_utf8_lossy(&self.stderr.borrow()).into_owned())
    }
}

impl Drop for Link {
    /// With its proxy command. It has a pid only until it is reaped, so that is never a recycled one.
    fn drop(&mut self) {
        let group = self.ssh.id().and_then(|pid| Pid::from_raw(pid as i32));
        let _ = group.map(|group| kill_process_group(group, Signal::KILL));
    }
}

async fn keep_end(mut stderr: ChildStderr, said: watch::Sender<Vec<u8>>) {
    let mut buffer = [0; STDERR_KEPT];
    while let Ok(length @ 1..) = stderr.read(&mut buffer).await {
        said.send_modify(|said| {
            said.extend(&buffer[..length]);
            said.drain(..said.len().saturating_sub(STDERR_KEPT));
        });
    }
}

async fn read_banner(stdout: &mut BufReader<ChildStdout>) -> Option<(u32, String)> {
    let mut lines = stdout.take(MOST_NOISE).split(b'\n');
    loop {
        if let Some((protocol, version)) = parse_banner(&lines.next_segment().await.ok()??) {
            return Some((protocol, text::first_chars(version, 40).into_owned()));
        }
    }
}

fn unknown_option(options: &[&str], stderr: &str) -> Option<usize> {
    let name = stderr.split_once("line 0: Bad configuration option: ")?.1.split_whitespace().next()?;
    options.iter().position(|option| option.to_lowercase().starts_with(&format!("{name}=")))
}

fn explain_refusal(host: &str, code: Option<i32>, stderr: &str) -> String {
    let said = complaint(stderr.as_bytes());
    let fix = match code {
        Some(127) => return format!("{host} has no bgctl; install it there, on PATH or in ~/.local/bin"),
        Some(2) if stderr.contains("'remote'") => {
            return format!("bgctl on {host} is too old for {VERSION}; upgrade it there");
        }
        Some(255) if stderr.contains("Permission denied") => {
            "bgctl cannot type a password, so use a key, and ssh-add it if it has a passphrase".into()
        }
        Some(255) if stderr.contains("Host key verification failed") => {
            format!("run ssh {host} once, and check its key")
        }
        Some(255) if stderr.contains("Could not resolve") => "check the name, and ~/.ssh/config".into(),
        Some(255) | None => format!("see whether ssh {host} true works"),
        Some(code) => return format!("bgctl did not start on {host} (exit {code}): {said}"),
    };
    format!("cannot reach {host}: {said}; {fix}")
}
