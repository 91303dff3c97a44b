//! Being a server's client: `callboard list`, `call` and `read`.

mod call;
mod list;
mod read;

use std::process::Stdio;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use rmcp::model::{ClientConfig, ProgressNotificationParam, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, NotificationContext, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientHandler, RoleClient, ServiceError};
use serde_json::{Value, json};
use tokio::process::{Child, Command};
use tokio::time::timeout;

use crate::{Failure, terminal};
pub(crate) use {call::Call, list::List, read::Read};

/// Time for a server to exit by itself once its input has closed.
const EXIT_GRACE: Duration = Duration::from_secs(3);

type Client = RunningService<RoleClient, Watcher>;

pub(crate) fn either_era() -> ClientLifecycleMode {
    ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::V_2026_07_28],
        legacy_version: Some(ProtocolVersion::V_2025_11_25),
    }
}

pub(crate) fn introduction(capabilities: Value) -> ClientConfig {
    let mut config = ClientConfig::default();
    config.protocol_version = ProtocolVersion::V_2025_11_25;
    config.capabilities = serde_json::from_value(capabilities).unwrap_or_default();
    config.client_info.name = "callboard".into();
    config.client_info.version = env!("CARGO_PKG_VERSION").into();
    config
}

pub(crate) fn is_url(text: &str) -> bool {
    let scheme = text.split_once("://").map_or("", |(scheme, _)| scheme);
    ["http", "https"].iter().any(|known| scheme.eq_ignore_ascii_case(known))
}

pub(crate) fn url(text: &str) -> Result<String, &'static str> {
    is_url(text).then(|| text.into()).ok_or("expected a URL such as http://127.0.0.1:8000/mcp")
}

/// The options of every command that talks to a server.
#[derive(clap::Args)]
struct Connection {
    /// Print the server's answer as JSON
    #[arg(long)]
    json: bool,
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
struct Watcher(ProgressBar);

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
    fn split<'a>(&self, words: &'a [String]) -> Result<(Option<&'a str>, &'a [String]), Failure> {
        match words {
            _ if !self.command.is_empty() => Ok((None, words)),
            [url, rest @ ..] if is_url(url) => Ok((Some(url), rest)),
            _ => Err(Failure::usage("give the server's URL first, or its command after `--`")),
        }
    }

    /// Connects, does `work`, and leaves no session or process behind.
    fn with_client<T>(
        &self,
        url: Option<&str>,
        work: impl AsyncFnOnce(&Client) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.map_err(|error| error.to_string())?.block_on(async {
            let (mut child, mut client) = (None, None);
            let limit = self.timeout.unwrap_or(Duration::MAX);
            let working = async { work(client.insert(self.connect(url, &mut child).await?)).await };
            let outcome = timeout(limit, working).await;
            if let Some(client) = client {
                client.service().0.finish_and_clear();
                let _ = timeout(EXIT_GRACE, client.cancel()).await;
            }
            if let Some(mut child) = child {
                let _ = timeout(EXIT_GRACE, child.wait()).await;
            }
            let late = |_| format!("no answer in {}", humantime::format_duration(limit));
            outcome.map_err(late).map_err(Failure::unreachable)?
        })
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
            other => failed(other.to_string()),
        })
    }
}

fn print_json(value: &Value) -> Result<(), String> {
    terminal::print(&format!("{value:#}"))
}
