//! GPUs from the settings, and from a stand-in for nvidia-smi.

use std::fs;

use crate::common::*;
use crate::{await_wait, gated};

const NVIDIA_SMI: &str = r#"#!/bin/sh
cd "$(dirname "$0")"
echo >>calls
if test -e broken; then echo "Failed to initialize NVML: Driver/library version mismatch"; exit 18; fi
if test -e hang; then read -r _ <hang; fi
case "$*" in
"--query-gpu=index,uuid --format=csv,noheader") printf '0, GPU-aaaa-0\n1, GPU-bbbb-1\n' ;;
"--query-compute-apps=gpu_uuid,pid --format=csv,noheader") cat processes ;;
*) exit 2 ;;
esac
"#;

/// With two GPUs. The option puts nvidia-smi on a task's `PATH`.
fn with_nvidia_smi(processes: &str) -> (Instance, String) {
    let bg = Instance::new();
    fs::write(bg.path("script"), NVIDIA_SMI).unwrap();
    fs::write(bg.path("processes"), processes).unwrap();
    succeeded(bg.typed("install script nvidia-smi"));
    let path = format!("--env=PATH={}:/usr/bin:/bin", bg.folder.path().display());
    (bg, path)
}

fn await_gpus(bg: &Instance, task: &str, gpus: &str) {
    bg.await_output(task, "]");
    assert_eq!(bg.log(task), format!("[{gpus}]\n"));
}

#[test]
fn tasks_of_any_group_take_turns_at_the_gpus_through_a_crash() {
    let bg = Instance::with_settings("gpus = [\"3\", 5]");
    let first = gated(&bg, "first", &["--gpus", "1"]);
    let second = gated(&bg, "second", &["--gpus", "1", "--group", "queue"]);
    await_gpus(&bg, &first, "3");
    await_gpus(&bg, &second, "5");
    let third = bg.run(&["--gpus", "1", "-c", "echo $CUDA_VISIBLE_DEVICES $CUDA_DEVICE_ORDER"]);
    bg.kill_daemon();
    await_wait(&bg, &third, "a GPU (task 1 has GPU 3, task 2 has GPU 5)");
    bg.open_gate("second");
    assert_eq!(bg.wait(&third), 0);
    assert_eq!(bg.log(&third), "5 PCI_BUS_ID\n");
    assert_eq!(bg.status(&third)["gpus"], serde_json::json!(["5"]));
}

#[test]
fn a_waiter_is_passed_only_by_tasks_that_need_no_gpu() {
    let bg = Instance::with_settings("gpus = [0, 1]");
    await_gpus(&bg, &gated(&bg, "holder", &["--gpus", "1"]), "0");
    let large = gated(&bg, "large", &["--gpus", "2", "--group", "queue"]);
    await_wait(&bg, &large, "2 GPUs (1 free; task 1 has GPU 0)");
    await_gpus(&bg, &gated(&bg, "plain", &["--group", "queue"]), "");
    let small = gated(&bg, "small", &["--gpus", "1"]);
    await_wait(&bg, &small, "its turn at the GPUs, after task 2");
    bg.open_gate("plain");
    await_wait(&bg, &large, "2 GPUs");
    bg.open_gate("holder");
    await_gpus(&bg, &large, "0,1");
    bg.ok(&["stop", &large]);
    await_gpus(&bg, &small, "0");
}

#[test]
fn a_group_keeps_its_order_while_the_gpus_are_looked_at() {
    let (bg, path) = with_nvidia_smi("");
    bg.ok(&["group", "pause", "queue"]);
    bg.run(&["--gpus", "1", &path, "--group", "queue", "-c", "echo first >>order"]);
    let second = bg.run(&["--group", "queue", "-c", "echo second >>order"]);
    bg.ok(&["group", "resume", "queue"]);
    assert_eq!(bg.wait(&second), 0);
    assert_eq!(bg.await_file("order"), "first\nsecond\n");
}

#[test]
fn leftovers_keep_their_gpu_through_a_crash_until_they_are_stopped() {
    let bg = Instance::with_settings("gpus = [0]");
    let leaver = bg.run(&["--gpus", "1", "-c", "sleep 999 &"]);
    assert_eq!(bg.wait(&leaver), 0);
    let next = bg.run(&["--gpus", "1", "true"]);
    await_wait(&bg, &next, "until bgctl stop 1");
    bg.kill_daemon();
    await_wait(&bg, &next, "until bgctl stop 1");
    bg.ok(&["stop", &leaver]);
    assert_eq!(bg.wait(&next), 0);
}

#[test]
fn a_retry_does_not_wait_for_the_gpu_of_its_own_leftovers() {
    let bg = Instance::with_settings("gpus = [0]");
    let line = "test -e again && exit; touch again; sleep 999 & exit 1";
    assert_eq!(bg.wait(&bg.run(&["--gpus", "1", "--retries", "1", "-c", line])), 0);
}

#[test]
fn a_killed_keeper_leaks_no_gpu() {
    let bg = Instance::with_settings("gpus = [0]");
    let holder = gated(&bg, "holder", &["--gpus", "1"]);
    let keeper = bg.await_state(&holder, "running")["keeper_pid"].as_i64().unwrap();
    let next = bg.run(&["--gpus", "1", "true"]);
    kill(keeper);
    assert_eq!(bg.wait(&next), 0);
}

#[test]
fn a_gpu_that_another_computes_on_is_passed_over_and_watched_only_while_a_task_waits() {
    let (bg, path) = with_nvidia_smi("GPU-aaaa-0, 4242\n");
    let both = gated(&bg, "both", &["--gpus", "2", &path]);
    await_wait(&bg, &both, "process 4242 computes on GPU 0");
    let one = gated(&bg, "one", &["--gpus", "1", &path]);
    await_gpus(&bg, &one, "1");
    bg.open_gate("one");
    fs::write(bg.path("processes"), "").unwrap();
    await_gpus(&bg, &both, "0,1");

    let third = bg.run(&["--gpus", "1", &path, "true"]);
    await_wait(&bg, &third, "task 1 has GPU 0");
    let calls = fs::read(bg.path("calls")).unwrap();
    assert_eq!(bg.wait(&bg.run(&["sleep", "3.5"])), 0);
    assert_eq!(fs::read(bg.path("calls")).unwrap(), calls);
}

#[test]
fn a_silent_nvidia_smi_holds_up_only_those_who_need_it() {
    let (bg, path) = with_nvidia_smi("");
    bg.write_settings("gpus = [\"GPU-bbbb\"]");
    bg.gate("hang");
    let waiter = gated(&bg, "waiter", &["--gpus", "1", &path]);
    await_wait(&bg, &waiter, "a look at the GPUs");
    assert_eq!(bg.wait(&bg.run(&["true"])), 0);
    bg.await_file("calls");
    bg.open_gate("hang");
    bg.open_gate("hang");
    await_gpus(&bg, &waiter, "GPU-bbbb");
}

#[test]
fn more_gpus_than_there_are_is_refused() {
    let (bg, path) = with_nvidia_smi("");
    assert!(bg.fails(&["run", "--gpus", "3", &path, "true"], 1).contains("the 2 GPUs"));
    assert!(
        bg.fails(&["run", "--gpus", "1", "--env", "CUDA_VISIBLE_DEVICES=0", "true"], 2)
            .contains("one or the other")
    );
    bg.write_settings("gpus = []");
    assert!(bg.fails(&["run", "--gpus", "1", "true"], 1).contains("no GPUs"));

    bg.write_settings("gpus = [0, 1]");
    await_gpus(&bg, &gated(&bg, "holder", &["--gpus", "1"]), "0");
    let queued = bg.run(&["--gpus", "2", "true"]);
    bg.write_settings("gpus = [0]");
    bg.run(&["true"]);
    assert_eq!(bg.end(&queued), ("failed".into(), "spawn".into()));
}

#[test]
fn a_failing_nvidia_smi_is_quoted_unless_the_settings_name_the_gpus() {
    let (bg, path) = with_nvidia_smi("");
    fs::write(bg.path("broken"), "").unwrap();
    assert!(bg.fails(&["run", "--gpus", "1", &path, "true"], 1).contains("version mismatch"));
    bg.write_settings("gpus = [1]");
    await_gpus(&bg, &gated(&bg, "gate", &["--gpus", "1", &path]), "1");
}

#[test]
fn a_bad_gpus_setting_names_its_line() {
    for bad in ["2", "\"0,1\"", "[\"0,1\"]", "[0, \"0\"]", "[-1]", "[\"\"]", "[\"cuda:0\"]", "[1.5]"] {
        let bg = Instance::with_settings(&format!("\ngpus = {bad}\n"));
        assert!(bg.fails(&["run", "true"], 1).contains("line 2: "), "{bad}");
    }
}

#[test]
fn each_member_of_a_sweep_has_a_gpu_to_itself() {
    let bg = Instance::with_settings("gpus = [0, 1]");
    let line = "mkdir gpu$CUDA_VISIBLE_DEVICES && sleep 0.0{n} && rmdir gpu$CUDA_VISIBLE_DEVICES";
    let sweep = bg.ok(&["sweep", "-j", "8", "--gpus", "1", "--param", "n=1..30", "-c", line]);
    bg.kill_daemon();
    bg.wait(sweep.trim());
    assert_eq!(bg.status(sweep.trim())["members"]["completed"], 30);
}

#[test]
fn slurm_is_asked_for_the_gpus_unless_an_argument_does_that() {
    let bg = Instance::with_settings("gpus = []");
    fs::write(bg.path("script"), "#!/bin/sh\necho \"$@\" >arguments; exit 1\n").unwrap();
    succeeded(bg.typed("for tool in sbatch squeue scancel; do install script $tool; done"));
    let arguments = |options: &str| {
        let id = succeeded(bg.typed(&format!("PATH=$PWD:$PATH bgctl run --backend slurm {options} true")));
        bg.wait(id.trim());
        bg.await_file("arguments")
    };
    assert!(arguments("--gpus 2").contains(" --gpus=2 "));
    assert!(!arguments("--gpus 2 --slurm=--gres=gpu:a100:2").contains("--gpus"));
    assert!(bg.fails(&["run", "--backend", "slurm", "--reserve", "1G", "true"], 2).contains("--memory"));
}
