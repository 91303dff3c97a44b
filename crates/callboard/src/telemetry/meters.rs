//! The metrics that events move, through handles that are looked up once.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use metrics::{Counter, Gauge, Histogram};

use super::TokenCounter;
use super::requests::Durations;
use super::tokens::Tokens;
use crate::observer::{ActorKind, Event, HandlerInfo, KnownMethod, Observer, Transport};
use crate::outcome::{Outcome, Refusal};
use crate::recorder::Recorder;

const TOKEN_FAULTS: [&str; 4] =
    ["no_token", "invalid_request", "invalid_token", "insufficient_scope"];

/// Each list of counters is in the order of its label's values.
pub(crate) struct Meters {
    pub(super) recorder: Recorder,
    pub(super) tokens: Tokens,
    operations: [Durations; KnownMethod::NAMES.len()],
    /// Starts, failures and restarts.
    actors: [Vec<Counter>; 3],
    sessions: [(Gauge, Histogram); 3],
    refusals: Vec<Counter>,
    unauthorized: Vec<Counter>,
    notifications_dropped: Counter,
    stalled_clients: Counter,
    loop_delay: Histogram,
}

struct ToolMeters {
    calls: [Counter; Outcome::LABELS.len()],
    duration: Histogram,
    queue_wait: Histogram,
    input_tokens: Histogram,
    output_tokens: Histogram,
    in_flight: Gauge,
    loop_blocks: Counter,
    operation: Durations,
    /// Whether the log has said that a result was too large for common hosts.
    has_flooded: AtomicBool,
}

impl Meters {
    pub(crate) fn new(
        recorder: Recorder,
        counter: Option<Box<dyn TokenCounter>>,
    ) -> io::Result<Self> {
        let series = recorder.series("");
        let by = |label, values: &[&str], name, help| {
            values.iter().map(|value| series.counter(name, help, &[(label, value)])).collect()
        };
        let by_kind = |name, help| by("kind", &ActorKind::LABELS, name, help);
        let session = |transport| {
            let (open, help) = ("Open sessions, awake or asleep.", "How long sessions last.");
            let over = [("network_transport", if transport == "stdio" { "pipe" } else { "tcp" })];
            let durations = series.histogram("mcp_server_session_duration_seconds", help, &over);
            (series.gauge("mcp_sessions", open, &[("transport", transport)]), durations)
        };
        let operations = KnownMethod::NAMES.map(|method| Durations::new(series.clone(), method));
        operations[0].ending_in(Ok(Outcome::Ok));
        let refused = "Requests refused before any work began.";
        let no_entry = "Requests refused for their token.";
        let dropped =
            "Messages dropped because a client or the shared store was too slow for them.";
        let stalled = "Connections dropped because the client stopped sending or reading.";
        let delay = "How long work waits for the event loop, sampled ten times a second.";
        let count = |name, help| series.counter(name, help, &[]);
        Ok(Self {
            tokens: Tokens::new(counter, &series)?,
            actors: [
                by_kind("callboard_actor_starts_total", "Actors started."),
                by_kind("callboard_actor_failures_total", "Actors that panicked or were killed."),
                by_kind("callboard_actor_restarts_total", "Actors replaced after a failure."),
            ],
            sessions: Transport::LABELS.map(session),
            refusals: by("reason", &Refusal::LABELS, "callboard_refusals_total", refused),
            unauthorized: by("reason", &TOKEN_FAULTS, "callboard_auth_failures_total", no_entry),
            notifications_dropped: count("callboard_notifications_dropped_total", dropped),
            stalled_clients: count("callboard_stalled_connections_total", stalled),
            loop_delay: series.histogram("callboard_event_loop_delay_seconds", delay, &[]),
            operations,
            recorder,
        })
    }
}

impl Observer for Meters {
    fn register(&self, handler: &mut HandlerInfo, definition: &str) {
        let (series, tool) = (self.recorder.series(&handler.name), ("tool", &*handler.name));
        let gauge = |name, help| series.gauge(name, help, &[tool]);
        let histogram = |name, help| series.histogram(name, help, &[tool]);
        let size = gauge("mcp_tool_definition_tokens", "Tokens in a tool's definition.");
        self.tokens.record_definition(definition, &size);
        let blocks = "Times that an async tool held an event-loop thread for over 100 ms.";
        let meters = ToolMeters {
            calls: Outcome::LABELS.map(|outcome| {
                let labels = [tool, ("outcome", outcome)];
                series.counter("mcp_tool_calls_total", "Tool calls, by how they ended.", &labels)
            }),
            duration: histogram("mcp_tool_duration_seconds", "Time from a call to its outcome."),
            queue_wait: histogram("mcp_tool_queue_wait_seconds", "Time that a call was queued."),
            input_tokens: histogram("mcp_tool_input_tokens", "Tokens in a call's arguments."),
            output_tokens: histogram("mcp_tool_output_tokens", "Tokens that the model reads."),
            in_flight: gauge("mcp_tool_in_flight", "Calls admitted and not yet answered."),
            loop_blocks: series.counter("callboard_event_loop_blocks_total", blocks, &[tool]),
            operation: Durations::new(series.clone(), "tools/call"),
            has_flooded: AtomicBool::new(false),
        };
        handler.attachments.add(meters);
    }

    #[inline(always)]
    fn observe(&self, event: &Event<'_>) {
        fn tool(handler: &HandlerInfo) -> Option<&ToolMeters> {
            handler.attachments.get()
        }
        match *event {
            Event::CallAdmitted(handler, arguments) if let Some(tool) = tool(handler) => {
                tool.in_flight.increment(1);
                self.tokens.record_input(arguments, &tool.input_tokens);
            }
            Event::CallStarted(it, waited) if let Some(tool) = tool(it) => {
                tool.queue_wait.record(waited)
            }
            Event::CallEnded(call) if let Some(tool) = tool(call.handler) => {
                tool.calls[call.outcome as usize].increment(1);
                tool.duration.record(call.elapsed);
                let tokens =
                    call.result.map_or(0, |it| self.tokens.record_output(it, &tool.output_tokens));
                if tokens > MOST_THAT_HOSTS_TAKE && !tool.has_flooded.swap(true, Relaxed) {
                    let advice =
                        "some hosts cut or refuse over 10,000 tokens: consider a token budget";
                    tracing::warn!(tool = call.handler.name, tokens, "large result: {advice}");
                }
                tool.in_flight.decrement(1);
            }
            Event::CallLeft(it) if let Some(tool) = tool(it) => tool.in_flight.decrement(1),
            Event::CallCounted(it, outcome) if let Some(tool) = tool(it) => {
                tool.calls[outcome as usize].increment(1)
            }
            Event::LoopBlocked(it) if let Some(tool) = tool(it) => tool.loop_blocks.increment(1),
            Event::RequestEnded(request) => {
                let of_tool = request.handler.and_then(tool).map(|tool| &tool.operation);
                let durations = of_tool.unwrap_or(&self.operations[request.method.0]);
                durations.ending_in(request.outcome).record(request.elapsed);
            }
            Event::Refused(refusal) => self.refusals[refusal as usize].increment(1),
            Event::Unauthorized(why)
                if let Some(it) = TOKEN_FAULTS.iter().position(|it| *it == why) =>
            {
                self.unauthorized[it].increment(1);
            }
            Event::NotificationDropped => self.notifications_dropped.increment(1),
            Event::ClientStalled => self.stalled_clients.increment(1),
            Event::SessionOpened(transport) => self.sessions[transport as usize].0.increment(1),
            Event::SessionEnded(transport, lasted) => {
                let (open, durations) = &self.sessions[transport as usize];
                open.decrement(1);
                durations.record(lasted);
            }
            Event::ActorStarted(kind) => self.actors[0][kind as usize].increment(1),
            Event::ActorFailed(kind) => self.actors[1][kind as usize].increment(1),
            Event::ActorRestarted(kind) => self.actors[2][kind as usize].increment(1),
            Event::LoopDelayed(delay) => self.loop_delay.record(delay),
            _ => {}
        }
    }
}

/// The least that a common host takes: Codex cuts a result here.
const MOST_THAT_HOSTS_TAKE: usize = 10_000;
