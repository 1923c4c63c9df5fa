//! Promises 5 and 9: a program gets what its caller had, and nobody else does.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;

use crate::common::*;

#[test]
fn arguments_arrive_as_typed() {
    let bg = Instance::new();
    let id = bg.run(&["--", "printf", "%s\\n", "a b", "$HOME", "$$", "%h", "", "--json"]);
    assert_eq!(bg.wait(&id), 0);
    assert_eq!(bg.log(&id), "a b\n$HOME\n$$\n%h\n\n--json\n");
}

#[test]
fn bytes_that_are_not_text_arrive_too() {
    let bg = Instance::new();
    let odd = OsStr::from_bytes(b"\xff\n$x");
    fs::create_dir(bg.folder.path().join(odd)).unwrap();
    let mut run = bg.command(&["run", "sh", "-c", r#"printf '%s|%s|%s' "$1" "$ODD" "${PWD##*/}""#, "sh"]);
    let id =
        succeeded(run.arg(odd).env("ODD", odd).current_dir(bg.folder.path().join(odd)).output().unwrap());
    assert_eq!(bg.wait(id.trim()), 0);
    assert_eq!(bg.output(&["log", id.trim()]).stdout, b"\xff\n$x|\xff\n$x|\xff\n$x");
    assert_eq!(bg.status(id.trim())["state"], "completed");
}

#[test]
fn the_environment_is_the_callers_and_not_the_daemons() {
    let bg = Instance::new();
    succeeded(bg.command(&["daemon", "status"]).env("ONLY_FIRST", "1").output().unwrap());
    let sorted = |text: String| text.lines().map(String::from).collect::<std::collections::BTreeSet<_>>();
    let mut expected = sorted(succeeded(bg.program("env").env("VIRTUAL_ENV", "/venv").output().unwrap()));
    let id = succeeded(
        bg.command(&["run", "--env", "A=b=c", "env"]).env("VIRTUAL_ENV", "/venv").output().unwrap(),
    );
    bg.wait(id.trim());
    expected.extend(["A=b=c", "BGCTL_TASK_ID=1", "PYTHONUNBUFFERED=1"].map(String::from));
    assert_eq!(sorted(bg.log(id.trim())), expected);
}

#[test]
fn umask_and_ulimits_are_the_callers_and_signals_are_clean() {
    let bg = Instance::new();
    let script = "trap '' HUP INT; umask 027; ulimit -Sn 333; bgctl run -c 'umask; ulimit -Sn; ls /proc/$$/fd; grep Sig[IB] /proc/self/status' 9</dev/null";
    let id = succeeded(bg.program("bash").args(["-c", script]).output().unwrap());
    bg.wait(id.trim());
    assert_eq!(
        bg.log(id.trim()),
        "0027\n333\n0\n1\n2\nSigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n"
    );
}

#[test]
fn a_command_that_asks_for_input_gets_its_end() {
    let bg = Instance::new();
    assert_eq!(bg.wait(&bg.shell("read answer")), 1);
}

#[test]
fn a_line_means_what_it_means_to_bash() {
    let bg = Instance::new();
    fs::write(bg.path("no-shebang"), "echo ${BASH_VERSION:+bash}\n").unwrap();
    fs::set_permissions(bg.path("no-shebang"), fs::Permissions::from_mode(0o755)).unwrap();
    let pwd = format!("{}\n", bg.folder.path().canonicalize().unwrap().display());
    for (line, output) in [
        ("./no-shebang", "bash\n"),
        ("echo --version", "--version\n"),
        ("A=1 printenv A", "1\n"),
        ("printenv PWD", &pwd),
    ] {
        let id = bg.shell(line);
        assert_eq!((bg.wait(&id), &*bg.log(&id)), (0, output), "{line}");
    }
    assert_eq!(bg.wait(&bg.shell("no-such-program")), 127);
}

#[test]
fn a_script_without_an_interpreter_is_run_by_sh() {
    let bg = Instance::new();
    succeeded(bg.program("sh").args(["-c", "echo 'echo $1' >script; chmod +x script"]).output().unwrap());
    let id = bg.run(&["./script", "word"]);
    assert_eq!((bg.wait(&id), &*bg.log(&id)), (0, "word\n"));
}

#[test]
fn gentle_lowers_cpu_and_io_priority() {
    let bg = Instance::with_settings("[commands]\ngentle = true\n");
    let id = bg.shell("nice; ionice");
    bg.wait(&id);
    let log = bg.log(&id);
    let (niceness, io) = log.split_once('\n').unwrap();
    assert!(niceness.parse::<i32>().unwrap() >= 10, "{log}");
    assert_eq!(io, "best-effort: prio 7\n");
}

#[test]
fn rerun_has_the_first_tasks_environment_and_a_new_id() {
    let bg = Instance::new();
    let first = bg.run(&["--env", "WORD=first", "printenv", "WORD"]);
    bg.wait(&first);
    let second = succeeded(bg.command(&["rerun", &first]).env("WORD", "second").output().unwrap());
    bg.wait(second.trim());
    assert_eq!((&*second, &*bg.log(second.trim())), ("2\n", "first\n"));
}

#[test]
fn the_state_is_private_and_no_report_shows_the_environment() {
    let bg = Instance::with_settings("");
    let id = bg.run(&["--env", "TOKEN=hunter2", "false"]);
    bg.wait(&id);
    assert_eq!(fs::metadata(&bg.home).unwrap().permissions().mode() & 0o777, 0o700);
    for report in [&["status", &id][..], &["list"], &["events"], &["wakes", "--peek"], &["doctor"], &["hud"]]
    {
        for form in [&[][..], &["--json"]] {
            assert!(!bg.ok(&[report, form].concat()).contains("hunter2"), "{report:?}");
        }
    }
    assert!(!bg.fails(&["run", "--env", "=hunter2", "true"], 2).contains("hunter2"));
}

#[test]
fn a_state_folder_may_have_a_long_and_odd_path() {
    let mut bg = Instance::new();
    bg.home = bg.path(&format!("{} $HOME %h é", "long".repeat(40)));
    let id = bg.shell("echo far");
    assert_eq!((bg.wait(&id), &*bg.log(&id)), (0, "far\n"));
}

#[test]
fn many_first_commands_share_one_daemon() {
    let bg = Instance::new();
    let clients: Vec<_> = (0..12).map(|_| bg.spawn(&["run", "true"])).collect();
    let mut ids: Vec<u32> =
        clients.into_iter().map(|client| succeeded(finish(client)).trim().parse().unwrap()).collect();
    ids.sort();
    assert_eq!(ids, (1..=12).collect::<Vec<_>>());
}

#[test]
fn a_daemon_that_a_task_started_is_not_its_leftover() {
    let (bg, inner) = (Instance::new(), Instance::new());
    let id = bg.shell(&format!("BGCTL_HOME={} bgctl run sleep 999", inner.home.display()));
    assert_eq!(bg.wait(&id), 0);
    assert_eq!(bg.status(&id)["leftovers"], 0);
    let daemon = inner.daemon_pid();
    bg.ok(&["stop", &id]);
    assert!(is_alive(daemon));
    assert_eq!(inner.status("1")["state"], "running");
}

#[test]
fn the_first_clients_limits_do_not_bind_later_tasks() {
    let bg = Instance::new();
    let report = "ulimit -Hf; nice; nproc";
    succeeded(
        bg.program("bash")
            .args(["-c", "ulimit -f 8000; nice -n 7 taskset -c 0 bgctl list"])
            .output()
            .unwrap(),
    );
    let id = bg.shell(report);
    bg.wait(&id);
    assert_eq!(
        bg.log(&id).lines().step_by(2).collect::<Vec<_>>(),
        succeeded(bg.program("bash").args(["-c", report]).output().unwrap())
            .lines()
            .step_by(2)
            .collect::<Vec<_>>()
    );
    let own_niceness = rustix::process::getpriority_process(None).unwrap().max(0);
    assert!(bg.log(&id).lines().nth(1).unwrap().parse::<i32>().unwrap() <= own_niceness);
}

#[test]
fn files_that_were_in_the_state_folder_are_left_alone() {
    let bg = Instance::new();
    fs::create_dir_all(bg.home.join("run")).unwrap();
    fs::write(bg.home.join("run/train.sh"), "mine").unwrap();
    bg.wait(&bg.shell("true"));
    assert_eq!(fs::read_to_string(bg.home.join("run/train.sh")).unwrap(), "mine");
}

#[test]
fn a_command_that_has_closed_its_terminal_can_still_prompt_on_it() {
    let bg = Instance::new();
    bg.gate("gate");
    let id = bg.run(&["--tty", "-c", "exec </dev/null &>/dev/null; read <gate; echo Password: >/dev/tty"]);
    bg.open_gate("gate");
    bg.await_output(&id, "Password:");
}

#[test]
fn a_caller_with_closed_streams_makes_one_task() {
    let bg = Instance::new();
    succeeded(bg.program("sh").args(["-c", "bgctl run echo once <&- >&- 2>&-"]).output().unwrap());
    assert_eq!((bg.wait("1"), bg.log("1")), (0, "once\n".into()));
    assert_eq!(bg.json(&["list"]).as_array().unwrap().len(), 1);
}

#[test]
fn state_and_settings_follow_the_xdg_variables() {
    let mut bg = Instance::new();
    bg.home = bg.path("xdg-state/bgctl");
    std::fs::create_dir_all(bg.path("xdg-config/bgctl")).unwrap();
    std::fs::write(bg.path("xdg-config/bgctl/config.toml"), "[commands]\npost_to = 'none'").unwrap();
    let mut run = bg.command(&["run", "true"]);
    run.env_remove("BGCTL_HOME").env("XDG_STATE_HOME", bg.path("xdg-state"));
    succeeded(run.env("XDG_CONFIG_HOME", bg.path("xdg-config")).output().unwrap());
    assert_eq!(bg.status("1")["post_to"][0], "none");
}

#[test]
fn a_task_that_nothing_holds_back_takes_input_as_soon_as_it_has_an_id() {
    let bg = Instance::new();
    let send_at_once = || (0..40).for_each(|_| drop(bg.ok(&["send", &bg.run(&["--stdin", "cat"]), "word"])));
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(send_at_once))));
}
