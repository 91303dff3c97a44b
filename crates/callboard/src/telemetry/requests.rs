//! Each request's span and duration, as the OpenTelemetry conventions for MCP name them.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use callboard_protocol::headers::McpHeaders;
use callboard_protocol::incoming::Request;
use callboard_protocol::{RequestId, Revision, excerpt};
use metrics::Histogram;
use tracing::field::Empty;

use super::series::{Series, ToolSeries};
use super::traces::{Carrier, Trace};
use crate::runtime::Runtime;
use crate::runtime::entry::{Body, Entry};

/// What the conventions call a value that is not one of the known ones.
const OTHER: &str = "_OTHER";

/// The most frequent comes first.
const METHODS: [&str; 21] = [
    "tools/call",
    "tools/list",
    "resources/read",
    "resources/list",
    "resources/templates/list",
    "resources/subscribe",
    "resources/unsubscribe",
    "prompts/get",
    "prompts/list",
    "completion/complete",
    "initialize",
    "server/discover",
    "ping",
    "logging/setLevel",
    "subscriptions/listen",
    "tasks/get",
    "tasks/update",
    "tasks/cancel",
    "tasks/result",
    "tasks/list",
    OTHER,
];

/// The values of `error.type`. An author's own codes are all `_OTHER`.
const ERRORS: [&str; 9] =
    ["", "tool_error", "cancelled", "-32603", "-31000", "-31001", "-31002", "-31003", OTHER];

/// How a request ended.
#[derive(Clone, Copy)]
pub(crate) enum Ended {
    Well,
    ToolError,
    Cancelled,
    Error(i32),
}

impl Ended {
    fn place(self) -> usize {
        match self {
            // By the conventions, a client's mistakes are not the server's errors.
            Self::Well
            | Self::Error(-32700 | -32602..=-32600 | -32022..=-32020 | -32002 | -31004) => 0,
            Self::ToolError => 1,
            Self::Cancelled => 2,
            Self::Error(code) => {
                ERRORS.iter().position(|name| name.parse() == Ok(code)).unwrap_or(ERRORS.len() - 1)
            }
        }
    }
}

/// The durations of one method, or of one tool's calls. A series appears with its first request.
pub(crate) struct Operation {
    series: Series,
    method: &'static str,
    tool: Option<ToolSeries>,
    by_error: [OnceLock<Histogram>; ERRORS.len()],
}

impl Operation {
    pub(super) fn new(
        series: &Series,
        method: &'static str,
        tool: Option<ToolSeries>,
    ) -> Arc<Self> {
        let series = series.clone();
        Arc::new(Self { series, method, tool, by_error: Default::default() })
    }

    fn durations(&self, error: usize) -> &Histogram {
        self.by_error[error].get_or_init(|| {
            let mut labels = vec![("mcp_method_name", self.method)];
            labels.extend(self.tool.as_ref().map(|it| ("gen_ai_tool_name", it.tool.as_str())));
            labels.extend((error > 0).then_some(("error_type", ERRORS[error])));
            let help = "Time from a request to its response.";
            self.series.histogram("mcp_server_operation_duration_seconds", help, &labels)
        })
    }
}

pub(crate) struct Operations([Arc<Operation>; METHODS.len()]);

impl Operations {
    pub(super) fn new(series: &Series) -> Self {
        let all = METHODS.map(|method| Operation::new(series, method, None));
        all[0].durations(0);
        Self(all)
    }

    fn of(&self, method: &str) -> &Arc<Operation> {
        self.0.iter().find(|known| known.method == method).unwrap_or(&self.0[METHODS.len() - 1])
    }
}

/// A request that has not yet been answered.
pub(crate) struct Observed {
    pub(crate) started: Instant,
    pub(crate) trace: Trace,
    operation: Arc<Operation>,
}

impl Observed {
    pub(crate) fn new(
        runtime: &Runtime,
        (id, request): (&RequestId, &Request<'_>),
        revision: Revision,
        headers: Option<&McpHeaders<'_>>,
    ) -> Self {
        let operation = runtime.metrics.operations.of(&request.method).clone();
        let span = tracing::info_span!(
            target: super::traces::TARGET,
            "request",
            otel.name = operation.method,
            otel.kind = "server",
            otel.status_code = Empty,
            mcp.method.name = operation.method,
            mcp.protocol.version = revision.as_str(),
            jsonrpc.request.id = &*excerpt(&id.to_string()),
            network.transport = if headers.is_some() { "tcp" } else { "pipe" },
            network.protocol.name = headers.map(|_| "http"),
            gen_ai.operation.name = Empty,
            gen_ai.tool.name = Empty,
            gen_ai.prompt.name = Empty,
            error.type = Empty,
            rpc.response.status_code = Empty,
        );
        let trace = Trace::of_request(span, Carrier::sent_with(request, headers));
        Self { started: Instant::now(), trace, operation }
    }

    /// Names the handler, which a client cannot make up.
    pub(crate) fn concerns(&mut self, entry: &Entry) {
        let span = &self.trace.span;
        let field = match &entry.body {
            Body::Tool(tool) => {
                self.operation = tool.metrics.operation.clone();
                span.record("gen_ai.operation.name", "execute_tool");
                "gen_ai.tool.name"
            }
            Body::Prompt(_) => "gen_ai.prompt.name",
            _ => return,
        };
        if !span.is_disabled() {
            span.record(field, &entry.name);
            span.record("otel.name", format!("{} {}", self.operation.method, entry.name));
        }
    }

    pub(crate) fn end(&self, ended: Ended) {
        let (place, span) = (ended.place(), &self.trace.span);
        self.operation.durations(place).record(self.started.elapsed());
        if let Ended::Error(code) = ended {
            span.record("rpc.response.status_code", code.to_string());
        }
        if place > 0 {
            span.record("error.type", ERRORS[place]).record("otel.status_code", "error");
        }
        self.trace.end();
    }
}
