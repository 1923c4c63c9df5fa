//! Prompt tasks, with scripts and a loopback server as runners. `tests/system/prompts` has the real ones.

mod agents;
mod commands;
#[path = "../common/mod.rs"]
mod common;
mod server;
mod settings;

use std::fs;

use common::Instance;
use serde_json::Value;

impl Instance {
    /// `bgctl prompt`, returning the id.
    fn prompt(&self, arguments: &[&str]) -> String {
        self.ok(&[&["prompt"], arguments].concat()).trim().to_owned()
    }

    /// The status of a prompt, once it has ended.
    fn ask(&self, arguments: &[&str]) -> Value {
        self.ended(&self.prompt(arguments))
    }

    fn ended(&self, task: &str) -> Value {
        self.wait(task);
        self.status(task)
    }

    /// An executable shell script in the tasks' folder.
    fn script(&self, name: &str, body: &str) {
        // Written by another process: one of ours that forks meanwhile would keep it busy.
        let line = r#"printf '#!/bin/sh\n%s\n' "$2" >"$1" && chmod +x "$1""#;
        assert!(self.program("sh").args(["-c", line, "sh", name, body]).status().unwrap().success());
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string"))
}
