//! Tasks that only wait. Each is just a row, so all that is kept here is a time and some counts.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::ledger::Ledger;
use super::scheduler::Scheduler;
use crate::caller::Caller;
use crate::storage::StoreResult;

/// A shorter wait costs less in memory than by two more commits and another run.
pub(super) const PARKS_AFTER: Duration = Duration::from_millis(500);
/// About a gigabyte of rows. An authenticated caller may have a tenth.
const MOST: usize = 1_000_000;
/// Counting them takes no more than this part of the time.
const COUNTING_SHARE: u32 = 100;

#[derive(Default)]
pub(super) struct Sleepers {
    /// When the first is due, if that is known to be soon.
    next: Mutex<Option<Instant>>,
    is_sooner: Notify,
    counts: Mutex<Counts>,
    /// Once it is set, no replica that cannot read a waiting task is left, or can start.
    are_replicas_current: AtomicBool,
}

#[derive(Default)]
struct Counts {
    by_tool: HashMap<String, usize>,
    by_caller: HashMap<String, usize>,
    good_until: Option<Instant>,
}

impl Sleepers {
    pub(super) fn note_due(&self, wait: Duration) {
        let (Some(due), mut next) = (Instant::now().checked_add(wait), self.next.lock()) else {
            return;
        };
        if next.is_none_or(|next| due < next) {
            *next = Some(due);
            self.is_sooner.notify_one();
        }
    }

    /// Returns when one may be due.
    pub(super) async fn due(&self) {
        loop {
            let next = *self.next.lock();
            let Some(next) = next else {
                self.is_sooner.notified().await;
                continue;
            };
            if tokio::time::timeout_at(next, self.is_sooner.notified()).await.is_err() {
                return;
            }
        }
    }

    pub(super) fn of_tool(&self, tool: &str) -> usize {
        self.counts.lock().by_tool.get(tool).copied().unwrap_or(0)
    }

    pub(super) fn are_too_many_for(&self, caller: &Caller) -> bool {
        let Counts { by_tool, by_caller, .. } = &*self.counts.lock();
        let own = caller.claims().and_then(|_| by_caller.get(caller.key()));
        by_tool.values().sum::<usize>() >= MOST || own.is_some_and(|&own| own >= MOST / 10)
    }
}

impl Ledger {
    /// Whether every replica can read a task that waits, and tell a clean-up from its task.
    pub(super) async fn are_replicas_current(&self) -> StoreResult<bool> {
        let known = &self.sleepers.are_replicas_current;
        if self.storage.is_shared() && !known.load(Relaxed) {
            known.fetch_or(!self.storage.store.has_older_members().await?, Relaxed);
        }
        Ok(!self.storage.is_shared() || known.load(Relaxed))
    }
}

impl Scheduler<'_> {
    /// Queues some of those that are due.
    pub(super) async fn wake_due(&self) -> StoreResult<()> {
        let sleepers = &self.ledger.sleepers;
        *sleepers.next.lock() = None;
        // Looked for first, since a write takes a lock even if it changes nothing.
        let Some(wait) = self.store.next_due().await? else { return Ok(()) };
        if wait.is_zero() {
            for tool in self.store.wake_due().await? {
                self.ledger.policy(&tool).inspect(|policy| policy.has_backlog.store(true, SeqCst));
            }
        }
        sleepers.note_due(wait);
        Ok(())
    }

    pub(super) async fn count_sleepers(&self) -> StoreResult<()> {
        let (began, kept) = (Instant::now(), &self.ledger.sleepers.counts);
        if kept.lock().good_until.is_none_or(|until| until <= began) {
            let (groups, mut counts) = (self.store.waiting().await?, Counts::default());
            for group in &groups {
                *counts.by_tool.entry(group.tool.clone()).or_default() += group.count;
                *counts.by_caller.entry(group.caller.clone()).or_default() += group.count;
            }
            let are_many = counts.by_tool.values().sum::<usize>() > 1000;
            counts.good_until = are_many.then(|| began + began.elapsed() * COUNTING_SHARE);
            *kept.lock() = counts;
        }
        Ok(())
    }
}
