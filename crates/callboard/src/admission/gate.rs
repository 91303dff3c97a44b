//! Permits, and the gates that give them out.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use governor::DefaultDirectRateLimiter;
use tokio::sync::Semaphore;

use crate::settings::Rate;

/// The right to run or to queue. Dropping it gives it back.
pub(crate) type Permit = tokio::sync::OwnedSemaphorePermit;

/// All the permits that one call holds.
#[derive(Default)]
pub(crate) struct Permits {
    /// Outlives the call for as long as one of its threads does.
    pub(crate) handler: Option<Permit>,
    pub(crate) server: Option<Permit>,
    pub(crate) caller: Option<Permit>,
    /// In the handler's queue and the server's, until it has the first two.
    pub(crate) queued: Option<Box<[Permit; 2]>>,
}

impl Permits {
    pub(crate) fn try_take(handler: &PermitPool, server: &PermitPool) -> Option<Self> {
        let (handler, server) = (Some(handler.try_take()?), Some(server.try_take()?));
        Some(Self { handler, server, caller: None, queued: None })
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
}

/// The limits of the server, or of one handler.
pub(crate) struct Gate {
    pub(crate) lane: Lane,
    pub(crate) running: PermitPool,
    pub(crate) queued: PermitPool,
    pub(super) rate: Limiter,
    /// Threads still running for calls that are over.
    pub(crate) stuck_threads: AtomicUsize,
}

impl Gate {
    pub(crate) fn new(lane: Lane, running: usize, queued: usize, rate: Option<Rate>) -> Self {
        let (running, queued) = (PermitPool::new(running), PermitPool::new(queued));
        Self { lane, running, queued, rate: Limiter::new(rate), stuck_threads: 0.into() }
    }

    /// For a handler that is not in the lane of work. All but a wait take one trip to the store.
    pub(crate) fn beside_work(lane: Lane) -> Self {
        Self::new(lane, if lane == Lane::Wait { 16_384 } else { 4096 }, 4096, None)
    }

    pub(super) fn is_idle(&self) -> bool {
        // A call takes its permit to run before it gives up its permit to queue.
        self.queued.taken() == 0 && self.running.taken() == 0
    }
}

pub(super) struct Limiter(Option<DefaultDirectRateLimiter>);

impl Limiter {
    pub(super) fn new(rate: Option<Rate>) -> Self {
        Self(rate.map(|rate| DefaultDirectRateLimiter::direct(rate.quota())))
    }

    /// Fails with the time until the next call would pass.
    pub(super) fn check(&self) -> Result<(), Duration> {
        let Some(limiter) = &self.0 else { return Ok(()) };
        let now = || governor::clock::Clock::now(limiter.clock());
        limiter.check().map_err(|not_yet| not_yet.wait_time_from(now()))
    }
}

#[derive(Clone)]
pub(crate) struct PermitPool {
    free: Arc<Semaphore>,
    pub(crate) capacity: usize,
}

impl PermitPool {
    pub(crate) fn new(capacity: usize) -> Self {
        let capacity = capacity.min(Semaphore::MAX_PERMITS);
        Self { free: Arc::new(Semaphore::new(capacity)), capacity }
    }

    pub(crate) fn taken(&self) -> usize {
        self.capacity - self.free.available_permits()
    }

    pub(crate) fn try_take(&self) -> Option<Permit> {
        self.free.clone().try_acquire_owned().ok()
    }

    pub(crate) async fn take(&self) -> Permit {
        self.free.clone().acquire_owned().await.expect("gates are never closed")
    }
}
