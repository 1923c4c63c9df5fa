//! The unit files, and their keeping in step with the database.

use std::fs;
use std::process::Command;

use crate::common::{succeeded, until};
use crate::{Scheduler, systemctl, text, unit_folder};

impl Scheduler {
    fn tag(&self) -> String {
        bgctl::config::paths::Paths { state: self.home.clone(), config: "".into(), home: "".into() }.tag()
    }

    /// Links too.
    fn unit_files(&self) -> Vec<String> {
        let found =
            Command::new("find").arg(unit_folder()).args(["-name", &format!("*{}*", self.tag())]).output();
        String::from_utf8(found.unwrap().stdout).unwrap().lines().map(String::from).collect()
    }

    fn await_unit_files(&self, count: usize) {
        until(&format!("there are {count} unit files"), || (self.unit_files().len() == count).then_some(()));
    }
}

#[cfg(debug_assertions)]
const ADD: &[&str] = &["schedule", "add", "x", "--every", "100d", "run", "true"];

fn stamp(unit: &str) -> std::path::PathBuf {
    std::env::home_dir().unwrap().join(format!(".local/share/systemd/timers/stamp-{unit}"))
}

fn await_active(unit: &str) {
    until("the timer runs", || (systemctl(&["show", "-P", "ActiveState", unit]) == "active\n").then_some(()));
}

/// As if the machine had been off for days.
fn backdate(unit: &str) {
    succeeded(Command::new("touch").args(["-d", "3 days ago"]).arg(stamp(unit)).output().unwrap());
}

#[test]
#[ignore = "needs systemd"]
fn pause_and_remove_leave_nothing_in_systemd() {
    let bgctl = Scheduler::new();
    let unit = text(&bgctl.add_idle("x", &["run", "true"])["unit"]).to_owned();
    for action in ["pause", "remove"] {
        bgctl.ok(&["schedule", "resume", "x"]);
        await_active(&unit);
        assert_eq!(systemctl(&["is-enabled", &unit]), "enabled\n");
        bgctl.ok(&["schedule", action, "x"]);
        assert_eq!(bgctl.unit_files(), [""; 0]);
        assert_eq!(systemctl(&["list-timers", "--all", "--no-legend", &unit]), "");
        assert!(!stamp(&unit).exists());
    }
}

#[test]
#[ignore = "needs systemd"]
fn a_name_is_taken_again_only_with_force() {
    let bgctl = Scheduler::new();
    let unit = text(&bgctl.add_idle("x", &["run", "true"])["unit"]).to_owned();
    assert!(bgctl.fails(&["schedule", "add", "x", "--every", "1h", "run", "false"], 1).contains("--force"));
    bgctl.add("x", &["--force", "--calendar", "2150-01-01", "run", "false"]);
    assert!(systemctl(&["show", "-P", "TimersCalendar", &unit]).contains("2150-01-01"));
    assert_eq!(bgctl.wait(&bgctl.fire("x")), 1);
}

#[test]
#[ignore = "needs systemd"]
fn missed_runs_fire_once() {
    let bgctl = Scheduler::new();
    let unit =
        text(&bgctl.add("x", &["--every", "1h", "--overlap", "queue", "run", "true"])["unit"]).to_owned();
    await_active(&unit);
    systemctl(&["stop", &unit]);
    backdate(&unit);
    systemctl(&["start", &unit]);
    bgctl.await_tasks(1);
    until("the timer waits again", || {
        (systemctl(&["show", "-P", "SubState", &unit]) == "waiting\n").then_some(())
    });
    assert_eq!(bgctl.tasks().len(), 1);
}

#[test]
#[ignore = "needs systemd"]
fn doctor_names_a_timer_changed_by_hand_and_resume_mends_it() {
    let bgctl = Scheduler::new();
    let unit = text(&bgctl.add_idle("nightly", &["run", "true"])["unit"]).to_owned();
    let file = unit_folder().join(&unit);
    let edit = || fs::write(&file, fs::read_to_string(&file).unwrap().replace("1ms", "1h")).unwrap();
    let changes: [(&dyn Fn(), _); 4] = [
        (&edit, "was changed by hand"),
        (&|| fs::remove_file(&file).unwrap(), "is missing"),
        (&|| drop(systemctl(&["disable", &unit])), "is disabled"),
        (&|| drop(systemctl(&["stop", &unit])), "is stopped"),
    ];
    for (change, finding) in changes {
        change();
        bgctl.kill_daemon();
        let doctor = bgctl.output(&["doctor"]);
        assert!(String::from_utf8_lossy(&doctor.stdout).contains(&format!("{unit} {finding}")), "{doctor:?}");
        assert_eq!(doctor.status.code(), Some(1));
        bgctl.ok(&["schedule", "resume", "nightly"]);
        await_active(&unit);
        bgctl.ok(&["doctor"]);
    }
}

#[test]
#[ignore = "needs systemd"]
fn the_units_of_a_removed_instance_clear_themselves_away_whatever_its_path() {
    let mut bgctl = Scheduler::new();
    bgctl.0.home = bgctl.path("a \"b\" 'c' %h $HOME ${X} \\n ; é");
    bgctl.add("x", &["--every", "1s", "run", "true"]);
    bgctl.await_tasks(1);
    until("the folder is gone", || fs::remove_dir_all(&bgctl.home).ok());
    bgctl.await_unit_files(0);
}

#[test]
#[ignore = "needs systemd"]
fn unfinished_work_enables_a_service_that_resumes_it() {
    let bgctl = Scheduler::new();
    let id = bgctl.run(&["--delay", "2s", "-c", "echo ran >out"]);
    bgctl.await_unit_files(2);
    bgctl.ok(&["daemon", "stop"]);
    let service = format!("bgctl-boot-{}.service", bgctl.tag());
    assert_eq!(systemctl(&["is-enabled", &service]), "enabled\n");
    systemctl(&["start", &service]);
    assert_eq!(bgctl.await_file("out"), "ran\n");
    assert_eq!(bgctl.wait(&id), 0);
    until("an idle daemon has removed the service", || {
        bgctl.daemon_pid();
        bgctl.ok(&["daemon", "stop"]);
        bgctl.unit_files().is_empty().then_some(())
    });
}

#[cfg(debug_assertions)]
#[test]
#[ignore = "needs systemd"]
fn a_crash_at_any_step_leaves_timers_and_database_in_step() {
    let bgctl = Scheduler::new();
    for point in ["before-commit", "after-commit", "before-timer-call", "after-timer-call"] {
        for passage in 1..=5 {
            for (command, files) in [(ADD, 3), (&["schedule", "remove", "x"], 0)] {
                let trigger = bgctl.arm(&format!("daemon-{point}"), &passage.to_string());
                bgctl.ok(command);
                let has_crashed = fs::remove_file(&trigger).is_err();
                assert!(has_crashed || passage > 1, "{point}");
                assert_eq!(bgctl.unit_files().len(), files, "{point} {passage}");
                until("doctor is content", || bgctl.output(&["doctor"]).status.success().then_some(()));
            }
        }
    }
}

#[cfg(debug_assertions)]
#[test]
#[ignore = "needs systemd"]
fn the_next_daemon_finishes_a_change_that_nobody_repeats() {
    let bgctl = Scheduler::new();
    for (command, before, after) in [(ADD, 0, 3), (&["schedule", "remove", "x"], 3, 0)] {
        bgctl.arm("daemon-before-timer-call", "1 stop");
        let mut client = bgctl.spawn(command);
        let daemon = bgctl.await_stopped_program();
        client.kill().and_then(|()| client.wait()).unwrap();
        crate::common::kill(daemon);
        fs::remove_file(bgctl.home.join("crash/stopped")).unwrap();
        assert_eq!(bgctl.unit_files().len(), before);
        // It waits for the timers' turn.
        bgctl.output(&["doctor"]);
        assert_eq!(bgctl.unit_files().len(), after);
    }
}

#[cfg(debug_assertions)]
#[test]
#[ignore = "needs systemd"]
fn an_error_at_a_call_leaves_timers_and_database_in_step() {
    let bgctl = Scheduler::new();
    for fault in crate::common::faults::FAULTS {
        let mut was_met = false;
        for point in ["daemon-before-timer-call", "daemon-after-timer-call"] {
            was_met |= bgctl.with_fault(fault, || {
                bgctl.arm(point, "1 stop");
                // A refusal names its cause, and leaves nothing behind.
                if !bgctl.output(ADD).status.success() {
                    assert_eq!(bgctl.ok(&["schedule", "list", "--json"]), "[]\n", "{point} {fault:?}");
                    bgctl.ok(ADD);
                }
            });
            assert_eq!(bgctl.unit_files().len(), 3, "{point} {fault:?}");
            bgctl.ok(&["doctor"]);
            bgctl.ok(&["schedule", "remove", "x"]);
        }
        assert!(was_met, "{fault:?}");
    }
}
