//! From a parsed message to its answer or its actor: one dispatcher for every revision and
//! transport. It never waits, so the messages of one connection take effect in order.

mod calls;
mod handshake;
mod lists;
mod subscriptions;

use std::sync::Arc;

use callboard_protocol::era::Era;
use callboard_protocol::headers::McpHeaders;
use callboard_protocol::incoming::{Message, Request};
use callboard_protocol::{LogLevel, Raw, RequestId, Revision, RpcError};

use crate::runtime::Runtime;
use crate::runtime::reply::{Batch, Exchange, Reply};
use crate::runtime::session::{Session, Standing};
use crate::telemetry::requests::Observed;

/// Takes a message that came with no headers.
pub(crate) fn message(runtime: &Arc<Runtime>, exchange: Exchange, message: Message<'_>) {
    let Message::Request(id, request) = message else {
        return exchange.session.into_iter().for_each(|session| one_way(&session, &message));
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
            Ok(parsed) => message(runtime, exchange.clone(), parsed),
            Err(malformed) => exchange.respond_error(malformed.id.as_ref(), &malformed.error),
        }
    }
}

pub(crate) fn no_batches() -> RpcError {
    RpcError::invalid_request("Only a 2025-03-26 session takes batches: send one message at a time")
}

/// Takes a notification or a response. Neither is ever answered, so a bad one is passed over.
pub(crate) fn one_way(session: &Session, message: &Message<'_>) {
    match message {
        Message::Notification(notice) if notice.method == "notifications/initialized" => {
            session.advance(Standing::Confirmed);
        }
        Message::Notification(notice) if notice.method == "notifications/cancelled" => {
            let cancelled = notice.raw_params().and_then(|params| params.member("requestId"));
            if let Some(id) = cancelled.and_then(RequestId::parse) {
                session.cancel(id);
            }
        }
        Message::Response(Some(id), answer) => {
            let parse = |raw: Raw<'_>| serde_json::from_str(raw.get()).unwrap_or_default();
            if let Some(waiting) = session.take_question(id) {
                let _ = waiting.send(answer.map(parse).map_err(parse));
            }
        }
        _ => {}
    }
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
    let observed = Observed::new(runtime, (&id, request), revision, headers);
    let mut reply = Reply::new(exchange, id, revision, observed);
    reply.progress_token = request.params.meta.progress_token.and_then(RequestId::parse);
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
        ("ping", false) => reply.result(runtime, |_| {}),
        ("logging/setLevel", false) => in_session(runtime, reply, |session| {
            let level = parse_log_level(request.raw_params().and_then(|it| it.member("level")))?;
            session.set_log_level(level);
            Ok(())
        }),
        ("resources/subscribe", false) => in_session(runtime, reply, |session| {
            let topic = subscriptions::topic_in(runtime, request)?;
            session.subscribe(runtime, topic).map_err(|refusal| runtime.refuse(refusal))
        }),
        ("resources/unsubscribe", false) => in_session(runtime, reply, |session| {
            subscriptions::topic_in(runtime, request).map(|topic| session.unsubscribe(topic))
        }),
        _ if method.starts_with("tasks/") && runtime.tasks.are_offered() => {
            calls::about_tasks(runtime, reply, request);
        }
        _ => reply.error(&RpcError::method_not_found(method)),
    }
}

/// Changes the session and answers with an empty result.
fn in_session(
    runtime: &Runtime,
    reply: Reply,
    change: impl FnOnce(&Arc<Session>) -> Result<(), RpcError>,
) {
    match reply.exchange.session.as_ref().ok_or_else(not_initialized).and_then(change) {
        Ok(()) => reply.result(runtime, |_| {}),
        Err(error) => reply.error(&error),
    }
}

fn parse_log_level(level: Option<Raw<'_>>) -> Result<LogLevel, RpcError> {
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
