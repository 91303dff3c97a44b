//! Tools that outlive their client and their server.
//!
//! The call that a client makes only [`submit`]s a task to the store. Each [`attempt`] to run it
//! is an Execution of its own, under the router, started at once or by the [`scheduler`]. The
//! store is the truth: every answer about a task is read from it, and any process can give it.

mod adoption;
mod answers;
mod attempt;
mod blame;
mod cancel;
mod context;
pub(crate) mod handles;
pub(crate) mod methods;
mod push;
mod queue;
mod recovery;
pub(crate) mod scheduler;
pub(crate) mod submit;
mod task;
mod wait;
mod watch;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use callboard_protocol::{RpcError, excerpt};
use callboard_store::{Lease, StoreError, StoredTask};

use tokio::sync::Notify;

use crate::hosting::settings::Settings;
use crate::runtime::admission::Places;
use crate::runtime::caller::Caller;
use crate::runtime::latch::Latch;
use crate::runtime::waiting_room::WaitingRoom;
use crate::runtime::{Registry, Runtime};
use crate::telemetry::metrics::TaskMetrics;
pub(crate) use answers::Answers;
use attempt::Attempt;
use cancel::Unwritten;
pub(crate) use context::AttemptBrief;
pub(crate) use push::Following;
use queue::Queue;
use task::{State, Status, Task};
use watch::Watchers;

/// How one tool's tasks run.
pub(crate) struct Policy {
    /// Whether clients without tasks are refused, rather than given a handle.
    pub(crate) is_required: bool,
    pub(crate) is_resumable: bool,
    pub(crate) max_attempts: u32,
    pub(crate) stall_timeout: Option<Duration>,
    /// Whether it has `#[resolve]` parameters.
    pub(crate) resolves: bool,
    pub(crate) running: Places,
    pub(crate) max_queue: usize,
    /// Whether older tasks may be waiting, which new ones must not overtake.
    pub(crate) has_backlog: AtomicBool,
    /// Whether a task may be waiting for its trial.
    pub(crate) has_suspects: AtomicBool,
    pub(crate) metrics: TaskMetrics,
}

/// This process's part in running tasks.
pub(crate) struct Tasks {
    pub(crate) running: Places,
    pub(crate) asking: WaitingRoom,
    /// The one place for a task on trial.
    dock: Places,
    unwritten: Unwritten,
    /// The tasks of other deployments whose clients have asked about them here, and when.
    asked_about: Registry<String, Instant>,
    /// `None` while a task that will start here is being committed.
    attempts: Registry<String, Option<Arc<Attempt>>>,
    queue: Queue,
    watchers: Watchers,
    /// Raised by the first task tool.
    offered: Latch,
    /// Tells the scheduler that there may be a task to start.
    wake: Notify,
    /// Whether a write that failed may still have made this process a task's owner.
    is_unsure: AtomicBool,
}

impl Tasks {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self {
            running: Places::new(settings.max_tasks),
            asking: WaitingRoom::new(settings),
            dock: Places::new(1),
            unwritten: Unwritten::default(),
            asked_about: Registry::default(),
            attempts: Registry::default(),
            queue: Queue::default(),
            watchers: Watchers::default(),
            offered: Latch::default(),
            wake: Notify::new(),
            is_unsure: AtomicBool::new(false),
        }
    }

    /// Whether the server has, or ever had, a task tool.
    pub(crate) fn are_offered(&self) -> bool {
        self.offered.level() > 0
    }

    pub(crate) fn offer(&self) {
        self.offered.raise(1);
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.attempts.is_empty() && self.unwritten.acknowledged.is_empty()
    }

    /// Tells the scheduler that a place is free.
    pub(crate) fn note_room(&self) {
        self.wake.notify_one();
    }

    /// The sizes of its tables, by their names in the metrics.
    pub(crate) fn tables(&self) -> [(&'static str, usize); 4] {
        [
            ("task_runs", self.attempts.len()),
            ("watched_tasks", self.watchers.len()),
            ("foreign_tasks", self.asked_about.len()),
            ("unwritten_cancels", self.unwritten.len()),
        ]
    }

    pub(crate) fn attempt(&self, id: &str) -> Option<Arc<Attempt>> {
        self.attempts.get(id)?.clone()
    }

    /// The task with any progress that its run here has not yet saved.
    fn freshened(&self, task: Arc<Task>) -> Task {
        let mut task = Arc::unwrap_or_clone(task);
        self.attempt(&task.stored.id).inspect(|attempt| attempt.freshen(&mut task));
        task
    }

    fn note_unsure(&self) {
        self.is_unsure.store(true, Ordering::Relaxed);
    }
}

impl Runtime {
    /// Another caller's task is as absent as one that never was.
    async fn find_task(&self, id: &str, caller: &Caller) -> Result<Arc<Task>, RpcError> {
        let is_an_id = id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        let read = async {
            let id = id.to_lowercase();
            if let Some(cancelled) = self.tasks.unwritten.acknowledged.get(&id) {
                return Ok(Some(Task::clone(&cancelled)));
            }
            let Some(stored) = self.storage.store()?.tasks(&[id]).await?.pop() else {
                return Ok(None);
            };
            let mut task = stored.into();
            self.drop_answered(&mut task).await.map(|()| Some(task))
        };
        let found = match is_an_id {
            true => read.await.map_err(|cause| self.store_failed(&cause))?,
            false => None,
        };
        let unknown =
            || RpcError::invalid_params(format!("Unknown or expired task: {}", excerpt(id)));
        let task = found.filter(|task| task.stored.caller == caller.key()).ok_or_else(unknown)?;
        self.note_asked_about(&task.stored);
        Ok(Arc::new(task))
    }

    /// Gives false if the lease was void.
    async fn finish_task(
        &self,
        lease: &Lease,
        status: &Status,
        outcome: Option<&str>,
    ) -> Result<bool, StoreError> {
        let outcome = || outcome.map(String::from);
        let finished = self.storage.store()?.finish(lease, status.to_json(), outcome()).await?;
        let Some(stored) = finished else { return Ok(false) };
        let stored = StoredTask { outcome: outcome(), ..stored };
        self.note_finished(Task { stored, status: status.clone() });
        Ok(true)
    }

    /// Counts a task that this process has ended, and tells those who watch it.
    fn note_finished(&self, task: Task) -> Arc<Task> {
        if let Some(policy) =
            self.catalog.tools.get(&task.stored.tool).as_ref().and_then(|it| it.task())
        {
            let metrics = &policy.metrics;
            match task.status.state {
                State::Succeeded => metrics.completed.increment(1),
                State::Cancelled => metrics.cancelled.increment(1),
                _ => metrics.failed.increment(1),
            }
        }
        if task.status.state == State::Failed {
            let (tool, cause) = (&task.stored.tool, task.status.message.as_deref());
            tracing::warn!(tool, task = task.stored.id, cause, "a task failed");
        }
        self.tasks.asked_about.remove(&task.stored.id);
        self.tasks.watchers.publish(task)
    }
}
