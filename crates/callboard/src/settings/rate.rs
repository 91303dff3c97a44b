//! A number of calls for each period.

use std::num::NonZeroU32;
use std::time::Duration;

use governor::Quota;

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
