//! Each authenticated caller's share of the server, so that one cannot starve the rest.

use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;

use crate::Rate;
use crate::hosting::settings::Settings;
use crate::runtime::Registry;
use crate::runtime::admission::{Lane, Limiter, Places, Refusal};
use crate::runtime::caller::Caller;

/// However few calls a caller may make, it can watch and stop this many tasks at once.
const IN_A_SIDE_LANE: usize = 512;

#[derive(Default)]
pub(crate) struct Quotas(Registry<String, Quota>);

pub(crate) struct Quota {
    /// For each lane.
    calls: [Places; Lane::ALL.len()],
    sessions: Places,
    /// Each task that runs here holds a clone. The queue counts the rest.
    pub(crate) tasks: Arc<()>,
    rate: Option<Limiter>,
    /// Counts sweeps since it was last used.
    unused_for: u32,
}

impl Quotas {
    /// Gives `None` for a caller that has no quota.
    pub(crate) fn with<T>(
        &self,
        settings: &Settings,
        caller: &Caller,
        take: impl FnOnce(&Quota) -> T,
    ) -> Option<T> {
        let key = &caller.claims()?.key;
        let mut quota = self.0.get_mut(key).unwrap_or_else(|| {
            self.0.entry(key.clone()).or_insert_with(|| Quota {
                calls: Lane::ALL.map(|lane| {
                    let least = if lane == Lane::Work { 0 } else { IN_A_SIDE_LANE };
                    Places::new(settings.caller_concurrency.max(least))
                }),
                sessions: Places::new(settings.max_sessions.div_ceil(10)),
                tasks: Arc::default(),
                rate: settings.caller_rate.map(Limiter::new),
                unused_for: 0,
            })
        });
        quota.unused_for = 0;
        Some(take(&quota))
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// Forgets the callers that hold nothing and whose rate has recovered. It is called each `step`.
    pub(crate) fn sweep(&self, settings: &Settings, step: std::time::Duration) {
        let recovery = settings.caller_rate.map(Rate::period).unwrap_or_default();
        self.0.retain(|_, quota| {
            let has_recovered = step * quota.unused_for > recovery;
            quota.unused_for = quota.unused_for.saturating_add(1);
            let calls: usize = quota.calls.iter().map(Places::taken).sum();
            let holds = calls + quota.sessions.taken() + quota.running_tasks();
            holds > 0 || !has_recovered
        });
    }
}

impl Quota {
    pub(crate) fn admit_call(&self, lane: Lane) -> Result<OwnedSemaphorePermit, Refusal> {
        let place = self.places(lane).try_take().ok_or(Refusal::CallerFull)?;
        let rate = self.rate.as_ref().filter(|_| lane == Lane::Work);
        rate.map_or(Ok(()), Limiter::check).map(|()| place)
    }

    pub(crate) fn places(&self, lane: Lane) -> &Places {
        &self.calls[lane as usize]
    }

    pub(crate) fn admit_session(&self) -> Result<OwnedSemaphorePermit, Refusal> {
        self.sessions.try_take().ok_or(Refusal::CallerFull)
    }

    pub(crate) fn running_tasks(&self) -> usize {
        Arc::strong_count(&self.tasks) - 1
    }
}
