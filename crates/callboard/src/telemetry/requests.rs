//! Each request's span and duration, as the OpenTelemetry conventions for MCP name them.

use std::sync::{Arc, OnceLock};

use callboard_protocol::excerpt;
use metrics::Histogram;
use tracing::field::Empty;

use crate::observer::{Arrival, Event, KnownMethod, Observer};
use crate::outcome::Outcome;
use crate::recorder::Series;
use crate::trace::{SPAN_TARGET, Trace};

/// The values of `error.type`. An author's own codes are all `_OTHER`.
const ERRORS: [&str; 9] =
    ["", "tool_error", "cancelled", "-32603", "-31000", "-31001", "-31002", "-31003", "_OTHER"];

/// As a place in [`ERRORS`].
fn error_type(outcome: Result<Outcome, i32>) -> usize {
    match outcome {
        Ok(Outcome::ToolError) => 1,
        Ok(Outcome::Cancelled) => 2,
        // By the conventions, a client's mistakes are not the server's errors.
        Ok(_) | Err(-32700 | -32602..=-32600 | -32022..=-32020 | -32002 | -31004) => 0,
        Err(code) => {
            ERRORS.iter().position(|it| it.parse() == Ok(code)).unwrap_or(ERRORS.len() - 1)
        }
    }
}

/// The durations of one method, or of one tool's calls. A series appears with its first request.
pub(super) struct Durations {
    series: Arc<Series>,
    method: &'static str,
    by_error: [OnceLock<Histogram>; ERRORS.len()],
}

impl Durations {
    pub(super) fn new(series: Arc<Series>, method: &'static str) -> Self {
        Self { series, method, by_error: Default::default() }
    }

    pub(super) fn ending_in(&self, outcome: Result<Outcome, i32>) -> &Histogram {
        let error = error_type(outcome);
        self.by_error[error].get_or_init(|| {
            let mut labels = vec![("mcp_method_name", self.method)];
            labels
                .extend([("gen_ai_tool_name", &*self.series.tool), ("error_type", ERRORS[error])]);
            labels.retain(|(_, value)| !value.is_empty());
            let help = "Time from a request to its response.";
            self.series.histogram("mcp_server_operation_duration_seconds", help, &labels)
        })
    }
}

/// Gives each request a span, if anything collects spans.
pub(crate) struct Spans;

impl Observer for Spans {
    fn span_for(&self, request: &Arrival<'_>) -> Option<tracing::Span> {
        let method = KnownMethod::NAMES[request.method.0];
        Some(tracing::info_span!(
            target: SPAN_TARGET,
            "request",
            otel.name = method,
            otel.kind = "server",
            otel.status_code = Empty,
            mcp.method.name = method,
            mcp.protocol.version = request.revision.as_str(),
            jsonrpc.request.id = &*excerpt(&request.id.to_string()),
            network.transport = if request.is_http { "tcp" } else { "pipe" },
            network.protocol.name = request.is_http.then_some("http"),
            gen_ai.operation.name = Empty,
            gen_ai.tool.name = Empty,
            gen_ai.prompt.name = Empty,
            error.type = Empty,
            rpc.response.status_code = Empty,
        ))
    }

    #[inline(always)]
    fn observe(&self, event: &Event<'_>) {
        match *event {
            Event::Routed(method, handler, Trace { span, .. }) if !span.is_disabled() => {
                match handler.kind {
                    "tool" => span
                        .record("gen_ai.operation.name", "execute_tool")
                        .record("gen_ai.tool.name", &handler.name),
                    "prompt" => span.record("gen_ai.prompt.name", &handler.name),
                    _ => return,
                };
                let method = KnownMethod::NAMES[method.0];
                span.record("otel.name", format!("{method} {}", handler.name));
            }
            Event::RequestEnded(request) if !request.trace.span.is_disabled() => {
                let (span, error) = (&request.trace.span, ERRORS[error_type(request.outcome)]);
                let code = request.outcome.err().map(|code| code.to_string());
                span.record("rpc.response.status_code", code);
                if !error.is_empty() {
                    span.record("error.type", error).record("otel.status_code", "error");
                }
                request.trace.end();
            }
            _ => {}
        }
    }
}
