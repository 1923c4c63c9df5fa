//! Reservations. One larger than any machine stands for memory that is all taken.

use crate::common::*;
use crate::{await_wait, gated};

const ALL: [&str; 2] = ["--reserve", "1000T"];
/// It holds 40 MiB until its output is read.
const HOG: &str = "dd if=/dev/zero bs=40M count=1 iflag=fullblock status=none";

/// While it runs, every task with a reservation waits.
fn reserve_all(bg: &Instance) -> String {
    let holder = gated(bg, "all", &ALL);
    bg.await_state(&holder, "running");
    holder
}

fn mebibytes(waiting_for: &str) -> f64 {
    waiting_for.split_once(" MiB of memory").unwrap_or_else(|| panic!("{waiting_for}")).0.parse().unwrap()
}

#[test]
fn reservations_that_fit_run_together() {
    let bg = Instance::new();
    for gate in ["one", "two", "three"] {
        bg.await_state(&gated(&bg, gate, &["--reserve", "1M"]), "running");
    }
}

#[test]
fn the_oldest_waiter_is_not_overtaken_and_starts_once_nothing_is_reserved() {
    let bg = Instance::new();
    bg.await_state(&gated(&bg, "holder", &["--reserve", "1M"]), "running");
    let large = gated(&bg, "large", &ALL);
    let small = bg.run(&["--reserve", "1M", "--group", "queue", "true"]);
    assert_eq!(bg.wait(&bg.run(&["--group", "queue", "true"])), 0);
    bg.kill_daemon();
    await_wait(&bg, &large, "reserved for task 1");
    await_wait(&bg, &small, "its turn at memory, after task 2");
    bg.open_gate("holder");
    bg.await_state(&large, "running");
    await_wait(&bg, &small, "reserved for task 2");
    bg.open_gate("large");
    assert_eq!(bg.wait(&small), 0);
}

#[test]
fn a_limited_group_reserves_what_all_processes_of_the_command_held() {
    let bg = Instance::new();
    let line = format!("for i in 1 2 3; do {HOG} | sleep 1 & done; wait");
    let run = |options: &[&str]| bg.run(&[options, &["-c", &line]].concat());
    reserve_all(&bg);
    assert_eq!(bg.wait(&run(&["--group", "queue"])), 0, "a first run has none");
    bg.ok(&["clear"]);
    bg.kill_daemon();

    let waiting_for = await_wait(&bg, &run(&["--group", "queue"]), "learnt");
    assert!((120.0..135.0).contains(&mebibytes(&waiting_for)), "{waiting_for}");
    for options in [&["--group", "queue", "--reserve", "0"][..], &["--group", "queue", "--cwd", "/"], &[]] {
        assert_eq!(bg.wait(&run(options)), 0);
    }
}

#[test]
fn a_brief_run_outside_the_group_teaches_too() {
    let bg = Instance::new();
    let line = format!("{HOG} of=/dev/null");
    assert_eq!(bg.wait(&bg.shell(&line)), 0);
    reserve_all(&bg);
    let waiting_for = await_wait(&bg, &bg.run(&["--group", "queue", "-c", &line]), "learnt");
    assert!((36.0..48.0).contains(&mebibytes(&waiting_for)), "{waiting_for}");
}

#[test]
fn page_cache_is_not_learnt_and_a_shared_page_counts_once() {
    let bg = Instance::new();
    // A temporary file may be on tmpfs, and so be shared memory.
    let script = "
import mmap, os, sys, time
shared = b'x' * (40 << 20)
file = open(sys.argv[1])
maps = [mmap.mmap(file.fileno(), 5 << 20, prot=mmap.PROT_READ) for _ in range(20)]
[mapped[::4096] for mapped in maps]
os.fork(), os.fork()
time.sleep(1)";
    let run = || bg.run(&["--group", "queue", "--", "python3", "-c", script, BGCTL]);
    assert_eq!(bg.wait(&run()), 0);
    reserve_all(&bg);
    let waiting_for = await_wait(&bg, &run(), "learnt");
    assert!((40.0..80.0).contains(&mebibytes(&waiting_for)), "{waiting_for}");
}

#[test]
fn a_sweep_learns_from_a_member_that_still_runs_and_its_rerun_remembers() {
    let bg = Instance::new();
    reserve_all(&bg);
    bg.gate("small");
    let line = format!("case {{n}} in 1) {HOG} | sleep 999 ;; 2) read <small ;; esac");
    let sweep = bg.ok(&["sweep", "-j", "2", "--param", "n=1..3", "-c", &line]).trim().to_owned();
    let member = |number: u64| (sweep.parse::<u64>().unwrap() + number).to_string();
    until("the large member holds what it has used", || {
        bg.status(&member(1))["reserved"].as_u64().filter(|&bytes| bytes > 35 << 20)
    });
    bg.open_gate("small");
    bg.wait(&member(2));
    await_wait(&bg, &member(3), "learnt");

    bg.ok(&["stop", &sweep]);
    let rerun = bg.ok(&["rerun", &sweep]);
    let waiting_for = until("the sweep says what holds it", || {
        bg.status(rerun.trim())["waiting_for"]
            .as_str()
            .filter(|text| text.contains("learnt"))
            .map(String::from)
    });
    assert!((40.0..48.0).contains(&mebibytes(&waiting_for)), "{waiting_for}");
}

#[test]
fn tiny_members_reserve_nothing() {
    let bg = Instance::new();
    reserve_all(&bg);
    assert_eq!(bg.wait(bg.ok(&["sweep", "-j", "2", "--param", "n=1..20", "--", "echo", "{n}"]).trim()), 0);
}
