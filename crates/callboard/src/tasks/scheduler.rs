//! Starting queued tasks, and keeping this process's picture of them in step with the store.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, SystemTime};

use callboard_protocol::RpcError;
use callboard_store::{Claimed, Stage, Store, StoreError, StoredTask};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::MissedTickBehavior;

use super::Policy;
use super::attempt::{self, Seats, Start};
use super::task::{Outcome, State, Status, Task};
use crate::runtime::entry::Entry;
use crate::runtime::{Phase, Runtime};
use crate::storage::LEASE;

/// How soon a change that another process made is seen here.
pub(super) const TICK: Duration = Duration::from_millis(500);
/// Bounds the inputs or outcomes that one read brings into memory.
const BATCH: usize = 256;

pub(crate) async fn run(runtime: Arc<Runtime>) {
    runtime.reaches(Phase::Ready).await;
    runtime.tasks.offered.reaches(1).await;
    let Ok(store) = runtime.storage.store() else { return };
    let now = SystemTime::now();
    let mut scheduler =
        Scheduler { runtime: &runtime, store, in_touch: now, reap_from: now, turn: 0 };
    let mut ticks = tokio::time::interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let synced = tokio::select! {
            biased;
            _ = ticks.tick() => scheduler.tick().await,
            () = runtime.tasks.wake.notified() => Ok(()),
        };
        if let Err(cause) = synced.and(scheduler.start_queued().await) {
            runtime.storage.complain(&cause);
        }
    }
}

pub(super) struct Scheduler<'a> {
    pub(super) runtime: &'a Arc<Runtime>,
    pub(super) store: &'a Store,
    /// When a tick last worked.
    in_touch: SystemTime,
    /// Until then, no other process is taken for dead.
    reap_from: SystemTime,
    /// Rotates which tool is first offered the free places.
    turn: usize,
}

impl Scheduler<'_> {
    async fn tick(&mut self) -> Result<(), StoreError> {
        self.runtime.write_unwritten_cancels().await?;
        self.check_own().await?;
        // What kept this process from the store, an outage or a laptop's sleep, probably kept
        // the others too. They get the time to renew before their tasks are taken.
        let now = SystemTime::now();
        if !now.duration_since(self.in_touch).is_ok_and(|gap| gap < LEASE / 2) {
            self.reap_from = now + LEASE / 2;
        }
        if now >= self.reap_from {
            self.reap().await?;
        }
        self.fail_overdue().await?;
        self.adopt().await?;
        for group in self.runtime.tasks.queue.census(self.store).await? {
            let entry = self.runtime.catalog.tools.get(&group.tool);
            if let Some(policy) = entry.as_ref().and_then(|entry| entry.task()) {
                policy.has_backlog.fetch_or(group.is_due, SeqCst);
                policy.has_suspects.fetch_or(group.has_suspect_due, SeqCst);
            }
        }
        self.follow_others().await?;
        self.in_touch = now;
        Ok(())
    }

    async fn fail_overdue(&self) -> Result<(), StoreError> {
        let message = "The task waited for longer than --task-ttl, and no server took it up";
        let (status, outcome) =
            Outcome::Error(RpcError::new(RpcError::TIMED_OUT, message)).into_stored();
        for stored in self.store.end_overdue(status.to_json(), outcome).await? {
            self.runtime.note_finished(stored.into());
        }
        Ok(())
    }

    /// Reads the watched tasks that do not run here.
    async fn follow_others(&self) -> Result<(), StoreError> {
        let tasks = &self.runtime.tasks;
        let mut watched = tasks.watchers.watched();
        watched.retain(|task| !tasks.attempts.contains_key(&task.stored.id));
        for batch in watched.chunks(BATCH) {
            let ids: Vec<_> = batch.iter().map(|task| task.stored.id.clone()).collect();
            let found = self.store.tasks(&ids).await?;
            let present: HashSet<_> = found.iter().map(|task| &task.id).collect();
            for expired in batch.iter().filter(|task| !present.contains(&task.stored.id)) {
                let stored = StoredTask {
                    stage: Stage::Finished,
                    version: u64::MAX,
                    ..expired.stored.clone()
                };
                tasks
                    .watchers
                    .publish(Task { stored, status: Status::saying(State::Failed, "Expired") });
            }
            for task in found {
                self.runtime.note_asked_about(&task);
                tasks.watchers.publish(task.into());
            }
        }
        Ok(())
    }

    async fn start_queued(&mut self) -> Result<(), StoreError> {
        let tools = self.runtime.catalog.tools.listing();
        let mut waiting: Vec<_> = (tools.entries.iter())
            .filter_map(|entry| Some((entry, entry.task()?)))
            .filter(|(_, policy)| {
                policy.has_backlog.load(SeqCst) || policy.has_suspects.load(SeqCst)
            })
            .collect();
        self.turn += 1;
        let first = self.turn.checked_rem(waiting.len()).unwrap_or(0);
        waiting.rotate_left(first);
        for (entry, policy) in waiting {
            if policy.has_suspects.load(SeqCst)
                && let Some(dock) = self.runtime.tasks.dock.try_take()
            {
                self.claim(entry, policy, Some(dock)).await?;
            }
            if policy.has_backlog.load(SeqCst) {
                self.claim(entry, policy, None).await?;
            }
        }
        Ok(())
    }

    /// With the `dock`, it claims one suspect, and otherwise as many others as there is room for.
    async fn claim(
        &self,
        entry: &Arc<Entry>,
        policy: &Policy,
        mut dock: Option<OwnedSemaphorePermit>,
    ) -> Result<(), StoreError> {
        let (runtime, tasks) = (self.runtime, &self.runtime.tasks);
        if !runtime.is_ready() || runtime.check_capacity().is_err() {
            return Ok(());
        }
        let (has_more, most) =
            if dock.is_some() { (&policy.has_suspects, 1) } else { (&policy.has_backlog, BATCH) };
        let seats: Vec<_> =
            std::iter::from_fn(|| Seats::try_take(runtime, policy)).take(most).collect();
        if seats.is_empty() {
            return Ok(());
        }
        // Cleared first, so that a task which is queued meanwhile sets it again. No new task can
        // overtake in between, unless there is room for more than a whole batch.
        has_more.store(false, SeqCst);
        let claimed = async {
            let store = runtime.storage.leased().await?;
            match dock {
                Some(_) => store.claim_suspect(&entry.name).await,
                None => store.claim(&entry.name, seats.len(), &Status::default().to_json()).await,
            }
        };
        let claimed = claimed.await.inspect_err(|_| tasks.note_unsure())?;
        if claimed.len() == seats.len() {
            has_more.store(true, SeqCst);
            tasks.wake.notify_one();
        }
        for (claimed, seats) in claimed.into_iter().zip(seats) {
            let Claimed { task, is_retry, waited, input, checkpoint } = claimed;
            tasks.queue.note_claimed(&task);
            if tasks.unwritten.has(&task.id) {
                continue;
            }
            let Ok(brief) = serde_json::from_str(&input) else {
                let unreadable = RpcError::internal("The task's stored input cannot be read");
                self.fail(&task, Outcome::Error(unreadable))
                    .await
                    .inspect_err(|_| tasks.note_unsure())?;
                continue;
            };
            policy.metrics.retries.increment(is_retry.into());
            tasks.watchers.publish(task.clone().into());
            attempt::start(
                runtime,
                entry,
                seats,
                Start { stored: task, brief, checkpoint, dock: dock.take(), waited },
            );
        }
        Ok(())
    }
}
