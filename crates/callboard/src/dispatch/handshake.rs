//! How a client learns what the server is: `initialize` or `server/discover`.

use callboard_protocol::era::modern_versions;
use callboard_protocol::incoming::Request;
use callboard_protocol::{ClientCapabilities, Definition, ObjectWriter, Revision, excerpt};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use crate::caller::Caller;
use crate::observer::Transport;
use crate::runtime::{Runtime, introduction};
use crate::session::{Client, Reply};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Initialize<'a> {
    protocol_version: String,
    #[serde(borrow)]
    capabilities: Option<&'a RawValue>,
    #[serde(borrow)]
    client_info: Option<&'a RawValue>,
}

pub(super) fn initialize(runtime: &Runtime, mut reply: Box<Reply>, request: &Request<'_>) {
    let params: Initialize<'_> = match request.parse_params() {
        Ok(params) => params,
        Err(error) => return reply.error(&error),
    };
    let revision = Revision::negotiate(&params.protocol_version);
    let capabilities =
        ClientCapabilities::parse(params.capabilities.map_or("{}", RawValue::get), revision);
    let info = (params.client_info)
        .and_then(|info| introduction(info.get()))
        .map(|info| (excerpt(&info.name).into(), excerpt(&info.version).into()));
    if let Some(session) = &reply.exchange.session {
        session.initialize(Client { revision, capabilities, info });
        if session.transport == Transport::Stdio {
            session.add_stream(reply.exchange.outbox.clone());
        }
    }
    reply.revision = revision;
    let caller = reply.exchange.caller.clone();
    reply.result(|result| {
        result.value("protocolVersion", &revision);
        result.raw("serverInfo", runtime.responder.implementation.to_json(revision));
        describe(runtime, revision, &caller, result);
    });
}

pub(super) fn discover(runtime: &Runtime, reply: Box<Reply>) {
    let (revision, caller) = (reply.revision, reply.exchange.caller.clone());
    reply.result(|result| {
        result.value("supportedVersions", &modern_versions());
        describe(runtime, revision, &caller, result);
        runtime.catalog.list_cache.write(revision, result);
    });
}

/// Declares every kind of handler, since any can be added while the server runs.
fn describe(runtime: &Runtime, revision: Revision, caller: &Caller, result: &mut ObjectWriter<'_>) {
    let mut capabilities = json!({
        "tools": { "listChanged": true },
        "resources": { "listChanged": true, "subscribe": true },
        "prompts": { "listChanged": true },
        "logging": {},
    });
    if revision >= Revision::V2025_03_26 {
        capabilities["completions"] = json!({});
    }
    runtime.extensions.in_use().for_each(|it| it.describe(&mut capabilities, revision, caller));
    result.value("capabilities", &capabilities);
    let paragraphs = runtime.catalog.instructions.read();
    result.optional("instructions", paragraphs.first().map(|_| paragraphs.join("\n\n")).as_ref());
}
