//! Starting queued tasks, and keeping this process's picture of them in step with the store.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, SystemTime};

use callboard_protocol::RpcError;
use callboard_store::{Claimed, Store};
use tokio::time::MissedTickBehavior;

use super::Tasks;
use super::attempt::{self, Start};
use super::ledger::Ledger;
use super::policy::Policy;
use super::task::{State, Status, Task, TaskResult};
use crate::admission::{Permit, Permits};
use crate::runtime::{Entry, Runtime};
use crate::storage::{LEASE, StoreResult, to_json};
use crate::supervision::Phase;

/// How soon a change that another process made is seen here.
pub(super) const TICK: Duration = Duration::from_millis(500);
/// Bounds the inputs or outcomes that one read brings into memory.
const BATCH: usize = 256;

pub(super) async fn run((tasks, runtime): (Arc<Tasks>, Arc<Runtime>)) {
    let (tasks, runtime, ledger) = (&tasks, &runtime, &*tasks.ledger);
    runtime.lifecycle.reaches(Phase::Ready).await;
    let store = &ledger.storage.store;
    // If an earlier scheduler failed, it may have claimed tasks that it never started.
    tasks.note_unsure();
    let now = SystemTime::now();
    let mut scheduler =
        Scheduler { tasks, ledger, runtime, store, in_touch: now, reap_from: now, turn: 0 };
    let mut ticks = tokio::time::interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let synced = tokio::select! {
            biased;
            _ = ticks.tick() => scheduler.tick().await,
            () = ledger.hurry.notified() => scheduler.tick().await,
            () = ledger.sleepers.due() => scheduler.wake_due().await,
            () = ledger.wake.notified() => Ok(()),
            () = tasks.waiting_room.entered.notified() => Ok(()),
        };
        if let Err(cause) = synced.and(scheduler.start_queued().await) {
            ledger.storage.complain(&cause);
        }
    }
}

pub(super) struct Scheduler<'a> {
    pub(super) tasks: &'a Arc<Tasks>,
    pub(super) ledger: &'a Ledger,
    pub(super) runtime: &'a Arc<Runtime>,
    pub(super) store: &'a Store,
    /// When a tick last worked.
    in_touch: SystemTime,
    /// Until then, no other process is taken for dead.
    reap_from: SystemTime,
    /// Rotates which tool is first offered the free permits.
    turn: usize,
}

impl Scheduler<'_> {
    async fn tick(&mut self) -> StoreResult<()> {
        self.ledger.write_unwritten_cancels().await?;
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
        self.wake_due().await?;
        self.queue_clean_ups().await?;
        self.count_sleepers().await?;
        self.adopt().await?;
        for group in self.tasks.queue.census(self.store).await? {
            let entry = self.runtime.catalog.tools.get(&group.tool);
            if let Some(policy) = entry.as_ref().and_then(|entry| Policy::of(entry)) {
                policy.has_backlog.fetch_or(group.is_due, SeqCst);
                policy.has_suspects.fetch_or(group.has_suspect_due, SeqCst);
            }
        }
        self.follow_others().await?;
        self.in_touch = now;
        Ok(())
    }

    async fn fail_overdue(&self) -> StoreResult<()> {
        let message = "The task waited for longer than --task-ttl, and no server took it up";
        let (status, outcome) =
            TaskResult::Error(RpcError::new(RpcError::TIMED_OUT, message)).into_stored();
        for stored in self.store.end_overdue(to_json(&status), outcome).await? {
            self.ledger.note_finished(stored.into());
        }
        Ok(())
    }

    /// Reads the watched tasks that do not run here.
    async fn follow_others(&self) -> StoreResult<()> {
        let mut watched = self.ledger.watchers.watched();
        watched.retain(|task| !self.ledger.attempts.contains_key(&task.stored.id));
        for batch in watched.chunks(BATCH) {
            let ids: Vec<_> = batch.iter().map(|task| task.stored.id.clone()).collect();
            let found = self.store.tasks(&ids).await?;
            let present: HashSet<_> = found.iter().map(|task| &task.id).collect();
            for expired in batch.iter().filter(|task| !present.contains(&task.stored.id)) {
                let expired =
                    Task::ended(&expired.stored, Status::saying(State::Failed, "Expired"));
                self.ledger.watchers.publish(expired);
            }
            for task in found {
                self.ledger.note_asked_about(&task);
                self.ledger.watchers.publish(task.into());
            }
        }
        Ok(())
    }

    async fn start_queued(&mut self) -> StoreResult<()> {
        let tools = self.runtime.catalog.tools.listing();
        let mut waiting: Vec<_> = (tools.entries.iter())
            .filter_map(|entry| Some((entry, Policy::of(entry)?)))
            .filter(|(_, policy)| {
                policy.has_backlog.load(SeqCst) || policy.has_suspects.load(SeqCst)
            })
            .collect();
        self.turn += 1;
        let first = self.turn.checked_rem(waiting.len()).unwrap_or(0);
        waiting.rotate_left(first);
        for (entry, policy) in waiting {
            if policy.has_suspects.load(SeqCst)
                && let Some(trial_permit) = self.tasks.trials.try_take()
            {
                self.claim(entry, policy, Some(trial_permit)).await?;
            }
            if policy.has_backlog.load(SeqCst) {
                self.claim(entry, policy, None).await?;
            }
        }
        Ok(())
    }

    /// With the `trial_permit`, it claims one suspect, and otherwise as many others as there is room for.
    async fn claim(
        &self,
        entry: &Arc<Entry>,
        policy: &Policy,
        mut trial_permit: Option<Permit>,
    ) -> StoreResult<()> {
        let (runtime, tasks) = (self.runtime, self.tasks);
        if !runtime.lifecycle.is_ready() || runtime.admission.check_capacity().is_err() {
            return Ok(());
        }
        let (has_more, most) = if trial_permit.is_some() {
            (&policy.has_suspects, 1)
        } else {
            (&policy.has_backlog, BATCH)
        };
        let take = || Permits::try_take(&policy.running, &tasks.running);
        let permits: Vec<_> = std::iter::from_fn(take).take(most).collect();
        if permits.is_empty() {
            return Ok(());
        }
        // Cleared first, so that a task which is queued meanwhile sets it again. No new task can
        // overtake in between, unless there is room for more than a whole batch.
        has_more.store(false, SeqCst);
        let parks_after = tasks.parking().await?;
        let claimed = async {
            let store = self.ledger.storage.leased().await?;
            match trial_permit {
                Some(_) => store.claim_suspect(&entry.info.name).await,
                None => {
                    store.claim(&entry.info.name, permits.len(), &to_json(&Status::default())).await
                }
            }
        };
        let claimed = claimed.await.inspect_err(|_| tasks.note_unsure())?;
        if claimed.len() == permits.len() {
            has_more.store(true, SeqCst);
            self.ledger.wake.notify_one();
        }
        for (claimed, permits) in claimed.into_iter().zip(permits) {
            let Claimed { task, is_retry, waited, input, checkpoint, has_journal } = claimed;
            tasks.queue.note_claimed(&task);
            if self.ledger.unwritten.has(&task.id) {
                continue;
            }
            let Ok(invocation) = serde_json::from_str(&input) else {
                let unreadable = RpcError::internal("The task's stored input cannot be read");
                self.fail(&task, TaskResult::Error(unreadable))
                    .await
                    .inspect_err(|_| tasks.note_unsure())?;
                continue;
            };
            policy.metrics.retries.increment(is_retry.into());
            self.ledger.watchers.publish(task.clone().into());
            let (stored, trial_permit) = (task, trial_permit.take());
            let start = Start {
                stored,
                invocation,
                checkpoint,
                has_journal,
                parks_after,
                permits,
                trial_permit,
                waited,
            };
            attempt::start(tasks, runtime, entry, start);
        }
        Ok(())
    }
}
