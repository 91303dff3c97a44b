//! Ending a run whose task only waits.

use std::time::Duration;

use super::Attempt;
use crate::outcome::{Stop, Stoppable};
use crate::storage::{StoreResult, persistently, to_json};
use crate::tasks::answers::StoredQuestion;
use crate::tasks::task::Status;

/// With more watched tasks than this, one that waits tells its session of no further change.
const MOST_WATCHED: usize = 1000;

/// How a task stands while it waits.
pub(super) struct Parked {
    status: Status,
    wait: Duration,
}

impl Attempt {
    pub(super) fn begin_parking(&self, wait: Duration, questions: usize, shown: String) {
        let Some(call) = self.call.get().and_then(std::sync::Weak::upgrade) else { return };
        let mut live = self.live.lock();
        // Otherwise an answer has just come, or a question has yet to be stored.
        let is_as_seen = live.awaited.len() == questions;
        let wait = if is_as_seen { wait.min(call.time_left()) } else { Duration::ZERO };
        let status = Status { message: Some(shown), trial: None, ..live.status.clone() };
        live.parked = call.stop_reason().is_none().then_some(Parked { status, wait });
        drop(live);
        call.stop(Stop::Parked);
    }

    pub(super) async fn park(&self, parked: Parked) {
        if let Some(wait) = persistently("a task's wait", || self.try_to_park(&parked)).await {
            self.ledger.sleepers.note_due(wait);
        }
        if self.ledger.watchers.len() > MOST_WATCHED {
            self.ledger.watchers.drop_optional(&self.lease.task);
        }
    }

    async fn try_to_park(&self, Parked { status, wait }: &Parked) -> StoreResult<Option<Duration>> {
        let (ledger, id, mut wait, mut seen) = (&self.ledger, &self.lease.task, *wait, None);
        if !status.questions.is_empty() {
            // The version is read first, so that it has changed if any answer comes too late to be seen.
            seen = ledger.read(id).await?.map(|task| task.version);
            let stored = ledger.questions_of(id).await?;
            if status.questions.keys().any(|key| stored.get(key).is_none_or(|it| !it.is_open())) {
                wait = Duration::ZERO;
            }
            // The function has gone on without their answers.
            let is_given_up = |(key, it): &(String, StoredQuestion)| {
                it.step.is_some() && it.is_open() && !status.questions.contains_key(key)
            };
            let given_up: Vec<_> =
                stored.into_iter().filter(is_given_up).map(|(key, _)| key).collect();
            ledger.storage.store.forget_questions(&self.lease, &given_up).await?;
        }
        let parked = ledger.storage.store.park(&self.lease, to_json(status), (wait, seen)).await?;
        Ok(parked.map(|stored| {
            let is_as_seen = seen.is_none_or(|seen| stored.version == seen + 1);
            ledger.watchers.publish(stored.into());
            if is_as_seen { wait } else { Duration::ZERO }
        }))
    }
}
