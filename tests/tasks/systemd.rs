//! What only transient units and the journal can show.

use std::sync::Mutex;

use crate::common::*;

/// These tests restart the manager and the bus under each other.
static MANAGER: Mutex<()> = Mutex::new(());

fn systemctl(bg: &Instance, arguments: &[&str]) -> String {
    succeeded(bg.program("systemctl").arg("--user").args(arguments).output().unwrap())
}

fn unit(bg: &Instance, id: &str) -> String {
    bg.await_state(id, "running")["unit"].as_str().unwrap().to_owned()
}

#[test]
#[ignore = "needs systemd"]
fn a_unit_holds_nothing_of_its_task_and_goes_when_it_ends() {
    let (bg, _turn) = (Instance::new(), MANAGER.lock());
    let id = bg.run(&["--gentle", "--env", "TOKEN=hunter2", "-c", "sleep 999; echo confidential"]);
    let unit = unit(&bg, &id);
    let properties = systemctl(&bg, &["show", &unit]);
    assert!(properties.contains("ActiveState=active") && properties.contains("Slice=bgctl_gentle.slice\n"));
    assert_eq!(systemctl(&bg, &["show", "--value", "-p", "CPUWeight", "bgctl_gentle.slice"]), "10\n");
    assert!(!properties.contains("hunter2") && !properties.contains("confidential"));
    systemctl(&bg, &["stop", &unit]);
    assert_eq!((bg.end(&id), bg.wakes().len()), (("interrupted".into(), "external".into()), 1));
    until("the unit is collected", || {
        systemctl(&bg, &["list-units", "--all", "--no-legend", &unit]).is_empty().then_some(())
    });
}

#[test]
#[ignore = "needs systemd"]
fn a_unit_that_is_killed_whole_ends_its_task() {
    let (bg, _turn) = (Instance::new(), MANAGER.lock());
    let id = bg.shell("sleep 999");
    let _ = bg.program("systemctl").args(["--user", "kill", "--signal=KILL", &unit(&bg, &id)]).output();
    assert_eq!(bg.end(&id), ("interrupted".into(), "lost".into()));
}

#[test]
#[ignore = "needs systemd"]
fn a_property_that_the_manager_lacks_is_left_out_only_if_it_can_be() {
    use bgctl::backend::manager::{Manager, Scope, service};
    let (bg, _turn) = (Instance::new(), MANAGER.lock());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let manager = Manager::new(Scope::find().unwrap());
    let start = |dispensable| {
        let mut properties = service("test", "/usr/bin/touch".as_ref(), "ran", bg.folder.path()).unwrap();
        properties.extend([("NewPolicy", "continue".into()), ("Type", "new".into())]);
        runtime.block_on(manager.start_dispensing_with(dispensable, "too-new.service", properties))
    };
    assert!(start(&["Type"]).is_err());
    start(&["NewPolicy", "Type"]).unwrap();
    until("it has run", || bg.path("ran").exists().then_some(()));
}

#[test]
#[ignore = "needs systemd"]
fn a_keeper_that_cannot_run_fails_its_task() {
    let (bg, _turn) = (Instance::installed(), MANAGER.lock());
    bg.daemon_pid();
    std::fs::write(bg.path("damaged"), "").unwrap();
    std::fs::rename(bg.path("damaged"), bg.path("bin/bgctl-keeper")).unwrap();
    assert_eq!(bg.end(&bg.run(&["--gentle", "true"])), ("failed".into(), "spawn".into()));
    bg.install();
    until("units are tried again", || (bg.json(&["daemon", "status"])["backend"] == "systemd").then_some(()));
    assert_eq!(bg.wait(&bg.run(&["--gentle", "--backend", "systemd", "true"])), 0);
}

#[test]
#[ignore = "needs systemd"]
fn reloads_and_reexecs_end_nothing() {
    let (bg, _turn) = (Instance::new(), MANAGER.lock());
    bg.gate("gate");
    let id = bg.shell("read <gate; exit 7");
    bg.await_state(&id, "running");
    for verb in ["daemon-reload", "daemon-reexec"] {
        systemctl(&bg, &[verb]);
        assert_eq!(bg.wait(&bg.run(&["--gentle", "true"])), 0);
        assert_eq!(bg.status(&id)["state"], "running");
    }
    bg.open_gate("gate");
    assert_eq!(bg.wait(&id), 7);
}

#[test]
#[ignore = "needs systemd"]
fn a_plain_process_outlives_the_daemons_unit() {
    let (bg, _turn) = (Instance::new(), MANAGER.lock());
    let id = bg.run(&["--backend", "process", "sleep", "999"]);
    assert_eq!(bg.await_state(&id, "running")["backend"], "process");
    bg.ok(&["daemon", "stop"]);
    bg.kill_daemon();
    assert_eq!(bg.status(&id)["state"], "running");
}

#[test]
#[ignore = "needs systemd"]
fn the_journal_has_each_change_and_output_only_on_request() {
    let bg = Instance::new();
    for (option, expected) in [
        ("--gentle", &["task 1 started", "task 1 failed (exit 3)"][..]),
        ("--journal", &["task 2 started", "<1>out", "task 2 failed (exit 3)"]),
    ] {
        let id = bg.run(&[option, "-c", "echo '<1>out'; exit 3"]);
        let mut messages = until("the journal has the end", || {
            let entries = String::from_utf8(bg.output(&["log", "--journal", "--json", &id]).stdout).unwrap();
            let message = |line| {
                serde_json::from_str::<serde_json::Value>(line).unwrap()["MESSAGE"]
                    .as_str()
                    .unwrap()
                    .to_owned()
            };
            (entries.lines().count() >= expected.len())
                .then(|| entries.lines().map(message).collect::<Vec<_>>())
        });
        messages.sort_by_key(|message| expected.iter().position(|known| known == message));
        assert_eq!(messages, expected);
    }
}
