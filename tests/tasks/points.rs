//! Kills the client, the daemon and the keeper at each named point, or makes their next I/O fail there,
//! and checks the promises after each.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use serde_json::Value;

use crate::common::faults::{FAULTS, Fault};
use crate::common::*;

const CLIENT: [&str; 3] = ["client-before-send", "client-after-send", "client-after-reply"];
const KEEPER: [&str; 7] = [
    "keeper-before-claim",
    "keeper-after-claim",
    "keeper-after-spawn",
    "keeper-after-start",
    "keeper-before-record",
    "keeper-after-record",
    "keeper-after-notice",
];
const DAEMON: [&str; 9] = [
    "daemon-after-request",
    "daemon-before-commit",
    "daemon-after-commit",
    "daemon-before-reply",
    "daemon-after-reply",
    "daemon-before-assignment",
    "daemon-after-order",
    "daemon-before-notify",
    "daemon-after-notify",
];
const UNITS: [&str; 2] = ["daemon-before-start-unit", "daemon-after-start-unit"];
const ONCE: [&str; 2] = ["daemon-before-claim-removal", "daemon-before-stop"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Harm {
    Kill,
    Error(Fault),
}

/// Two tasks share one slot, and a third is stopped. Each notes its start in a file.
fn scenario(bg: &Instance, point: &str, passage: u32, harm: Harm) {
    let posts = bg.path("posts");
    let command = format!("echo $BGCTL_TASK_ID $BGCTL_EVENT >>{}", posts.display());
    bg.write_settings(&format!("[channels.file]\ntype = 'command'\ncommand = ['sh', '-c', '{command}']"));
    let context = format!("{point}, passage {passage}, {harm:?}");
    bg.daemon_pid();
    let trigger = bg.arm(point, &format!("{passage} {}", if harm == Harm::Kill { "kill" } else { "stop" }));
    // A client that is killed, or names its own error, is run again, as its user would.
    let gets_through = |output: &std::process::Output| {
        let has_failed =
            output.status.code() == Some(1) && output.stderr.windows(8).any(|word| word == b"os error");
        output.status.code().is_some() && !(point.starts_with("client") && has_failed)
    };
    let persist = |arguments: &[&str]| {
        until("a client gets through", || Some(bg.output(arguments)).filter(gets_through))
    };
    let run = |options: &[&str], rest: &str| {
        let line = format!("echo $BGCTL_TASK_ID $$ >>starts; {rest}");
        succeeded(persist(&[&["run"], options, &["-c", &line]].concat())).trim().parse::<u64>().unwrap()
    };
    let queued = [
        "--gentle",
        "--group",
        "queue",
        "--notify-pattern",
        "ready",
        "--post-to",
        "hud",
        "--post-to",
        "file",
    ];
    let finite = [run(&queued, "echo ready; exit 7"), run(&queued, "echo ready; exit 7")];
    let endless = run(&["--name", "endless"], "echo ready; exec sleep 999");
    persist(&["wait", &endless.to_string(), "--for", "ready"]);
    succeeded(persist(&["stop", "--group", "default"]));
    persist(&["wait", "--group", "queue"]);
    let mut wakes = BTreeMap::new();
    let mut read_wakes = || {
        let output = bg.output(&["wakes", "--json"]);
        for wake in String::from_utf8(output.stdout)
            .unwrap()
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
        {
            let is_repeat = wake["redelivered"] == true;
            assert!(wakes.insert(wake["id"].as_u64().unwrap(), wake).is_none() || is_repeat, "{context}");
        }
        output.status.success().then_some(())
    };
    until("the wakes are read", &mut read_wakes);
    persist(&["daemon", "stop"]);
    until("the wakes are read", &mut read_wakes);
    until(&format!("{context} is reached"), || (!trigger.exists()).then_some(()));

    let tasks = bg.json(&["list", "--all"]);
    let tasks = tasks.as_array().unwrap();
    // Only a client that died after sending makes a task whose id nobody saw.
    assert!(tasks.len() == 3 || (tasks.len() == 4 && point.starts_with("client-after")), "{context}");
    let starts = fs::read_to_string(bg.path("starts")).unwrap();
    let starts: Vec<(u64, i64)> = starts
        .lines()
        .map(|line| line.split_once(' ').unwrap())
        .map(|(id, pid)| (id.parse().unwrap(), pid.parse().unwrap()))
        .collect();
    assert_eq!(
        starts.len(),
        starts.iter().map(|(id, _)| id).collect::<BTreeSet<_>>().len(),
        "{context}: started twice"
    );
    assert!(!starts.iter().any(|(_, pid)| is_alive(*pid)), "{context}: a process is left");
    for task in tasks {
        let id = task["id"].as_u64().unwrap();
        let kinds: Vec<_> = wakes
            .values()
            .filter(|wake| wake["task"] == id)
            .map(|wake| wake["kind"].as_str().unwrap())
            .collect();
        if task["state"] == "interrupted" {
            assert!(
                harm == Harm::Kill && point.starts_with("keeper") && task["reason"] == "lost",
                "{context}: {task}"
            );
            assert!(kinds == ["exit"] || kinds == ["output", "exit"], "{context}: {kinds:?}");
        } else if task["name"] == "endless" {
            assert_eq!((&task["state"], kinds), (&"stopped".into(), vec!["exit"]), "{context}");
        } else {
            assert_eq!((&task["exit_code"], kinds), (&7.into(), vec!["output", "exit"]), "{context}");
            assert_eq!(bg.log(&id.to_string()), "ready\n", "{context}");
        }
    }
    assert!(
        finite.iter().chain([&endless]).all(|id| tasks.iter().any(|task| task["id"] == *id)),
        "{context}"
    );
    let hud = bg.json_lines(&["hud"]);
    let entries = |task: &Value| hud.iter().filter(|entry| entry["task"] == task["id"]).count();
    let matches = |task: &Value| {
        wakes.values().filter(|wake| wake["task"] == task["id"] && wake["kind"] == "output").count()
    };
    for task in tasks.iter().filter(|task| task["name"].is_null()) {
        let line = format!("{} {}\n", task["id"], task["state"].as_str().unwrap());
        until(&format!("{context} is posted"), || {
            fs::read_to_string(&posts).ok().filter(|posted| posted.contains(&line))
        });
    }
    assert!(
        tasks.iter().all(|task| entries(task) == matches(task) + usize::from(task["state"] != "stopped")),
        "{context}: {hud:?}"
    );
    bg.ok(&["doctor"]);
    until(&format!("{context} leaves no claim"), || {
        let is_claim =
            |entry: fs::DirEntry| fs::read(entry.path()).is_ok_and(|content| content.starts_with(b"{"));
        (!fs::read_dir(bg.home.join("run")).unwrap().flatten().any(is_claim)).then_some(())
    });
}

fn kill_at(points: &[&str], passages: &[u32]) {
    for point in points {
        for &passage in passages {
            scenario(&Instance::new(), point, passage, Harm::Kill);
        }
    }
}

/// A program may end before it makes such a call, but each error must be met somewhere.
fn fail_at(points: &[&str], passages: &[u32], faults: &[Fault]) {
    for &fault in faults {
        let mut was_met = false;
        for point in points {
            for &passage in passages {
                let bg = Instance::new();
                was_met |= bg.with_fault(fault, || scenario(&bg, point, passage, Harm::Error(fault)));
            }
        }
        assert!(was_met, "{fault:?}");
    }
}

#[test]
fn the_client_may_die_anywhere() {
    kill_at(&CLIENT, &[1, 3, 7, 9, 10]);
}

#[test]
fn a_keeper_may_die_anywhere() {
    kill_at(&KEEPER, &[1, 2]);
}

#[test]
fn the_daemon_may_die_anywhere() {
    kill_at(&DAEMON, &[1, 2, 3]);
    kill_at(&DAEMON[..5], &[4, 5, 6]);
    kill_at(&ONCE, &[1]);
}

#[test]
#[ignore = "needs systemd"]
fn the_daemon_may_die_over_a_call_to_systemd() {
    kill_at(&UNITS, &[1, 2]);
}

#[test]
#[ignore = "needs strace"]
fn a_clients_io_may_fail_anywhere() {
    // It opens and writes no file after these.
    fail_at(&CLIENT, &[1], &FAULTS[3..]);
}

#[test]
#[ignore = "needs strace"]
fn a_keepers_io_may_fail_anywhere() {
    fail_at(&KEEPER, &[1], &FAULTS);
}

#[test]
#[ignore = "needs strace"]
fn the_daemons_io_may_fail_anywhere() {
    fail_at(&[&DAEMON[..], &ONCE].concat(), &[1], &FAULTS);
    fail_at(&DAEMON, &[3], &FAULTS);
}

#[test]
#[ignore = "needs systemd"]
fn an_error_may_come_with_a_call_to_systemd() {
    fail_at(&UNITS, &[1, 2], &FAULTS);
}
