//! Tools that outlive their client and their server.
//!
//! The call that a client makes only [`submit`]s a task to the store. Each [`attempt`] to run it
//! is an Execution of its own, under the router, started at once or by the [`scheduler`]. The
//! store is the truth: every answer about a task is read from it, and any process can give it.

mod attempt;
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

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use callboard_protocol::{RpcError, excerpt};
use callboard_store::{Lease, StoreError, StoredTask};
use serde_json::Value;
use tokio::sync::Notify;

use crate::replicas::Letter;
use crate::runtime::admission::Places;
use crate::runtime::caller::Caller;
use crate::runtime::latch::Latch;
use crate::runtime::{Registry, Runtime};
use crate::telemetry::metrics::TaskMetrics;
use attempt::Attempt;
pub(crate) use context::AttemptBrief;
pub(crate) use push::Following;
use queue::Queue;
use task::{State, Status, Task};
use watch::Watchers;

/// By the question's key: the client's result, or why it gave none.
pub(crate) type Answers = BTreeMap<String, Result<Value, String>>;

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
    pub(crate) metrics: TaskMetrics,
}

/// This process's part in running tasks.
pub(crate) struct Tasks {
    pub(crate) running: Places,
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
    pub(crate) fn new(max_running: usize) -> Self {
        Self {
            running: Places::new(max_running),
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

    pub(crate) fn is_idle(&self) -> bool {
        self.attempts.is_empty()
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
        let read = async { self.storage.store()?.tasks(&[id.to_lowercase()]).await };
        let found = match is_an_id {
            true => read.await.map_err(|cause| self.store_failed(&cause))?.pop(),
            false => None,
        };
        found.filter(|task| task.caller == caller.key()).map(Task::from).map(Arc::new).ok_or_else(
            || RpcError::invalid_params(format!("Unknown or expired task: {}", excerpt(id))),
        )
    }

    /// Gives the task, unless it had already ended.
    pub(crate) async fn cancel_task(&self, id: &str) -> Result<Option<Arc<Task>>, StoreError> {
        let status = Status::saying(State::Cancelled, "Cancelled by request").to_json();
        let Some(stored) = self.storage.store()?.cancel(id, status).await? else { return Ok(None) };
        // An owner elsewhere finds out at its next tick or write.
        self.tasks.attempt(id).inspect(|attempt| attempt.abandon());
        Ok(Some(self.note_finished(stored.into())))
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

    async fn answer_task(&self, task: &Task, answers: Answers) -> Result<(), RpcError> {
        let Some(owner) = task.stored.owner.as_deref().filter(|_| !answers.is_empty()) else {
            return Ok(());
        };
        if let Some(attempt) = self.tasks.attempt(&task.stored.id) {
            attempt.answer(answers).await;
            return Ok(());
        }
        let letter = Letter::TaskAnswers { task: task.stored.id.clone(), answers };
        let mailed = self.mail_patiently(owner, &letter).await;
        mailed.map(drop).map_err(|cause| self.store_failed(&cause))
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
        self.tasks.watchers.publish(task)
    }
}
