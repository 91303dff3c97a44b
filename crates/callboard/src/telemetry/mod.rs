//! What an operator sees: metrics, traces, logs, and the latest failures. Each is an observer.

mod failures;
mod gauges;
mod log_lines;
mod logs;
mod meters;
#[cfg(feature = "otlp")]
mod otlp;
mod requests;
mod tokens;

use std::sync::Arc;

use crate::observer::{Arrival, Event, HandlerInfo, Observer};
pub(crate) use failures::Failures;
pub(crate) use gauges::Telemetry;
pub(crate) use logs::install_log;
pub(crate) use meters::Meters;
use requests::Spans;
pub use tokens::TokenCounter;

#[cfg(feature = "exact-tokens")]
pub use tokens::O200k;

/// The three as one, each inlined, so that an event costs one call.
pub(crate) struct BuiltIn(pub(crate) Arc<Meters>, pub(crate) Arc<Failures>);

impl Observer for BuiltIn {
    fn observe(&self, event: &Event<'_>) {
        Spans.observe(event);
        self.0.observe(event);
        self.1.observe(event);
    }

    fn register(&self, tool: &mut HandlerInfo, definition: &str) {
        self.0.register(tool, definition);
    }

    fn span_for(&self, request: &Arrival<'_>) -> Option<tracing::Span> {
        Spans.span_for(request)
    }
}
