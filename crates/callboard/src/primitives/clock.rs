//! The time of day, which a test can move on.

use std::time::{Duration, SystemTime};

use tokio::sync::watch;

/// A timer stands still while a laptop sleeps, so a long wait looks at the clock this often.
const LOOK_EVERY: Duration = Duration::from_secs(10);

/// Its times are in milliseconds since 1970.
#[derive(Clone, Default)]
pub(crate) struct Clock {
    skipped: watch::Sender<Duration>,
}

impl Clock {
    fn exactly(&self) -> Duration {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_add(*self.skipped.borrow())
    }

    pub(crate) fn now(&self) -> u64 {
        self.exactly().as_millis().try_into().unwrap_or(u64::MAX)
    }

    pub(crate) fn after(&self, time: Duration) -> u64 {
        let then = self.exactly().saturating_add(time).as_nanos().div_ceil(1_000_000);
        if time.is_zero() { self.now() } else { then.try_into().unwrap_or(u64::MAX) }
    }

    pub(crate) fn until(&self, time: u64) -> Duration {
        Duration::from_millis(time.saturating_sub(self.now()))
    }

    pub(crate) async fn reaches(&self, time: u64) {
        let mut skips = self.skipped.subscribe();
        while self.now() < time {
            let _ = tokio::time::timeout(self.until(time).min(LOOK_EVERY), skips.changed()).await;
        }
    }

    pub(crate) fn skip(&self, time: Duration) {
        self.skipped.send_modify(|skipped| *skipped = skipped.saturating_add(time));
    }
}
