//! Reading and ending tasks: the store, and what this process knows beyond it.

use std::sync::{Arc, Weak};
use std::time::Instant;

use callboard_protocol::{RpcError, excerpt};
use callboard_store::{Lease, StoredTask};
use tokio::sync::Notify;

use super::attempt::Attempt;
use super::cancel::Unwritten;
use super::policy::Policy;
use super::sequels::is_clean_up;
use super::sleepers::Sleepers;
use super::task::{State, Status, Task, is_an_id};
use super::watch::Watchers;
use crate::caller::Caller;
use crate::outcome::RpcResult;
use crate::primitives::Table;
use crate::storage::{Mail, Storage, StoreResult, to_json};

pub(super) struct Ledger {
    pub(super) storage: Arc<Storage>,
    pub(super) mail: Arc<Mail>,
    /// `None` while a task that will start here is being committed.
    pub(super) attempts: Table<String, Option<Arc<Attempt>>>,
    pub(super) watchers: Watchers,
    pub(super) unwritten: Unwritten,
    /// The tasks of other deployments whose clients have asked about them here, and when.
    pub(super) asked_about: Table<String, Instant>,
    /// By the tool's name.
    pub(super) policies: Table<String, Weak<Policy>>,
    pub(super) sleepers: Sleepers,
    /// How long a task is kept once it has ended.
    pub(super) ttl: std::time::Duration,
    /// Tells the scheduler that there may be a task to start.
    pub(super) wake: Notify,
    /// Has the scheduler look at the whole store now.
    pub(super) hurry: Notify,
}

impl Ledger {
    pub(super) fn new(mail: Arc<Mail>, ttl: std::time::Duration) -> Arc<Self> {
        let (attempts, watchers, unwritten, asked_about, policies) = Default::default();
        let (storage, (sleepers, wake, hurry)) = (mail.storage.clone(), Default::default());
        Arc::new(Self {
            storage,
            mail,
            attempts,
            watchers,
            unwritten,
            asked_about,
            policies,
            sleepers,
            ttl,
            wake,
            hurry,
        })
    }

    pub(super) fn policy(&self, tool: &str) -> Option<Arc<Policy>> {
        self.policies.get(tool)?.upgrade()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.attempts.is_empty() && self.unwritten.acknowledged.is_empty()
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
    pub(super) fn freshened(&self, task: Arc<Task>) -> Task {
        let mut task = Arc::unwrap_or_clone(task);
        self.attempt(&task.stored.id).inspect(|attempt| attempt.freshen(&mut task));
        task
    }

    pub(super) async fn read(&self, id: &str) -> StoreResult<Option<StoredTask>> {
        Ok(self.storage.store.tasks(&[id.into()]).await?.pop())
    }

    /// Another caller's task is as absent as one that never was.
    pub(super) async fn find_task(&self, id: &str, caller: &Caller) -> RpcResult<Arc<Task>> {
        let read = async {
            let id = id.to_lowercase();
            if let Some(cancelled) = self.unwritten.acknowledged.get(&id) {
                return Ok(Some(Task::clone(&cancelled)));
            }
            let Some(stored) = self.read(&id).await? else {
                return Ok(None);
            };
            let mut task = stored.into();
            self.drop_answered(&mut task).await.map(|()| Some(task))
        };
        let found = match is_an_id(id) {
            true => read.await.map_err(|cause| self.storage.refuse(cause))?,
            false => None,
        };
        let unknown =
            || RpcError::invalid_params(format!("Unknown or expired task: {}", excerpt(id)));
        let task = found.filter(|task| task.stored.caller == caller.key()).ok_or_else(unknown)?;
        self.note_asked_about(&task.stored);
        Ok(Arc::new(task))
    }

    /// Gives false if the lease was void.
    pub(super) async fn finish_task(
        &self,
        lease: &Lease,
        status: &Status,
        outcome: Option<&str>,
    ) -> StoreResult<bool> {
        let outcome = || outcome.map(String::from);
        let finished = self.storage.store.finish(lease, to_json(status), outcome()).await?;
        let Some(stored) = finished else { return Ok(false) };
        let stored = StoredTask { outcome: outcome(), ..stored };
        self.note_finished(Task { stored, status: status.clone() });
        Ok(true)
    }

    /// Counts a task that this process has ended, and tells those who watch it.
    pub(super) fn note_finished(&self, task: Task) -> Arc<Task> {
        if let Some(policy) = self.policy(&task.stored.tool) {
            let metrics = &policy.metrics;
            match task.status.state {
                state if is_clean_up(&task.stored) => {
                    metrics.clean_ups[usize::from(state != State::Succeeded)].increment(1);
                }
                State::Succeeded => metrics.completed.increment(1),
                State::Cancelled => metrics.cancelled.increment(1),
                _ => metrics.failed.increment(1),
            }
        }
        if task.status.state == State::Failed {
            let (tool, cause) = (&task.stored.tool, task.status.message.as_deref());
            tracing::warn!(tool, task = task.stored.id, cause, "a task failed");
        }
        // A clean-up may yet follow a cancel, and goes by this.
        self.asked_about.remove_if(&task.stored.id, |_, _| task.status.state != State::Cancelled);
        self.watchers.publish(task)
    }

    /// Notes that a task's own client takes this process for its server.
    pub(super) fn note_asked_about(&self, task: &StoredTask) {
        if self.storage.is_foreign(task) && self.storage.may_adopt() {
            self.asked_about.insert(task.id.clone(), Instant::now());
        }
    }
}
