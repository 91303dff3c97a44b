//! Testing a server in memory, through the real protocol.
//!
//! ```
//! use callboard::prelude::*;
//! use callboard::testing::TestClient;
//!
//! /// Add two numbers.
//! #[tool]
//! async fn add(a: i64, b: i64) -> i64 {
//!     a + b
//! }
//!
//! let mut client = TestClient::new(Server::new("sums").tool(add));
//! assert_eq!(client.call("add", json!({ "a": 2, "b": 3 })).text(), "5");
//! ```

mod link;
mod tasks;

use std::collections::HashMap;

use callboard_protocol::{
    PromptMessage, ResourceContents, Revision, RpcError, ToolDefinition, ToolResult,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::caller::{Caller, Claims};
use crate::runtime::ServerHandle;
use crate::server::{ServeError, Server};
use link::Link;

type Answerer = Box<dyn FnMut(&Value) -> Value>;

/// A client joined to a server that runs on threads of its own, lifespans included.
///
/// Its methods block, so it suits a plain `#[test]`. Those that do not return a `Result` panic
/// on a protocol error. Dropping it shuts the server down. Isolated tools run in the test's own
/// process, with no memory limit.
pub struct TestClient {
    link: Link,
    revision: Revision,
    last_id: u64,
    /// The legacy handshake waits for the first request, so that capabilities can be added.
    initialized: Option<Value>,
    capabilities: Value,
    answerers: HashMap<&'static str, Answerer>,
    notifications: Vec<Value>,
}

impl TestClient {
    /// A 2026-07-28 client.
    ///
    /// # Panics
    /// If the server does not start.
    #[track_caller]
    pub fn new(server: Server) -> Self {
        Self::with_revision(server, Revision::MODERN)
    }

    /// A client of any revision.
    ///
    /// # Panics
    /// If the server does not start.
    #[track_caller]
    pub fn with_revision(server: Server, revision: Revision) -> Self {
        started(Self::connect(server, revision))
    }

    /// A client of any revision, or why the server did not start.
    pub fn connect(server: Server, revision: Revision) -> Result<Self, ServeError> {
        Self::open(server, revision, Caller::Local)
    }

    /// A 2026-07-28 client that counts as having a token with these claims. Any other is the
    /// local user, who has no claims and needs no scope.
    ///
    /// # Panics
    /// If the server does not start.
    #[track_caller]
    pub fn with_claims(server: Server, claims: Claims) -> Self {
        started(Self::open(server, Revision::MODERN, Caller::Known(claims.into())))
    }

    fn open(server: Server, revision: Revision, caller: Caller) -> Result<Self, ServeError> {
        Ok(Self {
            link: Link::open(server, caller)?,
            revision,
            last_id: 0,
            initialized: None,
            capabilities: json!({}),
            answerers: HashMap::new(),
            notifications: Vec::new(),
        })
    }

    /// Declares elicitation. `answer` gets each request's `params` and gives its result, such as
    /// `json!({ "action": "accept", "content": { "ok": true } })`.
    #[must_use]
    pub fn on_elicit(mut self, answer: impl FnMut(&Value) -> Value + 'static) -> Self {
        self.capabilities["elicitation"] = json!({ "form": {}, "url": {} });
        self.answerers.insert("elicitation/create", Box::new(answer));
        self
    }

    /// Declares sampling. `answer` gets each request's `params` and gives the model's text.
    #[must_use]
    pub fn on_sample(mut self, mut answer: impl FnMut(&Value) -> String + 'static) -> Self {
        self.capabilities["sampling"] = json!({});
        let answer = move |params: &Value| {
            let content = json!({ "type": "text", "text": answer(params) });
            json!({ "role": "assistant", "model": "test", "content": content })
        };
        self.answerers.insert("sampling/createMessage", Box::new(answer));
        self
    }

    /// Declares roots, with these URIs.
    #[must_use]
    pub fn with_roots(mut self, uris: &[&str]) -> Self {
        self.capabilities["roots"] = json!({});
        let roots: Vec<_> = uris.iter().map(|uri| json!({ "uri": uri })).collect();
        self.answerers.insert("roots/list", Box::new(move |_| json!({ "roots": roots })));
        self
    }

    /// Calls a tool, asking for progress and answering its questions.
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> ToolResult {
        let params =
            json!({ "name": tool, "arguments": arguments, "_meta": { "progressToken": tool } });
        parse(expect(self.request("tools/call", params)))
    }

    /// The first page of tools, which is all of them unless the server sets a page size.
    #[track_caller]
    pub fn tools(&mut self) -> Vec<ToolDefinition> {
        parse(expect(self.request("tools/list", json!({})))["tools"].take())
    }

    /// Reads a resource.
    #[track_caller]
    pub fn read(&mut self, uri: &str) -> Result<Vec<ResourceContents>, RpcError> {
        Ok(parse(self.request("resources/read", json!({ "uri": uri }))?["contents"].take()))
    }

    /// Gets a prompt.
    #[track_caller]
    pub fn prompt(&mut self, name: &str, arguments: Value) -> Result<Vec<PromptMessage>, RpcError> {
        let params = json!({ "name": name, "arguments": arguments });
        Ok(parse(self.request("prompts/get", params)?["messages"].take()))
    }

    /// Sends any request, answers its questions, and gives its final result.
    #[track_caller]
    pub fn request(&mut self, method: &str, mut params: Value) -> Result<Value, RpcError> {
        loop {
            let id = self.send(method, params.clone());
            let mut result = self.response(id)?;
            if result["resultType"] != "input_required" {
                return Ok(result);
            }
            let questions = result["inputRequests"].as_object().into_iter().flatten();
            params["inputResponses"] =
                questions.map(|(key, it)| (key.clone(), self.answer(it))).collect();
            params["requestState"] = result["requestState"].take();
        }
    }

    /// Sends a request without waiting, and gives its id for [`response`](Self::response).
    #[track_caller]
    pub fn send(&mut self, method: &str, mut params: Value) -> u64 {
        if self.revision.is_modern() {
            let meta = &mut params["_meta"];
            meta["io.modelcontextprotocol/protocolVersion"] = json!(self.revision);
            meta["io.modelcontextprotocol/clientCapabilities"] = self.capabilities.clone();
            meta["io.modelcontextprotocol/clientInfo"] = client_info();
        } else if method != "initialize" && self.initialized.is_none() {
            self.server_description();
        }
        self.last_id += 1;
        self.send_line(
            json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params })
                .to_string(),
        );
        self.last_id
    }

    /// Waits for the response to a request, keeping notifications and answering legacy questions.
    #[track_caller]
    pub fn response(&mut self, id: u64) -> Result<Value, RpcError> {
        loop {
            let mut message =
                self.link.receive_first(|it| it["method"].is_string() || it["id"] == id);
            match (message.get("method"), message.get("id")) {
                (Some(_), Some(asked)) => {
                    let answer =
                        json!({ "jsonrpc": "2.0", "id": asked, "result": self.answer(&message) });
                    self.send_line(answer.to_string());
                }
                (Some(_), None) => self.notifications.push(message),
                _ if message.get("error").is_some() => return Err(parse(message["error"].take())),
                _ => return Ok(message["result"].take()),
            }
        }
    }

    /// Cancels a request.
    pub fn cancel(&mut self, id: u64) {
        let params = json!({ "requestId": id });
        self.send_line(
            json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": params })
                .to_string(),
        );
    }

    /// The result of `server/discover` or `initialize`, whichever the revision has.
    #[track_caller]
    pub fn server_description(&mut self) -> Value {
        if self.revision.is_modern() {
            return expect(self.request("server/discover", json!({})));
        }
        if self.initialized.is_none() {
            let params = json!({
                "protocolVersion": self.revision,
                "capabilities": self.capabilities,
                "clientInfo": client_info(),
            });
            self.initialized = Some(expect(self.request("initialize", params)));
            self.send_line(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#);
        }
        self.initialized.clone().unwrap_or_default()
    }

    /// Takes the notifications that have come before the responses so far.
    pub fn take_notifications(&mut self) -> Vec<Value> {
        std::mem::take(&mut self.notifications)
    }

    /// Sends one line as it is.
    pub fn send_line(&mut self, line: impl Into<Vec<u8>>) {
        self.link.send(line.into());
    }

    /// Waits for the next message, whatever it is.
    #[track_caller]
    pub fn receive(&mut self) -> Value {
        self.link.receive_first(|_| true)
    }

    /// The server, for its metrics, its state or changes at run time.
    pub fn server(&self) -> &ServerHandle {
        &self.link.server
    }

    #[track_caller]
    fn answer(&mut self, question: &Value) -> Value {
        match question["method"].as_str().and_then(|method| self.answerers.get_mut(method)) {
            Some(answer) => answer(&question["params"]),
            None => panic!("the server asked what this client did not declare: {question}"),
        }
    }
}

#[track_caller]
fn started<T>(client: Result<T, ServeError>) -> T {
    match client {
        Ok(client) => client,
        Err(error) => panic!("the server did not start: {error}"),
    }
}

fn client_info() -> Value {
    json!({ "name": "callboard-test", "version": env!("CARGO_PKG_VERSION") })
}

#[track_caller]
fn expect(result: Result<Value, RpcError>) -> Value {
    match result {
        Ok(result) => result,
        Err(error) => panic!("the server answered with a JSON-RPC error: {error}"),
    }
}

#[track_caller]
fn parse<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_str(&value.to_string()).expect("the server's message has the protocol's form")
}
