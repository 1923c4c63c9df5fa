//! The logs of several tasks, merged.

use crate::common::*;

#[test]
fn each_line_stands_whole_behind_its_tasks_name() {
    let bg = Instance::new();
    let web = bg.run(&["--name", "web", "printf", r"one\n10%%\r99%%\r\nunfinished"]);
    let other = bg.shell("seq 3; false");
    bg.output(&["wait", &web, &other]);
    assert_eq!(bg.ok(&["log", "web", &other, "-n", "2"]), "web | 99%\nweb | unfinished\n2   | 2\n2   | 3\n");
    assert_eq!(bg.ok(&["log", "web"]), "one\n10%\r99%\r\nunfinished");
    assert_eq!(bg.ok(&["log", "--state", "failed", "--grep", "3"]), "2 | 3\n");
    assert_eq!(bg.ok(&["log", "web", &other, "--screen", "-n", "1"]), "web | unfinished\n2   | 3\n");
    bg.wait(&bg.run(&["--name", "web", "echo", "again"]));
    assert_eq!(bg.ok(&["log", "1", "3", "-n", "1"]), "web#1 | unfinished\nweb#3 | again\n");
}

#[test]
fn a_filter_that_matches_nothing_says_so() {
    let bg = Instance::new();
    for command in ["log", "list", "wait"] {
        assert!(bg.fails(&[command, "--state", "failed"], 0).contains("no task matches"));
    }
    assert_eq!(bg.output(&["log"]).status.code(), Some(2));
}

#[test]
fn a_missing_log_does_not_hide_the_others() {
    let bg = Instance::new();
    let ids = bg.batch(&[], "echo a\necho b\n");
    bg.ok(&["wait", &ids[0], &ids[1]]);
    std::fs::remove_file(bg.status(&ids[0])["log"].as_str().unwrap()).unwrap();
    let output = bg.output(&["log", &ids[0], &ids[1]]);
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(1), &b"2 | b\n"[..]));
}

#[test]
fn following_keeps_lines_whole_through_a_daemon_kill_and_takes_in_a_groups_later_tasks() {
    let bg = Instance::new();
    bg.ok(&["group", "set", "g", "--slots", "0"]);
    let slow =
        bg.run(&["--group", "g", "--stdin", "-c", "echo ready; printf half; read; printf ' and half'"]);
    let mut follower = bg.spawn(&["log", "-f", "--group", "g"]);
    let mut lines = lines_of(&mut follower);
    assert_eq!(lines.next().unwrap(), "1 | ready");
    bg.kill_daemon();
    bg.shell("echo stranger");
    bg.run(&["--group", "g", "echo", "later"]);
    assert_eq!(lines.next().unwrap(), "3 | later");
    bg.ok(&["send", &slow, "go"]);
    assert_eq!(lines.collect::<Vec<_>>(), ["1 | half and half"]);
    succeeded(finish(follower));
}

#[test]
fn more_tasks_are_followed_than_it_may_open_files() {
    let bg = Instance::new();
    bg.ok(&["group", "set", "g", "--slots", "4"]);
    bg.ok(&["group", "pause", "g"]);
    let ids = bg.batch(&["--group", "g"], &"echo a$BGCTL_TASK_ID; echo b\n".repeat(600));
    let follower = piped(bg.program("bash").args(["-c", "ulimit -n 20; exec bgctl log -f --group g"]));
    bg.ok(&["group", "resume", "g"]);
    let mut lines: Vec<_> = succeeded(finish(follower)).lines().map(String::from).collect();
    let mut expected: Vec<_> =
        ids.iter().flat_map(|id| [format!("{id:3} | a{id}"), format!("{id:3} | b")]).collect();
    lines.sort();
    expected.sort();
    assert!(lines == expected);
}

#[test]
fn context_is_that_of_grep() {
    let bg = Instance::new();
    let id = bg.run(&["seq", "300000"]);
    bg.wait(&id);
    let log = bg.status(&id)["log"].as_str().unwrap().to_owned();
    for (regex, context) in [("^1$|^4$|^9$|^300000$", "1"), ("0$", "4"), ("0$", "5"), ("^150000$", "99999")] {
        let expected = succeeded(bg.program("grep").args(["-EC", context, regex, &log]).output().unwrap());
        assert!(bg.ok(&["log", &id, "--grep", &format!("/{regex}/"), "-C", context]) == expected, "{regex}");
    }
    let last_two = bg.ok(&["log", &id, "--grep", "/^(3|6|20)$/", "-C", "1", "-n", "2"]);
    assert_eq!(last_two, "5\n6\n7\n--\n19\n20\n21\n");
}
