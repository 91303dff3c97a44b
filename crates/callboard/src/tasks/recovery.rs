//! Tasks whose runs were cut off, here or in a process that has died.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use callboard_protocol::RpcError;
use callboard_store::{Retry, StoredTask};
use futures_util::future::try_join_all;
use tokio::time::Instant;

use super::attempt::Attempt;
use super::blame::{Fate, Trial, judge};
use super::scheduler::{Scheduler, TICK};
use super::task::{State, Status, Task, TaskResult};
use crate::primitives::backoff;
use crate::storage::{StoreResult, to_json};

/// Work that takes longer may have waited for a lock, and the other processes with it.
const HELD_UP_AFTER: Duration = Duration::from_millis(50);
const CHECKED_AT_ONCE: usize = 64;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);

impl Scheduler<'_> {
    /// Renews the lease, stops the runs that it no longer covers, and takes their mail.
    pub(super) async fn check_own(&self) -> StoreResult<()> {
        let tasks = self.tasks;
        if self.ledger.is_idle() && !tasks.is_unsure.swap(false, Relaxed) {
            return Ok(());
        }
        let running: Vec<_> =
            self.ledger.attempts.iter().filter_map(|it| it.value().clone()).collect();
        let owned = async {
            let store =
                if running.is_empty() { self.store } else { self.ledger.storage.leased().await? };
            store.owned().await
        };
        let owned = owned.await.inspect_err(|_| tasks.note_unsure())?;
        let by_id: HashMap<_, _> = owned.iter().map(|task| (&task.id, task)).collect();
        let check = async |run: &Arc<Attempt>| match by_id.get(&run.lease.task) {
            Some(task) if task.fence == run.lease.fence => run.catch_up(task.version).await,
            _ => {
                run.let_go().await;
                Ok(())
            }
        };
        for batch in running.chunks(CHECKED_AT_ONCE) {
            try_join_all(batch.iter().map(check)).await?;
        }
        // For one that has ended since the read, the fence makes this do nothing.
        let strays = owned.into_iter().filter(|task| !self.ledger.attempts.contains_key(&task.id));
        try_join_all(strays.map(|task| self.recover(vec![task])))
            .await
            .inspect_err(|_| tasks.note_unsure())?;
        // A replica collects its mail all the time.
        if !self.ledger.storage.is_shared() && running.iter().any(|attempt| attempt.is_asking()) {
            self.ledger.mail.collect().await?;
        }
        Ok(())
    }

    /// Recovers the tasks of owners that could have renewed their leases, and have not.
    pub(super) async fn reap(&self) -> StoreResult<()> {
        let began = Instant::now();
        if self.store.abandoned().await?.is_empty() {
            return Ok(());
        }
        // Whatever keeps an owner from renewing holds up that read, or else this write.
        self.ledger.storage.leased().await?;
        if began.elapsed() > HELD_UP_AFTER {
            tokio::time::sleep(TICK * 3).await;
        }
        let mut by_owner = HashMap::<_, Vec<_>>::new();
        for task in self.store.abandoned().await? {
            by_owner.entry(task.owner.clone()).or_default().push(task);
        }
        try_join_all(by_owner.into_values().map(|tasks| self.recover(tasks))).await.map(drop)
    }

    /// Makes the tasks that were cut off together tell the truth.
    async fn recover(&self, tasks: Vec<StoredTask>) -> StoreResult<()> {
        let tasks: Vec<_> = tasks.into_iter().map(Task::from).collect();
        let fates = tasks.iter().map(|task| &task.stored).zip(judge(&tasks));
        let (failed, resumed): (Vec<_>, Vec<_>) = fates.partition(|(_, fate)| *fate == Fate::Fail);

        // These go first: what is left fails however it is judged again.
        if !resumed.is_empty() {
            let retries = resumed.iter().map(|&(task, fate)| retry(task, fate)).collect();
            self.store.retry(retries, self.runtime.settings.task_ttl).await?;
        }
        for (task, _) in resumed {
            let what = match self.ledger.storage.is_foreign(task) {
                true => "an interrupted task waits for its own deployment, or for a successor",
                false => "an interrupted task will be resumed",
            };
            tracing::warn!(tool = task.tool, task = task.id, attempts = task.attempts, "{what}");
        }
        try_join_all(failed.into_iter().map(|(task, _)| self.fail(task, given_up(task))))
            .await
            .map(drop)
    }

    pub(super) async fn fail(&self, task: &StoredTask, outcome: TaskResult) -> StoreResult<()> {
        let (status, outcome) = outcome.into_stored();
        self.ledger.finish_task(&task.lease(), &status, outcome.as_deref()).await.map(drop)
    }
}

fn retry(task: &StoredTask, fate: Fate) -> Retry {
    let (is_counted, most) = (fate == Fate::Retry, task.max_attempts);
    let next = task.attempts + u64::from(is_counted);
    let mut status =
        Status::saying(State::Working, format!("Interrupted. Attempt {next} of {most} is queued"));
    let (round, doublings) = match fate {
        Fate::Repeat { round, was_on_trial: true } => (round, 0),
        Fate::Repeat { round, .. } => (round, task.attempts.saturating_sub(1)),
        _ => (0, task.attempts.saturating_sub(1)),
    };
    status.trial = (next >= most).then_some(Trial { round, ..Trial::default() });
    let mut delays = backon::BackoffBuilder::build(backoff(FIRST_BACKOFF, LONGEST_BACKOFF));
    let delay = delays.nth(doublings as usize).unwrap_or(LONGEST_BACKOFF);
    Retry { lease: task.lease(), status: to_json(&status), delay, is_counted }
}

fn given_up(task: &StoredTask) -> TaskResult {
    let most = task.max_attempts;
    let message =
        format!("The task was interrupted in each of its {most} attempts, and will not run again");
    match most {
        1 => TaskResult::interrupted(),
        _ => TaskResult::Error(RpcError::new(RpcError::INTERRUPTED, message)),
    }
}
