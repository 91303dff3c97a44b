//! A small number that tasks can wait on and that costs one load to read.

use std::sync::atomic::{AtomicU8, Ordering};

use tokio::sync::Notify;

#[derive(Default)]
pub(crate) struct Latch {
    level: AtomicU8,
    raised: Notify,
}

impl Latch {
    pub(crate) fn level(&self) -> u8 {
        self.level.load(Ordering::SeqCst)
    }

    /// Raises the level, if it is lower.
    pub(crate) fn raise(&self, level: u8) {
        self.level.fetch_max(level, Ordering::SeqCst);
        self.raised.notify_waiters();
    }

    /// Sets the level if it was never set, and says whether it did.
    pub(crate) fn set_once(&self, level: u8) -> bool {
        let is_first =
            self.level.compare_exchange(0, level, Ordering::SeqCst, Ordering::SeqCst).is_ok();
        if is_first {
            self.raised.notify_waiters();
        }
        is_first
    }

    pub(crate) async fn reaches(&self, level: u8) {
        while self.level() < level {
            // Made before the second look, so that a change in between still wakes it.
            let raised = self.raised.notified();
            if self.level() < level {
                raised.await;
            }
        }
    }
}
