//! Where a server is in its life.

use std::sync::OnceLock;

use crate::primitives::Latch;

/// It only moves forward.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) enum Phase {
    Ready = 1,
    /// Readiness fails, but all is still served.
    Leaving,
    /// No new connections. Requests already sent are served.
    Draining,
    /// No new calls, and running ones are stopped.
    Closed,
    /// Even the admin address is gone.
    Stopped,
}

#[derive(Default)]
pub(crate) struct Lifecycle {
    phase: Latch,
    failure: OnceLock<String>,
}

impl Lifecycle {
    pub(crate) fn enter(&self, phase: Phase) {
        self.phase.raise(phase as u8);
    }

    pub(crate) fn has_reached(&self, phase: Phase) -> bool {
        self.phase.level() >= phase as u8
    }

    pub(crate) async fn reaches(&self, phase: Phase) {
        self.phase.reaches(phase as u8).await;
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.phase.level() == Phase::Ready as u8
    }

    /// Gives up: readiness fails, and whoever runs the server shuts it down with this error.
    pub(crate) fn fail(&self, reason: String) {
        let _ = self.failure.set(reason);
        self.enter(Phase::Leaving);
    }

    pub(crate) fn failure(&self) -> Option<&str> {
        self.failure.get().map(String::as_str)
    }
}
