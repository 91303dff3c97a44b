//! The debt of one response. It belongs to the exchange that asked, whatever the request's id.

use std::sync::{Arc, Weak};
use std::time::Instant;

use callboard_protocol::headers::McpHeaders;
use callboard_protocol::incoming::Request;
use callboard_protocol::outgoing::{self, ResultFrame};
use callboard_protocol::{
    Implementation, JsonObject, LogLevel, ObjectWriter, RequestId, Revision, RpcError,
};
use parking_lot::Mutex;

use super::{Outbox, OutboxKind, Session};
use crate::admission::{Admission, budget};
use crate::caller::Caller;
use crate::observer::{Arrival, Event, HandlerInfo, KnownMethod, Observers, RequestReport};
use crate::outcome::{Outcome, Stoppable};
use crate::trace::{Carrier, Trace};

/// Where a request came from and where its messages go.
#[derive(Clone)]
pub(crate) struct Exchange {
    pub(crate) outbox: Arc<Outbox>,
    pub(crate) session: Option<Arc<Session>>,
    pub(crate) batch: Option<Arc<Batch>>,
    pub(crate) caller: Caller,
}

impl Exchange {
    pub(crate) fn new(outbox: Arc<Outbox>, session: Option<Arc<Session>>, caller: Caller) -> Self {
        Self { outbox, session, batch: None, caller }
    }

    pub(crate) fn respond_error(&self, id: Option<&RequestId>, error: &RpcError) {
        self.respond(outgoing::error(id, error), Some(error.code));
    }

    fn respond(&self, message: Vec<u8>, error: Option<i32>) {
        match &self.batch {
            Some(batch) => batch.add(&message),
            None => self.outbox.respond(message, error),
        }
    }

    fn respond_never(&self) {
        if self.batch.is_none() && self.outbox.kind != OutboxKind::Connection {
            self.outbox.finish();
        }
    }
}

/// Gathers the responses of a batch, and sends them when its last request lets go of it.
pub(crate) struct Batch {
    whole: Exchange,
    array: Mutex<(Vec<u8>, budget::Charge)>,
}

impl Batch {
    /// The exchange for the members of a batch that arrived on `whole`.
    pub(crate) fn within(whole: Exchange) -> Exchange {
        let members = whole.clone();
        Exchange { batch: Some(Arc::new(Self { whole, array: Mutex::default() })), ..members }
    }

    fn add(&self, response: &[u8]) {
        let (array, charge) = &mut *self.array.lock();
        array.push(if array.is_empty() { b'[' } else { b',' });
        array.extend_from_slice(response);
        charge.resize(array.len());
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        let mut array = std::mem::take(&mut self.array.get_mut().0);
        if array.is_empty() {
            return self.whole.respond_never();
        }
        array.push(b']');
        self.whole.respond(array, None);
    }
}

/// What every reply of one server needs.
pub(crate) struct Responder {
    pub(crate) implementation: Implementation,
    /// The same, as every 2026-07-28 result carries it.
    server_info: String,
    admission: Arc<Admission>,
    observers: Observers,
}

impl Responder {
    pub(crate) fn new(it: Implementation, admission: Arc<Admission>, observers: Observers) -> Self {
        let server_info = callboard_protocol::Definition::to_json(&it, Revision::MODERN);
        Self { implementation: it, server_info, admission, observers }
    }
}

/// Answers one request exactly once. If it is dropped unanswered, it answers with an error.
pub(crate) struct Reply {
    pub(crate) exchange: Exchange,
    pub(crate) id: RequestId,
    pub(crate) revision: Revision,
    pub(crate) progress_token: Option<RequestId>,
    /// The level that a 2026-07-28 request asked for. A legacy session has its own.
    pub(crate) log_level: Option<LogLevel>,
    pub(crate) started: Instant,
    pub(crate) trace: Trace,
    pub(crate) is_tool_error: bool,
    responder: Arc<Responder>,
    method: KnownMethod,
    handler: Option<Arc<HandlerInfo>>,
    /// This request's serial number among its session's cancellable ones.
    registration: Option<u64>,
    is_settled: bool,
}

impl Reply {
    pub(crate) fn new(
        responder: Arc<Responder>,
        exchange: Exchange,
        (id, request): (RequestId, &Request<'_>),
        revision: Revision,
        headers: Option<&McpHeaders<'_>>,
    ) -> Box<Self> {
        let method = KnownMethod::of(&request.method);
        let arrival = Arrival { id: &id, method, revision, is_http: headers.is_some() };
        let span = responder.observers.0.iter().find_map(|it| it.span_for(&arrival));
        // Boxed, since it is handed on many times.
        Box::new(Self {
            trace: Trace::new(span, Carrier::sent_with(request, headers).as_ref()),
            progress_token: request.params.meta.progress_token.and_then(RequestId::parse),
            started: Instant::now(),
            log_level: None,
            is_tool_error: false,
            handler: None,
            registration: None,
            is_settled: false,
            exchange,
            id,
            revision,
            responder,
            method,
        })
    }

    /// Names the handler, which a client cannot make up.
    pub(crate) fn concerns(&mut self, handler: &Arc<HandlerInfo>) {
        self.responder.observers.emit(Event::Routed(self.method, handler, &self.trace));
        self.handler = Some(handler.clone());
    }

    /// Lets the client stop `work`, in the ways that its revision and transport have.
    pub(crate) fn allow_cancel(&mut self, work: Weak<dyn Stoppable>) {
        let Exchange { session, outbox, caller, .. } = &self.exchange;
        let Some(session) = session else { return outbox.set_work(work, true) };
        if caller.claims().is_some() {
            outbox.set_work(work.clone(), false);
        }
        self.registration = Some(session.register(&self.id, work));
    }

    pub(crate) fn result(self: Box<Self>, members: impl FnOnce(&mut ObjectWriter<'_>)) {
        self.result_of_type("complete", None, members);
    }

    pub(crate) fn result_of_type(
        self: Box<Self>,
        result_type: &'static str,
        meta: Option<&JsonObject>,
        members: impl FnOnce(&mut ObjectWriter<'_>),
    ) {
        let Responder { server_info, admission, .. } = &*self.responder;
        let frame = ResultFrame { revision: self.revision, server_info, result_type, meta };
        let message = outgoing::result(&self.id, frame, members);
        if message.len() >= budget::PAGE && !admission.may_overrun_by(message.len()) {
            tracing::error!(bytes = message.len(), "dropped a result: raise --max-buffered");
            let cause = "The work was done, but the server has no room to hold its result";
            return self.error(&RpcError::new(RpcError::INTERRUPTED, cause));
        }
        self.send(message, None);
    }

    pub(crate) fn error(self: Box<Self>, error: &RpcError) {
        let message = outgoing::error(Some(&self.id), error);
        self.send(message, Some(error.code));
    }

    /// Sends a response that is already written, with its code if it is an error.
    pub(crate) fn send(mut self: Box<Self>, response: Vec<u8>, error: Option<i32>) {
        let outcome = if self.is_tool_error { Outcome::ToolError } else { Outcome::Ok };
        self.settle(error.map_or(Ok(outcome), Err));
        self.exchange.respond(response, error);
    }

    /// Sends no response, as is right for a request that the client cancelled.
    pub(crate) fn withhold(mut self: Box<Self>) {
        self.settle(Ok(Outcome::Cancelled));
        self.exchange.respond_never();
    }

    /// Comes before the response, after which the client may reuse the id.
    fn settle(&mut self, outcome: Result<Outcome, i32>) {
        self.is_settled = true;
        let (method, handler, trace) = (self.method, self.handler.as_deref(), &self.trace);
        let report =
            RequestReport { method, handler, outcome, elapsed: self.started.elapsed(), trace };
        self.responder.observers.emit(Event::RequestEnded(&report));
        if let (Some(session), Some(serial)) = (&self.exchange.session, self.registration.take()) {
            session.unregister(&self.id, serial);
        }
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        if !self.is_settled {
            self.settle(Err(RpcError::INTERNAL_ERROR));
            self.exchange.respond_error(Some(&self.id), &RpcError::internal("Internal error"));
        }
    }
}
