//! The debt of one response. It belongs to the exchange that asked, whatever the request's id.

use std::sync::{Arc, Weak};

use callboard_protocol::outgoing::{self, ResultFrame};
use callboard_protocol::{JsonObject, LogLevel, ObjectWriter, RequestId, Revision, RpcError};
use parking_lot::Mutex;

use super::caller::Caller;
use super::outbox::{Outbox, Span, Stoppable};
use super::session::Session;
use super::{Runtime, budget};
use crate::telemetry::requests::{Ended, Observed};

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
        if self.batch.is_none() && self.outbox.span != Span::Connection {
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

/// Answers one request exactly once. If it is dropped unanswered, it answers with an error.
pub(crate) struct Reply {
    pub(crate) exchange: Exchange,
    pub(crate) id: RequestId,
    pub(crate) revision: Revision,
    pub(crate) progress_token: Option<RequestId>,
    /// The level that a 2026-07-28 request asked for. A legacy session has its own.
    pub(crate) log_level: Option<LogLevel>,
    pub(crate) observed: Observed,
    pub(super) is_tool_error: bool,
    /// This request's serial number among its session's cancellable ones.
    registration: Option<u64>,
    is_settled: bool,
}

impl Reply {
    pub(crate) fn new(
        exchange: Exchange,
        id: RequestId,
        revision: Revision,
        observed: Observed,
    ) -> Self {
        Self {
            exchange,
            id,
            revision,
            progress_token: None,
            log_level: None,
            observed,
            is_tool_error: false,
            registration: None,
            is_settled: false,
        }
    }

    /// Lets the client stop `work`, in the ways that its revision and transport have.
    pub(crate) fn allow_cancel(&mut self, work: Weak<dyn Stoppable>) {
        let Exchange { session, outbox, caller, .. } = &self.exchange;
        let Some(session) = session else { return outbox.set_work(work, true) };
        if caller.claims().is_some() {
            outbox.set_work(work.clone(), false);
        }
        self.registration = Some(session.register(self.id.clone(), work));
    }

    pub(crate) fn result(self, runtime: &Runtime, members: impl FnOnce(&mut ObjectWriter<'_>)) {
        self.result_of_type(runtime, "complete", None, members);
    }

    pub(crate) fn result_of_type(
        mut self,
        runtime: &Runtime,
        result_type: &'static str,
        meta: Option<&JsonObject>,
        members: impl FnOnce(&mut ObjectWriter<'_>),
    ) {
        let server_info = &runtime.server_info;
        let frame = ResultFrame { revision: self.revision, server_info, result_type, meta };
        let message = outgoing::result(&self.id, frame, members);
        // Admission stops at the limit, but calls that were already running can still pass it.
        let room = runtime.settings.max_buffered.saturating_mul(2).checked_sub(message.len());
        if message.len() >= budget::PAGE && !room.is_some_and(|room| runtime.holds_at_most(room)) {
            tracing::error!(bytes = message.len(), "dropped a result: raise --max-buffered");
            let cause = "The work was done, but the server has no room to hold its result";
            return self.error(&RpcError::new(RpcError::INTERRUPTED, cause));
        }
        self.settle(if self.is_tool_error { Ended::ToolError } else { Ended::Well });
        self.exchange.respond(message, None);
    }

    pub(crate) fn error(mut self, error: &RpcError) {
        self.settle(Ended::Error(error.code));
        self.exchange.respond_error(Some(&self.id), error);
    }

    /// Sends a response that another replica wrote.
    pub(crate) fn pass_on(mut self, response: Vec<u8>, error: Option<i32>) {
        self.settle(error.map_or(Ended::Well, Ended::Error));
        self.exchange.respond(response, error);
    }

    /// Sends no response, as is right for a request that the client cancelled.
    pub(crate) fn withhold(mut self) {
        self.settle(Ended::Cancelled);
        self.exchange.respond_never();
    }

    /// Comes before the response, after which the client may reuse the id.
    fn settle(&mut self, ended: Ended) {
        self.is_settled = true;
        self.observed.end(ended);
        if let (Some(session), Some(serial)) = (&self.exchange.session, self.registration.take()) {
            session.unregister(self.id.clone(), serial);
        }
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        if !self.is_settled {
            self.settle(Ended::Error(RpcError::INTERNAL_ERROR));
            self.exchange.respond_error(Some(&self.id), &RpcError::internal("Internal error"));
        }
    }
}
