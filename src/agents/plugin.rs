//! What the pi extension and the opencode plugin run. Each run reads one line of JSON, writes one,
//! and acknowledges the wakes in it only if a second line then says that the agent has them.

use std::io::{self, BufRead, Write};
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::news;
use super::tools::{self, Call, TOOLS};
use crate::client::{Client, caller, inbox};
use crate::config::paths::Paths;
use crate::error::{Context, Result};
use crate::model::Inbox;
use crate::model::agent::Agent;
use crate::model::conversation::session_inbox;

#[derive(Deserialize)]
struct Asked {
    session_id: String,
    cwd: PathBuf,
    tool_name: String,
    tool_input: Map<String, Value>,
}

pub fn describe_tools() -> Result<()> {
    write_line(&TOOLS.iter().map(|tool| tool.describe()).collect())
}

pub fn call(agent: Agent) -> Result<()> {
    let asked: Asked = serde_json::from_slice(&read_line()?).context("cannot read the call")?;
    let own = session_inbox(agent.name, &asked.session_id);
    let join = news::joining(agent.name, own, inbox::host(), &asked.cwd)?;
    let call =
        Call { tool: asked.tool_name, arguments: asked.tool_input, join, environment: caller::environment() };
    let mut client = Client::new(Paths::from_env()?, Inbox::default());
    let reply = tools::answer(&mut client, call);
    write_line(&json!({ "text": reply.news.text, "isError": reply.is_error }))?;
    if !reply.news.wakes.is_empty() && is_confirmed()? {
        reply.news.acknowledge(&mut client)?;
    }
    Ok(())
}

pub fn read_line() -> Result<Vec<u8>> {
    let mut line = Vec::new();
    io::stdin().lock().read_until(b'\n', &mut line)?;
    Ok(line)
}

pub fn write_line(value: &Value) -> Result<()> {
    Ok(io::stdout().write_all(format!("{value}\n").as_bytes())?)
}

pub fn is_confirmed() -> Result<bool> {
    Ok(!read_line()?.is_empty())
}
