//! Finding out which revision a process speaks, through rmcp's client.
//!
//! rmcp has no part after that. Its typed messages would drop unknown members and round large
//! numbers, its handlers run out of order, and it cannot take back a request that is still unsent.

use std::convert::Infallible;
use std::sync::Arc;

use rmcp::RoleClient;
use rmcp::model::{ClientConfig, ClientJsonRpcMessage, ProtocolVersion, ServerJsonRpcMessage};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::outbox::Outbox;

/// A handshake has at most a few requests. The rest is room for a process's stray responses.
const MOST_RESPONSES: usize = 64;

pub(super) type Responses = mpsc::Sender<ServerJsonRpcMessage>;

pub(super) struct Handshake {
    outbox: Arc<Outbox>,
    responses: mpsc::Receiver<ServerJsonRpcMessage>,
}

impl Handshake {
    pub(super) fn new(outbox: Arc<Outbox>) -> (Self, Responses) {
        let (sender, responses) = mpsc::channel(MOST_RESPONSES);
        (Self { outbox, responses }, sender)
    }

    /// Gives what the process says of itself.
    pub(super) async fn run(self, lifecycle: ClientLifecycleMode) -> Result<Value, String> {
        // No roots: a legacy server takes them as the folders that it may touch, for every caller.
        let capabilities = json!({ "elicitation": { "form": {}, "url": {} }, "sampling": {} });
        match introduction(capabilities).serve_with_lifecycle(self, lifecycle).await {
            Ok(client) => Ok(json!(client.peer_info())),
            Err(error) => Err(format!("the handshake failed: {error}")),
        }
    }
}

impl rmcp::transport::Transport<RoleClient> for Handshake {
    type Error = Infallible;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Infallible>> + Send + 'static {
        self.outbox.send(&json!(message));
        std::future::ready(Ok(()))
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.responses.recv().await
    }

    async fn close(&mut self) -> Result<(), Infallible> {
        Ok(())
    }
}

/// Tries 2026-07-28, and falls back to `initialize`.
pub fn either_era() -> ClientLifecycleMode {
    ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::V_2026_07_28],
        legacy_version: Some(ProtocolVersion::V_2025_11_25),
    }
}

/// What Callboard says of itself as a client.
pub fn introduction(capabilities: Value) -> ClientConfig {
    let mut config = ClientConfig::default();
    config.protocol_version = ProtocolVersion::V_2025_11_25;
    config.capabilities = serde_json::from_value(capabilities).unwrap_or_default();
    config.client_info.name = "callboard".into();
    config.client_info.version = env!("CARGO_PKG_VERSION").into();
    config
}
