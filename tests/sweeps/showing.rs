//! A sweep in `log`, `list`, `wait` and `group list`.

use serde_json::json;

use crate::common::*;
use crate::life::sweep;

#[test]
fn the_log_has_each_members_output_whole_and_in_order() {
    let bg = Instance::new();
    bg.gate("gate");
    let line = "(({n} == 9)) && exit; echo a{n}; case {n} in 8) read <gate;; 10) echo >gate;; esac; printf b{n}; (({n} < 10))";
    let id = sweep(&bg, "-j 3 --param n=8..10", line);
    bg.wait(&id);
    let log = |options: &[&str]| bg.ok(&[&["log", &id], options].concat());
    assert_eq!(log(&[]), "a8\nb8a10\nb10");
    assert_eq!(log(&["--tag"]), "n=8  | a8\nn=8  | b8\nn=10 | a10\nn=10 | b10\n");
    assert_eq!(log(&["-n", "1"]), "b8\nb10\n");
    assert_eq!(log(&["--grep", "B"]), "b8\nb10\n");
    assert_eq!(log(&["--state", "failed"]), "a10\nb10");
    assert_eq!(bg.ok(&["log", "--group", "default", "--state", "failed", "-n", "1"]), "n=10 | b10\n");
    assert_eq!(bg.ok(&["log", "2", "--tag", "-n", "1"]), "n=8 | b8\n");
    std::fs::remove_file(bg.home.join("logs/2.log")).unwrap();
    assert_eq!((log(&[]), bg.log("2"), bg.log("3")), ("a10\nb10".into(), String::new(), String::new()));
}

#[test]
fn following_goes_from_member_to_member_until_the_sweep_is_stopped() {
    let bg = Instance::new();
    bg.gate("gate1");
    bg.gate("gate2");
    let id = sweep(&bg, "-j 1 --param n=1..4", "echo a{n}; echo b{n}; read <gate{n}; false");
    bg.await_output("2", "b1");
    let mut followers = [&["-n", "1", &id][..], &[&id, "--state", "failed"], &["2", "3", "5"], &["5"]]
        .map(|arguments| bg.spawn(&[&["log", "-f"], arguments].concat()));
    let mut lines = followers.each_mut().map(lines_of);
    assert_eq!((lines[0].next().unwrap(), lines[2].next().unwrap()), ("b1".into(), "n=1 | a1".into()));
    until("it waits", || (process_state(followers[3].id().into()) == Some('S')).then_some(()));
    bg.open_gate("gate1");
    bg.await_output("3", "b2");
    bg.ok(&["stop", &id]);
    for follower in followers {
        succeeded(finish(follower));
    }
    let rest = lines.map(|lines| lines.collect::<Vec<_>>().join(","));
    assert_eq!(rest, ["a2,b2", "a1,b1", "n=1 | b1,n=2 | a2,n=2 | b2", ""]);
}

#[test]
fn listings_count_and_find_members_that_have_no_row() {
    let bg = Instance::new();
    bg.gate("gate");
    let id = sweep(&bg, "--group queue --param n=1..45000", "(({n} != 3)) || read <gate; (({n} != 2))");
    bg.await_state("4", "running");
    bg.ok(&["stop", "44001"]);
    let listing = bg.ok(&["list"]);
    assert!(listing.lines().count() == 2 && listing.contains("running 3/45000 (1 failed)"), "{listing}");
    let groups = bg.json(&["group", "list"]);
    let queue = groups.as_array().unwrap().iter().find(|group| group["name"] == "queue").unwrap();
    assert_eq!((&queue["running"], &queue["queued"]), (&json!(1), &json!(44_996)));

    let listing = bg.ok(&["list", "--sweep", &id, "--state", "failed,stopped"]);
    let [_, failed, stopped] = listing.lines().collect::<Vec<_>>()[..] else { panic!("{listing}") };
    assert!(failed.starts_with("3 ") && failed.contains("failed (exit 1)") && failed.ends_with(" n=2"));
    assert!(stopped.starts_with("44001 ") && stopped.ends_with(" n=44000"));
    assert_eq!(bg.json(&["list", "--sweep", &id, "--state", "running"])[0]["params"], json!({"n": "3"}));
    assert_eq!(bg.ok(&["list", "--sweep", &id]).lines().count(), 45_001);
}

#[test]
fn wait_ends_with_the_counts_and_the_failures_by_cause() {
    let bg = Instance::new();
    let line = "case {n} in 1) ;; 2) no-such-program;; *) cat /no/such/{n}.txt;; esac";
    let id = sweep(&bg, "-j 1 --param n=1..8", line);
    let output = bg.output(&["wait", &id]);
    let said = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1));
    for part in [
        "1 completed, 7 failed",
        "6 failed (exit 1): cat: /no/such/3.txt",
        "1 failed (exit 127)",
        "n=2 (task 3)",
    ] {
        assert!(said.contains(part), "{said}");
    }
    assert!(bg.fails(&["wait", &id, "--for", "cat"], 2).contains("is a sweep"));
}
