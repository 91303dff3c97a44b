//! Being a server's client: `callboard list`, `call` and `read`.

mod call;
mod connection;
mod list;
mod read;

use rmcp::model::{ClientConfig, ProtocolVersion};
use rmcp::service::ClientLifecycleMode;
use serde_json::Value;

use crate::terminal;
use connection::{Client, Connection};
pub(crate) use {call::Call, list::List, read::Read};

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

fn is_url(text: &str) -> bool {
    let scheme = text.split_once("://").map_or("", |(scheme, _)| scheme);
    ["http", "https"].iter().any(|known| scheme.eq_ignore_ascii_case(known))
}

pub(crate) fn url(text: &str) -> Result<String, &'static str> {
    is_url(text)
        .then(|| text.into())
        .ok_or("expected a URL such as http://127.0.0.1:8000/mcp; a command goes after `--`")
}

fn print_json(value: &Value) -> Result<(), String> {
    terminal::print(&format!("{value:#}"))
}
