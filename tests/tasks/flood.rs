//! A backlog of brief tasks, whose places and ends are committed only after they have started.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use bgctl::sys::process::Process;
use rustix::process::Signal;

use crate::common::*;

const BEFORE: &str = "daemon-before-early-assignment";
const AFTER: &str = "daemon-after-early-assignment";

struct Flood {
    bg: Instance,
    count: usize,
}

impl Flood {
    fn new(slots: &str) -> Self {
        let bg = Instance::new();
        bg.ok(&["group", "set", "flood", "--slots", slots]);
        Self { bg, count: 0 }
    }

    /// Each task notes its id and slot, and then runs `rest`.
    fn add(&mut self, rest: &str) {
        let lines = format!("echo $BGCTL_TASK_ID $BGCTL_SLOT >>starts; {rest}\n").repeat(40);
        let options = ["run", "--batch", "--backend", "process", "--group", "flood"];
        self.count += succeeded(self.bg.output_with_input(&options, lines.as_bytes())).lines().count();
    }

    /// On a busy machine few tasks are brief, so it may take several batches.
    fn add_until_passed(&mut self, trigger: &Path, rest: &str) {
        until("a flood reaches the point", || {
            if self.starts().len() == self.count {
                self.add(rest);
            }
            (!trigger.exists()).then_some(())
        });
    }

    fn starts(&self) -> BTreeMap<u64, u64> {
        let mut starts = BTreeMap::new();
        for line in fs::read_to_string(self.bg.path("starts")).unwrap_or_default().lines() {
            let (id, slot) = line.split_once(' ').unwrap();
            assert!(
                starts.insert(id.parse().unwrap(), slot.parse().unwrap()).is_none(),
                "{id} started twice"
            );
        }
        starts
    }

    fn assert_each_ran_once(&self) {
        self.bg.ok(&["wait", "--group", "flood"]);
        let mut woken: Vec<_> = self.bg.wakes().iter().map(|wake| wake["task"].as_u64().unwrap()).collect();
        woken.sort();
        assert_eq!(woken, self.starts().into_keys().collect::<Vec<_>>());
        assert_eq!(woken.len(), self.count);
    }
}

#[test]
fn the_daemon_may_die_anywhere_in_a_flood() {
    for (point, passage) in [(BEFORE, "2"), (AFTER, "1"), (AFTER, "4")] {
        let mut flood = Flood::new("2");
        let trigger = flood.bg.arm(point, passage);
        flood.add_until_passed(&trigger, "");
        flood.assert_each_ran_once();
    }
}

#[test]
fn a_task_whose_place_was_not_committed_keeps_its_slot() {
    let mut flood = Flood::new("2");
    let trigger = flood.bg.arm(AFTER, "3");
    // Those that start from the crash on stay until they are let go.
    let rest = format!("until test -e {} -o -e go; do sleep 0.05; done", trigger.display());
    flood.add_until_passed(&trigger, &rest);
    flood.add(&rest);
    let slots = until("two tasks hold the slots", || {
        let (running, starts) = (flood.bg.json(&["list", "--state", "running"]), flood.starts());
        let slots = running
            .as_array()?
            .iter()
            .map(|task| Some((task["slot"].as_u64()?, *starts.get(&task["id"].as_u64()?)?)));
        slots.collect::<Option<Vec<_>>>().filter(|slots| slots.len() == 2)
    });
    assert!(slots == [(0, 0), (1, 1)] || slots == [(1, 1), (0, 0)], "{slots:?}");
    fs::write(flood.bg.path("go"), "").unwrap();
    flood.assert_each_ran_once();
}

#[test]
fn an_assignment_that_outlives_its_daemon_starts_nothing() {
    let mut flood = Flood::new("1");
    let (daemon, trigger) = (flood.bg.daemon_pid(), flood.bg.arm(BEFORE, "stop"));
    flood.add_until_passed(&trigger, "");
    until("the daemon stands still", || (process_state(daemon) == Some('T')).then_some(()));
    let pids =
        fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let keepers = pids.filter_map(Process::read).filter(|process| i64::from(process.parent) == daemon);
    let keepers: Vec<i64> = keepers.map(|process| process.identity.pid.into()).collect();
    keepers.iter().for_each(|&keeper| signal(keeper, Signal::STOP));
    flood.bg.arm(AFTER, "1");
    signal(daemon, Signal::CONT);
    until("the daemon has died", || (!is_alive(daemon)).then_some(()));

    flood.bg.ok(&["wait", "--group", "flood"]);
    for &keeper in keepers.iter().filter(|&&keeper| is_alive(keeper)) {
        signal(keeper, Signal::CONT);
        until("an old keeper has gone", || (!is_alive(keeper)).then_some(()));
    }
    flood.assert_each_ran_once();
}

#[test]
fn one_slot_keeps_the_order_and_leaves_few_keepers() {
    let mut flood = Flood::new("1");
    (0..3).for_each(|_| flood.add(""));
    flood.assert_each_ran_once();
    let expected: String = (1..=120).map(|id| format!("{id} 0\n")).collect();
    assert_eq!(flood.bg.await_file("starts"), expected);
    until("the spares are dismissed", || {
        (fs::read_dir(flood.bg.home.join("run")).unwrap().count() <= 4).then_some(())
    });
}
