//! `sweep --on`.

use std::fs;

use serde_json::{Value, json};

use super::common::{finish, kill, piped, until};
use super::{Pair, id};

impl Pair {
    fn sweep(&self, arguments: &[&str]) -> String {
        let mut command = self.here.command(&[&["sweep", "--on", "big"], arguments].concat());
        id(finish(piped(command.env("PATH", self.path()))))
    }

    fn members(&self, sweep: &str, field: &str) -> Value {
        let members = self.here.json(&["list", "--sweep", sweep, "--all"]);
        members.as_array().unwrap().iter().map(|member| member[field].clone()).collect()
    }

    fn kinds_of_wakes(&self) -> Value {
        self.here.wakes().iter().map(|wake| wake["kind"].clone()).collect()
    }
}

#[test]
fn a_table_its_placeholders_and_retries_reach_the_host_and_a_rerun_keeps_its_numbers() {
    let pair = Pair::new();
    fs::write(pair.here.path("rows.csv"), "folder,word\na,$(id)\nb,it's\n").unwrap();
    for folder in ["a", "b"] {
        fs::create_dir(pair.there.path(folder)).unwrap();
    }
    let line = r#"echo {#} "${PWD##*/}" {word} "$V"; test {#} = 1 -o -e mended"#;
    let sweep = pair.sweep(&[
        "--from",
        "rows.csv",
        "--cwd",
        "~/{folder}",
        "-e",
        "V=<{word}>",
        "--retries",
        "1",
        "-c",
        line,
    ]);
    assert_eq!(pair.here.wait(&sweep), 1);
    assert_eq!(pair.here.log("2"), "1 a $(id) <$(id)>\n");
    assert_eq!(pair.here.log("3"), "2 b it's <it's>\n".repeat(2));
    assert_eq!(pair.members(&sweep, "attempt"), json!([1, 2]));
    assert_eq!(pair.here.status(&sweep)["members"]["failures"][0]["count"], 1);

    fs::write(pair.there.path("b/mended"), "").unwrap();
    let rerun = pair.here.ok(&["rerun", &sweep]).trim().to_owned();
    assert_eq!(pair.here.wait(&rerun), 0);
    assert_eq!(pair.here.log("5"), "2 b it's <it's>\n");
}

#[test]
fn it_goes_on_while_the_host_is_out_of_reach_and_its_copy_is_whole() {
    let pair = Pair::new();
    pair.there.gate("gate");
    let line = "echo one; test {n} != 1 || { read <gate; seq 100000; }; echo {n}";
    let sweep = pair.sweep(&["-j", "1", "--log-max", "64K", "--param", "n=1..5", "-c", line]);
    pair.here.await_output("2", "one");
    pair.unplug();
    pair.there.open_gate("gate");
    assert_eq!(pair.there.wait("1"), 0);
    pair.plug_in();
    assert_eq!(pair.here.wait(&sweep), 0);
    pair.unplug();
    let log = pair.here.log("2");
    assert!(log.starts_with("one\n1\n") && log.contains("bgctl dropped") && log.ends_with("100000\n1\n"));
    let results = pair.here.json(&["results", &sweep, "--capture", r"/^(?<last>\d+)$/"]);
    assert_eq!(
        (&results[4]["state"], results[4]["last"].to_string().trim_matches('"')),
        (&json!("completed"), "5")
    );
    assert_eq!(pair.kinds_of_wakes(), json!(["exit"]));
}

#[test]
fn a_killed_driver_or_daemon_repeats_nothing() {
    for point in ["driver-after-submit", "driver-before-mirror", "driver-after-mirror"] {
        let pair = Pair::new();
        pair.there.gate("gate");
        let trigger = pair.here.arm(point, "1");
        let line = "echo {n} | tee -a ran; test {n} != 2 || read <gate; test {n} != 1";
        let sweep = pair.sweep(&["-j", "1", "--param", "n=1..3", "-c", line]);
        pair.here.await_output("3", "2");
        until("the point is passed", || (!trigger.exists()).then_some(()));
        pair.here.kill_daemon();
        pair.there.open_gate("gate");
        assert_eq!(pair.here.wait(&sweep), 1);
        assert_eq!(pair.there.await_file("ran"), "1\n2\n3\n");
        assert_eq!(["2", "3", "4"].map(|member| pair.here.log(member)), ["1\n", "2\n", "3\n"]);
        assert_eq!(pair.kinds_of_wakes(), json!(["failure", "exit"]));
    }
}

#[test]
fn a_stop_ends_all_of_a_million() {
    let pair = Pair::new();
    let sweep = pair.sweep(&["-j", "2", "--param", "n=1..1000000", "-c", "echo {n}; sleep 999"]);
    pair.here.await_output("3", "2");
    kill(pair.driver(&sweep));
    pair.here.ok(&["stop", &sweep]);
    for side in [&pair.here, &pair.there] {
        assert_eq!(side.status("1")["members"]["stopped"], 1_000_000);
    }
    assert_eq!(pair.here.status("3")["signal"], 15);
}

#[test]
fn the_host_times_members_out_and_gives_up() {
    let pair = Pair::new();
    let sweep =
        pair.sweep(&["-j", "1", "-t", "0.1", "--max-fails", "2", "--param", "n=997..999", "sleep", "{n}"]);
    assert_eq!(pair.here.wait(&sweep), 1);
    assert_eq!(pair.members(&sweep, "state"), json!(["timed_out", "timed_out", "skipped"]));
}
