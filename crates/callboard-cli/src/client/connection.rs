//! Reaching a server for one command, and leaving it tidily however that ends.

use std::process::Stdio;
use std::time::Duration;

use callboard_gateway::__private::{either_era, introduction};
use indicatif::{ProgressBar, ProgressStyle};
use rmcp::model::{ClientConfig, ProgressNotificationParam};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, NotificationContext, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientHandler, RoleClient, ServiceError};
use serde_json::json;
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::is_url;
use crate::{Failure, block_on, terminal};

/// Time for a server to exit by itself once its input has closed.
const EXIT_GRACE: Duration = Duration::from_secs(3);

pub(super) type Client = RunningService<RoleClient, Watcher>;

/// The options of every command that talks to a server.
#[derive(clap::Args)]
pub(super) struct Connection {
    /// Print the server's answer as JSON
    #[arg(long)]
    pub(super) json: bool,
    /// A bearer token for a server at a URL
    #[arg(long, env = "CALLBOARD_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Give up after this long
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    /// Speak 2025-11-25, without trying 2026-07-28 first
    #[arg(long)]
    legacy: bool,
    /// The stdio server to run, in place of a URL
    #[arg(last = true)]
    command: Vec<String>,
}

/// Shows progress on standard error, if that is a terminal.
pub(super) struct Watcher(ProgressBar);

impl ClientHandler for Watcher {
    fn get_info(&self) -> ClientConfig {
        introduction(json!({}))
    }

    async fn on_progress(&self, it: ProgressNotificationParam, _: NotificationContext<RoleClient>) {
        let (template, position) = match it.total.filter(|&total| total > 0.0) {
            Some(total) => ("{bar:30} {percent}% {wide_msg}", it.progress / total * 1000.0),
            None => ("{spinner} {elapsed} {wide_msg}", 0.0),
        };
        ProgressStyle::with_template(template).into_iter().for_each(|it| self.0.set_style(it));
        self.0.set_position(position as u64);
        self.0.set_message(terminal::harmless(&it.message.unwrap_or_default()).replace('\n', " "));
    }
}

impl From<ServiceError> for Failure {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::McpError(it) => Self::refused(format!("{} ({})", it.message, it.code.0)),
            other => Self::unreachable(other),
        }
    }
}

impl Connection {
    /// Takes the URL off the front of `words`, unless there is a command instead.
    pub(super) fn split<'a>(
        &self,
        words: &'a [String],
    ) -> Result<(Option<&'a str>, &'a [String]), Failure> {
        match words {
            _ if !self.command.is_empty() => Ok((None, words)),
            [url, rest @ ..] if is_url(url) => Ok((Some(url), rest)),
            _ => Err(Failure::usage("give the server's URL first, or its command after `--`")),
        }
    }

    /// Connects, does `work`, and leaves no session or process behind.
    pub(super) fn with_client<T>(
        &self,
        url: Option<&str>,
        work: impl AsyncFnOnce(&Client) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        block_on(async {
            let (mut child, mut client) = (None, None);
            let limit = self.timeout.unwrap_or(Duration::MAX);
            let working = async { work(client.insert(self.connect(url, &mut child).await?)).await };
            let outcome = tokio::select! {
                biased;
                failure = interruption() => Err(failure),
                outcome = timeout(limit, working) => outcome.unwrap_or_else(|_| {
                    let limit = humantime::format_duration(limit);
                    Err(Failure::unreachable(format!("no answer in {limit}")))
                }),
            };
            if let Some(client) = client {
                // A dropped request has queued its cancel, which rmcp sends only if its task gets
                // a turn before it is told to close.
                tokio::task::yield_now().await;
                client.service().0.finish_and_clear();
                let _ = timeout(EXIT_GRACE, client.cancel()).await;
            }
            if let Some(mut child) = child {
                let _ = timeout(EXIT_GRACE, child.wait()).await;
            }
            outcome
        })?
    }

    async fn connect(
        &self,
        url: Option<&str>,
        child: &mut Option<Child>,
    ) -> Result<Client, Failure> {
        let watcher = Watcher(ProgressBar::new(1000));
        let lifecycle = if self.legacy { ClientLifecycleMode::Initialize } else { either_era() };
        let name = url.unwrap_or_else(|| &self.command[0]);
        let failed = |why: String| Failure::unreachable(format!("cannot connect to {name}: {why}"));
        let connected = if let Some(url) = url {
            let config = StreamableHttpClientTransportConfig::with_uri(url);
            let config = self.token.iter().fold(config, |config, token| config.auth_header(token));
            let transport = StreamableHttpClientTransport::from_config(config);
            watcher.serve_with_lifecycle(transport, lifecycle).await
        } else {
            let mut command = Command::new(name);
            command.args(&self.command[1..]).stdin(Stdio::piped()).stdout(Stdio::piped());
            let spawned = command.kill_on_drop(true).spawn();
            let child = child.insert(spawned.map_err(|error| failed(error.to_string()))?);
            let pipes = child.stdout.take().zip(child.stdin.take());
            let pipes = pipes.ok_or_else(|| failed("its streams are not pipes".into()))?;
            watcher.serve_with_lifecycle(pipes, lifecycle).await
        };
        connected.map_err(|error| match error {
            _ if error.is_authorization_required() => failed("it wants a valid --token".into()),
            rmcp::service::ClientInitializeError::TransportError { error, .. } => {
                let first: &dyn std::error::Error = &*error.error;
                let causes = std::iter::successors(Some(first), |&cause| cause.source());
                failed(causes.last().unwrap_or(first).to_string())
            }
            other if url.is_some_and(|url| !url.trim_end_matches('/').ends_with("/mcp")) => {
                failed(format!("{other}. Most servers have MCP at /mcp"))
            }
            other => failed(other.to_string()),
        })
    }
}

/// Waits for SIGINT or SIGTERM. If they cannot be caught, they end the command as usual.
async fn interruption() -> Failure {
    #[cfg(unix)]
    let terminate = async {
        use tokio::signal::unix::{SignalKind, signal};
        signal(SignalKind::terminate()).ok()?.recv().await
    };
    #[cfg(not(unix))]
    let terminate = std::future::pending::<Option<()>>();
    tokio::select! {
        Ok(()) = tokio::signal::ctrl_c() => Failure::interrupted(2),
        Some(()) = terminate => Failure::interrupted(15),
        else => std::future::pending().await,
    }
}
