//! MCP over HTTP: the requests' bytes, the handshake, and one checked call.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::call::Call;
use crate::check::Checker;
use crate::http::Connection;
use crate::protocol::{self, Era, FIRST_ID, Ids};
use crate::template::Template;

/// A server's MCP endpoint.
pub struct Target {
    address: SocketAddr,
    /// Sent with every request.
    headers: String,
    tokens: Vec<String>,
}

impl Target {
    pub fn new(address: SocketAddr, tokens: Vec<String>) -> Self {
        Self { address, headers: String::new(), tokens }
    }

    /// The endpoint as one of its callers uses it: with that caller's token, if there are tokens.
    pub fn for_caller(&self, number: usize) -> Self {
        let token = self.tokens.iter().cycle().nth(number);
        let headers = token.map(|token| header("Authorization", &format!("Bearer {token}")));
        Self { address: self.address, headers: headers.unwrap_or_default(), tokens: Vec::new() }
    }

    pub async fn connect(&self) -> Result<Connection> {
        let connection = Connection::open(self.address).await?;
        connection.reset_when_dropped()?;
        Ok(connection)
    }

    /// Opens connections that have each had a call, and so are known to be accepted. Connecting
    /// any faster could overflow the server's backlog.
    pub async fn connect_many(&self, count: usize, ids: &Ids) -> Result<Vec<Connection>> {
        let greeting = Caller::new(self, Call::Convert, ids);
        let mut connections = Vec::new();
        for _ in 0..count {
            let mut connection = self.connect().await?;
            greeting.call(&mut connection).await?;
            connections.push(connection);
        }
        Ok(connections)
    }

    /// Shakes hands, and returns the id of the new session.
    pub async fn open_session(&self, connection: &mut Connection) -> Result<String> {
        let response = connection.exchange(&self.post("", &protocol::initialize())).await?;
        let session = response.session_id.context("no session id")?;
        let initialized = self.post(&session_headers(&session), &protocol::initialized());
        connection.exchange(&initialized).await?;
        Ok(session)
    }

    pub fn request(&self, call: Call) -> Template {
        let headers = modern_headers(call.method(), call.name());
        Template::new(self.post(&headers, &protocol::request(call, Era::Modern)), FIRST_ID)
    }

    /// `name` is the tool or task that `params` addresses.
    pub fn request_with_tasks(&self, method: &str, name: &str, params: &Value, id: u64) -> Vec<u8> {
        let body = protocol::request_with_tasks(method, params, id);
        self.post(&modern_headers(method, Some(name)), &body)
    }

    /// A call of any tool, from a client that does not have tasks.
    pub fn plain_request(&self, tool: &str, params: &Value) -> Vec<u8> {
        self.post(&modern_headers("tools/call", Some(tool)), &protocol::plain_call(params))
    }

    pub fn request_in(&self, session: &str, call: Call) -> Template {
        let body = protocol::request(call, Era::Legacy);
        Template::new(self.post(&session_headers(session), &body), FIRST_ID)
    }

    fn post(&self, more_headers: &str, body: &str) -> Vec<u8> {
        let Self { address, headers, .. } = self;
        format!(
            "POST /mcp HTTP/1.1\r\n\
             Host: {address}\r\n\
             Accept: application/json, text/event-stream\r\n\
             Content-Type: application/json\r\n\
             Content-Length: {length}\r\n\
             {headers}{more_headers}\r\n\
             {body}",
            length = body.len(),
        )
        .into_bytes()
    }
}

/// Makes one kind of 2026-07-28 call on any connection.
pub struct Caller<'a> {
    request: Template,
    checker: Checker,
    ids: &'a Ids,
}

impl<'a> Caller<'a> {
    pub fn new(target: &Target, call: Call, ids: &'a Ids) -> Self {
        Self { request: target.request(call), checker: Checker::new(call), ids }
    }

    pub async fn call(&self, connection: &mut Connection) -> Result<()> {
        let id = self.ids.next();
        let reply = connection.exchange(&self.request.with(id)).await?.payload;
        ensure!(self.checker.check(reply)? == id, "a reply had the wrong id");
        Ok(())
    }
}

fn modern_headers(method: &str, name: Option<&str>) -> String {
    let mut headers = version_header(Era::Modern) + &header("Mcp-Method", method);
    headers.extend(name.map(|name| header("Mcp-Name", name)));
    headers
}

fn session_headers(session: &str) -> String {
    version_header(Era::Legacy) + &header("Mcp-Session-Id", session)
}

fn version_header(era: Era) -> String {
    header("MCP-Protocol-Version", era.version())
}

fn header(name: &str, value: &str) -> String {
    format!("{name}: {value}\r\n")
}
