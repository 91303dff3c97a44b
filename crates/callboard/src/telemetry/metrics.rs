//! The metrics, and handles to them that are looked up once.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use metrics::{Counter, Gauge, Histogram};

use super::requests::{Operation, Operations};
use super::series::{Series, ToolSeries};
use crate::runtime::admission::Refusal;
use crate::runtime::session::Transport;

/// Declares an enum whose variants are the values of a label.
macro_rules! label_values {
    ($(#[$doc:meta])* $visibility:vis $name:ident { $($(#[$each:meta])* $variant:ident = $label:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        $visibility enum $name {
            $($(#[$each])* $variant,)*
        }

        impl $name {
            const LABELS: [&'static str; [$($label),*].len()] = [$($label),*];
        }
    };
}

label_values! {
    pub(crate) Outcome {
        Ok = "ok",
        ToolError = "tool_error",
        InvalidArguments = "invalid_arguments",
        InputRequired = "input_required",
        Crash = "crash",
        Timeout = "timeout",
        Cancelled = "cancelled",
        Overloaded = "overloaded",
        Denied = "denied",
    }
}

label_values! {
    /// The kinds of actor in the supervision tree.
    #[non_exhaustive]
    pub ActorKind {
        /// The root.
        Router = "router",
        /// A stdio connection, an HTTP session or a listen stream, while it is busy.
        Session = "session",
        /// One call.
        Execution = "execution",
        /// The owner of the threads that run blocking handlers.
        Pool = "pool",
        /// The owner of a child process.
        Worker = "worker",
    }
}

impl Outcome {
    pub(crate) fn label(self) -> &'static str {
        Self::LABELS[self as usize]
    }
}

impl ActorKind {
    /// Its name in the metrics.
    pub fn label(self) -> &'static str {
        Self::LABELS[self as usize]
    }
}

type ByKind = [Counter; ActorKind::LABELS.len()];

/// One server's metrics. The series are its own, so it needs nothing global.
pub(crate) struct Metrics {
    pub(crate) series: Series,
    starts: ByKind,
    failures: ByKind,
    restarts: ByKind,
    sessions: [Gauge; 3],
    refusals: Vec<(&'static str, Counter)>,
    unauthorized: [(&'static str, Counter); 4],
    pub(crate) notices_dropped: Counter,
    pub(crate) stalled_clients: Counter,
    pub(crate) operations: Operations,
    pub(crate) loop_delay: Histogram,
    pub(crate) sessions_durable: Gauge,
    session_durations: [Histogram; 3],
}

pub(crate) struct ToolMetrics {
    calls: [Counter; Outcome::LABELS.len()],
    pub(crate) duration: Histogram,
    pub(crate) queue_wait: Histogram,
    pub(crate) input_tokens: Histogram,
    pub(crate) output_tokens: Histogram,
    pub(crate) definition_tokens: Gauge,
    pub(crate) in_flight: Gauge,
    pub(crate) loop_blocks: Counter,
    pub(crate) operation: Arc<Operation>,
    /// Whether the log has said that a result was too large for common hosts.
    pub(crate) has_flooded: AtomicBool,
}

pub(crate) struct TaskMetrics {
    pub(crate) created: Counter,
    pub(crate) completed: Counter,
    pub(crate) failed: Counter,
    pub(crate) cancelled: Counter,
    pub(crate) retries: Counter,
    _series: ToolSeries,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let series = Series::default();
        let by_kind = |name, help| {
            ActorKind::LABELS.map(|kind| series.counter(name, help, &[("kind", kind)]))
        };
        let help = "0 while new HTTP sessions are kept in memory only.";
        let sessions_durable = series.gauge("callboard_sessions_durable", help, &[]);
        sessions_durable.set(1);
        let refusals = Refusal::ALL.map(|refusal| refusal.words().0).map(|reason| {
            let help = "Requests refused before any work began.";
            (reason, series.counter("callboard_refusals_total", help, &[("reason", reason)]))
        });
        Self {
            starts: by_kind("callboard_actor_starts_total", "Actors started."),
            failures: by_kind(
                "callboard_actor_failures_total",
                "Actors that panicked or were killed.",
            ),
            restarts: by_kind("callboard_actor_restarts_total", "Actors replaced after a failure."),
            sessions: ["stdio", "http", "listen"].map(|transport| {
                series.gauge(
                    "mcp_sessions",
                    "Open sessions, awake or asleep.",
                    &[("transport", transport)],
                )
            }),
            refusals: refusals.into(),
            unauthorized: ["no_token", "invalid_request", "invalid_token", "insufficient_scope"]
                .map(|reason| {
                    let help = "Requests refused for their token.";
                    (
                        reason,
                        series.counter(
                            "callboard_auth_failures_total",
                            help,
                            &[("reason", reason)],
                        ),
                    )
                }),
            notices_dropped: series.counter(
                "callboard_notifications_dropped_total",
                "Messages dropped because a client or the shared store was too slow for them.",
                &[],
            ),
            stalled_clients: series.counter(
                "callboard_stalled_connections_total",
                "Connections dropped because the client stopped sending or reading.",
                &[],
            ),
            sessions_durable,
            operations: Operations::new(&series),
            loop_delay: series.histogram(
                "callboard_event_loop_delay_seconds",
                "How long work waits for the event loop, sampled ten times a second.",
                &[],
            ),
            session_durations: ["pipe", "tcp", "tcp"].map(|transport| {
                let labels = [("network_transport", transport)];
                series.histogram(
                    "mcp_server_session_duration_seconds",
                    "How long sessions last.",
                    &labels,
                )
            }),
            series,
        }
    }

    pub(crate) fn tool(&self, name: &str) -> ToolMetrics {
        let (series, tool) = (&self.series, &[("tool", name)]);
        // First, so that a tool which is leaving does not take these series with it.
        let operation = Operation::new(series, "tools/call", Some(series.of_tool(name)));
        ToolMetrics {
            calls: Outcome::LABELS.map(|outcome| {
                let labels = [("tool", name), ("outcome", outcome)];
                series.counter("mcp_tool_calls_total", "Tool calls, by how they ended.", &labels)
            }),
            duration: series.histogram(
                "mcp_tool_duration_seconds",
                "Time from a call to its outcome.",
                tool,
            ),
            queue_wait: series.histogram(
                "mcp_tool_queue_wait_seconds",
                "Time that a call waited for its turn.",
                tool,
            ),
            input_tokens: series.histogram(
                "mcp_tool_input_tokens",
                "Tokens in a call's arguments.",
                tool,
            ),
            output_tokens: series.histogram(
                "mcp_tool_output_tokens",
                "Tokens that the model reads in a result.",
                tool,
            ),
            definition_tokens: series.gauge(
                "mcp_tool_definition_tokens",
                "Tokens in a tool's definition.",
                tool,
            ),
            in_flight: series.gauge(
                "mcp_tool_in_flight",
                "Calls admitted and not yet answered.",
                tool,
            ),
            operation,
            has_flooded: AtomicBool::new(false),
            loop_blocks: series.counter(
                "callboard_event_loop_blocks_total",
                "Times that an async tool held an event-loop thread for over 100 ms.",
                tool,
            ),
        }
    }

    pub(crate) fn task(&self, tool: &str) -> TaskMetrics {
        let _series = self.series.of_tool(tool);
        let count = |name, help| self.series.counter(name, help, &[("tool", tool)]);
        let [completed, failed, cancelled] = ["completed", "failed", "cancelled"].map(|status| {
            let labels = [("tool", tool), ("status", status)];
            self.series.counter("callboard_tasks_finished_total", "Tasks that ended.", &labels)
        });
        TaskMetrics {
            created: count("callboard_tasks_created_total", "Tasks committed to the store."),
            retries: count("callboard_task_retries_total", "Runs of a task after its server died."),
            completed,
            failed,
            cancelled,
            _series,
        }
    }

    pub(crate) fn count_start(&self, kind: ActorKind) {
        self.starts[kind as usize].increment(1);
    }

    pub(crate) fn count_failure(&self, kind: ActorKind) {
        self.failures[kind as usize].increment(1);
    }

    pub(crate) fn count_restart(&self, kind: ActorKind) {
        self.restarts[kind as usize].increment(1);
    }

    pub(crate) fn count_refusal(&self, refusal: Refusal) {
        let found = self.refusals.iter().find(|(reason, _)| *reason == refusal.words().0);
        found.inspect(|(_, counter)| counter.increment(1));
    }

    pub(crate) fn count_unauthorized(&self, reason: &str) {
        let found = self.unauthorized.iter().find(|(known, _)| *known == reason);
        found.inspect(|(_, counter)| counter.increment(1));
    }

    pub(crate) fn session_durations(&self, transport: Transport) -> &Histogram {
        &self.session_durations[transport as usize]
    }

    pub(crate) fn sessions(&self, transport: Transport) -> &Gauge {
        &self.sessions[transport as usize]
    }
}

impl ToolMetrics {
    pub(crate) fn count(&self, outcome: Outcome) {
        self.calls[outcome as usize].increment(1);
    }
}
