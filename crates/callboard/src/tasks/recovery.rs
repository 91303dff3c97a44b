//! Tasks whose runs were cut off, here or in a process that has died.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use callboard_protocol::RpcError;
use callboard_store::{StoreError, StoredTask};
use futures_util::future::try_join_all;
use tokio::time::Instant;

use super::scheduler::{Scheduler, TICK};
use super::task::{Outcome, State, Status};

/// Work that takes longer may have waited for a lock, and the other processes with it.
const HELD_UP_AFTER: Duration = Duration::from_millis(50);
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);

impl Scheduler<'_> {
    /// Renews the lease, stops the runs that it no longer covers, and takes their mail.
    pub(super) async fn check_own(&self) -> Result<(), StoreError> {
        let tasks = &self.runtime.tasks;
        if tasks.is_idle() && !tasks.is_unsure.swap(false, Relaxed) {
            return Ok(());
        }
        let running: Vec<_> = tasks.attempts.iter().filter_map(|it| it.value().clone()).collect();
        let owned = async {
            let store =
                if running.is_empty() { self.store } else { self.runtime.storage.leased().await? };
            store.owned().await
        };
        let owned = owned.await.inspect_err(|_| tasks.note_unsure())?;
        let leases: HashMap<_, _> = owned.iter().map(|task| (&task.id, task.lease())).collect();
        for lost in running.iter().filter(|it| leases.get(&it.lease.task) != Some(&it.lease)) {
            lost.abandon();
        }
        // For one that has ended since the read, the fence makes this do nothing.
        let strays = owned.into_iter().filter(|task| !tasks.attempts.contains_key(&task.id));
        try_join_all(strays.map(|task| self.recover(task)))
            .await
            .inspect_err(|_| tasks.note_unsure())?;
        // A replica collects its mail all the time.
        if !self.runtime.storage.is_shared() && running.iter().any(|attempt| attempt.is_asking()) {
            self.runtime.collect_mail().await?;
        }
        Ok(())
    }

    /// Recovers the tasks of owners that could have renewed their leases, and have not.
    pub(super) async fn reap(&self) -> Result<(), StoreError> {
        let began = Instant::now();
        if self.store.abandoned().await?.is_empty() {
            return Ok(());
        }
        // Whatever keeps an owner from renewing holds up that read, or else this write.
        self.runtime.storage.leased().await?;
        if began.elapsed() > HELD_UP_AFTER {
            tokio::time::sleep(TICK * 3).await;
        }
        let abandoned = self.store.abandoned().await?;
        try_join_all(abandoned.into_iter().map(|task| self.recover(task))).await.map(drop)
    }

    /// Makes a task whose run was cut off tell the truth.
    async fn recover(&self, task: StoredTask) -> Result<(), StoreError> {
        let (attempts, most) = (task.attempts, task.max_attempts);
        if attempts >= most {
            let gave_up = format!(
                "The task was interrupted in each of its {most} attempts, and will not run again"
            );
            let gave_up = Outcome::Error(RpcError::new(RpcError::INTERRUPTED, gave_up));
            return self.fail(&task, if most > 1 { gave_up } else { Outcome::interrupted() }).await;
        }
        let doubling = 1 << attempts.saturating_sub(1).min(16);
        let delay = (FIRST_BACKOFF * doubling).min(LONGEST_BACKOFF);
        let message = format!(
            "Interrupted. Attempt {} of {most} waits for a server of the deployment that began it",
            attempts + 1
        );
        let status = Status::saying(State::Working, message).to_json();
        let ttl = self.runtime.settings.task_ttl;
        if let Some(stored) = self.store.retry(&task.lease(), status, delay, ttl).await? {
            tracing::warn!(tool = task.tool, attempts, "an interrupted task will be resumed");
            self.runtime.tasks.watchers.publish(stored.into());
        }
        Ok(())
    }

    pub(super) async fn fail(&self, task: &StoredTask, outcome: Outcome) -> Result<(), StoreError> {
        let (status, outcome) = outcome.into_stored();
        if self.runtime.finish_task(&task.lease(), &status, outcome.as_deref()).await? {
            tracing::warn!(tool = task.tool, cause = status.message, "a task failed");
        }
        Ok(())
    }
}
