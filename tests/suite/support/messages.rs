//! Writing and reading JSON-RPC messages by hand.

use callboard::Revision;
use callboard::prelude::*;

use super::assert_mentions;

pub(crate) const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
pub(crate) const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
pub(crate) const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
pub(crate) const TASKS: &str = "io.modelcontextprotocol/tasks";
pub(crate) const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";

/// A request as a legacy client writes it. See [`modern`].
pub(crate) fn request(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id.into(), "method": method, "params": params })
}

pub(crate) fn notification(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "method": method, "params": params })
}

pub(crate) fn call(id: impl Into<Value>, tool: &str, arguments: Value) -> Value {
    request(id, "tools/call", json!({ "name": tool, "arguments": arguments }))
}

/// A call of the workbench's `echo`.
pub(crate) fn echo(id: impl Into<Value>, text: &str) -> Value {
    call(id, "echo", json!({ "text": text }))
}

pub(crate) fn cancel(id: impl Into<Value>) -> Value {
    notification("notifications/cancelled", json!({ "requestId": id.into() }))
}

/// A legacy client's answer to a question.
pub(crate) fn answer(question: &Value, result: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": question["id"], "result": result })
}

pub(crate) fn initialize(revision: Revision) -> Value {
    let client = json!({ "name": "suite", "version": "1" });
    let params = json!({ "protocolVersion": revision, "capabilities": capabilities(), "clientInfo": client });
    request("hello", "initialize", params)
}

pub(crate) fn initialized() -> Value {
    notification("notifications/initialized", json!({}))
}

/// The request with the `_meta` that 2026-07-28 demands.
pub(crate) fn modern(mut request: Value) -> Value {
    request["params"]["_meta"][VERSION] = json!(Revision::MODERN);
    request["params"]["_meta"][CAPABILITIES]["elicitation"] = json!({});
    request
}

/// The 2026-07-28 request, declaring the tasks extension.
pub(crate) fn with_tasks(mut request: Value) -> Value {
    request["params"]["_meta"][CAPABILITIES]["extensions"][TASKS] = json!({});
    request
}

/// The message as a client of `revision` writes it.
pub(crate) fn in_revision(revision: Revision, message: Value) -> Value {
    let is_request = message["method"].is_string() && message.get("id").is_some();
    if revision.is_modern() && is_request { modern(message) } else { message }
}

pub(crate) fn with_progress(mut request: Value) -> Value {
    request["params"]["_meta"]["progressToken"] = json!("token");
    request
}

fn capabilities() -> Value {
    json!({ "elicitation": {} })
}

/// The first text of a response to a tool call.
#[track_caller]
pub(crate) fn text_of(response: &Value) -> &str {
    let text = response["result"]["content"][0]["text"].as_str();
    text.unwrap_or_else(|| panic!("{response} is not a tool's result"))
}

/// Asserts that a response is this JSON-RPC error.
#[track_caller]
pub(crate) fn assert_error(response: &Value, code: i32, phrases: &[&str]) {
    assert_eq!(response["error"]["code"], code, "{response}");
    assert_mentions(response["error"]["message"].as_str().unwrap_or_default(), phrases);
}
