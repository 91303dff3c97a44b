//! The bound on the durable queue. Counting its rows for each new task would cost more the longer
//! it grew, so the count is kept here and corrected at each tick.

use std::collections::HashMap;
use std::time::Duration;

use callboard_store::{NewTask, Queued, Store, StoredTask};
use parking_lot::Mutex;
use tokio::sync::RwLock;

use crate::storage::StoreResult;

#[derive(Default)]
pub(super) struct Queue {
    counts: Mutex<Counts>,
    /// Shared by inserts and taken whole by a census, which thus misses none.
    turn: RwLock<()>,
}

#[derive(Default)]
struct Counts {
    all: usize,
    by_tool: HashMap<String, usize>,
    by_caller: HashMap<String, usize>,
    /// By tool, as of the last census.
    longest_waits: HashMap<String, Duration>,
}

/// The most queued tasks.
pub(super) struct Bounds {
    pub(super) all: usize,
    pub(super) for_tool: usize,
}

impl Counts {
    fn change(&mut self, tool: &str, caller: &str, by: isize) {
        let of_tool = self.by_tool.entry(tool.into()).or_default();
        for count in [&mut self.all, of_tool, self.by_caller.entry(caller.into()).or_default()] {
            *count = count.saturating_add_signed(by);
        }
    }

    fn of_tool(&self, tool: &str) -> usize {
        self.by_tool.get(tool).copied().unwrap_or(0)
    }
}

impl Queue {
    /// Gives `None` if the queue is full, and `Some(None)` if another task has the key.
    pub(super) async fn add(
        &self,
        store: &Store,
        (task, key): (NewTask, Option<&str>),
        most: Bounds,
    ) -> StoreResult<Option<Option<StoredTask>>> {
        let _turn = self.turn.read().await;
        {
            let mut counts = self.counts.lock();
            if counts.all >= most.all || counts.of_tool(&task.tool) >= most.for_tool {
                return Ok(None);
            }
            counts.change(&task.tool, &task.caller, 1);
        }
        store.create_keyed(task, key).await.map(Some)
    }

    pub(super) fn longest_wait(&self, tool: &str) -> Duration {
        self.counts.lock().longest_waits.get(tool).copied().unwrap_or_default()
    }

    pub(super) fn of_tool(&self, tool: &str) -> usize {
        self.counts.lock().of_tool(tool)
    }

    pub(super) fn of_caller(&self, caller: &str) -> usize {
        self.counts.lock().by_caller.get(caller).copied().unwrap_or(0)
    }

    pub(super) fn note_claimed(&self, task: &StoredTask) {
        self.counts.lock().change(&task.tool, &task.caller, -1);
    }

    pub(super) async fn census(&self, store: &Store) -> StoreResult<Vec<Queued>> {
        let _turn = self.turn.write().await;
        let (groups, mut counts) = (store.queued().await?, Counts::default());
        for group in &groups {
            counts.change(&group.tool, &group.caller, group.count as isize);
            let longest = counts.longest_waits.entry(group.tool.clone()).or_default();
            *longest = group.longest_wait.max(*longest);
        }
        *self.counts.lock() = counts;
        Ok(groups)
    }
}
