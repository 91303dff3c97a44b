//! The metrics, and handles to them that are looked up once.

use std::sync::Arc;

use metrics::{Counter, Gauge, Histogram, Key, Label, Level, Metadata, Recorder};
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusRecorder};

use crate::runtime::admission::Refusal;
use crate::runtime::session::Transport;
use crate::runtime::{Runtime, budget};

/// From a call that does nothing to a job that runs all night.
const SECONDS: [f64; 26] = [
    0.000_025, 0.000_1, 0.000_25, 0.000_5, 0.001, 0.002_5, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5,
    1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0, 3600.0, 14_400.0, 86_400.0,
];
/// With edges at the limits of common hosts: 10,000 and 25,000.
const TOKENS: [f64; 14] =
    [10.0, 25.0, 50.0, 100.0, 250.0, 500.0, 1e3, 2.5e3, 5e3, 1e4, 2.5e4, 1e5, 2.5e5, 1e6];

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

impl ActorKind {
    /// Its name in the metrics.
    pub fn label(self) -> &'static str {
        Self::LABELS[self as usize]
    }
}

type ByKind = [Counter; ActorKind::LABELS.len()];

/// One server's metrics. The recorder is its own, so it needs nothing global.
pub(crate) struct Metrics {
    pub(crate) series: Series,
    starts: ByKind,
    failures: ByKind,
    restarts: ByKind,
    sessions: [Gauge; 3],
    refusals: Vec<(&'static str, Counter)>,
    pub(crate) notices_dropped: Counter,
    pub(crate) stalled_clients: Counter,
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
}

pub(crate) struct TaskMetrics {
    pub(crate) created: Counter,
    pub(crate) completed: Counter,
    pub(crate) failed: Counter,
    pub(crate) cancelled: Counter,
    pub(crate) retries: Counter,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let series = Series::new();
        let by_kind = |name, help| {
            ActorKind::LABELS.map(|kind| series.counter(name, help, &[("kind", kind)]))
        };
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
            notices_dropped: series.counter(
                "callboard_notifications_dropped_total",
                "Progress and log messages that a client was too slow for, or could not take.",
                &[],
            ),
            stalled_clients: series.counter(
                "callboard_stalled_connections_total",
                "Connections dropped because the client stopped sending or reading.",
                &[],
            ),
            series,
        }
    }

    pub(crate) fn tool(&self, name: &str) -> ToolMetrics {
        let (series, tool) = (&self.series, &[("tool", name)]);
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
            loop_blocks: series.counter(
                "callboard_event_loop_blocks_total",
                "Times that an async tool held an event-loop thread for over 100 ms.",
                tool,
            ),
        }
    }

    pub(crate) fn task(&self, tool: &str) -> TaskMetrics {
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

    pub(crate) fn sessions(&self, transport: Transport) -> &Gauge {
        &self.sessions[transport as usize]
    }
}

impl ToolMetrics {
    pub(crate) fn count(&self, outcome: Outcome) {
        self.calls[outcome as usize].increment(1);
    }
}

impl Runtime {
    /// Samples the gauges that cost nothing between scrapes, and renders everything.
    pub(crate) fn render_metrics(&self) -> String {
        let series = &self.metrics.series;
        let set = |name, help, labels: &[_], value: usize| {
            series.gauge(name, help, labels).set(value as f64)
        };
        let pool = self.pool.usage();
        for (state, threads) in [("busy", pool.threads - pool.idle), ("idle", pool.idle)] {
            set(
                "callboard_pool_threads",
                "Threads for blocking handlers.",
                &[("state", state)],
                threads,
            );
        }
        set("callboard_pool_queued", "Blocking calls that wait for a thread.", &[], pool.queued);
        set(
            "callboard_pool_limit",
            "The most threads, stuck ones aside.",
            &[],
            self.settings.max_threads,
        );
        set("callboard_buffered_bytes", "Bytes of messages held for clients.", &[], budget::held());
        for (state, places) in [("running", &self.gate.running), ("queued", &self.gate.queued)] {
            set("callboard_calls", "Calls that hold a place.", &[("state", state)], places.taken());
            set("callboard_calls_limit", "Places for calls.", &[("state", state)], places.capacity);
        }
        for tool in &self.catalog.tools.listing().entries {
            let help = "Threads still running for calls that are over.";
            set("callboard_stuck_threads", help, &[("tool", &tool.name)], tool.stuck_threads());
            if let Some(policy) = tool.task() {
                let counts = [
                    ("running", policy.running.taken()),
                    ("queued", self.tasks.queued(&tool.name)),
                ];
                for (state, count) in counts {
                    let help = "Tasks running here, and queued in the whole deployment.";
                    set("callboard_tasks", help, &[("tool", &tool.name), ("state", state)], count);
                }
            }
            for (state, places) in [("running", &tool.gate.running), ("queued", &tool.gate.queued)]
            {
                let labels = [("tool", tool.name.as_str()), ("state", state)];
                set(
                    "callboard_tool_calls",
                    "A tool's calls that hold a place.",
                    &labels,
                    places.taken(),
                );
                set(
                    "callboard_tool_calls_limit",
                    "A tool's places for calls.",
                    &labels,
                    places.capacity,
                );
            }
        }
        series.recorder.handle().render()
    }
}

/// Describes and registers series in one step.
pub(crate) struct Series {
    recorder: Arc<PrometheusRecorder>,
}

macro_rules! register {
    ($($method:ident -> $handle:ty: $describe:ident, $register:ident;)*) => {$(
        pub(crate) fn $method(&self, name: &'static str, help: &'static str, labels: &[(&'static str, &str)]) -> $handle {
            let labels: Vec<_> = labels.iter().map(|&(label, value)| Label::new(label, value.to_owned())).collect();
            self.recorder.$describe(name.into(), None, help.into());
            self.recorder.$register(&Key::from_parts(name, labels), &Metadata::new("callboard", Level::INFO, None))
        }
    )*};
}

impl Series {
    fn new() -> Self {
        let builder = (PrometheusBuilder::new().set_buckets(&SECONDS)).and_then(|builder| {
            builder.set_buckets_for_metric(Matcher::Suffix("_tokens".into()), &TOKENS)
        });
        Self { recorder: Arc::new(builder.expect("the buckets are not empty").build_recorder()) }
    }

    register! {
        counter -> Counter: describe_counter, register_counter;
        gauge -> Gauge: describe_gauge, register_gauge;
        histogram -> Histogram: describe_histogram, register_histogram;
    }

    /// Folds raw samples into their buckets. Without this they pile up until a scrape.
    pub(crate) fn upkeep(&self) {
        self.recorder.handle().run_upkeep();
    }
}
