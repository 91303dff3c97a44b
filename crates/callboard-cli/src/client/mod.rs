//! Being a server's client: `callboard list`, `call` and `read`.

mod call;
mod connection;
mod list;
mod read;

use serde_json::Value;

use crate::terminal;
use connection::{Client, Connection};
pub(crate) use {call::Call, list::List, read::Read};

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
