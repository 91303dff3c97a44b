//! The end of an attempt: what it means for the task, and the storing of that.

use std::time::Duration;

use callboard_protocol::RpcError;

use super::Attempt;
use crate::runtime::Phase;
use crate::runtime::call::Call;
use crate::runtime::ending::{Answer, Ending, Output};
use crate::storage::persistently;
use crate::tasks::task::{Outcome, State, Status};
use crate::telemetry::metrics::Outcome as Counted;

pub(super) enum Verdict {
    Ended(Outcome),
    Cancelled,
    Interrupted,
}

impl Verdict {
    pub(super) fn of(call: &Call, ending: Ending) -> Self {
        let failed = |code, message| Self::Ended(Outcome::Error(RpcError::new(code, message)));
        match call.account(ending) {
            (counted, Answer::Output(Output::Tool(result))) => match counted {
                Counted::Crash => failed(RpcError::INTERNAL_ERROR, result.text()),
                Counted::Timeout => failed(RpcError::TIMED_OUT, result.text()),
                _ => Self::Ended(Outcome::Result(result)),
            },
            (Counted::Cancelled, Answer::Error(_)) => Self::Interrupted,
            (_, Answer::Error(error)) => Self::Ended(Outcome::Error(error)),
            _ => Self::Cancelled,
        }
    }
}

impl Attempt {
    pub(super) async fn settle(&self, verdict: Verdict) {
        let (status, outcome) = match verdict {
            Verdict::Interrupted if self.policy().is_resumable => return self.hand_over().await,
            Verdict::Interrupted => Outcome::interrupted().into_stored(),
            Verdict::Ended(outcome) => outcome.into_stored(),
            Verdict::Cancelled => (Status::saying(State::Cancelled, "Cancelled"), None),
        };
        let finish = async || match self.runtime.tasks.unwritten.has(&self.lease.task) {
            // Its client has been told that it is cancelled.
            true => Ok(false),
            false => self.runtime.finish_task(&self.lease, &status, outcome.as_deref()).await,
        };
        persistently("a task's result", finish).await;
    }

    async fn hand_over(&self) {
        const LOOK_EVERY: Duration = Duration::from_millis(5);
        let (runtime, lease) = (&self.runtime, &self.lease);
        // Two runs must not overlap, so this one's threads and children end first if they will.
        let is_running = || self.call.get().is_some_and(|call| call.strong_count() > 0);
        while is_running() && !runtime.has_reached(Phase::Closed) {
            tokio::time::sleep(LOOK_EVERY).await;
        }
        let status = Status::saying(State::Working, "Paused while its server restarts").to_json();
        let ttl = runtime.settings.task_ttl;
        let requeue = async || runtime.storage.store()?.hand_over(lease, status.clone(), ttl).await;
        if let Some(stored) = persistently("a task's handover", requeue).await {
            runtime.tasks.watchers.publish(stored.into());
        }
    }
}
