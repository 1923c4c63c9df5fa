//! The MCP server, the hooks and the installers, with no real agent; `tests/system/agents` has those.

#[path = "../common/mod.rs"]
mod common;
mod hooks;
mod install;
mod mcp;

use std::io::Write;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use common::{Instance, finish, lines_of, piped};

/// A client of `bgctl mcp`.
struct Mcp {
    server: Child,
    replies: Box<dyn Iterator<Item = String>>,
}

impl Mcp {
    fn new(instance: &Instance) -> Self {
        Self::start(&mut instance.command(&["mcp"]))
    }

    fn start(command: &mut Command) -> Self {
        let mut server = piped(command.stdin(Stdio::piped()));
        let mut mcp = Self { replies: Box::new(lines_of(&mut server)), server };
        let client = json!({ "name": "test", "version": "1" });
        mcp.ask(
            "initialize",
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client }),
        );
        mcp.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        mcp
    }

    fn send(&mut self, message: Value) {
        self.server.stdin.as_ref().unwrap().write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    fn request(&mut self, method: &str, params: Value) {
        self.send(json!({ "jsonrpc": "2.0", "id": fastrand::u32(..), "method": method, "params": params }));
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.request(method, params);
        serde_json::from_str::<Value>(&self.replies.next().unwrap()).unwrap()["result"].take()
    }

    fn text(&mut self, tool: &str, arguments: Value, is_error: bool) -> String {
        let result = self.ask("tools/call", json!({ "name": tool, "arguments": arguments }));
        assert_eq!(result["isError"], is_error, "{arguments}: {result}");
        result["content"][0]["text"].as_str().unwrap().to_owned()
    }

    fn call(&mut self, arguments: Value) -> String {
        self.text("bg_task", arguments, false)
    }

    fn list(&mut self) -> String {
        self.call(json!({ "action": "list" }))
    }

    /// A task that prints `output` and ends once [`release`] lets it.
    fn spawn_held(&mut self, output: &str) -> String {
        let command = format!("read; echo {output}");
        let reply = self.call(json!({ "action": "spawn", "command": command, "stdin": true }));
        reply.split(' ').nth(2).unwrap().to_owned()
    }

    fn close(mut self) {
        drop(self.server.stdin.take());
        assert!(finish(self.server).status.success());
    }
}

fn release(instance: &Instance, task: &str) {
    instance.await_state(task, "running");
    instance.ok(&["send", task, "go"]);
    instance.wait(task);
}
