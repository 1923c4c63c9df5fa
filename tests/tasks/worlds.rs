//! A task runs with its caller's groups, namespaces and confinement, or it is refused.

use std::fs;

use crate::common::*;

/// Runs a line with a file system of its own on `data`, as any user may.
const IN_MOUNTS: &str = "unshare --map-root-user --mount sh -ec";

/// The daemon runs outside, and `data/which` says "outside".
fn instance() -> Instance {
    let bg = Instance::new();
    fs::create_dir(bg.path("data")).unwrap();
    fs::write(bg.path("data/which"), "outside\n").unwrap();
    bg.daemon_pid();
    bg
}

/// As the same user, since the daemon serves no other.
fn inside(bg: &Instance, line: &str) -> std::process::Output {
    fs::write(bg.path("line"), line).unwrap();
    let user = format!("--map-user={} --map-group={}", rustix::process::getuid(), rustix::process::getgid());
    bg.typed(&format!(
        "{IN_MOUNTS} 'mount -t tmpfs none data; echo inside >data/which; exec unshare {user} bash -e line'"
    ))
}

fn zygotes(bg: &Instance) -> Vec<i64> {
    let is_ours = |pid: &i64| {
        fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line.contains("\0zygote-"))
            && fs::read_link(format!("/proc/{pid}/cwd")).is_ok_and(|folder| folder == bg.home)
    };
    let pids =
        fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.filter(is_ours).collect()
}

fn await_no_zygote(bg: &Instance) {
    until("no zygote is left", || zygotes(bg).is_empty().then_some(()));
    let files = fs::read_dir(bg.home.join("run")).unwrap();
    assert_eq!(
        files
            .filter(|file| file.as_ref().unwrap().file_name().to_string_lossy().starts_with("zygote"))
            .count(),
        0
    );
}

fn said(output: &std::process::Output) -> String {
    assert!(!output.status.success());
    String::from_utf8_lossy(&output.stderr).into_owned()
}

#[test]
#[ignore = "needs user namespaces"]
fn a_batch_and_its_retries_run_in_the_callers_mounts_after_it_and_the_daemon_have_gone() {
    let bg = instance();
    bg.ok(&["group", "pause", "default"]);
    succeeded(inside(&bg, "yes 'cat data/which; false' | head -12 | bgctl run --batch --retries 1"));
    assert_eq!(zygotes(&bg).len(), 1);
    bg.kill_daemon();
    bg.ok(&["group", "resume", "default"]);
    for id in (1..=12).map(|id| id.to_string()) {
        assert_eq!((bg.wait(&id), bg.log(&id)), (1, "inside\ninside\n".into()));
    }
    assert_eq!(bg.wakes().len(), 12);
    await_no_zygote(&bg);
}

#[test]
#[ignore = "needs user namespaces"]
fn it_is_stopped_and_adopted_like_any_other_and_has_a_unit_of_its_own() {
    let bg = instance();
    succeeded(inside(&bg, "bgctl run -c 'cat /proc/self/cgroup; echo up; setsid sleep 999 & sleep 999'"));
    bg.await_output("1", "up");
    let status = bg.status("1");
    if on_systemd() {
        let unit = status["unit"].as_str().unwrap();
        assert!(unit.ends_with(".scope") && bg.log("1").contains(&format!("/bgctl.slice/{unit}")));
    }
    bg.kill_daemon();
    bg.ok(&["stop", "1"]);
    assert!(bg.end("1").0 == "stopped" && !is_alive(status["pid"].as_i64().unwrap()));
    await_no_zygote(&bg);
}

#[test]
#[ignore = "needs user namespaces"]
fn programs_and_folders_are_looked_for_where_the_caller_is() {
    let bg = instance();
    succeeded(inside(&bg, "mkdir data/own; cp /bin/pwd data/own/here; bgctl run --cwd data/own ./here"));
    assert!(bg.wait("1") == 0 && bg.log("1").ends_with("data/own\n"));
    fs::copy("/bin/true", bg.path("data/there")).unwrap();
    assert!(said(&inside(&bg, "bgctl run data/there")).contains("no program 'data/there'"));
    await_no_zygote(&bg);
}

#[test]
#[ignore = "needs user namespaces"]
fn a_confined_task_never_runs_outside() {
    let bg = instance();
    succeeded(inside(&bg, "bgctl wait $(bgctl run cat data/which); bgctl wait $(bgctl rerun 1)"));
    assert_eq!(bg.log("2"), "inside\n");
    assert!(bg.fails(&["rerun", "1"], 1).contains("another mount namespace, and is rerun only from there"));
    let looser = bg.typed(&format!("unshare --map-user={} --mount bgctl rerun 1", rustix::process::getuid()));
    assert!(said(&looser).contains("is rerun only from there"));
    await_no_zygote(&bg);

    succeeded(inside(&bg, "bgctl run --delay 1h rm data/which"));
    kill(zygotes(&bg)[0]);
    bg.ok(&["set", "3", "--now"]);
    assert_eq!(bg.end("3"), ("failed".into(), "spawn".into()));
    assert!(bg.status("3")["detail"].as_str().unwrap().contains("another mount namespace"));
    assert!(bg.path("data/which").exists());

    bg.wait(&bg.shell("true"));
    assert!(said(&inside(&bg, "bgctl rerun 4")).contains("started without another mount namespace"));
    assert_eq!(succeeded(inside(&bg, "bgctl wait $(bgctl rerun 1); bgctl log 5")), "inside\n");
    await_no_zygote(&bg);
}

#[test]
fn a_ban_on_new_privileges_holds_for_the_task_and_for_no_other() {
    let bg = instance();
    let line = "bgctl run grep NoNewPrivs /proc/self/status";
    succeeded(bg.typed(&format!("setpriv --no-new-privs {line} && {line}")));
    bg.ok(&["wait", "1", "2"]);
    assert_eq!([bg.log("1"), bg.log("2")], ["NoNewPrivs:\t1\n", "NoNewPrivs:\t0\n"]);
}

#[test]
fn an_ordinary_caller_starts_no_zygote() {
    let bg = instance();
    bg.wait(&bg.shell("bgctl run --delay 1h true"));
    bg.run(&["--delay", "1h", "true"]);
    assert!(bg.status("3")["state"] == "queued" && zygotes(&bg).is_empty());
}

#[test]
#[ignore = "needs user namespaces"]
fn what_could_not_be_kept_is_refused() {
    let bg = instance();
    let user = format!("--map-user={}", rustix::process::getuid());
    let own_pids = bg.typed(&format!("unshare {user} --pid --fork --mount-proc bgctl run true"));
    assert!(said(&own_pids).contains("another process namespace"));
    let read_only =
        bg.typed(&format!("{IN_MOUNTS} 'mount --bind state state; mount -o remount,bind,ro state; exec unshare {user} bgctl run true'"));
    assert!(said(&read_only).contains("Read-only file system"), "{}", said(&read_only));
    assert!(
        said(&inside(&bg, "bgctl schedule add x --every 1h run true"))
            .contains("a schedule's runs would not")
    );
    assert_eq!(bg.ok(&["list", "--all", "--json"]), "[]\n");
    await_no_zygote(&bg);
}

#[test]
#[ignore = "needs user namespaces"]
fn a_daemon_from_a_sandbox_runs_only_that_sandboxs_tasks_and_gives_way() {
    let bg = Instance::without_systemd();
    fs::create_dir(bg.path("data")).unwrap();
    fs::write(bg.path("data/which"), "outside\n").unwrap();
    bg.ok(&["group", "pause", "default"]);
    bg.run(&["cat", "data/which"]);
    bg.ok(&["daemon", "stop"]);
    let line = "bgctl group resume default; bgctl wait $(bgctl run cat data/which); bgctl run --delay 1h cat data/which
        bgctl status 1";
    assert!(succeeded(inside(&bg, line)).contains("a daemon outside this sandbox"));
    bg.ok(&["set", "3", "--now"]);
    bg.run(&["cat", "data/which"]);
    bg.ok(&["wait", "1-4"]);
    assert_eq!(["1", "2", "3", "4"].map(|id| bg.log(id)).concat(), "outside\ninside\ninside\noutside\n");
    await_no_zygote(&bg);
}

#[test]
#[ignore = "needs user namespaces"]
fn a_daemon_in_a_container_gives_way_once_it_is_idle() {
    let bg = Instance::without_systemd();
    bg.gate("gate");
    bg.gate("end");
    let inner = "bgctl wait $(bgctl run -c 'echo up >up; read <gate'); echo over >over; read line <end";
    let user = format!("--map-user={}", rustix::process::getuid());
    let container =
        piped(bg.program("unshare").args([&user, "--pid", "--fork", "--mount-proc", "sh", "-c", inner]));
    bg.await_file("up");
    assert!(bg.fails(&["run", "true"], 1).contains("the daemon runs in a container"));
    bg.open_gate("gate");
    bg.await_file("over");
    let id =
        until("it gives way", || Some(bg.output(&["run", "true"])).filter(|output| output.status.success()));
    bg.open_gate("end");
    succeeded(finish(container));
    assert_eq!(bg.wait(succeeded(id).trim()), 0);
}
