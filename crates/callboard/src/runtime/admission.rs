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

/// The limits of the server, or of one handler.
pub(crate) struct Gate {
    pub(crate) running: Places,
    pub(crate) queued: Places,
    rate: Option<Limiter>,
}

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
    /// A task has a place among the server's tasks instead.
    pub(crate) server: Option<OwnedSemaphorePermit>,
    /// For how long a task was queued.
    pub(crate) waited: Duration,
}

impl Permits {
    pub(crate) fn new(handler: OwnedSemaphorePermit, server: OwnedSemaphorePermit) -> Self {
        Self { handler, server: Some(server), waited: Duration::ZERO }
    }
}

pub(crate) enum Admission {
    Running(Permits),
    /// A place in the handler's queue and in the server's.
    Queued([OwnedSemaphorePermit; 2]),
}

impl Admission {
    pub(crate) fn request(runtime: &Runtime, entry: &Entry) -> Result<Self, Refusal> {
        runtime.check_capacity()?;
        entry.gate.check_rate()?;
        runtime.gate.check_rate()?;
        if let Some(handler) = entry.gate.running.try_take()
            && let Some(server) = runtime.gate.running.try_take()
        {
            return Ok(Self::Running(Permits::new(handler, server)));
        }
        if entry.stuck_threads() >= entry.gate.running.capacity {
            return Err(Refusal::Stuck);
        }
        let handler = entry.gate.queued.try_take().ok_or(Refusal::HandlerFull)?;
        Ok(Self::Queued([handler, runtime.gate.queued.try_take().ok_or(Refusal::ServerFull)?]))
    }

    pub(crate) async fn wait(self, runtime: &Runtime, entry: &Entry) -> Permits {
        match self {
            Self::Running(permits) => permits,
            // The handler's turn comes first, so that a queue behind one slow tool holds none
            // of the places that the other tools share.
            Self::Queued(_places) => {
                Permits::new(entry.gate.running.take().await, runtime.gate.running.take().await)
            }
        }
    }
}

impl Runtime {
    /// Whether the server takes on anything new that holds memory.
    pub(crate) fn check_capacity(&self) -> Result<(), Refusal> {
        if self.has_reached(Phase::Closed) {
            return Err(Refusal::ShuttingDown);
        }
        if budget::held() > self.settings.max_buffered {
            return Err(Refusal::Memory);
        }
        Ok(())
    }

    /// Counts a refusal and gives the error that tells the client to retry.
    pub(crate) fn refuse(&self, refusal: Refusal) -> RpcError {
        self.metrics.count_refusal(refusal);
        let (code, wait) = match refusal {
            Refusal::Rate(wait) => (RpcError::RATE_LIMITED, wait),
            Refusal::CallerFull => (RpcError::RATE_LIMITED, Duration::from_secs(1)),
            _ => (RpcError::OVERLOADED, Duration::from_secs(1)),
        };
        let (reason, cause) = refusal.words();
        RpcError::new(code, format!("{cause}. Nothing was run: retry later."))
            .with_data(json!({ "reason": reason, "retryAfterMs": wait.as_millis() as u64 + 1 }))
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
