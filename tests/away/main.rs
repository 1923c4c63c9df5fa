//! `--on` and `--backend slurm`, as far as they go without sshd and Slurm; `tests/system/away` has
//! both. Here `ssh` is a script that runs its command in a second instance.

#[path = "../common/mod.rs"]
mod common;
mod sweeps;

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::process::{Command, Output, Stdio};

use common::{Instance, finish, kill, lines_of, piped, signal, succeeded, until};
use rustix::process::Signal;
use serde_json::Value;

struct Pair {
    here: Instance,
    there: Instance,
}

impl Pair {
    fn new() -> Self {
        let pair = Self { here: Instance::new(), there: Instance::new() };
        let login = pair.there.program("sh");
        let mut variables: Vec<_> = login
            .get_envs()
            .map(|(name, value)| format!("{}={}", name.display(), value.unwrap().display()))
            .collect();
        variables.push(format!("HOME={}", pair.there.folder.path().display()));
        fs::create_dir(pair.here.path("bin")).unwrap();
        symlink(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/away/ssh"), pair.here.path("bin/ssh")).unwrap();
        fs::write(pair.here.path("login"), variables.join("\n")).unwrap();
        pair
    }

    fn path(&self) -> String {
        format!("{}:/usr/bin:/bin", self.here.path("bin").display())
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.here.command(&[&["run", "--on", "big"], arguments].concat());
        command.env("PATH", self.path()).env("LOCAL", "secret");
        command
    }

    fn run(&self, arguments: &[&str]) -> String {
        id(finish(piped(&mut self.command(arguments))))
    }

    /// A task that has printed `one`, and prints `two` and fails once the gate there opens.
    fn halfway(&self) -> String {
        self.there.gate("gate");
        let task = self.run(&["-c", "echo one; read <gate; echo two; exit 3"]);
        self.here.await_output(&task, "one");
        task
    }

    fn expect_second_half(&self, task: &str) {
        assert_eq!(self.here.wait(task), 3);
        assert_eq!(self.here.log(task), "one\ntwo\n");
        assert_eq!((self.here.wakes().len(), self.tasks_there().len()), (1, 1));
    }

    fn tasks_there(&self) -> Vec<Value> {
        serde_json::from_value(self.there.json(&["list", "--all"])).unwrap()
    }

    fn connections(&self) -> Vec<i64> {
        self.here.await_file("connections").lines().map(|pid| pid.parse().unwrap()).collect()
    }

    fn unplug(&self) {
        fs::write(self.here.path("unplugged"), "").unwrap();
        kill(*self.connections().last().unwrap());
    }

    fn plug_in(&self) {
        fs::remove_file(self.here.path("unplugged")).unwrap();
    }

    fn driver(&self, task: &str) -> i64 {
        self.here.status(task)["pid"].as_i64().unwrap()
    }
}

fn id(output: Output) -> String {
    succeeded(output).trim().to_owned()
}

#[test]
fn argv_env_and_folder_arrive_and_nothing_else() {
    let pair = Pair::new();
    fs::create_dir(pair.there.path("work")).unwrap();
    let line = r#"printf '%s|' "$@" "$A" "$PATH" "${LOCAL-unset}" "${PWD##*/}""#;
    let mut run =
        pair.command(&["--cwd", "~/work", "-e", "A=0", "-e", "A=1 2", "-e", "PATH=/nowhere", "/bin/sh"]);
    run.args(["-c", line, "sh", "a b", "$HOME", "'\n", ""]).arg(OsStr::from_bytes(b"\xff"));
    let task = id(finish(piped(&mut run)));
    assert_eq!(pair.here.wait(&task), 0);
    assert_eq!(pair.here.output(&["log", &task]).stdout, b"a b|$HOME|'\n||\xff|1 2|/nowhere|unset|work|");
}

#[test]
fn wakes_and_retries_stay_here() {
    let pair = Pair::new();
    let task = pair.run(&["--retries", "1", "--notify-pattern", "try", "-c", "echo try; exit 4"]);
    assert_eq!(pair.here.wait(&task), 4);
    assert_eq!(pair.here.log(&task), "try\ntry\n");
    assert_eq!(pair.here.wakes().iter().filter(|wake| wake["kind"] == "exit").count(), 1);
    for there in pair.tasks_there() {
        assert_eq!((&there["attempt"], &there["post_to"]), (&1.into(), &vec!["none"].into()));
        assert!(pair.there.json_lines(&["wakes", "--inbox", there["inbox"].as_str().unwrap()]).is_empty());
    }
}

#[test]
fn an_attempts_leftovers_end_before_the_next() {
    let pair = Pair::new();
    let line = "test -e pid && exec test ! -e /proc/$(cat pid); sleep 999 & echo $! >pid; exit 3";
    assert_eq!(pair.here.wait(&pair.run(&["--retries", "1", "-c", line])), 0);
}

#[test]
fn a_stop_ends_what_an_ended_task_has_left_there() {
    let pair = Pair::new();
    let leave = |file: &str| {
        let task = pair.run(&["-c", &format!("sleep 999 & echo $! >{file}")]);
        assert_eq!(pair.here.wait(&task), 0);
        (task, pair.there.await_file(file).trim().parse().unwrap())
    };
    let ((named, first), (_, second)) = (leave("first"), leave("second"));
    pair.here.kill_daemon();
    pair.here.ok(&["stop", &named]);
    assert!(!common::is_alive(first) && common::is_alive(second));

    pair.unplug();
    let unreached = pair.here.output(&["stop", "--all"]);
    assert_eq!(unreached.status.code(), Some(75));
    assert!(String::from_utf8_lossy(&unreached.stderr).contains("the leftovers of task 2 are not stopped"));
    pair.plug_in();
    pair.here.ok(&["stop", "--all"]);
    assert!(!common::is_alive(second));
}

#[test]
fn the_host_queues_and_times_out() {
    let pair = Pair::new();
    pair.there.ok(&["group", "set", "gpu", "--slots", "1"]);
    pair.there.ok(&["group", "pause", "gpu"]);
    let (silent, late) = (pair.run(&["-g", "gpu", "sleep", "999"]), pair.run(&["-t", "0.1", "sleep", "999"]));
    assert_eq!(pair.here.wait(&late), 124);
    until("the host's reason shows", || pair.here.status(&silent)["waiting_for"].as_str()?.find("gpu"));
    assert_eq!(pair.here.status(&silent)["state"], "queued");
    pair.there.ok(&["group", "resume", "gpu"]);
    pair.here.await_state(&silent, "running");
}

#[test]
fn a_refusal_there_is_the_tasks_reason() {
    let pair = Pair::new();
    for (arguments, cause) in [
        (&["no-such-program"][..], "no program"),
        (&["--cwd", "missing", "true"], "no folder"),
        (&["--group", "missing", "true"], "no group"),
    ] {
        let task = pair.run(arguments);
        assert_eq!(pair.here.end(&task), ("failed".into(), "spawn".into()));
        assert!(pair.here.status(&task)["detail"].as_str().unwrap().contains(cause));
    }
}

#[test]
fn a_dropped_connection_resumes_the_log() {
    let pair = Pair::new();
    let task = pair.halfway();
    pair.unplug();
    pair.there.open_gate("gate");
    until("the loss shows", || pair.here.status(&task)["detail"].as_str()?.find("big"));
    pair.plug_in();
    pair.expect_second_half(&task);
}

#[test]
fn a_killed_keeper_and_daemon_end_nothing() {
    let pair = Pair::new();
    let task = pair.halfway();
    let keeper = pair.here.status(&task)["keeper_pid"].as_i64().unwrap();
    pair.here.kill_daemon();
    kill(keeper);
    pair.here.daemon_pid();
    pair.there.open_gate("gate");
    pair.expect_second_half(&task);
}

#[test]
fn a_submission_whose_answer_was_lost_is_not_made_again() {
    let pair = Pair::new();
    let task = pair.halfway();
    let (driver, path) = (pair.driver(&task), pair.here.home.join(format!("logs/{task}.report")));
    signal(driver, Signal::STOP);
    let mut report: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    assert_eq!(report["handle"][0]["task"].take(), 1);
    fs::write(&path, report.to_string()).unwrap();
    kill(driver);
    pair.there.open_gate("gate");
    pair.expect_second_half(&task);
}

#[test]
fn a_stop_waits_for_the_host_to_return() {
    let pair = Pair::new();
    let task = pair.halfway();
    pair.unplug();
    assert!(pair.here.fails(&["stop", &task], 75).contains("as soon as it can be reached"));
    assert_eq!(pair.tasks_there()[0]["state"], "running");
    pair.plug_in();
    assert_eq!(pair.here.end(&task), ("stopped".into(), "user".into()));
    assert_eq!(pair.tasks_there()[0]["state"], "stopped");
}

#[test]
fn what_cannot_reach_the_host_is_refused() {
    let pair = Pair::new();
    let task = pair.halfway();
    assert!(pair.here.fails(&["pause", &task], 1).contains("another machine"));
    assert!(pair.here.fails(&["set", &task, "--priority", "1"], 1).contains("this machine's queue"));
}

#[test]
fn a_prompt_runs_on_the_hosts_runner_and_its_result_returns() {
    let pair = Pair::new();
    pair.there.write_settings("[runners.shout]\ncommand = ['tr', 'a-z', 'A-Z']\n");
    let mut prompt = pair.here.command(&["prompt", "--on", "big", "--runner", "shout", "hello"]);
    let task = id(finish(piped(prompt.env("PATH", pair.path()))));
    assert_eq!(pair.here.wait(&task), 0);
    assert_eq!(pair.here.status(&task)["result"], "HELLO");
}

#[test]
fn a_stop_carries_its_grace() {
    let pair = Pair::new();
    let task = pair.run(&["-c", "trap 'sleep 3; exit' TERM; echo ready; sleep 999 & wait"]);
    pair.here.await_output(&task, "ready");
    pair.here.ok(&["stop", "--grace", "0", &task]);
    let there = &pair.tasks_there()[0];
    assert_eq!((&there["state"], &there["signal"]), (&"stopped".into(), &9.into()));
    assert_eq!(pair.here.status(&task)["signal"], 9);
}

#[test]
fn a_task_that_was_cleared_there_is_lost() {
    let pair = Pair::new();
    let task = pair.halfway();
    pair.unplug();
    pair.there.ok(&["stop", "1"]);
    pair.there.ok(&["clear", "1"]);
    pair.plug_in();
    assert_eq!(pair.here.end(&task), ("interrupted".into(), "lost".into()));
}

#[test]
fn a_log_that_was_cut_there_says_so_and_keeps_its_end() {
    let pair = Pair::new();
    pair.there.gate("gate");
    let task = pair.run(&["--log-max", "64K", "-c", "echo one; read <gate; seq 100000; echo two"]);
    pair.here.await_output(&task, "one");
    pair.unplug();
    pair.there.open_gate("gate");
    pair.there.wait("1");
    pair.plug_in();
    assert_eq!(pair.here.wait(&task), 0);
    let log = pair.here.log(&task);
    assert!(log.starts_with("one\n1\n") && log.contains("bgctl dropped") && log.ends_with("100000\ntwo\n"));
}

#[test]
fn tasks_share_one_connection_and_keep_their_own_output() {
    let pair = Pair::new();
    let tasks: Vec<_> = (1..=12).map(|index| pair.run(&["seq", &index.to_string(), "100000"])).collect();
    for (task, first) in tasks.iter().zip(1..) {
        assert_eq!(pair.here.wait(task), 0);
        assert!(pair.here.log(task) == (first..=100_000).map(|line| format!("{line}\n")).collect::<String>());
    }
    assert_eq!(pair.connections().len(), 1);
}

#[test]
fn what_cannot_work_is_refused_at_once() {
    let here = Instance::new();
    for (arguments, code, cause) in [
        (&["--on", "big"][..], 1, "needs ssh"),
        (&["--on=-oProxyCommand=true"], 2, "takes a host"),
        (&["--on", "big -p 22"], 2, "takes a host"),
        (&["--backend", "slurm"], 1, "sbatch is not on PATH"),
        (&["--backend", "slurm", "--max-procs", "3"], 1, "--max-procs"),
        (&["--slurm=--output=x"], 2, "the task's log"),
        (&["--slurm=-a1-3"], 2, "bgctl sweep"),
        (&["--slurm=--cluster=other"], 2, "SLURM_CLUSTERS"),
        (&["--slurm=gpu"], 2, "one argument"),
        (&["--slurm=-p gpu"], 2, "one argument"),
    ] {
        let mut run = here.command(&[&["run"], arguments, &["true"]].concat());
        let output = finish(piped(run.env("PATH", "/nowhere")));
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(code) && message.contains(cause), "{arguments:?}: {message}");
    }
}

#[test]
fn a_heartbeat_starts_no_daemon_there() {
    let there = Instance::new();
    let mut remote = piped(there.command(&["remote"]).stdin(Stdio::piped()));
    let mut input = remote.stdin.take().unwrap();
    input.write_all(b"\0\0\0\0\0\0\0\0\0\0\0\x06\"Ping\"").unwrap();
    assert!(lines_of(&mut remote).any(|line| line.contains("Hello")));
    drop(input);
    assert!(remote.wait().unwrap().success() && !there.home.exists());
}

#[test]
fn bad_slurm_settings_name_their_line() {
    for setting in ["poll = 0", "folder = ''", "folder = '$SCRATCH/jobs'", "partition = 'gpu'"] {
        let here = Instance::with_settings(&format!("[slurm]\n{setting}\n"));
        assert!(here.fails(&["run", "true"], 1).contains("line 2"));
    }
}

#[test]
fn the_driver_may_die_on_either_side_of_its_submission() {
    for point in ["driver-before-submit", "driver-after-submit"] {
        let pair = Pair::new();
        let trigger = pair.here.arm(point, "1");
        let task = pair.halfway();
        assert!(!trigger.exists(), "{point}");
        pair.there.open_gate("gate");
        pair.expect_second_half(&task);
    }
}

#[test]
#[ignore = "needs strace"]
fn the_drivers_io_may_fail_on_either_side_of_its_submission() {
    for point in ["driver-before-submit", "driver-after-submit"] {
        for fault in common::faults::FAULTS {
            let pair = Pair::new();
            pair.here.with_fault(fault, || {
                pair.here.arm(point, "1 stop");
                let task = pair.halfway();
                pair.there.open_gate("gate");
                pair.expect_second_half(&task);
            });
        }
    }
}
