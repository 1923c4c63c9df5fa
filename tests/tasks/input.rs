//! What only the caller has reaches the task, or is refused.

use std::fs;

use crate::common::*;

#[test]
fn input_is_stored_and_given_whole_to_each_attempt_rerun_and_line_of_a_batch() {
    let bg = Instance::new();
    let input: Vec<u8> = (0..=255).cycle().take(300_000).collect();
    let arguments = ["run", "--input", "-", "--retries", "1", "-c", "cat; exit 1"];
    let id = succeeded(bg.output_with_input(&arguments, &input)).trim().to_owned();
    bg.kill_daemon();
    bg.wait(&id);
    assert!(bg.output(&["log", &id]).stdout == input.repeat(2));

    fs::write(bg.path("file"), "hunter2\n").unwrap();
    let ids = bg.batch(&["--input", "file"], "wc -c\nwc -l\n");
    fs::remove_file(bg.path("file")).unwrap();
    bg.ok(&["wait", &ids[0], &ids[1]]);
    let again = bg.ok(&["rerun", &ids[0]]).trim().to_owned();
    bg.wait(&again);
    assert_eq!([&ids[0], &ids[1], &again].map(|id| bg.log(id)), ["8\n", "1\n", "8\n"]);
    assert!(bg.state_holds("hunter2") && !bg.status(&again).to_string().contains("hunter2"));
    bg.ok(&["clear"]);
    assert!(!bg.state_holds("hunter2"));
}

#[test]
fn what_could_only_fail_or_do_nothing_is_refused() {
    let bg = Instance::new();
    for (line, cause) in [
        ("echo 'touch ran' | bgctl run bash", "--input -"),
        ("echo 'touch ran' | bgctl run /bin/sh -s one", "--input -"),
        ("bgctl run python3.12 - <<<pass", "--input -"),
        ("bgctl run -c bash", "--tty"),
        ("echo text | bgctl run sort", "--input -"),
        ("echo text | bgctl run cp /dev/stdin copy", "--input -"),
        ("bgctl run diff <(echo a) <(echo b)", "/dev/fd/6"),
        ("bgctl run grep --file=<(echo a) file", "/dev/fd/6"),
        ("bgctl run cat /proc/self/fd/5 5</etc/passwd", "open only in your shell"),
        ("bgctl run --env KEY=<(echo a) true", "/dev/fd/6"),
        ("bgctl schedule add x --every 1d run cat <(echo a)", "/dev/fd/6"),
        ("echo true | bgctl run --batch --input -", "needs a file"),
        ("head -c 9M /dev/zero | bgctl run --input - cat", "8 MiB"),
        ("bgctl run --input missing cat", "cannot read the input missing"),
        ("bgctl run --input /dev/null --backend slurm cat", "--slurm=--input"),
        ("bgctl prompt --input /dev/null hello", "--context"),
    ] {
        let refusal = bg.typed(line);
        let said = String::from_utf8_lossy(&refusal.stderr);
        assert!(!refusal.status.success() && said.contains(cause), "{line}: {said}");
    }
    assert_eq!(bg.ok(&["list", "--all", "--json"]), "[]\n");
}

#[test]
fn a_loop_keeps_its_input_and_only_input_for_the_task_itself_is_remarked_on() {
    let bg = Instance::new();
    fs::write(bg.path("list"), "a\nb\n").unwrap();
    let looped = bg.typed("cat list | while read -r word; do bgctl run echo $word; done; while read -r word; do bgctl run echo $word; done <list; bgctl run -c 'diff <(echo a) /dev/fd/3 3<list'; :");
    assert_eq!((&looped.stdout[..], &looped.stderr[..]), (&b"1\n2\n3\n4\n5\n"[..], &b""[..]));
    let fed = bg.typed("bgctl run grep a <list; :");
    assert!(fed.stdout == b"6\n" && String::from_utf8_lossy(&fed.stderr).contains("--input -"));
}

#[test]
fn a_script_may_feed_itself() {
    let bg = Instance::new();
    let lines = "bgctl run -e IN=/dev/stdin -c 'echo a | cat $IN'; bgctl run bash -c 'echo b | dd status=none if=/dev/stdin'";
    succeeded(bg.typed(&format!("echo unread | {{ {lines}; bgctl wait 1 2; }}")));
    assert_eq!(bg.log("1") + &bg.log("2"), "a\nb\n");
}
