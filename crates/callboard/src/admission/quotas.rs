//! Each authenticated caller's share of the server, so that one cannot starve the rest.

use std::sync::Arc;
use std::time::Duration;

use super::gate::Limiter;
use super::{Lane, PermitPool};
use crate::caller::Caller;
use crate::primitives::Table;
use crate::settings::{Rate, Settings};

/// However few calls a caller may make, it can watch and stop this many tasks at once.
const IN_A_SIDE_LANE: usize = 512;

pub(crate) struct Quotas {
    by_caller: Table<String, Quota>,
    settings: Arc<Settings>,
}

pub(crate) struct Quota {
    /// For each lane.
    calls: [PermitPool; Lane::ALL.len()],
    pub(crate) sessions: PermitPool,
    /// Each piece of work that outlives its request holds a clone.
    pub(crate) detached: Arc<()>,
    rate: Limiter,
    /// Counts sweeps since it was last used.
    unused_for: u32,
}

impl Quotas {
    pub(super) fn new(settings: Arc<Settings>) -> Self {
        Self { by_caller: Table::default(), settings }
    }

    /// Gives `None` for a caller that has no quota.
    pub(crate) fn with<T>(&self, caller: &Caller, take: impl FnOnce(&Quota) -> T) -> Option<T> {
        let (key, settings) = (&caller.claims()?.key, &self.settings);
        let new = || Quota {
            calls: Lane::ALL.map(|lane| {
                let least = if lane == Lane::Work { 0 } else { IN_A_SIDE_LANE };
                PermitPool::new(settings.caller_concurrency.max(least))
            }),
            sessions: PermitPool::new(settings.max_sessions.div_ceil(10)),
            detached: Arc::default(),
            rate: Limiter::new(settings.caller_rate),
            unused_for: 0,
        };
        let add = || self.by_caller.entry(key.clone()).or_insert_with(new);
        let mut quota = self.by_caller.get_mut(key).unwrap_or_else(add);
        quota.unused_for = 0;
        Some(take(&quota))
    }

    pub(crate) fn len(&self) -> usize {
        self.by_caller.len()
    }

    /// Forgets the callers that hold nothing and whose rate has recovered. It is called each `step`.
    pub(crate) fn sweep(&self, step: Duration) {
        let recovery = self.settings.caller_rate.map(Rate::period).unwrap_or_default();
        self.by_caller.retain(|_, quota| {
            let has_recovered = step * quota.unused_for > recovery;
            quota.unused_for = quota.unused_for.saturating_add(1);
            let calls: usize = quota.calls.iter().map(PermitPool::taken).sum();
            calls + quota.sessions.taken() + quota.count_detached() > 0 || !has_recovered
        });
    }
}

impl Quota {
    pub(super) fn check_rate(&self, lane: Lane) -> Result<(), Duration> {
        if lane == Lane::Work { self.rate.check() } else { Ok(()) }
    }

    pub(crate) fn calls(&self, lane: Lane) -> &PermitPool {
        &self.calls[lane as usize]
    }

    pub(crate) fn count_detached(&self) -> usize {
        Arc::strong_count(&self.detached) - 1
    }
}
