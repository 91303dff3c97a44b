//! How a client learns what the server is: `initialize` or `server/discover`.

use callboard_protocol::era::modern_versions;
use callboard_protocol::incoming::Request;
use callboard_protocol::{ClientCapabilities, Definition, ObjectWriter, Revision, excerpt, tasks};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::runtime::Runtime;
use crate::runtime::caller::Caller;
use crate::runtime::client::introduction;
use crate::runtime::reply::Reply;
use crate::runtime::session::{Client, Transport};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Initialize<'a> {
    protocol_version: String,
    #[serde(borrow)]
    capabilities: Option<&'a RawValue>,
    #[serde(borrow)]
    client_info: Option<&'a RawValue>,
}

pub(super) fn initialize(runtime: &Runtime, mut reply: Reply, request: &Request<'_>) {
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
            session.add_stream(runtime, reply.exchange.outbox.clone());
        }
    }
    reply.revision = revision;
    let caller = reply.exchange.caller.clone();
    reply.result(runtime, |result| {
        result.value("protocolVersion", &revision);
        result.raw("serverInfo", runtime.identity.implementation.to_json(revision));
        describe(runtime, revision, &caller, result);
    });
}

pub(super) fn discover(runtime: &Runtime, reply: Reply) {
    let revision = reply.revision;
    let caller = reply.exchange.caller.clone();
    reply.result(runtime, |result| {
        result.value("supportedVersions", &modern_versions());
        describe(runtime, revision, &caller, result);
        runtime.identity.list_cache.write(revision, result);
    });
}

/// Declares every kind of handler, since any can be added while the server runs.
fn describe(runtime: &Runtime, revision: Revision, caller: &Caller, result: &mut ObjectWriter<'_>) {
    result.object("capabilities", |capabilities| {
        capabilities.raw("tools", r#"{"listChanged":true}"#);
        capabilities.raw("resources", r#"{"listChanged":true,"subscribe":true}"#);
        capabilities.raw("prompts", r#"{"listChanged":true}"#);
        capabilities.raw("logging", "{}");
        if revision >= Revision::V2025_03_26 {
            capabilities.raw("completions", "{}");
        }
        if runtime.tasks.are_offered() && revision.is_modern() {
            capabilities.object("extensions", |all| all.raw(tasks::EXTENSION, "{}"));
        } else if runtime.tasks.are_offered() && revision.has_core_tasks() {
            capabilities.object("tasks", |tasks| {
                tasks.raw("requests", r#"{"tools":{"call":{}}}"#);
                tasks.raw("cancel", "{}");
                if caller.may_list() {
                    tasks.raw("list", "{}");
                }
            });
        }
    });
    result.optional("instructions", runtime.identity.instructions.read().as_ref());
}
