//! Who is waiting on which task, wherever it runs.

use std::sync::Arc;

use super::ledger::Ledger;
use super::task::Task;
use crate::primitives::{Table, next_id};
use crate::runtime::Notice;

/// Its methods run under the registry's lock, so that it sees changes in order. They never wait.
pub(super) trait Watcher: Send + Sync {
    fn changed(&self, task: &Arc<Task>);

    /// Only from a task that runs in this process.
    fn hear(&self, _: &Notice) {}

    /// Whether its client can do without it, by asking.
    fn is_optional(&self) -> bool {
        false
    }
}

#[derive(Default)]
pub(super) struct Watchers(Table<String, Watched>);

struct Watched {
    latest: Arc<Task>,
    watchers: Vec<(u64, Arc<dyn Watcher>)>,
}

impl Watchers {
    /// Tells `watcher` of what comes after `task`, until it is over.
    pub(super) fn add(&self, task: &Arc<Task>, watcher: Arc<dyn Watcher>) -> u64 {
        let id = next_id();
        if !task.is_over() {
            let start = || Watched { latest: task.clone(), watchers: Vec::new() };
            let mut watched = self.0.entry(task.stored.id.clone()).or_insert_with(start);
            if watched.latest.stored.version > task.stored.version {
                watcher.changed(&watched.latest);
            }
            watched.watchers.push((id, watcher));
        }
        id
    }

    pub(super) fn publish(&self, task: Task) -> Arc<Task> {
        let task = Arc::new(task);
        self.0.remove_if_mut(&task.stored.id, |_, watched| {
            if task.stored.version > watched.latest.stored.version {
                watched.watchers.iter().for_each(|(_, watcher)| watcher.changed(&task));
                watched.latest = task.clone();
            }
            watched.latest.is_over()
        });
        task
    }

    pub(super) fn pass_on(&self, task: &str, notice: &Notice) {
        if let Some(watched) = self.0.get(task) {
            watched.watchers.iter().for_each(|(_, watcher)| watcher.hear(notice));
        }
    }

    pub(super) fn drop_optional(&self, task: &str) {
        self.0.remove_if_mut(task, |_, watched| {
            watched.watchers.retain(|(_, watcher)| !watcher.is_optional());
            watched.watchers.is_empty()
        });
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn watched(&self) -> Vec<Arc<Task>> {
        self.0.iter().map(|watched| watched.latest.clone()).collect()
    }
}

/// Ends a watch when it is dropped.
pub(super) struct Watch {
    pub(super) ledger: Arc<Ledger>,
    task: String,
    id: u64,
}

impl Watch {
    pub(super) fn new(ledger: &Arc<Ledger>, task: &Arc<Task>, watcher: Arc<dyn Watcher>) -> Self {
        let id = ledger.watchers.add(task, watcher);
        Self { ledger: ledger.clone(), task: task.stored.id.clone(), id }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.ledger.watchers.0.remove_if_mut(&self.task, |_, watched| {
            watched.watchers.retain(|(id, _)| *id != self.id);
            watched.watchers.is_empty()
        });
    }
}
