//! The one way in which telemetry learns what the core does.

use std::sync::Arc;
use std::time::Duration;

use callboard_protocol::{RequestId, Revision, ToolResult};

use crate::outcome::{Outcome, Refusal, label_values};
use crate::primitives::Attachments;
use crate::trace::Trace;

/// Hears of events as they happen, on the thread where they do. It must not block.
pub(crate) trait Observer: Send + Sync {
    fn observe(&self, event: &Event<'_>);

    /// A tool is about to be served. What this attaches to it comes back with each of its events.
    fn register(&self, _tool: &mut HandlerInfo, _definition: &str) {}

    /// The span for a request that has just arrived, if it is to have one.
    fn span_for(&self, _: &Arrival<'_>) -> Option<tracing::Span> {
        None
    }
}

/// A call's events come in the order in which they stand here.
pub(crate) enum Event<'a> {
    /// A request has named a handler that exists.
    Routed(KnownMethod, &'a HandlerInfo, &'a Trace),
    /// With the JSON of its arguments.
    CallAdmitted(&'a HandlerInfo, &'a str),
    /// With the time that it was queued.
    CallStarted(&'a HandlerInfo, Duration),
    CallEnded(&'a CallReport<'a>),
    /// In place of its end, for a run of a task that has no outcome of its own.
    CallLeft(&'a HandlerInfo),
    /// A request was answered, though its handler did not run to an end for it.
    CallCounted(&'a HandlerInfo, Outcome),
    RequestEnded(&'a RequestReport<'a>),
    Refused(Refusal),
    /// With RFC 6750's error code, or `no_token`.
    Unauthorized(&'a str),
    NotificationDropped,
    ClientStalled,
    SessionOpened(Transport),
    /// With how long it lasted.
    SessionEnded(Transport, Duration),
    ActorStarted(ActorKind),
    ActorFailed(ActorKind),
    ActorRestarted(ActorKind),
    /// With its id, and whether it has begun or ended.
    ProcessGroup(u32, bool),
    LoopDelayed(Duration),
    LoopBlocked(&'a HandlerInfo),
}

/// What observers and extensions know a handler by.
pub(crate) struct HandlerInfo {
    /// Grows with each registration, so it also orders lists and makes stable cursors.
    pub(crate) id: u64,
    /// `tool`, `resource`, `prompt`, or `request` for an extension's method.
    pub(crate) kind: &'static str,
    pub(crate) name: String,
    pub(crate) attachments: Attachments,
}

pub(crate) struct Arrival<'a> {
    pub(crate) id: &'a RequestId,
    pub(crate) method: KnownMethod,
    pub(crate) revision: Revision,
    pub(crate) is_http: bool,
}

pub(crate) struct CallReport<'a> {
    pub(crate) id: u64,
    pub(crate) handler: &'a HandlerInfo,
    pub(crate) outcome: Outcome,
    pub(crate) elapsed: Duration,
    pub(crate) result: Option<&'a ToolResult>,
    pub(crate) trace: &'a Trace,
}

pub(crate) struct RequestReport<'a> {
    pub(crate) method: KnownMethod,
    pub(crate) handler: Option<&'a HandlerInfo>,
    /// `Ok`, `ToolError` or `Cancelled`, or else the code of a JSON-RPC error.
    pub(crate) outcome: Result<Outcome, i32>,
    pub(crate) elapsed: Duration,
    pub(crate) trace: &'a Trace,
}

/// A method as a place in [`Self::NAMES`], so that no client's text becomes a label.
#[derive(Clone, Copy)]
pub(crate) struct KnownMethod(pub(crate) usize);

impl KnownMethod {
    /// The most frequent comes first. The last stands for all others.
    pub(crate) const NAMES: [&str; 21] = [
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
        "_OTHER",
    ];

    pub(crate) fn of(method: &str) -> Self {
        Self(Self::NAMES.iter().position(|it| *it == method).unwrap_or(Self::NAMES.len() - 1))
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
        /// The owner of one process of a server behind the gateway.
        Upstream = "upstream",
        /// Work that no call asked for, such as scheduling tasks or refreshing keys.
        Background = "background",
    }
}

label_values! {
    pub(crate) Transport {
        Stdio = "stdio",
        Http = "http",
        /// The stream of one `subscriptions/listen` over HTTP.
        Listen = "listen",
    }
}

#[derive(Clone)]
pub(crate) struct Observers(pub(crate) Arc<[Arc<dyn Observer>]>);

impl Observers {
    pub(crate) fn emit(&self, event: Event<'_>) {
        self.0.iter().for_each(|observer| observer.observe(&event));
    }
}
