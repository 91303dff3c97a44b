//! What changes between a listen stream that ended with its token and the caller's next one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::subscriptions::Subscriptions;
use super::{Interest, Listener, Subscription, Topic};
use crate::primitives::Table;

/// Time to refresh a token, or for a person to sign in again.
const AWAITED_FOR: Duration = Duration::from_secs(5 * 60);

/// By the caller's key.
#[derive(Default)]
pub(crate) struct Absences(Table<String, BTreeMap<Topic, Absence>>);

struct Absence {
    since: Instant,
    has_changed: Arc<AtomicBool>,
    /// The change is kept even so, since the caller may have had several streams.
    was_told: bool,
    _subscription: Subscription,
}

impl Absences {
    pub(crate) fn begin(
        &self,
        subscriptions: &Arc<Subscriptions>,
        caller: &str,
        interests: Vec<Interest>,
    ) {
        for interest in interests {
            let (topic, has_changed) = (interest.topic, Arc::<AtomicBool>::default());
            let listener = Arc::new(Listener::Absent(has_changed.clone()));
            let Ok(_subscription) = subscriptions.subscribe(interest, listener) else { continue };
            let absence = Absence {
                since: Instant::now(),
                has_changed: has_changed.clone(),
                was_told: false,
                _subscription,
            };
            let earlier = self.0.entry(caller.into()).or_default().insert(topic, absence);
            let is_owed = earlier.is_some_and(|it| !it.was_told && it.has_changed.load(Relaxed));
            has_changed.fetch_or(is_owed, Relaxed);
        }
    }

    /// Whether the caller has missed a change, of which it is now to be told.
    pub(crate) fn has_missed(&self, caller: &str, topic: Topic) -> bool {
        let mut absences = self.0.get_mut(caller);
        let Some(absence) = absences.as_mut().and_then(|it| it.get_mut(&topic)) else {
            return false;
        };
        absence.was_told = true;
        absence.has_changed.load(Relaxed)
    }

    pub(crate) fn expire(&self) {
        self.0.retain(|_, absences| {
            absences.retain(|_, absence| absence.since.elapsed() < AWAITED_FOR);
            !absences.is_empty()
        });
    }

    pub(crate) fn clear(&self) {
        self.0.clear();
    }
}
