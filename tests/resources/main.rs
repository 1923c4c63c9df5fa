//! `--gpus`, `--reserve` and learnt reservations. `tests/system/limits` has what needs an OOM killer.

#[path = "../common/mod.rs"]
mod common;

mod gpus;
mod memory;
mod model;

use common::*;

/// Returns once the task is queued, and says that it waits for this.
fn await_wait(bg: &Instance, task: &str, what: &str) -> String {
    until(&format!("task {task} waits for {what}"), || {
        let status = bg.status(task);
        assert_eq!(status["state"], "queued", "{status}");
        status["waiting_for"].as_str().filter(|text| text.contains(what)).map(String::from)
    })
}

/// A task that runs until its gate is opened.
fn gated(bg: &Instance, gate: &str, options: &[&str]) -> String {
    bg.gate(gate);
    bg.run(&[options, &["-c", &format!("echo \"[$CUDA_VISIBLE_DEVICES]\"; read <{gate}")]].concat())
}
