//! Cancelling a task, even while the store takes no writes.

use std::sync::Arc;

use callboard_store::{Stage, StoredTask};
use futures_util::future::try_join_all;

use super::ledger::Ledger;
use super::task::{State, Status, Task};
use crate::caller::Caller;
use crate::outcome::{RpcResult, Stop};
use crate::primitives::Table;
use crate::storage::{StoreResult, to_json};

/// More than the commits that can be under way when a connection breaks.
const MOST_DOUBTFUL: usize = 10_000;
const WRITTEN_AT_ONCE: usize = 64;

/// The cancels that the store has yet to take. None of these tasks starts here meanwhile.
#[derive(Default)]
pub(super) struct Unwritten {
    /// Each as its client has been told that it stands.
    pub(super) acknowledged: Table<String, Arc<Task>>,
    /// Tasks that were refused, but whose commit may have gone through all the same.
    doubtful: Table<String, ()>,
}

impl Unwritten {
    pub(super) fn has(&self, id: &str) -> bool {
        self.acknowledged.contains_key(id) || self.doubtful.contains_key(id)
    }

    pub(super) fn add_doubtful(&self, id: &str) {
        if self.doubtful.len() < MOST_DOUBTFUL {
            self.doubtful.insert(id.into(), ());
        }
    }

    pub(super) fn len(&self) -> usize {
        self.acknowledged.len() + self.doubtful.len()
    }
}

pub(super) fn by_request() -> Status {
    Status::saying(State::Cancelled, "Cancelled by request")
}

impl Ledger {
    /// Cancels a task of this caller's. Gives it, unless it had already ended.
    pub(super) async fn cancel_own_task(
        &self,
        id: &str,
        caller: &Caller,
    ) -> RpcResult<Option<Arc<Task>>> {
        // One that runs here can be stopped even if the store cannot be read.
        let here = self.attempt(id).map(|attempt| attempt.stored.clone());
        let stored = match here.filter(|stored| stored.caller == caller.key()) {
            Some(stored) => stored,
            None => self.find_task(id, caller).await?.stored.clone(),
        };
        self.cancel_task(&stored).await
    }

    /// Gives the task, unless it had already ended.
    pub(crate) async fn cancel_task(&self, task: &StoredTask) -> RpcResult<Option<Arc<Task>>> {
        if task.stage == Stage::Finished || self.unwritten.acknowledged.contains_key(&task.id) {
            return Ok(None);
        }
        let cancelled = match self.write_cancel(&task.id).await {
            Ok(cancelled) => cancelled,
            // Nothing can tell an owner elsewhere.
            Err(cause) if task.stage == Stage::Running && self.attempt(&task.id).is_none() => {
                return Err(self.storage.refuse(cause));
            }
            Err(cause) => {
                self.storage.complain(&cause);
                let cancelled = self.watchers.publish(Task::ended(task, by_request()));
                self.unwritten.acknowledged.insert(task.id.clone(), cancelled.clone());
                Some(cancelled)
            }
        };
        // An owner elsewhere finds out at its next tick or write.
        let attempt = cancelled.as_ref().and(self.attempt(&task.id));
        attempt.inspect(|attempt| attempt.stop(Stop::Cancelled));
        Ok(cancelled)
    }

    async fn write_cancel(&self, id: &str) -> StoreResult<Option<Arc<Task>>> {
        let stored = self.storage.store.cancel(id, to_json(&by_request())).await?;
        Ok(stored.map(|stored| self.note_finished(stored.into())))
    }

    pub(super) async fn write_unwritten_cancels(&self) -> StoreResult<()> {
        let Unwritten { acknowledged, doubtful } = &self.unwritten;
        let mut ids: Vec<_> = acknowledged.iter().map(|it| it.key().clone()).collect();
        ids.extend(doubtful.iter().map(|it| it.key().clone()));
        let write = async |id: &String| {
            self.write_cancel(id).await.map(|_| _ = (acknowledged.remove(id), doubtful.remove(id)))
        };
        for batch in ids.chunks(WRITTEN_AT_ONCE) {
            try_join_all(batch.iter().map(write)).await?;
        }
        Ok(())
    }
}
