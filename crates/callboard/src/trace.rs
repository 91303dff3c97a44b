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

/// The target of Callboard's spans, by which they are turned off while nothing exports them.
pub(crate) const SPAN_TARGET: &str = "callboard::request";

/// W3C trace context, by its names.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Carrier(HashMap<String, String>);

impl Carrier {
    /// `_meta` comes first, since one HTTP request may be only a hop on the message's way.
    pub(crate) fn sent_with(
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
    pub(crate) span: Span,
    /// What a handler's spans go under where the request's span is not in this process.
    remote: Option<Box<Context>>,
    /// Read once, since the log cannot ask the subscriber for it.
    pub(crate) id: Option<TraceId>,
}

impl Trace {
    #[inline]
    pub(crate) fn new(span: Option<Span>, sent: Option<&Carrier>) -> Self {
        let span = span.unwrap_or_else(Span::none);
        let parent = sent.and_then(Carrier::extract);
        let remote = parent.filter(|parent| span.set_parent(parent.clone()).is_err());
        Self { span, remote: remote.map(Box::new), id: None }
    }

    /// Reads its id, which fixes the span's name.
    #[inline]
    pub(crate) fn begun(mut self) -> Self {
        if !self.span.is_disabled() || self.remote.is_some() {
            let id = self.context().span().span_context().trace_id();
            self.id = Some(id).filter(|id| *id != TraceId::INVALID);
        }
        self
    }

    /// Makes `span` a child of this one.
    pub(crate) fn adopt(&self, span: &Span) {
        let _ = span.set_parent(self.context());
    }

    /// Ends the span now. Left to close, it would wait for a handler that may never return.
    pub(crate) fn end(&self) {
        self.span.context().span().end();
    }

    fn context(&self) -> Context {
        self.remote.as_deref().cloned().unwrap_or_else(|| self.span.context())
    }

    pub(crate) fn carrier(&self) -> Carrier {
        let mut carrier = Carrier::default();
        TraceContextPropagator::new().inject_context(&self.context(), &mut carrier.0);
        carrier
    }

    /// Runs `work` so that its spans belong to this trace.
    pub(crate) fn in_scope<T>(&self, work: impl FnOnce() -> T) -> T {
        let _entered = self.span.enter();
        let _attached = self.remote.as_deref().cloned().map(Context::attach);
        work()
    }
}
