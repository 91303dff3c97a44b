//! Bytes in and bytes out. A transport frames messages, hands them to dispatch, and drains an outbox.

pub(crate) mod http;
mod stdio;

use std::time::Duration;

use callboard_protocol::RpcError;

pub(crate) use http::{
    Guard, HttpListener, HttpParts, Replays, bearer_token, bind, health, normal_path, resolve,
    sign_of_a_proxy,
};
pub use http::{HttpBody, HttpService};
pub(crate) use stdio::Connection;

/// How long after draining begins a request still counts as already sent.
pub(crate) const LINGER: Duration = Duration::from_millis(100);

fn too_large(limit: usize) -> RpcError {
    let limit = bytesize::ByteSize(limit as u64);
    RpcError::invalid_request(format!("The message is too large: --max-message is {limit}"))
}
