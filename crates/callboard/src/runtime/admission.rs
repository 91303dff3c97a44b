//! Admit, then spawn: mailboxes have no bound, so every call first gets a place here.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use callboard_protocol::RpcError;
use governor::{DefaultDirectRateLimiter, Quota};
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::entry::Entry;
use super::{Phase, Runtime, budget};

/// A number of calls for each period, which may also come all at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    calls: NonZeroU32,
    period: Duration,
}

impl Rate {
    /// `calls` for each `period`. No calls counts as one.
    pub fn new(calls: u32, period: Duration) -> Self {
        Self { calls: NonZeroU32::new(calls).unwrap_or(NonZeroU32::MIN), period }
    }

    pub(crate) fn period(self) -> Duration {
        self.period
    }

    pub(crate) fn quota(self) -> Quota {
        let quota = Quota::with_period(self.period / self.calls.get());
        quota.unwrap_or(Quota::per_second(NonZeroU32::MAX)).allow_burst(self.calls)
    }
}

/// What a request is for. Only work counts against the limits on work, so that it can always be
/// watched and stopped. Each of the others has bounds of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Lane {
    #[default]
    Work,
    /// Reading how a task stands.
    Watch,
    /// Waiting for a task's end.
    Wait,
    /// Cancelling a task, or answering it.
    Steer,
}

impl Lane {
    pub(crate) const ALL: [Self; 4] = [Self::Work, Self::Watch, Self::Wait, Self::Steer];

    /// For a handler that is not in the lane of work.
    pub(crate) fn gate(self) -> Gate {
        // The others take one trip to the store.
        Gate::new(if self == Self::Wait { 16_384 } else { 4096 }, 4096, None)
    }
}

/// The limits of the server, or of one handler.
pub(crate) struct Gate {
    pub(crate) running: Places,
    pub(crate) queued: Places,
    rate: Option<Limiter>,
}

#[derive(Clone)]
pub(crate) struct Places {
    free: Arc<Semaphore>,
    pub(crate) capacity: usize,
}

impl Gate {
    pub(crate) fn new(max_running: usize, max_queued: usize, rate: Option<Rate>) -> Self {
        let rate = rate.map(Limiter::new);
        Self { running: Places::new(max_running), queued: Places::new(max_queued), rate }
    }

    pub(crate) fn is_idle(&self) -> bool {
        // A call takes its running place before it gives up its queued one.
        self.queued.taken() == 0 && self.running.taken() == 0
    }

    fn check_rate(&self) -> Result<(), Refusal> {
        self.rate.as_ref().map_or(Ok(()), Limiter::check)
    }
}

pub(crate) struct Limiter(DefaultDirectRateLimiter);

impl Limiter {
    pub(crate) fn new(rate: Rate) -> Self {
        Self(DefaultDirectRateLimiter::direct(rate.quota()))
    }

    pub(crate) fn check(&self) -> Result<(), Refusal> {
        let now = || governor::clock::Clock::now(self.0.clock());
        self.0.check().map_err(|not_yet| Refusal::Rate(not_yet.wait_time_from(now())))
    }
}

impl Places {
    pub(crate) fn new(capacity: usize) -> Self {
        let capacity = capacity.min(Semaphore::MAX_PERMITS);
        Self { free: Arc::new(Semaphore::new(capacity)), capacity }
    }

    pub(crate) fn taken(&self) -> usize {
        self.capacity - self.free.available_permits()
    }

    pub(crate) fn try_take(&self) -> Option<OwnedSemaphorePermit> {
        self.free.clone().try_acquire_owned().ok()
    }

    pub(crate) async fn take(&self) -> OwnedSemaphorePermit {
        self.free.clone().acquire_owned().await.expect("gates are never closed")
    }
}

/// The right to run.
pub(crate) struct Permits {
    /// Outlives the call for as long as one of its threads does.
    pub(crate) handler: OwnedSemaphorePermit,
    /// For a task, a place among the server's tasks.
    pub(crate) server: OwnedSemaphorePermit,
    /// For how long a task was queued.
    pub(crate) waited: Duration,
}

impl Permits {
    pub(crate) fn new(handler: OwnedSemaphorePermit, server: OwnedSemaphorePermit) -> Self {
        Self { handler, server, waited: Duration::ZERO }
    }
}

pub(crate) enum Admission {
    Running(Permits),
    /// A place in the handler's queue and in the server's.
    Queued([OwnedSemaphorePermit; 2]),
}

impl Admission {
    /// `size` is that of the message.
    pub(crate) fn request(runtime: &Runtime, entry: &Entry, size: usize) -> Result<Self, Refusal> {
        match runtime.check_capacity() {
            Err(Refusal::Memory) if entry.lane != Lane::Work && size < 4 * budget::PAGE => {}
            checked => checked?,
        }
        let gate = runtime.gate_for(entry);
        entry.gate.check_rate()?;
        gate.check_rate()?;
        if entry.stuck_threads() >= entry.gate.running.capacity {
            return Err(Refusal::Stuck);
        }
        if let Some(handler) = entry.gate.running.try_take()
            && let Some(server) = gate.running.try_take()
        {
            return Ok(Self::Running(Permits::new(handler, server)));
        }
        let handler = entry.gate.queued.try_take().ok_or(Refusal::HandlerFull)?;
        Ok(Self::Queued([handler, gate.queued.try_take().ok_or(Refusal::ServerFull)?]))
    }

    pub(crate) async fn wait(self, runtime: &Runtime, entry: &Entry) -> Permits {
        match self {
            Self::Running(permits) => permits,
            // The handler's turn comes first, so that a queue behind one slow tool holds none
            // of the places that the other tools share.
            Self::Queued(_places) => Permits::new(
                entry.gate.running.take().await,
                runtime.gate_for(entry).running.take().await,
            ),
        }
    }
}

impl Runtime {
    fn gate_for(&self, entry: &Entry) -> &Gate {
        if entry.lane == Lane::Work { &self.gate } else { &self.side_gate }
    }

    pub(crate) fn has_no_calls(&self) -> bool {
        // Looked at twice, since a call moves between the room and the gate in both directions.
        self.gate.is_idle()
            && self.asking.len() == 0
            && self.gate.is_idle()
            && self.side_gate.is_idle()
    }

    /// Whether the server takes on anything new that holds memory.
    pub(crate) fn check_capacity(&self) -> Result<(), Refusal> {
        if self.has_reached(Phase::Closed) {
            return Err(Refusal::ShuttingDown);
        }
        if !self.holds_at_most(self.settings.max_buffered) {
            return Err(Refusal::Memory);
        }
        Ok(())
    }

    /// Whether no more than this is held for clients, once what can give way has.
    pub(crate) fn holds_at_most(&self, bytes: usize) -> bool {
        if budget::held() > bytes {
            self.replays.give_way(bytes);
        }
        budget::held() <= bytes
    }

    /// Counts a refusal and gives the error that tells the client to retry.
    pub(crate) fn refuse(&self, refusal: Refusal) -> RpcError {
        self.metrics.count_refusal(refusal);
        if matches!(refusal, Refusal::Sessions) {
            self.sessions.crowded.lock().insert(None);
        }
        let (code, wait) = match refusal {
            Refusal::Rate(wait) => (RpcError::RATE_LIMITED, wait),
            Refusal::CallerFull => (RpcError::RATE_LIMITED, Duration::from_secs(1)),
            _ => (RpcError::OVERLOADED, Duration::from_secs(1)),
        };
        let (reason, cause) = refusal.words();
        RpcError::new(code, format!("{cause}. Nothing was run: retry later."))
            .with_data(json!({ "reason": reason, "retryAfterMs": wait.as_micros().div_ceil(1000).max(1) as u64 }))
    }
}

/// Why work was not started.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Refusal {
    ServerFull,
    HandlerFull,
    Stuck,
    Rate(Duration),
    Memory,
    Sessions,
    Subscriptions,
    ShuttingDown,
    TasksFull,
    StoreBusy,
    StoreFailed,
    CallerFull,
    AuthUnavailable,
}

impl Refusal {
    pub(crate) const ALL: [Self; 13] = [
        Self::ServerFull,
        Self::HandlerFull,
        Self::Stuck,
        Self::Rate(Duration::ZERO),
        Self::Memory,
        Self::Sessions,
        Self::Subscriptions,
        Self::ShuttingDown,
        Self::TasksFull,
        Self::StoreBusy,
        Self::StoreFailed,
        Self::CallerFull,
        Self::AuthUnavailable,
    ];

    /// The metric's label and the client's message.
    pub(crate) fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::ServerFull => ("server_full", "The server is overloaded"),
            Self::HandlerFull => ("tool_full", "This tool is overloaded"),
            Self::Stuck => ("tool_stuck", "This tool is overloaded: all of its threads are stuck"),
            Self::Rate(_) => ("rate_limit", "The rate limit is used up"),
            Self::Memory => ("memory", "The server is overloaded: its message buffers are full"),
            Self::Sessions => ("sessions", "The server is overloaded: it has too many sessions"),
            Self::Subscriptions => ("subscriptions", "The server has too many subscriptions"),
            Self::ShuttingDown => ("shutting_down", "The server is shutting down"),
            Self::TasksFull => {
                ("tasks_full", "The server is overloaded: its queue of tasks is full")
            }
            Self::CallerFull => ("caller_full", "This caller has too much open at once"),
            Self::AuthUnavailable => ("auth_unavailable", "Tokens cannot be checked for now"),
            Self::StoreBusy => ("store_busy", "The server's store is locked or out of reach"),
            Self::StoreFailed => (
                "store_failed",
                "The server's store is full, unwritable or damaged; its log says which",
            ),
        }
    }
}
