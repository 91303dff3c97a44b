//! From a parsed message to its answer or its actor: one dispatcher for every revision and
//! transport. It never waits, so the messages of one connection take effect in order.

mod calls;
mod handshake;
mod lists;
mod subscriptions;

use std::sync::Arc;

use callboard_protocol::era::Era;
use callboard_protocol::headers::McpHeaders;
use callboard_protocol::incoming::{Message, Request, required_text};
use callboard_protocol::{LogLevel, Raw, RequestId, Revision, RpcError};

use crate::outcome::RpcResult;
use crate::runtime::Runtime;
use crate::session::{Batch, Change, Exchange, Reply, Topic};

/// Takes a message that came with no headers.
pub(crate) fn message(runtime: &Arc<Runtime>, exchange: Exchange, message: Message<'_>) {
    let Message::Request(id, request) = message else {
        return exchange.session.into_iter().for_each(|session| _ = session.hear(&message));
    };
    let in_batch = exchange.batch.is_some();
    match Era::of(&request, None) {
        Ok(era) if in_batch && (era != Era::Legacy || request.method == "initialize") => {
            let error = RpcError::invalid_request("This request cannot be part of a batch");
            exchange.respond_error(Some(&id), &error);
        }
        Ok(era) => self::request(runtime, exchange, (id, &request), era, None),
        Err(error) => exchange.respond_error(Some(&id), &error),
    }
}

pub(crate) fn batch(runtime: &Arc<Runtime>, exchange: Exchange, members: &[&str]) {
    let revision = exchange.session.as_ref().and_then(|session| session.revision());
    if !revision.is_some_and(Revision::has_batches) {
        return exchange.respond_error(None, &no_batches());
    }
    let exchange = Batch::within(exchange);
    for member in members {
        match Message::parse(member) {
            Ok(request @ Message::Request(..)) => message(runtime, exchange.clone(), request),
            Ok(other) => exchange.session.iter().for_each(|it| it.hear_anywhere(&other, member)),
            Err(malformed) => exchange.respond_error(malformed.id.as_ref(), &malformed.error),
        }
    }
}

pub(crate) fn no_batches() -> RpcError {
    RpcError::invalid_request("Only a 2025-03-26 session takes batches: send one message at a time")
}

pub(crate) fn request(
    runtime: &Arc<Runtime>,
    exchange: Exchange,
    (id, request): (RequestId, &Request<'_>),
    era: Era,
    headers: Option<&McpHeaders<'_>>,
) {
    let method = &*request.method;
    let revision = match era {
        Era::Modern(revision) => revision,
        Era::Legacy if method == "initialize" => Revision::LEGACY,
        Era::Legacy => {
            match exchange.session.as_ref().and_then(|session| session.begin_request()) {
                Some(revision) => revision,
                None if method == "ping" => Revision::LEGACY,
                None => return exchange.respond_error(Some(&id), &not_initialized()),
            }
        }
    };
    let mut reply =
        Reply::new(runtime.responder.clone(), exchange, (id, request), revision, headers);
    if let Some(level) = request.params.meta.log_level.filter(|_| revision.is_modern()) {
        match parse_log_level(Some(level)) {
            Ok(level) => reply.log_level = Some(level),
            Err(error) => return reply.error(&error),
        }
    }

    let catalog = &runtime.catalog;
    match (method, revision.is_modern()) {
        ("tools/call", is_modern) => {
            calls::call_tool(runtime, reply, request, headers.filter(|_| is_modern))
        }
        ("resources/read", _) => calls::read_resource(runtime, reply, request),
        ("prompts/get", _) => calls::get_prompt(runtime, reply, request),
        ("completion/complete", _) => calls::complete(runtime, reply, request),
        ("tools/list", _) => lists::list(runtime, reply, request, "tools", &catalog.tools),
        ("prompts/list", _) => lists::list(runtime, reply, request, "prompts", &catalog.prompts),
        ("resources/list", _) => {
            lists::list(runtime, reply, request, "resources", &catalog.resources)
        }
        ("resources/templates/list", _) => {
            lists::list(runtime, reply, request, "resourceTemplates", &catalog.templates);
        }
        ("initialize", false) => handshake::initialize(runtime, reply, request),
        ("server/discover", true) => handshake::discover(runtime, reply),
        ("subscriptions/listen", true) => subscriptions::listen(runtime, reply, request),
        ("ping", false) => reply.result(|_| {}),
        ("logging/setLevel", false) => {
            let level = parse_log_level(request.raw_params().and_then(|it| it.member("level")));
            change_session(reply, level.map(Change::LogLevel));
        }
        ("resources/subscribe", false) => {
            let change = required_text("uri", request.params.uri).and_then(|uri| {
                let interest = subscriptions::interest_in(runtime, &reply.exchange.caller, &uri)?;
                Ok(match runtime.sessions.subscriptions.keeper.read().is_some() {
                    true => Change::SubscribeTo(uri.into()),
                    false => Change::Subscribe(interest.topic),
                })
            });
            change_session(reply, change);
        }
        ("resources/unsubscribe", false) => {
            let topic = required_text("uri", request.params.uri).map(|uri| Topic::of(&uri));
            change_session(reply, topic.map(Change::Unsubscribe));
        }
        _ => calls::other_method(runtime, reply, request),
    }
}

fn change_session(reply: Box<Reply>, change: RpcResult<Change>) {
    match (change, reply.exchange.session.clone()) {
        (Ok(change), Some(session)) => session.change(change, Some(reply)),
        (Ok(_), None) => reply.error(&not_initialized()),
        (Err(error), _) => reply.error(&error),
    }
}

/// Reads the parameters of a method that has lists or maps among them.
fn parse_params<'a, T: serde::Deserialize<'a>>(
    runtime: &Runtime,
    request: &Request<'a>,
) -> RpcResult<T> {
    let _room =
        runtime.admission.room_for_tree(request.text).map_err(|it| it.about("The request"))?;
    request.parse_params()
}

fn parse_log_level(level: Option<Raw<'_>>) -> RpcResult<LogLevel> {
    level.and_then(|level| serde_json::from_str(level.get()).ok()).ok_or_else(|| {
        RpcError::invalid_params(
            "A log level is debug, info, notice, warning, error, critical, alert or emergency",
        )
    })
}

pub(crate) fn not_initialized() -> RpcError {
    RpcError::invalid_params(
        "Send `initialize` first, or put `io.modelcontextprotocol/protocolVersion` and \
         `io.modelcontextprotocol/clientCapabilities` in `params._meta`",
    )
}
