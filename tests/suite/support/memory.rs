//! Servers in memory, behind a `TestClient`.

use std::sync::{Arc, Mutex};

use callboard::prelude::*;
use callboard::testing::TestClient;
use callboard::{Revision, RpcError};

use super::{ERAS, assert_mentions};

/// A client of each era in turn, each with a server of its own.
pub(crate) fn clients(server: impl Fn() -> Server) -> impl Iterator<Item = TestClient> {
    ERAS.into_iter().map(move |era| client(server(), era))
}

/// A client of one revision, which it names in the output of a failing test.
#[track_caller]
pub(crate) fn client(server: Server, revision: Revision) -> TestClient {
    println!("as a {revision} client");
    TestClient::with_revision(server, revision)
}

/// Starts a call without waiting for it, and gives its id.
pub(crate) fn begin(client: &mut TestClient, tool: &str, arguments: Value) -> u64 {
    client.send("tools/call", json!({ "name": tool, "arguments": arguments }))
}

/// Asserts that a call failed with a message for the model that has these phrases.
#[track_caller]
pub(crate) fn assert_fails(result: &ToolResult, phrases: &[&str]) {
    assert!(result.is_error, "expected an error with {phrases:?}, got {:?}", result.text());
    assert_eq!(result.structured(), Value::Null);
    assert_mentions(&result.text(), phrases);
}

/// Asserts that a request got this JSON-RPC error.
#[track_caller]
pub(crate) fn assert_refused<T: std::fmt::Debug>(
    result: Result<T, RpcError>,
    code: i32,
    phrases: &[&str],
) -> RpcError {
    let error = result.expect_err("the request is refused");
    assert_eq!(error.code, code, "{error}");
    assert_mentions(&error.message, phrases);
    error
}

/// What has happened, in order. A test keeps a clone and gives the server another as its state.
#[derive(Clone, Default)]
pub(crate) struct Journal(Arc<Mutex<Vec<String>>>);

impl Journal {
    pub(crate) fn of(client: &TestClient) -> Self {
        Self::clone(&client.server().state::<Self>().expect("the server has a journal"))
    }

    pub(crate) fn note(&self, event: impl Into<String>) {
        self.0.lock().unwrap().push(event.into());
    }

    pub(crate) fn events(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    #[track_caller]
    pub(crate) fn wait_for(&self, event: &str) {
        super::wait_until(event, || self.events().iter().any(|noted| noted == event));
    }
}
