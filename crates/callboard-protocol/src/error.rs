//! JSON-RPC errors and their codes.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Capability, Revision, excerpt};

/// A JSON-RPC error: a failure for the client program, which the model does not usually see.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RpcError {
    /// What kind of failure this is. Your own codes belong outside -32768..=-32000.
    pub code: i32,
    /// One sentence that names the cause.
    pub message: String,
    /// Details for a program to read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Box<Value>>,
}

impl RpcError {
    /// The message is not JSON.
    pub const PARSE_ERROR: i32 = -32700;
    /// The message is not a JSON-RPC request that the server takes.
    pub const INVALID_REQUEST: i32 = -32600;
    /// The client's revision has no such method.
    pub const METHOD_NOT_FOUND: i32 = -32601;
    /// A parameter is missing, malformed or names nothing.
    pub const INVALID_PARAMS: i32 = -32602;
    /// The server failed.
    pub const INTERNAL_ERROR: i32 = -32603;
    /// An `Mcp-*` header is missing or differs from the body.
    pub const HEADER_MISMATCH: i32 = -32020;
    /// The request needs a capability that the client did not declare.
    pub const MISSING_CAPABILITY: i32 = -32021;
    /// The server does not speak the revision that was asked for.
    pub const UNSUPPORTED_VERSION: i32 = -32022;
    /// No such resource, before 2026-07-28.
    pub const RESOURCE_NOT_FOUND: i32 = -32002;
    /// Callboard's own: the server is full and did not start the work. It is safe to retry.
    pub const OVERLOADED: i32 = -31000;
    /// Callboard's own: a rate limit was passed and the work was not started. It is safe to retry.
    pub const RATE_LIMITED: i32 = -31001;
    /// Callboard's own: the handler passed its deadline.
    pub const TIMED_OUT: i32 = -31002;
    /// Callboard's own: the server stopped the work part-way. It may have had effects.
    pub const INTERRUPTED: i32 = -31003;
    /// Callboard's own: the caller has no valid token, or lacks a scope.
    pub const FORBIDDEN: i32 = -31004;

    /// An error with this code and message.
    pub fn new(code: i32, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }

    /// Adds details for a program to read.
    #[must_use]
    pub fn with_data(mut self, data: Value) -> Self {
        self.data = Some(Box::new(data));
        self
    }

    /// An [`INVALID_REQUEST`](Self::INVALID_REQUEST) error.
    pub fn invalid_request(message: impl Into<String>) -> Self {
        Self::new(Self::INVALID_REQUEST, message)
    }

    /// An [`INVALID_PARAMS`](Self::INVALID_PARAMS) error.
    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(Self::INVALID_PARAMS, message)
    }

    /// An [`INTERNAL_ERROR`](Self::INTERNAL_ERROR). The client reads the message.
    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(Self::INTERNAL_ERROR, message)
    }

    /// The error for a method that the server, or the client's revision, does not have.
    #[doc(hidden)]
    pub fn method_not_found(method: &str) -> Self {
        Self::new(Self::METHOD_NOT_FOUND, format!("Method not found: {}", excerpt(method)))
    }

    /// The error for a cursor that no list gave.
    #[doc(hidden)]
    pub fn invalid_cursor() -> Self {
        Self::invalid_params("Invalid cursor: pass a `nextCursor` from this server")
    }

    /// The error for a missing resource, whose code depends on the revision.
    #[doc(hidden)]
    pub fn resource_not_found(revision: Revision, uri: &str, message: impl Into<String>) -> Self {
        let code =
            if revision.is_modern() { Self::INVALID_PARAMS } else { Self::RESOURCE_NOT_FOUND };
        Self::new(code, message).with_data(json!({ "uri": uri }))
    }

    /// The error for a request that needs capabilities which the client did not declare.
    #[doc(hidden)]
    pub fn missing_capabilities(missing: &[Capability]) -> Self {
        let mut required = json!({});
        for capability in missing {
            let leaf = capability.path().iter().fold(&mut required, |at, key| &mut at[key]);
            if leaf.is_null() {
                *leaf = json!({});
            }
        }
        let names: Vec<_> = missing.iter().map(Capability::to_string).collect();
        let message = format!("This needs a client that supports {}", names.join(" and "));
        Self::new(Self::MISSING_CAPABILITY, message)
            .with_data(json!({ "requiredCapabilities": required }))
    }

    /// The HTTP status of a response that carries an error with this code.
    #[doc(hidden)]
    pub fn http_status(code: i32, revision: Revision) -> u16 {
        match code {
            Self::PARSE_ERROR | Self::INVALID_REQUEST => 400,
            // Older clients take any other status for a broken session.
            _ if !revision.is_modern() => 200,
            Self::HEADER_MISMATCH | Self::MISSING_CAPABILITY | Self::UNSUPPORTED_VERSION => 400,
            Self::METHOD_NOT_FOUND => 404,
            Self::RATE_LIMITED => 429,
            Self::OVERLOADED => 503,
            _ => 200,
        }
    }
}

// Not a `std::error::Error` on purpose: in a handler, `?` masks every such error as a crash.
impl fmt::Display for RpcError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.message, self.code)
    }
}
