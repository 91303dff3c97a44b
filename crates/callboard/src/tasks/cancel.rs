//! Cancelling a task, even while the store takes no writes.

use std::sync::Arc;

use callboard_protocol::RpcError;
use callboard_store::{Stage, StoreError, StoredTask};
use futures_util::future::try_join_all;

use super::task::{State, Status, Task};
use crate::runtime::caller::Caller;
use crate::runtime::{Registry, Runtime};

/// More than the commits that can be under way when a connection breaks.
const MOST_DOUBTFUL: usize = 10_000;
const WRITTEN_AT_ONCE: usize = 64;

/// The cancels that the store has yet to take. None of these tasks starts here meanwhile.
#[derive(Default)]
pub(super) struct Unwritten {
    /// Each as its client has been told that it stands.
    pub(super) acknowledged: Registry<String, Arc<Task>>,
    /// Tasks that were refused, but whose commit may have gone through all the same.
    doubtful: Registry<String, ()>,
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

impl Runtime {
    /// Cancels a task of this caller's. Gives it, unless it had already ended.
    pub(super) async fn cancel_own_task(
        &self,
        id: &str,
        caller: &Caller,
    ) -> Result<Option<Arc<Task>>, RpcError> {
        // One that runs here can be stopped even if the store cannot be read.
        let here = self.tasks.attempt(id).map(|attempt| attempt.stored.clone());
        let stored = match here.filter(|stored| stored.caller == caller.key()) {
            Some(stored) => stored,
            None => self.find_task(id, caller).await?.stored.clone(),
        };
        self.cancel_task(&stored).await.map_err(|cause| self.store_failed(&cause))
    }

    /// Gives the task, unless it had already ended.
    pub(crate) async fn cancel_task(
        &self,
        task: &StoredTask,
    ) -> Result<Option<Arc<Task>>, StoreError> {
        let tasks = &self.tasks;
        if task.stage == Stage::Finished || tasks.unwritten.acknowledged.contains_key(&task.id) {
            return Ok(None);
        }
        let cancelled = match self.write_cancel(&task.id).await {
            Ok(cancelled) => cancelled,
            // Nothing can tell an owner elsewhere.
            Err(cause) if task.stage == Stage::Running && tasks.attempt(&task.id).is_none() => {
                return Err(cause);
            }
            Err(cause) => {
                self.storage.complain(&cause);
                let stored =
                    StoredTask { stage: Stage::Finished, version: u64::MAX, ..task.clone() };
                let cancelled = tasks.watchers.publish(Task { stored, status: by_request() });
                tasks.unwritten.acknowledged.insert(task.id.clone(), cancelled.clone());
                Some(cancelled)
            }
        };
        // An owner elsewhere finds out at its next tick or write.
        cancelled.as_ref().and(tasks.attempt(&task.id)).inspect(|attempt| attempt.cancel());
        Ok(cancelled)
    }

    async fn write_cancel(&self, id: &str) -> Result<Option<Arc<Task>>, StoreError> {
        let stored = self.storage.store()?.cancel(id, by_request().to_json()).await?;
        Ok(stored.map(|stored| self.note_finished(stored.into())))
    }

    pub(super) async fn write_unwritten_cancels(&self) -> Result<(), StoreError> {
        let Unwritten { acknowledged, doubtful } = &self.tasks.unwritten;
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
