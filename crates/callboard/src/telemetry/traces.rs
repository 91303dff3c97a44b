//! A call's place in a trace, carried from the client to threads, workers and tasks.

use std::collections::HashMap;

use callboard_protocol::Raw;
use callboard_protocol::headers::McpHeaders;
use callboard_protocol::incoming::Request;
use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{TraceContextExt, TraceId};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use serde::{Deserialize, Serialize};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::runtime::call::Call;

/// The target of Callboard's spans, by which they are turned off while nothing exports them.
pub(super) const TARGET: &str = "callboard::request";

scoped_tls::scoped_thread_local! {
    /// The call whose handler this thread is running. For the log, it costs far less than a span.
    static CURRENT: Call
}

/// W3C trace context, by its names.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Carrier(HashMap<String, String>);

impl Carrier {
    /// `_meta` comes first, since one HTTP request may be only a hop on the message's way.
    pub(super) fn sent_with(
        request: &Request<'_>,
        headers: Option<&McpHeaders<'_>>,
    ) -> Option<Self> {
        /// What the W3C asks every system to pass on.
        const LONGEST: usize = 512;
        let meta = &request.params.meta;
        let values = match meta.traceparent {
            Some(_) => [meta.traceparent, meta.tracestate].map(|raw| raw.and_then(Raw::text)),
            None => {
                let headers = headers.filter(|headers| headers.traceparent.is_some())?;
                [headers.traceparent, headers.tracestate].map(|it| it.map(String::from_utf8_lossy))
            }
        };
        let named =
            ["traceparent", "tracestate"].into_iter().zip(values).filter_map(|(name, value)| {
                Some((name.to_owned(), value.filter(|value| value.len() <= LONGEST)?.into_owned()))
            });
        Some(Self(named.collect()))
    }

    fn extract(&self) -> Option<Context> {
        let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &self.0);
        context.span().span_context().is_valid().then_some(context.clone())
    }
}

#[derive(Clone)]
pub(crate) struct Trace {
    /// Disabled unless something collects spans.
    pub(super) span: Span,
    /// What a handler's spans go under where the request's span is not in this process.
    remote: Option<Box<Context>>,
}

impl Default for Trace {
    fn default() -> Self {
        Self { span: Span::none(), remote: None }
    }
}

impl Trace {
    pub(super) fn of_request(span: Span, sent: Option<Carrier>) -> Self {
        let parent = sent.and_then(|sent| sent.extract());
        let remote = parent.filter(|parent| span.set_parent(parent.clone()).is_err());
        Self { span, remote: remote.map(Box::new) }
    }

    pub(crate) fn continuing(carrier: &Carrier) -> Self {
        Self { span: Span::none(), remote: carrier.extract().map(Box::new) }
    }

    fn context(&self) -> Context {
        self.remote.as_deref().cloned().unwrap_or_else(|| self.span.context())
    }

    /// Ends the span now. Left to close, it would wait for a handler that may never return.
    pub(super) fn end(&self) {
        if !self.span.is_disabled() {
            self.span.context().span().end();
        }
    }

    pub(crate) fn carrier(&self) -> Carrier {
        let mut carrier = Carrier::default();
        TraceContextPropagator::new().inject_context(&self.context(), &mut carrier.0);
        carrier
    }

    pub(crate) fn id(&self) -> Option<TraceId> {
        if self.span.is_disabled() && self.remote.is_none() {
            return None;
        }
        Some(self.context().span().span_context().trace_id()).filter(|id| *id != TraceId::INVALID)
    }

    /// A span for as long as one run of a task lasts, beside the spans of its handler.
    pub(crate) fn span_of_task(&self, tool: &str, attempt: u64) -> Span {
        let span = tracing::info_span!(
            target: TARGET,
            parent: None,
            "task",
            otel.name = format!("task {tool}"),
            gen_ai.tool.name = tool,
            callboard.task.attempt = attempt as i64,
        );
        let _ = span.set_parent(self.context());
        span
    }
}

impl Call {
    /// Runs some of the handler, so that its spans and log lines belong to this call.
    pub(crate) fn in_scope<T>(&self, work: impl FnOnce() -> T) -> T {
        let _entered = self.trace.span.enter();
        let _attached = self.trace.remote.as_deref().cloned().map(Context::attach);
        CURRENT.set(self, work)
    }

    pub(super) fn with_current(look: impl FnOnce(&Self)) {
        if CURRENT.is_set() {
            CURRENT.with(look);
        }
    }
}
