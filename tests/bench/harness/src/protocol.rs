//! The JSON-RPC envelopes and request ids of the two protocol eras.

use std::cell::Cell;

use serde_json::{Value, json};

use crate::call::Call;

/// Ids count up from here so that all have ten digits, and a message keeps its length and
/// layout whichever id it carries.
pub const FIRST_ID: u64 = 1_000_000_000;

pub struct Ids {
    next: Cell<u64>,
    step: u64,
}

impl Ids {
    pub fn increasing() -> Self {
        Self { next: Cell::new(FIRST_ID), step: 1 }
    }

    pub fn constant() -> Self {
        Self { next: Cell::new(FIRST_ID), step: 0 }
    }

    pub fn next(&self) -> u64 {
        self.next.replace(self.next.get() + self.step)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Era {
    /// No handshake: each request describes its client.
    Modern,
    /// `initialize` opens a session.
    Legacy,
}

impl Era {
    pub fn version(self) -> &'static str {
        match self {
            Self::Modern => "2026-07-28",
            Self::Legacy => "2025-11-25",
        }
    }
}

/// The call under [`FIRST_ID`], which is also its progress token if it needs one.
pub fn request(call: Call, era: Era) -> String {
    let mut params = call.params();
    if era == Era::Modern {
        params["_meta"] = modern_meta(json!({}));
    }
    if call.progress_updates() > 0 {
        params["_meta"]["progressToken"] = FIRST_ID.into();
    }
    json!({"jsonrpc": "2.0", "id": FIRST_ID, "method": call.method(), "params": params}).to_string()
}

pub fn plain_call(params: &Value) -> String {
    let mut request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    request["params"]["_meta"] = modern_meta(json!({}));
    request.to_string()
}

/// A 2026-07-28 request from a client that has the tasks extension.
pub fn request_with_tasks(method: &str, params: &Value, id: u64) -> String {
    let mut request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
    let capabilities = json!({"extensions": {"io.modelcontextprotocol/tasks": {}}});
    request["params"]["_meta"] = modern_meta(capabilities);
    request.to_string()
}

pub fn initialize() -> String {
    let params = json!({
        "protocolVersion": Era::Legacy.version(),
        "capabilities": {},
        "clientInfo": client_info(),
    });
    json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params}).to_string()
}

pub fn initialized() -> String {
    json!({"jsonrpc": "2.0", "method": "notifications/initialized"}).to_string()
}

fn modern_meta(capabilities: Value) -> Value {
    json!({
        "io.modelcontextprotocol/protocolVersion": Era::Modern.version(),
        "io.modelcontextprotocol/clientInfo": client_info(),
        "io.modelcontextprotocol/clientCapabilities": capabilities,
    })
}

fn client_info() -> Value {
    json!({"name": env!("CARGO_PKG_NAME"), "version": "1"})
}
