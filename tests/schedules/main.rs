//! Schedules, through the real programs and, where marked, real timers.

#[path = "../common/mod.rs"]
mod common;

mod import;
mod runs;
mod sweeps;
mod timers;
mod times;

use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;

use common::{Instance, succeeded, until};
use serde_json::Value;

/// An instance that takes its timers with it.
struct Scheduler(Instance);

impl Scheduler {
    fn new() -> Self {
        Self(Instance::new())
    }

    fn add(&self, name: &str, arguments: &[&str]) -> Value {
        self.json(&[&["schedule", "add", name], arguments].concat())
    }

    /// One that fires only when it is told to.
    fn add_idle(&self, name: &str, arguments: &[&str]) -> Value {
        self.add(name, &[&["--every", "100d"], arguments].concat())
    }

    fn show(&self, name: &str) -> Value {
        self.json(&["schedule", "show", name])
    }

    fn fire(&self, name: &str) -> String {
        self.ok(&["schedule", "fire", name]).trim().to_owned()
    }

    fn tasks(&self) -> Vec<Value> {
        serde_json::from_value(self.json(&["list", "--all"])).unwrap()
    }

    fn await_tasks(&self, count: usize) -> Vec<Value> {
        until(&format!("there are {count} tasks"), || Some(self.tasks()).filter(|tasks| tasks.len() >= count))
    }
}

impl Deref for Scheduler {
    type Target = Instance;

    fn deref(&self) -> &Instance {
        &self.0
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        if self.home.join("socket").exists() {
            let listing = self.output(&["schedule", "list", "--json"]).stdout;
            for schedule in serde_json::from_slice::<Vec<Value>>(&listing).unwrap_or_default() {
                self.output(&["schedule", "remove", text(&schedule["name"])]);
            }
        }
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn systemctl(arguments: &[&str]) -> String {
    succeeded(Command::new("systemctl").arg("--user").args(arguments).output().unwrap())
}

fn unit_folder() -> PathBuf {
    std::env::home_dir().unwrap().join(".config/systemd/user")
}

#[test]
fn without_systemd_add_refuses_and_says_why() {
    let bgctl = Instance::new();
    let mut add = bgctl.command(&["schedule", "add", "x", "--every", "5m", "run", "true"]);
    let output = add.env("BGCTL_BACKEND", "process").output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1));
    assert!(message.contains("schedules need systemd, and BGCTL_BACKEND=process"), "{message}");
    assert_eq!(bgctl.ok(&["schedule", "list", "--json"]), "[]\n");
    bgctl.ok(&["daemon", "stop"]);
}

#[test]
fn bad_input_gets_one_line_with_the_cause() {
    let bgctl = Instance::new();
    for (arguments, cause) in [
        (&["../x", "--every", "1m", "run"][..], "letters, digits"),
        (&["a%h", "--every", "1m", "run"], "letters, digits"),
        (&["x", "--every", "0", "run"], "at least 1s"),
        (&["x", "--every", "1.5s", "run"], "whole seconds"),
        (&["x", "--every", "1h1s", "run"], "whole minutes"),
        (&["x", "--cron", "* * * *", "run"], "five fields"),
        (&["x", "--cron", "0 24 * * *", "run"], "'24' is no hour"),
        (&["x", "--cron", "*/90 * * * *", "run"], "use --every"),
        (&["x", "--cron", "0 22-2 * * *", "run"], "22-23,0-2"),
        (&["x", "--cron", "@reboot", "run"], "not a time"),
        (&["x", "--every", "1m", "run", "--after", "1"], "one run only"),
    ] {
        let message = bgctl.fails(&[&["schedule", "add"], arguments, &["true"]].concat(), 2);
        assert!(message.contains(cause), "{message}");
    }
    for action in ["show", "fire", "pause", "resume", "remove"] {
        assert!(bgctl.fails(&["schedule", action, "x"], 1).contains("there is no schedule 'x'"));
    }
}

#[test]
fn add_checks_the_channel_the_runner_and_the_program_at_once() {
    let bgctl = Instance::new();
    let add =
        |job: &[&str], code| bgctl.fails(&[&["schedule", "add", "x", "--every", "1h"], job].concat(), code);
    assert!(add(&["run", "no-such-program"], 127).contains("no program"));
    for job in [&["run", "--post-to", "nowhere", "true"][..], &["prompt", "--runner", "nowhere", "hello"]] {
        let refusal = bgctl.output(job);
        assert_eq!(add(job, refusal.status.code().unwrap()).as_bytes(), refusal.stderr);
    }
}
