//! Brief tasks of one batch, which keepers and their units serve in turn.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use rustix::process::Signal;

use crate::common::*;

fn with_slots(slots: &str) -> Instance {
    let bg = Instance::new();
    bg.ok(&["group", "set", "few", "--slots", slots]);
    bg
}

/// Each task notes its id and slot, and then runs `rest`.
fn add(bg: &Instance, count: usize, rest: &str) {
    bg.batch(
        &["--group", "few"],
        &format!("echo $BGCTL_TASK_ID $BGCTL_SLOT >>starts; {rest}\n").repeat(count),
    );
}

fn starts(bg: &Instance) -> BTreeMap<u64, u64> {
    let mut starts = BTreeMap::new();
    for line in fs::read_to_string(bg.path("starts")).unwrap_or_default().lines() {
        let (id, slot) = line.split_once(' ').unwrap();
        assert!(starts.insert(id.parse().unwrap(), slot.parse().unwrap()).is_none(), "{id} started twice");
    }
    starts
}

fn assert_each_ran_once(bg: &Instance, count: u64) {
    bg.ok(&["wait", "--group", "few"]);
    let mut woken: Vec<_> = bg.wakes().iter().map(|wake| wake["task"].as_u64().unwrap()).collect();
    woken.sort();
    assert_eq!(woken, (1..=count).collect::<Vec<_>>());
    assert_eq!(woken, starts(bg).into_keys().collect::<Vec<_>>());
}

fn units(bg: &Instance) -> Vec<String> {
    let tasks = bg.json(&["list", "--all"]);
    tasks.as_array().unwrap().iter().map(|task| task["unit"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn the_daemon_may_die_anywhere_in_a_batch() {
    for point in
        ["daemon-before-commit", "daemon-after-commit", "daemon-before-assignment", "daemon-after-order"]
    {
        let bg = with_slots("2");
        let trigger = bg.arm(point, "12");
        add(&bg, 40, "");
        assert_each_ran_once(&bg, 40);
        assert!(!trigger.exists(), "{point}");
    }
}

#[test]
fn a_keeper_that_dies_between_two_tasks_loses_neither() {
    let bg = with_slots("2");
    let trigger = bg.arm("keeper-before-claim", "15");
    add(&bg, 40, "");
    assert_each_ran_once(&bg, 40);
    assert!(!trigger.exists());
}

#[test]
fn an_assignment_that_outlives_its_daemon_starts_its_task_once() {
    let bg = with_slots("1");
    bg.arm("keeper-before-claim", "5 stop");
    add(&bg, 10, "");
    let keeper = bg.await_stopped_program();
    bg.kill_daemon();
    assert_eq!(bg.status("5")["waiting_for"], "its keeper to start");
    signal(keeper, Signal::CONT);
    assert_each_ran_once(&bg, 10);
}

#[test]
fn one_slot_keeps_the_order_and_leaves_few_keepers() {
    let bg = with_slots("1");
    (0..3).for_each(|_| add(&bg, 40, ""));
    assert_each_ran_once(&bg, 120);
    let expected: String = (1..=120).map(|id| format!("{id} 0\n")).collect();
    assert_eq!(bg.await_file("starts"), expected);
    until("the spares are dismissed", || {
        (fs::read_dir(bg.home.join("run")).unwrap().count() <= 3).then_some(())
    });
}

#[test]
#[ignore = "needs systemd"]
fn a_unit_serves_the_brief_tasks_of_one_batch_and_no_others() {
    let bg = with_slots("1");
    (0..2).for_each(|_| add(&bg, 30, ""));
    assert_each_ran_once(&bg, 60);
    let units = units(&bg);
    let (first, second): (BTreeSet<_>, BTreeSet<_>) =
        (units[..30].iter().collect(), units[30..].iter().collect());
    assert!(first.len() < 20 && first.is_disjoint(&second), "{units:?}");
}

#[test]
#[ignore = "needs systemd"]
fn a_unit_goes_after_a_task_that_was_slow_or_left_a_process() {
    let bg = with_slots("1");
    bg.batch(&["--group", "few"], &["sleep 1.1\n", "sleep 0.01 &\n", &"true\n".repeat(30)].concat());
    bg.ok(&["wait", "--group", "few"]);
    let units = units(&bg);
    assert!(
        units[0] != units[1] && !units[2..].contains(&units[0]) && !units[2..].contains(&units[1]),
        "{units:?}"
    );
}

#[test]
#[ignore = "needs systemd"]
fn a_task_in_a_shared_unit_is_measured_and_interrupted_alone() {
    let bg = with_slots("1");
    let busy = "timeout 0.1 sh -c 'while :; do :; done'; true\n".repeat(10);
    bg.batch(&["--group", "few"], &[&busy, "true\n", "sleep 999\n", "true\n"].concat());
    let unit = bg.await_state("12", "running")["unit"].as_str().unwrap().to_owned();
    let units = bg.json(&["list", "--state", "completed"]);
    let (light, tasks) = (&units[10], &units.as_array().unwrap()[..10]);
    let earlier = tasks.iter().find(|task| task["unit"] == light["unit"]).unwrap();
    assert!(light["cpu_seconds"].as_f64() < earlier["cpu_seconds"].as_f64(), "{light} {earlier}");
    succeeded(bg.program("systemctl").args(["--user", "stop", &unit]).output().unwrap());
    assert_eq!((bg.end("12"), bg.wait("13")), (("interrupted".into(), "external".into()), 0));
    assert_eq!(bg.json(&["list", "--state", "completed"]).as_array().unwrap().len(), 12);
}
