use crate::common::{Instance, is_alive};
use crate::watch;

#[test]
fn the_task_ends_with_the_process_and_stopping_it_leaves_that_alone() {
    let bgctl = Instance::new();
    let mut process = bgctl.program("sleep").arg("999").spawn().unwrap();
    let pid = process.id().to_string();
    let [stopped, kept] = [(); 2].map(|()| watch(&bgctl, &["--pid", &pid]));
    let late = watch(&bgctl, &["--pid", &pid, "--after", &kept]);
    bgctl.await_state(&stopped, "running");
    bgctl.ok(&["stop", &stopped]);
    bgctl.kill_daemon();
    assert!(is_alive(process.id().into()));
    assert_eq!(bgctl.await_state(&kept, "running")["kind"], "watch");

    process.kill().unwrap();
    process.wait().unwrap();
    assert_eq!((bgctl.wait(&kept), bgctl.wait(&late)), (0, 0));
    assert!(bgctl.status(&kept)["exit_code"].is_null());
    assert_eq!(bgctl.wakes().len(), 3);
    assert!(bgctl.fails(&["watch", "--pid", &pid], 1).contains("there is no process"));
}
