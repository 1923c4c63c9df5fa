//! Bad input gets one line with its cause, makes no task, and loses nothing.

use std::fs;

use crate::common::*;

#[test]
fn a_bad_request_names_its_cause_and_makes_no_task() {
    let bg = Instance::new();
    fs::write(bg.path("script"), "").unwrap();
    let cases: &[(&[&str], i32, &str)] = &[
        (&["make && make test"], 127, "-c"),
        (&["--delay", "1h", "make && make test"], 127, "-c"),
        (&["no-such-program"], 127, "no program 'no-such-program'"),
        (&["./script"], 127, "not executable"),
        (&["-c", " "], 2, "empty"),
        (&["--cwd", "nowhere", "true"], 1, "no folder"),
        (&["--timeout", "soon", "true"], 2, "not a duration"),
        (&["--log-max", "big", "true"], 2, "not a size"),
        (&["--at", "2001-01-01 10:00", "true"], 2, "in the past"),
        (&["--notify-pattern", "/(/", "true"], 2, "not a valid regex"),
        (&["--notify-mode", "often", "true"], 2, "first-match-only"),
        (&["--name", "12", "true"], 2, "a number"),
        (&["--group", "gpu", "true"], 1, "no group 'gpu'"),
        (&["--group", "queue", "--weight", "2", "true"], 1, "does not fit"),
        (&["--after", "99", "true"], 1, "no task 99"),
        (&["--backend", "process", "--memory", "1G", "true"], 1, "cannot enforce --memory"),
    ];
    for (arguments, code, cause) in cases {
        let message = bg.fails(&[&["run"], *arguments].concat(), *code);
        assert!(message.contains(cause), "{arguments:?}: {message}");
    }
    for command in ["status", "log", "wait", "stop", "pause", "rerun", "clear"] {
        assert!(bg.fails(&[command, "7"], 1).contains("no task 7"));
    }
    assert_eq!(bg.ok(&["list", "--all", "--json"]), "[]\n");
}

#[test]
fn a_batch_is_taken_whole_or_not_at_all() {
    let bg = Instance::new();
    let batch = |text: &str| bg.output_with_input(&["run", "--batch"], text.as_bytes());
    let too_long = format!("true\n: {}\n", "x".repeat(200_000));
    for (text, cause) in [
        ("true\na\0b\n", "line 2"),
        ("echo \\\n more\n", "backslash"),
        (&too_long, "128 KiB"),
        (&":\n".repeat(250_001), "250000"),
    ] {
        let refusal = batch(text);
        assert!(
            refusal.status.code() == Some(2) && String::from_utf8_lossy(&refusal.stderr).contains(cause),
            "{cause}"
        );
    }
    assert_eq!(succeeded(batch("\u{feff}echo a\r\n\r\n  # comment\r\necho b")), "1\n2\n");
    bg.ok(&["wait", "1", "2"]);
    assert_eq!(bg.log("1") + &bg.log("2"), "a\nb\n");
}

#[test]
fn broken_settings_refuse_new_tasks_and_disturb_nothing_else() {
    let bg = Instance::new();
    let id = bg.shell("echo up; sleep 999");
    bg.await_output(&id, "up");
    for (settings, cause) in [
        ("\n[wakes]\nsetle = 1", "line 3: unknown field `setle`"),
        ("keep = 30", "needs a unit"),
        ("\nkeep = \"secret", "line 2"),
        ("wakes = \"secret\"", "line 1"),
    ] {
        bg.write_settings(settings);
        let message = bg.fails(&["run", "true"], 1);
        assert!(
            message.contains("config.toml") && message.contains(cause) && !message.contains("secret"),
            "{message}"
        );
    }
    bg.kill_daemon();
    assert_eq!(bg.log(&id), "up\n");
    bg.ok(&["stop", &id]);
    assert_eq!((bg.wakes().len(), bg.output(&["doctor"]).status.code()), (1, Some(1)));
    bg.write_settings("\u{feff}keep = \"30d\"\r\n[wakes]\r\nsettle = 2\r\n");
    assert_eq!(bg.shell("true"), "2");
}

#[test]
fn a_damaged_or_newer_database_is_left_as_it_is() {
    let bg = Instance::new();
    bg.wait(&bg.shell("echo kept"));
    bg.ok(&["daemon", "stop"]);
    let (file, log) = (bg.home.join("bgctl.db"), bg.home.join("bgctl.db-wal"));
    let whole = fs::read(&file).unwrap();
    let mut newer = whole.clone();
    newer[63] = 99;
    let mut scrambled = whole.clone();
    scrambled[1024..].fill(0x55);
    for (content, cause) in [
        (b"not a database".repeat(500), "damaged"),
        (Vec::new(), "damaged"),
        (whole[..3000].to_vec(), "damaged"),
        (scrambled, "damaged"),
        (newer, "newer bgctl"),
    ] {
        let _ = fs::remove_file(&log);
        fs::write(&file, &content).unwrap();
        let message = bg.fails(&["run", "true"], 1);
        assert!(message.contains(cause) && message.contains("left as it is"), "{message}");
        assert!(fs::read(&file).unwrap() == content);
    }
    fs::remove_file(&file).unwrap();
    assert_eq!(bg.shell("true"), "2");
    assert_eq!(fs::read_to_string(bg.home.join("logs/1.log")).unwrap(), "kept\n");
}

#[test]
fn a_restored_backup_reuses_no_id() {
    let bg = Instance::new();
    let file = bg.home.join("bgctl.db");
    bg.wait(&bg.shell("true"));
    bg.ok(&["daemon", "stop"]);
    let backup = fs::read(&file).unwrap();
    bg.wait(&bg.shell("true"));
    bg.ok(&["daemon", "stop"]);
    fs::remove_file(bg.home.join("bgctl.db-wal")).unwrap();
    fs::write(&file, &backup).unwrap();
    assert_eq!(bg.shell("true"), "3");
}

#[test]
fn an_unknown_option_gets_no_advice_to_make_a_program_of_it() {
    let bg = Instance::new();
    let said = |arguments: &[&str]| String::from_utf8(bg.output(arguments).stderr).unwrap();
    for arguments in [&["run", "--frob", "true"][..], &["status", "-g", "1"], &["stop", "-z"]] {
        let message = said(arguments);
        assert!(message.contains("unexpected argument") && !message.contains("'-- -"), "{message}");
    }
    assert!(said(&["run", "--timout", "1", "true"]).contains("'--timeout'"));
}

#[test]
fn a_weight_runs_or_is_refused_for_the_length_of_its_list_of_slots() {
    let bg = Instance::new();
    bg.ok(&["group", "set", "megabytes", "--slots", "64000"]);
    let message = bg.fails(&["run", "-g", "megabytes", "--weight", "40000", "true"], 1);
    assert!(message.contains("at most 21843 slots"), "{message}");
    let heaviest =
        || bg.run(&["-g", "megabytes", "--weight", "21843", "-c", "echo $BGCTL_SLOT; exec sleep 999"]);
    for (id, first_slot) in [(heaviest(), "/^0$/"), (heaviest(), "21843")] {
        bg.await_output(&id, first_slot);
    }
}
