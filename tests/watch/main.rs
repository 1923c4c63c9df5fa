//! `bgctl watch`.

#[path = "../common/mod.rs"]
mod common;
mod file;
mod process;
mod unit;

use common::Instance;

fn watch(bgctl: &Instance, arguments: &[&str]) -> String {
    bgctl.ok(&[&["watch"], arguments].concat()).trim().to_owned()
}

#[test]
fn a_watch_has_one_target_on_this_machine() {
    let bgctl = Instance::new();
    for arguments in
        [&["watch"][..], &["watch", "--pid", "1", "--file", "x"], &["watch", "--pid", "1", "--system"]]
    {
        assert_eq!(bgctl.output(arguments).status.code(), Some(2), "{arguments:?}");
    }
    assert!(bgctl.fails(&["watch", "--file", "x", "--backend", "slurm"], 2).contains("on this machine"));
}
