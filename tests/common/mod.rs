//! An instance of bgctl for one test, driven through the real programs.
//!
//! `BGCTL_TEST_BACKEND=systemd` runs the same tests on transient units; see `tests/on-systemd`.
#![allow(dead_code)] // Each test program uses its own part of this.

pub mod faults;

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

pub const BGCTL: &str = env!("CARGO_BIN_EXE_bgctl");
/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

pub fn on_systemd() -> bool {
    env::var("BGCTL_TEST_BACKEND").is_ok_and(|backend| backend == "systemd")
}

pub struct Instance {
    /// The tasks' folder.
    pub folder: tempfile::TempDir,
    /// `BGCTL_HOME`.
    pub home: PathBuf,
    pub program: PathBuf,
    uses_systemd: bool,
}

impl Instance {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { home: folder.path().join("state"), folder, program: BGCTL.into(), uses_systemd: on_systemd() }
    }

    pub fn without_systemd() -> Self {
        let mut instance = Self::new();
        instance.uses_systemd = false;
        instance
    }

    /// With a copy of the programs in its own `bin`.
    pub fn installed() -> Self {
        let mut instance = Self::new();
        instance.install();
        instance.program = instance.path("bin/bgctl");
        instance
    }

    pub fn install(&self) {
        // In another process, or a parallel test's fork would hold a file open for writing.
        let sources = ["bgctl", "bgctld", "bgctl-keeper"].map(|name| Path::new(BGCTL).with_file_name(name));
        succeeded(self.program("install").arg("-Dt").arg("bin").args(sources).output().unwrap());
    }

    pub fn with_settings(settings: &str) -> Self {
        let instance = Self::new();
        instance.write_settings(settings);
        instance
    }

    pub fn write_settings(&self, settings: &str) {
        fs::create_dir_all(&self.home).unwrap();
        fs::write(self.home.join("config.toml"), settings).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Any program, in a clean environment that points bgctl at this instance.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        let path = format!("{}:/usr/local/bin:/usr/bin:/bin", self.program.parent().unwrap().display());
        command.env_clear().env("PATH", path).env("BGCTL_HOME", &self.home).env("LANG", "C.UTF-8");
        if self.uses_systemd {
            command.envs(["HOME", "XDG_RUNTIME_DIR"].map(|name| (name, env::var(name).unwrap())));
        } else {
            command.env("HOME", self.folder.path()).env("BGCTL_BACKEND", "process");
        }
        command.current_dir(self.folder.path()).stdin(Stdio::null());
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(&self.program);
        command.args(arguments);
        command
    }

    pub fn output(&self, arguments: &[&str]) -> Output {
        finish(self.spawn(arguments))
    }

    pub fn output_with_input(&self, arguments: &[&str], input: &[u8]) -> Output {
        let mut child = piped(self.command(arguments).stdin(Stdio::piped()));
        // A refusal may come before all of it is read.
        let _ = child.stdin.take().unwrap().write_all(input);
        finish(child)
    }

    /// A line for bash, as a user would type it.
    pub fn typed(&self, line: &str) -> Output {
        finish(piped(self.program("bash").args(["-c", line])))
    }

    pub fn spawn(&self, arguments: &[&str]) -> Child {
        piped(&mut self.command(arguments))
    }

    /// Its standard output; it must succeed.
    pub fn ok(&self, arguments: &[&str]) -> String {
        succeeded(self.output(arguments))
    }

    /// Its standard error; it must succeed.
    pub fn remark(&self, arguments: &[&str]) -> String {
        let output = self.output(arguments);
        let remark = String::from_utf8_lossy(&output.stderr).into_owned();
        assert!(output.status.success(), "{arguments:?}: {remark}");
        remark
    }

    /// Its one line of standard error; it must exit with `code`.
    pub fn fails(&self, arguments: &[&str], code: i32) -> String {
        let output = self.output(arguments);
        let message = String::from_utf8_lossy(&output.stderr).into_owned();
        assert_eq!(output.status.code(), Some(code), "{arguments:?}: {message}");
        assert_eq!(message.lines().count(), 1, "{message}");
        message
    }

    pub fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.ok(&[&["--json"], arguments].concat())).unwrap()
    }

    pub fn json_lines(&self, arguments: &[&str]) -> Vec<Value> {
        let text = self.ok(&[&["--json"], arguments].concat());
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// `bgctl run`, returning the id.
    pub fn run(&self, arguments: &[&str]) -> String {
        self.ok(&[&["run"], arguments].concat()).trim().to_owned()
    }

    pub fn batch(&self, options: &[&str], lines: &str) -> Vec<String> {
        let output = self.output_with_input(&[&["run", "--batch"], options].concat(), lines.as_bytes());
        succeeded(output).lines().map(String::from).collect()
    }

    pub fn shell(&self, line: &str) -> String {
        self.run(&["-c", line])
    }

    pub fn wait(&self, task: &str) -> i32 {
        self.output(&["wait", task]).status.code().unwrap()
    }

    /// Returns once the daemon has the request, which is when it has answered a later one.
    pub fn begin_waiting(&self, arguments: &[&str]) -> Child {
        let waiter = self.spawn(&[&["wait"], arguments].concat());
        await_request(&waiter);
        self.ok(&["list"]);
        waiter
    }

    pub fn status(&self, task: &str) -> Value {
        self.json(&["status", task])
    }

    /// Its state and reason, once it has ended.
    pub fn end(&self, task: &str) -> (String, String) {
        self.wait(task);
        let status = self.status(task);
        (status["state"].as_str().unwrap().into(), status["reason"].as_str().unwrap().into())
    }

    pub fn await_state(&self, task: &str, state: &str) -> Value {
        until(&format!("task {task} is {state}"), || {
            Some(self.status(task)).filter(|status| status["state"] == state)
        })
    }

    pub fn await_output(&self, task: &str, pattern: &str) {
        self.ok(&["wait", task, "--for", pattern]);
    }

    pub fn log(&self, task: &str) -> String {
        self.ok(&["log", task])
    }

    /// Reads, and so acknowledges, the default inbox.
    pub fn wakes(&self) -> Vec<Value> {
        self.json_lines(&["wakes"])
    }

    /// Whether any file of the state folder has this text.
    pub fn state_holds(&self, text: &str) -> bool {
        self.program("grep").args(["-rqaF", text]).arg(&self.home).status().unwrap().success()
    }

    pub fn daemon_pid(&self) -> i64 {
        self.json(&["daemon", "status"])["pid"].as_i64().unwrap()
    }

    pub fn kill_daemon(&self) {
        kill(self.daemon_pid());
    }

    /// Sets a trigger for a point of `sys::crash`. It is gone once it has gone off.
    pub fn arm(&self, point: &str, action: &str) -> PathBuf {
        let trigger = self.home.join("crash").join(point);
        fs::create_dir_all(self.home.join("crash")).unwrap();
        fs::write(self.home.join("trigger"), action).unwrap();
        fs::rename(self.home.join("trigger"), &trigger).unwrap();
        trigger
    }

    /// The pid of the program that has reached a point armed with `stop`.
    pub fn await_stopped_program(&self) -> i64 {
        let pid = self.await_file("state/crash/stopped").trim().parse().unwrap();
        until("it stands still", || (process_state(pid) == Some('T')).then_some(pid))
    }

    /// Makes a gate: a task's `read <NAME` waits until [`Self::open_gate`].
    pub fn gate(&self, name: &str) {
        rustix::fs::mkfifoat(rustix::fs::CWD, self.path(name), 0o600.into()).unwrap();
    }

    pub fn open_gate(&self, name: &str) {
        let flags = rustix::fs::OFlags::WRONLY | rustix::fs::OFlags::NONBLOCK | rustix::fs::OFlags::CLOEXEC;
        let gate = until(&format!("a task waits at {name}"), || {
            rustix::fs::open(self.path(name), flags, 0.into()).ok()
        });
        fs::File::from(gate).write_all(b"\n").unwrap();
    }

    /// A line that a task has written to a file of its folder.
    pub fn await_file(&self, name: &str) -> String {
        until(&format!("{name} is written"), || {
            fs::read_to_string(self.path(name)).ok().filter(|text| text.ends_with('\n'))
        })
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        if !self.home.join("socket").exists() {
            return;
        }
        let quietly = |arguments: &[&str]| {
            self.command(arguments).output().map(|output| output.stdout).unwrap_or_default()
        };
        let backend = serde_json::from_slice::<Value>(&quietly(&["daemon", "status", "--json"]))
            .unwrap_or_default()["backend"]
            .clone();
        quietly(&["stop", "--grace", "0", "--all"]);
        quietly(&["daemon", "stop"]);
        if self.uses_systemd && !backend.is_null() && !std::thread::panicking() {
            assert_eq!(backend, "systemd", "this run is to test transient units");
        }
    }
}

/// Returns once a client has connected, and sleeps over its answer.
pub fn await_request(client: &Child) {
    let has_socket = || {
        fs::read_link(format!("/proc/{}/fd/3", client.id()))
            .is_ok_and(|target| target.to_string_lossy().starts_with("socket"))
    };
    until("it waits", || (has_socket() && process_state(client.id().into()) == Some('S')).then_some(()));
}

pub fn piped(command: &mut Command) -> Child {
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Waits for it, and fails the test if it hangs.
pub fn finish(child: Child) -> Output {
    let (pid, (sender, receiver)) = (child.id(), std::sync::mpsc::channel());
    std::thread::spawn(move || sender.send(child.wait_with_output().unwrap()));
    receiver.recv_timeout(PATIENCE).unwrap_or_else(|_| {
        let arguments = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        kill(pid.into());
        panic!("this hangs: {}", arguments.replace('\0', " "))
    })
}

pub fn succeeded(output: Output) -> String {
    assert!(output.status.success(), "{}: {}", output.status, String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

pub fn lines_of(child: &mut Child) -> impl Iterator<Item = String> + use<> {
    BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap)
}

/// Waits for a condition.
pub fn until<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// The letter of its state in `/proc`, or `None` if it has ended.
pub fn process_state(pid: i64) -> Option<char> {
    let stat = fs::read_to_string(Path::new("/proc").join(pid.to_string()).join("stat")).ok()?;
    stat.rsplit_once(") ")?.1.chars().next().filter(|&state| state != 'Z')
}

pub fn is_alive(pid: i64) -> bool {
    process_state(pid).is_some()
}

pub fn signal(pid: i64, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

/// SIGKILL, for a process of this test's own. Returns when it has ended.
pub fn kill(pid: i64) {
    signal(pid, Signal::KILL);
    until("a killed process has ended", || (!is_alive(pid)).then_some(()));
}
