//! The MCP server on standard input and output.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ClientNotification, ContentBlock,
    Implementation, JsonRpcMessage, ListToolsResult, PaginatedRequestParams, RequestId, ServerCapabilities,
    ServerConfig,
};
use rmcp::service::{RequestContext, RxJsonRpcMessage, ServerInitializeError, TxJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use tokio::task::spawn_blocking;

use super::news::{self, News};
use super::tools::{self, ASIDE, Call, TOOLS};
use crate::client::{Client, caller, inbox};
use crate::config::paths::Paths;
use crate::error::{Context, Result};
use crate::model::agent::profile::Subagents;
use crate::model::agent::{AGENTS, Agent};
use crate::model::conversation::{Join, process_inbox, session_inbox};
use crate::model::environment::Environment;
use crate::model::{Inbox, text};
use crate::sys::process::Identity;

struct Server {
    agent: Option<Agent>,
    host: Option<Identity>,
    paths: Paths,
    folder: PathBuf,
    /// Read once, since reading the umask changes it for a moment.
    environment: Environment,
    unsent: Unsent,
}

/// The wakes in replies that have not been written yet, each with the connection that holds them.
#[derive(Clone, Default)]
struct Unsent(Arc<Mutex<HashMap<RequestId, (Client, News)>>>);

/// Acknowledges a reply's wakes once the reply is written.
struct Acknowledging<T> {
    inner: T,
    unsent: Unsent,
}

pub fn serve(agent: Option<Agent>) -> Result<()> {
    let unsent = Unsent::default();
    let agent = agent.or_else(inbox::calling_agent);
    let server = Server {
        agent,
        // With any other client, a conversation lasts as long as its server.
        host: if agent.is_some() { inbox::host() } else { Identity::of(std::process::id() as i32)? },
        paths: Paths::from_env()?,
        folder: caller::folder(None)?,
        environment: caller::environment(),
        unsent: unsent.clone(),
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let outcome = runtime.block_on(async {
        let inner = AsyncRwTransport::new_server(tokio::io::stdin(), tokio::io::stdout());
        match server.serve(Acknowledging { inner, unsent }).await {
            Ok(running) => running.waiting().await.map(drop).context("the MCP server failed"),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(error).context("the client does not speak MCP"),
        }
    });
    // A thread may still be reading standard input, or waiting for a task.
    runtime.shutdown_background();
    outcome
}

impl Server {
    fn joining(&self, context: &RequestContext<RoleServer>) -> Result<Join> {
        let Some(agent) = self.agent else {
            let client = context.client_info().map(|client| client.name).unwrap_or_default();
            let name = format!("mcp-{}", text::first_bytes(&text::one_line(&client), 60));
            return news::joining(&name, process_inbox(&name, self.host), self.host, &self.folder);
        };
        let (session, thread) = ids_in_call(agent, context);
        let told = session.or(thread);
        let own = match told.map(str::to_owned).or_else(|| inbox::session(agent)) {
            Some(session) => session_inbox(agent.name, &session),
            None => process_inbox(agent.name, self.host),
        };
        let mut join = news::joining(agent.name, own, self.host, &self.folder)?;
        join.conversation.is_guess = told.is_none();
        Ok(join)
    }
}

/// Those of the conversation and of the thread that makes the call.
fn ids_in_call(agent: Agent, context: &RequestContext<RoleServer>) -> (Option<&str>, Option<&str>) {
    let id = |key| context.meta.get(key)?.as_str();
    match agent.subagents {
        Subagents::InMetadata { session, thread } => (id(session), id(thread)),
        Subagents::InHook | Subagents::Unmarked => (None, None),
    }
}

fn internal(error: impl ToString) -> ErrorData {
    ErrorData::internal_error(error.to_string(), None)
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("bgctl", crate::VERSION))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = serde_json::from_value(TOOLS.iter().map(|tool| tool.describe()).collect());
        tools.map(ListToolsResult::with_all_items).map_err(internal)
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let mut arguments = request.arguments.unwrap_or_default();
        // Any agent's marks count, since a server that was set up by hand may not know whose it is.
        let is_subagent =
            |agent: &Agent| matches!(ids_in_call(agent, &context), (Some(root), Some(own)) if root != own);
        if AGENTS.iter().any(is_subagent) {
            arguments.insert(ASIDE.into(), true.into());
        }
        let join = self.joining(&context).map_err(internal)?;
        let call = Call { tool: request.name.into(), arguments, join, environment: self.environment.clone() };
        let mut client = Client::new(self.paths.clone(), Inbox::default());
        let canceller = client.canceller();
        let work = spawn_blocking(move || (tools::answer(&mut client, call), client));
        let (reply, client) = tokio::select! {
            biased;
            () = context.ct.cancelled() => {
                canceller.cancel();
                return Err(internal("the call was cancelled"));
            }
            done = work => done.map_err(internal)?,
        };
        let content = vec![ContentBlock::text(&reply.news.text)];
        if !reply.news.wakes.is_empty() {
            self.unsent.lock().insert(context.id, (client, reply.news));
        }
        Ok(if reply.is_error { CallToolResult::error(content) } else { CallToolResult::success(content) }
            .into())
    }
}

impl Unsent {
    fn lock(&self) -> MutexGuard<'_, HashMap<RequestId, (Client, News)>> {
        self.0.lock().expect("nothing panics under this lock")
    }
}

impl<T: Transport<RoleServer, Error = io::Error>> Transport<RoleServer> for Acknowledging<T> {
    type Error = io::Error;

    fn send(
        &mut self,
        message: TxJsonRpcMessage<RoleServer>,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let carried = match &message {
            JsonRpcMessage::Response(response) => self.unsent.lock().remove(&response.id),
            _ => None,
        };
        let writing = self.inner.send(message);
        async {
            writing.await?;
            if let Some((mut client, news)) = carried {
                // If this fails they are delivered again, which is no reason to drop the session.
                let _ = spawn_blocking(move || news.acknowledge(&mut client)).await;
            }
            Ok(())
        }
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleServer>> {
        let message = self.inner.receive().await?;
        if let JsonRpcMessage::Notification(notice) = &message
            && let ClientNotification::CancelledNotification(cancelled) = &notice.notification
            && let Some(id) = &cancelled.params.request_id
        {
            self.unsent.lock().remove(id);
        }
        Some(message)
    }

    async fn close(&mut self) -> io::Result<()> {
        self.inner.close().await
    }
}
