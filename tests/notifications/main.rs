//! Notifications, from a task's end to the servers of this test.

mod channels;
#[path = "../common/mod.rs"]
mod common;
mod holds;
mod outbox;
mod posting;
mod sentinels;
mod server;
mod settings;

use common::{Instance, until};
use serde_json::Value;
use server::{Server, TOKEN};

/// An instance with a channel of each web type, and prompts that are shell scripts.
struct Rig {
    bgctl: Instance,
    server: Server,
}

impl Rig {
    fn new() -> Self {
        let rig = Self { bgctl: Instance::new(), server: Server::start() };
        rig.configure("");
        rig
    }

    fn configure(&self, more: &str) {
        self.bgctl.write_settings(&(self.settings() + more));
    }

    fn settings(&self) -> String {
        let url = &self.server.url;
        format!(
            r#"
            [prompts]
            runner = "script"
            [runners.script]
            command = ["sh"]
            [channels]
            "telegram:all" = {{ type = "telegram", url = "{url}", token = "{TOKEN}", chats = [1, 2], from = "" }}
            "telegram:ops" = {{ type = "telegram", url = "{url}", token = "{TOKEN}", chats = [1], from = "" }}
            hook = {{ type = "webhook", url = "{url}/hook", token = "{TOKEN}" }}
            ntfy = {{ type = "ntfy", url = "{url}/ntfy/builds", from = "" }}
            slack = {{ type = "slack", url = "{url}/slack", from = "" }}
            discord = {{ type = "discord", url = "{url}/discord?thread_id=7", from = "" }}
            "#
        )
    }

    fn prompt(&self, options: &[&str], script: &str) -> String {
        self.bgctl.ok(&[&["prompt"], options, &[script]].concat()).trim().into()
    }

    /// A finished prompt with this result.
    fn answer(&self, options: &[&str], result: &str) -> String {
        std::fs::write(self.bgctl.path("result"), result).unwrap();
        let task = self.prompt(options, "cat result");
        assert_eq!(self.bgctl.wait(&task), 0);
        task
    }

    /// A finished command that posts `word` to `channel`.
    fn say(&self, channel: &str, word: &str) -> String {
        let task = self.bgctl.run(&["--post-to", channel, "echo", word]);
        self.bgctl.wait(&task);
        task
    }

    fn notifications(&self, task: &str) -> Vec<Value> {
        self.bgctl.status(task)["notifications"].as_array().unwrap().clone()
    }

    /// Its notifications, once none is pending. Whatever has not arrived by then never will.
    fn settled(&self, task: &str) -> Vec<Value> {
        until("its notifications are settled", || {
            Some(self.notifications(task)).filter(|all| all.iter().all(|one| one["state"] != "pending"))
        })
    }

    /// Why its first notification is held up, once it is.
    fn hindrance(&self, task: &str) -> String {
        until("a send has failed", || Some(self.notifications(task).first()?["error"].as_str()?.into()))
    }

    fn hud(&self) -> Vec<Value> {
        self.bgctl.json_lines(&["hud"])
    }

    /// Who has heard of a task, of the HUD and the server's recipients. The latter start afresh.
    fn audience(&self, task: &str) -> Vec<String> {
        self.settled(task);
        let id = task.parse::<u64>().unwrap();
        let on_hud = self.hud().into_iter().filter(|entry| entry["task"] == id).map(|_| "hud".to_owned());
        let mut audience: Vec<_> =
            self.server.drain().into_iter().map(|post| post.recipient).chain(on_hud).collect();
        audience.sort();
        audience
    }

    fn channel(&self, name: &str) -> Value {
        let all = self.bgctl.json(&["channel", "list"]);
        all.as_array().unwrap().iter().find(|channel| channel["name"] == name).unwrap().clone()
    }
}
