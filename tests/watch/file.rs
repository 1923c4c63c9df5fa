use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::symlink;

use crate::common::Instance;
use crate::watch;

fn append(bgctl: &Instance, name: &str, text: &str) {
    let mut file = File::options().append(true).create(true).open(bgctl.path(name)).unwrap();
    file.write_all(text.as_bytes()).unwrap();
}

fn append_and_await(bgctl: &Instance, task: &str, name: &str, text: &str) {
    append(bgctl, name, text);
    bgctl.await_output(task, text.trim());
}

fn rename(bgctl: &Instance, from: &str, to: &str) {
    fs::rename(bgctl.path(from), bgctl.path(to)).unwrap();
}

#[test]
fn only_new_lines_are_logged_and_matched() {
    let bgctl = Instance::new();
    append(&bgctl, "app.log", "old error\n");
    let id = watch(&bgctl, &["--file", "app.log", "--notify-pattern", "error"]);
    append(&bgctl, "app.log", "fine\nnew error\n");
    assert_eq!(bgctl.json_lines(&["wakes", "--wait"])[0]["tail"], "new error");
    bgctl.ok(&["stop", &id]);
    assert_eq!(bgctl.log(&id), "fine\nnew error\n");

    let again = bgctl.ok(&["rerun", &id]);
    append_and_await(&bgctl, again.trim(), "app.log", "later\n");
    assert_eq!(bgctl.log(again.trim()), "later\n");
}

#[test]
fn rotation_loses_nothing_from_a_writer_that_is_slow_to_reopen() {
    let bgctl = Instance::new();
    let id = watch(&bgctl, &["--file", "app.log"]);
    append_and_await(&bgctl, &id, "app.log", "one\n");
    rename(&bgctl, "app.log", "app.log.1");
    append_and_await(&bgctl, &id, "app.log", "two\n");
    append_and_await(&bgctl, &id, "app.log.1", "unfinished");
    append_and_await(&bgctl, &id, "app.log", "three\n");
    fs::remove_file(bgctl.path("app.log")).unwrap();
    append_and_await(&bgctl, &id, "app.log", "four\n");
    assert_eq!(bgctl.log(&id), "one\ntwo\nunfinished\nthree\nfour\n");
}

#[test]
fn truncation_is_noticed_even_if_the_file_has_grown_again() {
    let bgctl = Instance::new();
    let mut writer = File::create(bgctl.path("app.log")).unwrap();
    writer.write_all("past\n".repeat(2000).as_bytes()).unwrap();
    let id = watch(&bgctl, &["--file", "app.log"]);
    writer.write_all(b"first\n").unwrap();
    bgctl.await_output(&id, "first");

    writer.set_len(0).unwrap();
    writer.write_all(b"after a hole\n").unwrap();
    bgctl.await_output(&id, "hole");
    fs::write(bgctl.path("app.log"), "short\n").unwrap();
    bgctl.await_output(&id, "short");
    bgctl.ok(&["pause", &id]);
    fs::write(bgctl.path("app.log"), "a longer line\n").unwrap();
    bgctl.ok(&["resume", &id]);
    bgctl.await_output(&id, "line");
    assert_eq!(bgctl.log(&id), "first\nafter a hole\nshort\na longer line\n");
}

#[test]
fn nothing_is_missed_while_the_watch_is_queued() {
    let bgctl = Instance::new();
    append(&bgctl, "app.log", "past\n");
    bgctl.ok(&["group", "pause", "queue"]);
    let id = watch(&bgctl, &["--file", "app.log", "--group", "queue"]);
    append(&bgctl, "app.log", "one\n");
    rename(&bgctl, "app.log", "app.1.log");
    append(&bgctl, "app.log", "two\n");
    bgctl.ok(&["group", "resume", "queue"]);
    bgctl.await_output(&id, "two");
    assert_eq!(bgctl.log(&id), "one\ntwo\n");
}

#[test]
fn links_and_folders_on_the_way_may_be_replaced() {
    let bgctl = Instance::new();
    fs::create_dir(bgctl.path("logs")).unwrap();
    symlink("logs/a", bgctl.path("current")).unwrap();
    let id = watch(&bgctl, &["--file", "current"]);
    append_and_await(&bgctl, &id, "logs/a", "one\n");
    fs::remove_dir_all(bgctl.path("logs")).unwrap();
    fs::create_dir(bgctl.path("logs")).unwrap();
    append_and_await(&bgctl, &id, "logs/a", "two\n");
    symlink("logs/b", bgctl.path("next")).unwrap();
    rename(&bgctl, "next", "current");
    append_and_await(&bgctl, &id, "logs/b", "three\n");
    assert_eq!(bgctl.log(&id), "one\ntwo\nthree\n");
}

#[test]
fn what_cannot_be_followed_is_refused_at_once() {
    let bgctl = Instance::new();
    bgctl.gate("pipe");
    for (path, cause) in [
        ("missing/app.log", "folder does not exist"),
        (".", "is a folder"),
        ("pipe", "is a pipe"),
        ("/proc/uptime", "at each read"),
    ] {
        assert!(bgctl.fails(&["watch", "--file", path], 1).contains(cause), "{path}");
    }
    assert_eq!(bgctl.json(&["list"]), serde_json::json!([]));
}
