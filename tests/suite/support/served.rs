//! A server process on HTTP, and MCP clients of it.

use std::net::SocketAddr;
use std::process::Command;

use callboard::Revision;
use callboard::serde_json::Value;

use super::http::{Connection, Request, Response};
use super::messages::{in_revision, initialize, initialized};
use super::metrics::{Metrics, Scrape};
use super::process::{ANY_PORT, Process};

/// A server with its MCP and admin addresses on free loopback ports.
pub(crate) struct HttpServer {
    pub(crate) process: Process,
    pub(crate) address: SocketAddr,
}

impl HttpServer {
    #[track_caller]
    pub(crate) fn start(mut command: Command) -> Self {
        command.args(["--http", ANY_PORT, "--admin", ANY_PORT]);
        let process = Process::spawn(command);
        Self { address: process.http_address(), process }
    }

    #[track_caller]
    pub(crate) fn send(&self, request: Request) -> Response {
        request.send(self.address)
    }

    #[track_caller]
    pub(crate) fn client(&self, revision: Revision) -> HttpClient {
        HttpClient::connect(self.address, revision)
    }
}

impl Scrape for HttpServer {
    fn metrics(&self) -> Metrics {
        self.process.metrics()
    }
}

/// A client of one revision, with a session if that is a legacy one. Each request gets a
/// connection of its own.
#[derive(Clone)]
pub(crate) struct HttpClient {
    pub(crate) session: Option<String>,
    address: SocketAddr,
    revision: Revision,
    token: Option<String>,
}

impl HttpClient {
    #[track_caller]
    pub(crate) fn connect(address: SocketAddr, revision: Revision) -> Self {
        Self { session: None, address, revision, token: None }.shake_hands()
    }

    #[track_caller]
    pub(crate) fn connect_as(address: SocketAddr, revision: Revision, token: &str) -> Self {
        Self { session: None, address, revision, token: Some(token.into()) }.shake_hands()
    }

    #[track_caller]
    fn shake_hands(mut self) -> Self {
        println!("as a {} client over HTTP", self.revision);
        if !self.revision.is_modern() {
            let hello = self.authorized(Request::of(&initialize(self.revision)));
            let hello = hello.send(self.address).expect(200);
            self.session = Some(hello.header("mcp-session-id").expect("a session").into());
            self.post(initialized()).expect(202);
        }
        self
    }

    /// The same client and session, with another token.
    pub(crate) fn with_token(&self, token: &str) -> Self {
        Self { token: Some(token.into()), ..self.clone() }
    }

    /// The same client and session, talking to another process.
    pub(crate) fn at(&self, address: SocketAddr) -> Self {
        Self { address, ..self.clone() }
    }

    /// The request that would carry a message, for a test to alter.
    pub(crate) fn request(&self, message: Value) -> Request {
        self.identified(Request::of(&in_revision(self.revision, message)))
    }

    /// The GET that would open a stream.
    pub(crate) fn get(&self) -> Request {
        self.identified(Request::new("GET", "/mcp").header("Accept", "text/event-stream"))
    }

    #[track_caller]
    pub(crate) fn post(&self, message: Value) -> Response {
        self.request(message).send(self.address)
    }

    /// Posts a message without waiting for the response.
    #[track_caller]
    pub(crate) fn begin(&self, message: Value) -> Connection {
        self.request(message).begin(self.address)
    }

    /// Posts a request and gives its response, which must come with status 200.
    #[track_caller]
    pub(crate) fn ask(&self, request: Value) -> Value {
        self.post(request).expect(200).answer()
    }

    /// Opens the session's stream.
    #[track_caller]
    pub(crate) fn stream(&self) -> Response {
        self.get().send(self.address).expect(200)
    }

    #[track_caller]
    pub(crate) fn resume(&self, last_event_id: &str) -> Response {
        self.get().header("Last-Event-ID", last_event_id).send(self.address)
    }

    #[track_caller]
    pub(crate) fn delete(&self) -> Response {
        self.identified(Request::new("DELETE", "/mcp")).send(self.address)
    }

    fn authorized(&self, request: Request) -> Request {
        self.token.iter().fold(request, |request, token| request.bearer(token))
    }

    fn identified(&self, request: Request) -> Request {
        let request =
            self.authorized(request).header("MCP-Protocol-Version", self.revision.as_str());
        self.session.iter().fold(request, |request, id| request.header("Mcp-Session-Id", id))
    }
}
